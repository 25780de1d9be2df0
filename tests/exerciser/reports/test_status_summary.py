import csv
import json
from io import StringIO
from unittest.mock import patch

import numpy as np
import pytest
from django.core.management import call_command
from hypothesis import given, settings
from hypothesis import strategies as st

from exerciser.core.errors import GridexError
from exerciser.core.periods import DAY, Period
from exerciser.jobs import maintenance
from exerciser.jobs.rollups import storage
from exerciser.jobs.rollups.bulk import record_trace_jobs
from exerciser.models.sites import Category, Site
from exerciser.reports.job_series import find_job_data_period, load_job_series, load_raw_error_examples
from exerciser.reports.status_summary import build_status_report, build_status_summary, count_done_and_errors
from tests.exerciser.jobs.logs import (
    START_TIMESTAMP,
    UNBOUNDED_PERIOD,
    format_job_events,
    get_total_counts,
    ingest_log_text,
    rollback_transaction,
)

pytestmark = pytest.mark.django_db

DURATIONS = (
    st.integers(0, 2000) | st.integers(0, 3 * DAY) | st.integers(0, 900 * DAY) | st.sampled_from([900, 7200])
)
JOBS = st.lists(st.tuples(DURATIONS, DURATIONS, DURATIONS, st.booleans()), min_size=1, max_size=12)


def store_jobs(site, jobs, ingest_id=None):
    """Store `jobs`, each `(seconds after START_TIMESTAMP, wait, run time, succeeded)`."""
    submit, wait, run, done = np.array(jobs).T
    start = START_TIMESTAMP + submit + wait
    record_trace_jobs(
        ingest_id,
        site=np.full(len(jobs), site.pk),
        submit=START_TIMESTAMP + submit,
        start=start,
        end=start + run,
        ran=run >= 0,
        done=done == 1,
        failed=done == 0,
    )


def compute_expected_totals(jobs, period):
    since, until = period.since - START_TIMESTAMP, period.until - START_TIMESTAMP
    return tuple(
        map(sum, zip(*(
            (
                since <= submit < until,
                since <= submit + wait < until,
                since <= submit + wait + run < until and done,
                since <= submit + wait + run < until and not done,
                max(0, min(submit + wait + run, until) - max(submit + wait, since)),
            )
            for submit, wait, run, done in jobs
        ), strict=True))
    )  # fmt: skip


@settings(max_examples=20)
@given(JOBS, JOBS, JOBS, st.lists(st.tuples(DURATIONS, DURATIONS), min_size=1, max_size=3), DURATIONS)
def test_totals_equal_direct_count_before_and_after_pruning(live, ingested, dense, periods, prune_offset):
    with rollback_transaction():
        site = Site.objects.create(name="A")
        store_jobs(site, live)
        store_jobs(site, ingested, ingest_id=1)
        with patch.object(storage, "MAX_SPARSE_BUCKET_DELTAS", 0):
            store_jobs(site, dense, ingest_id=1)
        for is_pruned in (False, True):
            for since, length in periods:
                requested = Period(START_TIMESTAMP + since, START_TIMESTAMP + since + length + 1)
                effective = build_status_report(requested).period
                assert 0 <= requested.since - effective.since < (900 if is_pruned else 1)
                assert 0 <= effective.until - requested.until < (900 if is_pruned else 1)
                assert get_total_counts(requested) == compute_expected_totals(
                    live + ingested + dense, effective
                )
                assert build_status_summary(requested) == build_status_report(requested).sites
                counts_by_site = count_done_and_errors(requested)
                assert all(
                    counts_by_site.get(row.site_id, (0, 0)) == (row.done, row.errors)
                    for row in build_status_summary(requested)
                )
                series = load_job_series(site.pk, requested)
                assert (sum(series.done), sum(series.errors)) == get_total_counts(requested)[2:4]
            maintenance.prune_expired_rows(START_TIMESTAMP + 14 * DAY + prune_offset)


