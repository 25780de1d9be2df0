from datetime import UTC

import pytest

from exerciser.core.periods import DAY
from exerciser.formats.eventlog import parse_event_chunk
from exerciser.jobs import maintenance
from exerciser.jobs.live.recorder import (
    ProbeResult,
    record_live_events,
    record_outages,
    record_overdue_jobs,
    record_vanished_jobs,
)
from exerciser.jobs.live.timeline import build_job_timeline
from exerciser.models.jobs import FailureRecord, Job
from exerciser.models.sites import Site
from exerciser.reports.job_series import load_raw_error_examples
from exerciser.sites.installation import get_default_access_point, get_installation_id
from tests.exerciser.jobs.logs import (
    START_TIMESTAMP,
    UNBOUNDED_PERIOD,
    format_event,
    format_job_events,
    get_counts_by_site,
    get_error_counts,
    get_total_counts,
    ingest_log_text,
)


@pytest.fixture
def site(db):
    return Site.objects.create(name="Tested", run_limit=1000)


def format_test_job(site, event_specs, job=1, test_id="t1", at=0):
    note = f"\n    gridex {get_installation_id()} site {site.pk} test {test_id}"
    return format_event("submit", at, job, note) + format_job_events(event_specs, job, at + 10)


def record_log(log, probe_error="", suppressed_site_ids=()):
    probe_result = ProbeResult(probe_error, "output", "reported.example.org")
    record_live_events(
        get_default_access_point().pk,
        parse_event_chunk(log.encode(), UTC),
        lambda _: probe_result,
        suppressed_site_ids,
    )


@pytest.mark.parametrize(
    ("event_specs", "outcome", "expected_counts"),
    [
        ("grid start exit", "done", (1, 1, 1, 0, 10)),
        ("start exit=2 exit abort", "failed", (1, 1, 0, 1, 10)),
        ("start error evict hold", "held", (1, 1, 0, 1, 20)),
        ("hold release", "queued", (1, 0, 0, 1, 0)),
        ("hold abort", "failed", (1, 0, 0, 1, 0)),
        ("start abort", "removed", (1, 1, 0, 0, 10)),
        ("start policy", "failed", (1, 1, 0, 1, 10)),
        ("down down up down", "queued", (1, 0, 0, 2, 0)),
    ],
)
@pytest.mark.parametrize("is_incremental", [False, True])
def test_events_count_once_for_tagged_site(site, event_specs, outcome, expected_counts, is_incremental):
    log = format_test_job(site, event_specs)
    for chunk in [f"{text}...\n" for text in log.split("...\n")] if is_incremental else [log]:
        record_log(chunk)
    record_log(log)
    assert (get_counts_by_site(), Job.objects.get().outcome) == ({"Tested": expected_counts}, outcome)
    assert sorted(FailureRecord.objects.values_list("message", flat=True)) == [
        message for message, count in get_error_counts().items() for _ in range(count)
    ]


def test_job_stores_times_worker_and_output(site):
    record_log(format_test_job(site, "grid start exit"))
    job = Job.objects.get()
    assert [time - START_TIMESTAMP for time in (job.submitted, job.received, job.started, job.ended)] == [
        0,
        10,
        20,
        30,
    ]
    assert (job.worker, job.output) == ("wn1.example.org", "output")
    assert [entry.title for entry in build_job_timeline(job)] == [
        "Submitted",
        "Reached the site",
        "Started",
        "Ended",
    ]


def test_removal_by_test_jobs_own_policy_is_not_an_error(site):
    record_log(format_test_job(site, "start") + format_event("policy=job attribute PeriodicRemove", 20))
    assert (get_error_counts(), Job.objects.get().outcome) == ({}, "removed")


def test_multiline_shadow_exception_is_complete(site):
    record_log(format_test_job(site, "start") + format_event("shadow=Wrapper failed:\ndisk is full", 20))
    assert get_error_counts() == {"Shadow exception: Wrapper failed: disk is full": 1}


