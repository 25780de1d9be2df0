"""Failures that an outage of the access point explains are not errors of the site."""

from datetime import UTC

import pytest

from exerciser.core.periods import DAY
from exerciser.formats.eventlog import parse_event_chunk
from exerciser.jobs.live import recorder
from exerciser.jobs.live.timeline import build_job_timeline
from exerciser.models.jobs import FailureRecord, Job
from exerciser.models.sites import Site
from exerciser.sites.installation import get_default_access_point
from tests.exerciser.jobs.live.test_recorder import format_test_job
from tests.exerciser.jobs.logs import START_TIMESTAMP, get_counts_by_site


@pytest.fixture
def site(db):
    return Site.objects.create(name="Tested")


def record_events(site, event_specs, recovery_offset):
    """Record events that are 10 seconds apart, the first at offset 10, twice and one at a time."""
    events = parse_event_chunk(format_test_job(site, event_specs).encode(), UTC)
    for batch in [*([event] for event in events), events]:
        recorder.record_live_events(
            get_default_access_point().pk,
            batch,
            lambda _: recorder.ProbeResult("", "", ""),
            get_recovery_time=lambda: START_TIMESTAMP + recovery_offset,
        )


@pytest.mark.parametrize(
    ("event_specs", "recovery_offset", "expected_counts", "outcome"),
    [
        ("start error evict start exit", 15, (1, 1, 1, 0, 20), "done"),
        ("start hold abort", 15, (1, 1, 0, 0, 10), "removed"),
        ("start hold release start hold", 15, (1, 1, 0, 1, 20), "held"),
        ("start hold", 5, (1, 1, 0, 1, 10), "held"),
        ("start hold", 25, (1, 1, 0, 1, 10), "held"),
        ("start exit=2", 15, (1, 1, 0, 1, 10), "failed"),
    ],
)
def test_only_interrupted_attempt_is_excluded(site, event_specs, recovery_offset, expected_counts, outcome):
    record_events(site, event_specs, recovery_offset)
    assert (get_counts_by_site(), Job.objects.get().outcome) == ({"Tested": expected_counts}, outcome)


@pytest.mark.parametrize("record_jobs", [recorder.record_overdue_jobs, recorder.record_vanished_jobs])
@pytest.mark.parametrize(("offset", "error_count"), [(30, 0), (DAY, 1)])
def test_timeout_or_disappearance_soon_after_recovery_is_no_error(site, record_jobs, offset, error_count):
    record_events(site, "start", 0)
    record_jobs(["t1"], START_TIMESTAMP + offset, lambda: START_TIMESTAMP + 20)
    titles = [entry.title for entry in build_job_timeline(Job.objects.get())]
    assert get_counts_by_site()["Tested"][3] == error_count
    assert ("Interrupted by gridex's own outage" in titles) == (not error_count)


def test_retraction_removes_only_later_outages(site):
    for offset in (0, 100, 200):
        recorder.record_outages({site.pk: 1}, START_TIMESTAMP + offset)
    recorder.retract_outages({site.pk: START_TIMESTAMP + 100})
    assert get_counts_by_site()["Tested"][3] == FailureRecord.objects.count() == 1
