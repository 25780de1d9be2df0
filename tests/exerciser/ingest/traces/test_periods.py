"""Reports over any period of a trace equal a direct count of its jobs."""

import random

from exerciser.core.periods import DAY, HOUR, QUARTER_HOUR, Period
from exerciser.models.sites import Site
from exerciser.reports.job_series import find_job_data_period, load_job_series
from exerciser.reports.status_summary import build_status_report
from tests.exerciser.ingest.samples import START_TIMESTAMP, build_gwf_row, format_gwf_trace


def test_report_and_series_are_exact_for_any_period(run_ingest):
    rng = random.Random(2)
    rows = [
        build_gwf_row(n, rng.randrange(100 * DAY), rng.randrange(DAY), rng.randrange(3 * DAY), status=n % 2)
        for n in range(1500)
    ]
    run_ingest(format_gwf_trace(rows))
    site_id = Site.objects.get().pk
    jobs = [(row[1], row[1] + row[2], row[1] + row[2] + row[3], row[10]) for row in rows]
    first, last = min(times[0] for times in jobs), max(times[2] for times in jobs)
    assert find_job_data_period([site_id]) == Period(
        first - first % QUARTER_HOUR, last - last % QUARTER_HOUR + QUARTER_HOUR
    )

    for length in (600, 5 * HOUR, 3 * DAY, 40 * DAY, 90 * DAY):
        for unit in (1, QUARTER_HOUR, 16 * HOUR):
            since = (START_TIMESTAMP + rng.randrange(20 * DAY)) // unit * unit
            until = since + -(-length // unit) * unit
            period_range = range(since, until)
            (row,) = build_status_report(Period(since, until)).sites
            assert row.submitted == sum(submit in period_range for submit, *_ in jobs)
            assert row.received == sum(start in period_range for _, start, *_ in jobs)
            assert round(row.run_hours * HOUR) == sum(
                max(0, min(end, until) - max(start, since)) for _, start, end, _ in jobs
            )
            series = load_job_series(site_id, Period(since, until))
            for status, total, actual in ((1, row.done, series.done), (0, row.errors, series.errors)):
                expected = [0] * len(actual)
                for end in (end for *_, end, result in jobs if result == status and end in period_range):
                    expected[(end - series.time[0]) // series.step] += 1
                assert (actual, total) == (expected, sum(expected))
