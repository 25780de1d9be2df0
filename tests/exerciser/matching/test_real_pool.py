"""Match analysis on a real collector and schedd, compared with `condor_q -better-analyze`."""

import io
import random

import htcondor2
import pytest
from django.core.management import call_command

from exerciser.condor.match_ads import query_local_jobs, query_local_slots
from exerciser.core.errors import GridexError
from exerciser.matching.analysis import analyze_job_match
from exerciser.matching.site_result import classify_site_match
from exerciser.models.matching import MatchStatus
from gridex_site.sandbox.pool import define_startd
from tests.exerciser.matching.pools import (
    build_busy_attributes,
    build_random_slot,
    build_static_slot,
    parse_condor_q_rejections,
    parse_match_class_counts,
    replace_advertised_slots,
    run_grid_without_matchmaking,
    submit_idle_job,
)
from tests.services import wait_until


@pytest.fixture(scope="module")
def grid():
    with run_grid_without_matchmaking() as grid:
        yield grid


def run_diagnose(*arguments):
    output = io.StringIO()
    call_command("diagnose", *arguments, stdout=output)
    return output.getvalue()


def test_owner_restricted_slots_are_counted_and_clause_is_reported(grid):
    owner_restricted = {
        "START": 'KeyboardIdle > 60 && (Owner == "alice" || Owner == "carol")',
        "KeyboardIdle": 900,
    }
    slot_attributes = (
        [{"OpSys": '"WINDOWS"'}] * 42 + [build_busy_attributes()] * 108 + [owner_restricted] * 1216
    )
    replace_advertised_slots(
        [build_static_slot(index, **attributes) for index, attributes in enumerate(slot_attributes)]
    )

    output = run_diagnose("--job", submit_idle_job(grid))

    assert "1,366 slots" in output
    assert parse_match_class_counts(output) == [0, 42, 1216, 0, 108, 0]
    assert '42  TARGET.OpSys == "LINUX"  (in the job\'s Requirements)' in output
    assert '1,216  Owner == "alice" || Owner == "carol"  (in the slot\'s START)' in output
    assert "in the slot's START, which would free 1,216 slots." in output


@pytest.mark.parametrize("seed", range(5))
def test_rejection_counts_equal_condor_q(grid, seed):
    rng = random.Random(seed)
    replace_advertised_slots([build_random_slot(index, rng) for index in range(300)])
    for requirements in ("true", "HasSingularity", "Cpus > 1 || KeyboardIdle > 1800"):
        job_attributes = {
            "My.ProjectName": '"physics"',
            "My.MaxHours": "4",
            "My.WantShared": "true",
            "My.Department": '"cs"',
        }
        job = submit_idle_job(
            grid,
            requirements=requirements,
            request_memory=str(rng.choice([256, 2048, 4000])),
            request_disk=str(rng.randrange(10**7)),
            **dict(rng.sample(sorted(job_attributes.items()), 2)),
        )
        expected = parse_condor_q_rejections(grid.run_condor_tool("condor_q", "-better-analyze", job))
        assert min(expected) > 0
        assert tuple(parse_match_class_counts(run_diagnose("--job", job))[1:3]) == expected


@pytest.mark.parametrize("format_flag", ["-long", "-json", "-xml"])
def test_saved_and_live_ads_give_equal_analysis(grid, tmp_path, format_flag):
    rng = random.Random(9)
    slot_with_escapes = build_static_slot(100, START=r'regexp("^\\w+$", Owner) && "a\"b" != Owner')
    replace_advertised_slots([slot_with_escapes, *(build_random_slot(index, rng) for index in range(100))])
    job = submit_idle_job(grid)
    (tmp_path / "job").write_text(grid.run_condor_tool("condor_q", format_flag, job))
    (tmp_path / "slots").write_text(grid.run_condor_tool("condor_status", "-any", format_flag))

    saved = run_diagnose("--job-ad", tmp_path / "job", "--slots", tmp_path / "slots")

    assert saved.splitlines()[2:] == run_diagnose("--job", job).splitlines()[2:]


def test_dynamically_referenced_attribute_is_fetched(grid):
    start = 'eval(strcat("Allow", TARGET.RequestCpus))'
    replace_advertised_slots(
        [build_static_slot(0, START=start, Allow1="true"), build_static_slot(1, START=start, Allow1="false")]
    )
    assert parse_match_class_counts(run_diagnose("--job", submit_idle_job(grid))) == [0, 0, 1, 0, 0, 1]


def test_held_job_is_reported_and_not_modified(grid):
    job = submit_idle_job(grid, hold="true")
    cluster = job.removesuffix(".0")
    assert f"Job {job} is held.\nNo slot will take it until it is released" in run_diagnose("--job", cluster)
    assert [ad["JobStatus"] for ad in htcondor2.Schedd().query(f"ClusterId == {cluster}")] == [5]


def test_grid_universe_job_is_not_matched_against_pool(grid):
    job = submit_idle_job(
        grid, universe="grid", grid_resource=grid.format_grid_resource("elsewhere"), hold="true"
    )
    assert "takes no slot of this pool" in run_diagnose("--job", job)


@pytest.mark.parametrize(("job", "message"), [("99999.0", "no job 99999.0"), ("1 || true", "not a job id")])
def test_unknown_or_invalid_job_id_is_rejected(grid, job, message):
    with pytest.raises(GridexError, match=message):
        run_diagnose("--job", job)


def test_real_startd_is_classified_when_full_and_when_draining(start_grid):
    grid = start_grid([define_startd("small", "SMALL", NUM_CPUS="1", MAXJOBRETIREMENTTIME="3600")])
    submit_idle_job(grid)
    wait_until(lambda: "Busy" in grid.run_condor_tool("condor_status", "-af", "Activity"))
    job = submit_idle_job(grid)
    wait_until(lambda: parse_match_class_counts(run_diagnose("--job", job)) == [1, 0, 0, 0, 1, 0])
    assert "short of Cpus" in run_diagnose("--job", job)

    grid.run_condor_tool("condor_drain", "-graceful", "slot1@small@localhost")
    jobs = query_local_jobs("JobStatus == 1", limit=1)
    wait_until(
        lambda: (
            classify_site_match(analyze_job_match(jobs[0], query_local_slots([]), 0))[0]
            == MatchStatus.DRAINING
        )
    )
    assert "only while draining, retiring or in Owner state: 2 slots" in run_diagnose("--job", job)


def test_real_startd_policy_is_resolved_to_failing_clause(start_grid):
    policy = {"START": "IsAllowed && Cpus >= 0", "IsAllowed": 'TARGET.Owner == "alice"'}
    grid = start_grid([define_startd("restricted", "RESTRICTED", STARTD_ATTRS="IsAllowed", **policy)])
    output = run_diagnose("--job", submit_idle_job(grid))
    assert parse_match_class_counts(output) == [0, 0, 1, 0, 0, 0]
    assert 'TARGET.Owner == "alice"  (in the slot\'s START > IsAllowed)' in output