def test_wrong_output_counts_as_error_not_done(site):
    record_log(
        format_test_job(site, "start exit") + format_test_job(site, "start exit=1", 2, "t2"),
        probe_error="The sum is wrong",
    )
    assert get_total_counts()[2] == 0
    assert get_error_counts() == {"The sum is wrong": 1, "Job exited with code 1": 1}


def test_running_job_time_is_capped_at_run_limit(site, time_machine):
    record_log(format_test_job(site, "start"))
    for now, seconds in ((110, 100), (5000, 1000)):
        time_machine.move_to(START_TIMESTAMP + now, tick=False)
        assert get_total_counts()[4] == seconds


def test_overdue_job_counts_one_error(site):
    record_log(format_test_job(site, "start"))
    for now in (START_TIMESTAMP + 1010, START_TIMESTAMP + 1011):
        record_overdue_jobs(["t1"], now)
    record_log(format_event("evict", 1012) + format_event("signal", 1013))
    assert (get_total_counts(), get_error_counts()) == (
        (1, 1, 0, 1, 1000),
        {"Job ran past its time limit": 1},
    )


def test_vanished_job_ends_with_error(site):
    record_log(format_test_job(site, ""))
    record_vanished_jobs(["t1"], START_TIMESTAMP + 60)
    assert (Job.objects.get().ended, get_error_counts()) == (
        START_TIMESTAMP + 60,
        {"Job vanished from the queue": 1},
    )


def test_ongoing_outage_counts_once_per_retry_interval(site):
    record_log(format_test_job(site, "down") + format_test_job(site, "down", 2, "t2"))
    for seconds in range(20, 700, 50):
        record_outages({site.pk: 300}, START_TIMESTAMP + seconds)
    record_log(format_event("up", 915))
    record_outages({site.pk: 300}, START_TIMESTAMP + 930)
    assert get_error_counts() == {"Grid resource is down": 3}


def test_suppressed_failure_is_neither_added_nor_subtracted(site):
    record_log(format_test_job(site, "start shadow"), suppressed_site_ids=[site.pk])
    assert get_error_counts() == {}
    record_log(format_event("hold", 30))
    assert get_error_counts() == {"Transfer failed": 1}


def test_reused_job_id_belongs_to_newer_job(site):
    record_log(format_test_job(site, "") + format_test_job(site, "", test_id="t2", at=50))
    record_log(format_event("exit", 70) + format_job_events("submit hold", start_offset=90))
    assert dict(Job.objects.values_list("test_id", "outcome")) == {"t1": "queued", "t2": "done"}


def test_events_of_deleted_site_are_dropped(site):
    log = format_test_job(site, "start exit")
    site.delete()
    record_log(log)
    assert not Job.objects.exists()


def test_ingest_skips_jobs_recorded_live(site):
    log = format_test_job(site, "down grid start exit")
    record_log(log)
    ingest_log_text(log + format_job_events("submit", job=2))
    ingest_log_text(log[log.index("001 (") :])
    assert get_counts_by_site() == {"Tested": (1, 1, 1, 1, 10), "Unassigned": (1, 0, 0, 0, 0)}


def test_pruning_deletes_details_and_keeps_counts(site):
    record_log(format_test_job(site, "start hold=/home/x/y abort") + format_test_job(site, "", 2, "t2"))
    assert load_raw_error_examples([site.pk], UNBOUNDED_PERIOD) == {(site.pk, "<path>"): ["/home/x/y"]}
    maintenance.prune_expired_rows(START_TIMESTAMP + 15 * DAY)
    assert (
        [job.test_id for job in Job.objects.all()],
        load_raw_error_examples([site.pk], UNBOUNDED_PERIOD),
    ) == (["t2"], {})
    assert (get_total_counts(), get_error_counts()) == ((2, 1, 0, 1, 10), {"<path>": 1})


def test_query_count_is_independent_of_job_count(site, django_assert_max_num_queries):
    log = "".join(format_test_job(site, "grid start exit=1", job, f"t{job}") for job in range(50))
    get_default_access_point()
    with django_assert_max_num_queries(10):
        record_log(log)
    assert get_total_counts()[:4] == (50, 50, 0, 50)
