import pytest

from exerciser.core.errors import GridexError
from exerciser.matching.explain import explain_saved_job
from tests.exerciser.matching.pools import parse_match_class_counts

JOB = 'ClusterId = 7\nOwner = "bob"\nRequestCpus = 2\nRequirements = TARGET.Cpus >= RequestCpus\n'
SLOT = 'MyType = "Machine"\nName = "slot1@a"\nState = "Unclaimed"\nCpus = 4\n'


@pytest.fixture
def explainer(tmp_path):
    def explain_ads(job, slots):
        (tmp_path / "job").write_text(job)
        (tmp_path / "slots").write_text(slots)
        return "\n".join(explain_saved_job(str(tmp_path / "job"), str(tmp_path / "slots")))

    return explain_ads


def test_saved_slots_are_evaluated_at_their_timestamp(explainer):
    time_attributes = (
        "LastHeardFrom = 1000\nGLIDEIN_ToRetire = 2000\nSTART = time() < 2000 && CurrentTime < 1500\n"
    )
    assert parse_match_class_counts(explainer(JOB, SLOT + time_attributes)) == [0, 0, 0, 0, 0, 1]


def test_first_idle_job_in_file_is_analyzed(explainer):
    jobs = f"{JOB}ProcId = 0\nJobStatus = 2\n\n{JOB}ProcId = 1\nJobStatus = 1\n"
    assert explainer(jobs, SLOT).startswith("Job 7.1 is idle.")


@pytest.mark.parametrize(("job", "slots", "message"), [(SLOT, SLOT, "no job ad"), (JOB, JOB, "no slot ad")])
def test_file_with_wrong_ad_type_is_rejected(explainer, job, slots, message):
    with pytest.raises(GridexError, match=message):
        explainer(job, slots)


def test_invalid_expression_is_rejected(explainer):
    with pytest.raises(GridexError, match="job, line 1: this ad's Requirements is not a ClassAd expression"):
        explainer(JOB.replace(">= RequestCpus", ">="), SLOT)


def test_unparsable_line_is_reported(explainer):
    assert explainer(JOB + "  && HasDocker\n", SLOT).startswith("Left out line 5 of ")


def test_non_ascii_string_is_preserved(explainer):
    assert 'Owner == "josé"' in explainer(JOB, SLOT + 'START = Owner == "josé"\n')


def test_public_dump_without_policies_is_classified(explainer, public_data_directory):
    output = explainer(JOB, (public_data_directory / "slots" / "ospool_sample.ads").read_text())
    assert sum(parse_match_class_counts(output)) == 142
    assert "taken as willing: 142 here" in output