def test_only_pruned_live_data_extends_period():
    ingested, live = Site.objects.create(name="A"), Site.objects.create(name="B")
    store_jobs(ingested, [(10, 0, 100, True)], ingest_id=1)
    store_jobs(live, [(10, 0, 100, True)])
    maintenance.prune_expired_rows(START_TIMESTAMP + 100 * DAY)
    requested = Period(START_TIMESTAMP + 20, START_TIMESTAMP + 50)
    assert build_status_report(requested, [ingested.pk]).period == requested
    assert build_status_report(requested, [live.pk]).period == Period(START_TIMESTAMP, START_TIMESTAMP + 900)


def test_series_counts_outcomes_in_their_buckets():
    site = Site.objects.create(name="A")
    store_jobs(site, [(0, 0, 7, True), (0, 0, 16, False), (0, 0, 19, False)])
    assert load_job_series(site.pk, Period(START_TIMESTAMP, START_TIMESTAMP + 20)) == (
        [START_TIMESTAMP, START_TIMESTAMP + 5, START_TIMESTAMP + 10, START_TIMESTAMP + 15],
        [0, 1, 0, 0],
        [0, 0, 0, 2],
        5,
    )
    assert find_job_data_period([site.pk]) == Period(START_TIMESTAMP, START_TIMESTAMP + 900)
    assert find_job_data_period([]) is None


def test_rows_are_sorted_and_inactive_sites_need_data():
    last, first = Category.objects.create(name="A", order=5), Category.objects.create(name="Z", order=-1)
    for name, category in (("b", None), ("C", None), ("A", None), ("late", last), ("early", first)):
        Site.objects.create(name=name, category=category)
    store_jobs(Site.objects.create(name="old", archived=True), [(0, 0, 5000, True)])
    Site.objects.create(name="trace", from_trace=True)
    during, after = (
        build_status_report(Period(START_TIMESTAMP + at, START_TIMESTAMP + at + 9)) for at in (2000, 9000)
    )
    assert [row.site for row in during.sites] == ["early", "A", "b", "C", "old", "late"]
    assert [row.site for row in after.sites] == ["early", "A", "b", "C", "late"]


def test_report_takes_five_queries(django_assert_num_queries):
    ingest_log_text(
        "".join(format_job_events(f"submit ad=S{job} start hold=Reason{'x' * job}", job) for job in range(30))
    )
    with django_assert_num_queries(5):
        assert len(build_status_report(Period(START_TIMESTAMP + 1, START_TIMESTAMP + DAY + 1)).errors) == 30


def test_ingest_stores_raw_error_examples():
    ingest_log_text(format_job_events("submit hold=/home/tester/x"))
    site = Site.objects.get()
    assert load_raw_error_examples([site.pk], UNBOUNDED_PERIOD) == {(site.pk, "<path>"): ["/home/tester/x"]}


def run_report_command(*arguments):
    output = StringIO()
    call_command("report", "--since=2026-06-01", "--until=2026-06-02", *arguments, stdout=output)
    return output.getvalue()


def test_all_command_formats_give_same_numbers():
    ingest_log_text(
        format_job_events("submit ad==A start size size hold=+Full\x1b[2J")
        + format_job_events("submit", job=2)
    )
    row = {
        "site": "=A",
        "category": "Default",
        "simul": 0,
        "submitted": 1,
        "received": 1,
        "done": 0,
        "errors": 1,
    }
    assert json.loads(run_report_command("--format=json", "--site==A")) == {
        "since": "2026-06-01T00:00:00+00:00",
        "until": "2026-06-02T00:00:00+00:00",
        "sites": [{**row, "run_hours": 30 / 3600}],
        "errors": [{"site": "=A", "message": "+Full [2J", "count": 1}],
    }
    site, _, error = csv.DictReader(run_report_command("--format=csv").splitlines())
    assert (site["site"], site["errors"], error["message"], error["count"]) == ("'=A", "1", "'+Full [2J", "1")
    lines = [" ".join(line.split()) for line in run_report_command().splitlines()]
    assert {"Default =A 0 1 1 0 1 0.01", "1 +Full [2J"} <= set(lines)


def test_unknown_site_is_rejected():
    with pytest.raises(GridexError, match="no site 'nowhere'"):
        run_report_command("--site=nowhere")
