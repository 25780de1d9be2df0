"""Wait time and per-worker failure statistics of test jobs."""

from typing import NamedTuple

from exerciser.core.db import fetch_rows
from exerciser.core.periods import DAY, Period
from exerciser.jobs.live.worker_nodes import WorkerOutliers, WorkerStatistics, find_worker_outliers
from exerciser.models.jobs import JobOutcome

# About two weeks of jobs at a typical site. Bounds the query time of the site page.
MAX_JOBS = 20_000
RECENT_JOB_COUNT = 20

_STATISTICS_SQL = """
WITH latest AS (
    SELECT id, started - submitted AS wait, worker, outcome FROM exerciser_job
    WHERE site_id = %(site)s AND submitted >= %(since)s AND submitted < %(until)s
    ORDER BY submitted DESC, id DESC LIMIT %(limit)s
), results AS (
    SELECT id, worker, outcome = %(failed)s AS has_failed FROM latest
    WHERE worker <> '' AND outcome IN (%(done)s, %(failed)s)
    UNION ALL
    -- A held job may still be in the queue, or may have ended on another worker.
    SELECT DISTINCT latest.id, failure.worker, true
    FROM exerciser_failurerecord AS failure JOIN latest ON latest.id = failure.job_id
    WHERE failure.site_id = %(site)s AND failure.time >= %(since)s AND failure.worker <> ''
      AND NOT (failure.worker = latest.worker AND outcome IN (%(done)s, %(failed)s))
), workers AS (
    SELECT worker, count(*) AS jobs, count(*) FILTER (WHERE has_failed) AS failed FROM results GROUP BY worker
)
SELECT * FROM
    (SELECT count(*), count(wait), percentile_cont(ARRAY[0.5, 0.95]) WITHIN GROUP (ORDER BY wait)
     FROM latest) waits,
    (SELECT array_agg(worker), array_agg(jobs), array_agg(failed) FROM workers) workers
"""
_RECENT_WAITS_SQL = """
SELECT site.id, waits.wait FROM unnest(%(sites)s::bigint[]) site (id), LATERAL (
    SELECT greatest(
        percentile_cont(0.5) WITHIN GROUP (ORDER BY started - submitted),
        percentile_cont(0.5) WITHIN GROUP (ORDER BY %(now)s - submitted)
            FILTER (WHERE started IS NULL AND outcome = %(queued)s)
    ) AS wait
    FROM (
        SELECT submitted, started, outcome FROM exerciser_job
        WHERE site_id = site.id AND submitted >= %(since)s
        ORDER BY submitted DESC, id DESC LIMIT %(limit)s
    ) latest
) waits WHERE waits.wait IS NOT NULL
"""


class JobStatistics(NamedTuple):
    job_count: int
    started_count: int
    median_wait: float | None
    p95_wait: float | None
    worker_outliers: WorkerOutliers | None

    @property
    def is_truncated(self) -> bool:
        return self.job_count == MAX_JOBS


def load_job_statistics(site_id: int, period: Period) -> JobStatistics:
    """Return statistics of the test jobs submitted in `period`, limited to the latest `MAX_JOBS`."""
    parameters = {"site": site_id, "since": period.since, "until": period.until, "limit": MAX_JOBS}
    [(job_count, started_count, waits, *workers)] = fetch_rows(
        _STATISTICS_SQL, parameters | {"done": JobOutcome.DONE.value, "failed": JobOutcome.FAILED.value}
    )
    median, p95 = (max(wait, 0) for wait in waits) if started_count else (None, None)
    records = list(map(WorkerStatistics, *(column or [] for column in workers), strict=True))
    return JobStatistics(job_count, started_count, median, p95, find_worker_outliers(records))


def load_recent_wait_times(site_ids: list[int], now: int) -> dict[int, float]:
    """Return each site's median wait of recent test jobs, or the median age of queued ones if greater."""
    parameters = {"sites": site_ids, "now": now, "since": now - 2 * DAY, "limit": RECENT_JOB_COUNT}
    rows = fetch_rows(_RECENT_WAITS_SQL, parameters | {"queued": JobOutcome.QUEUED.value})
    return {site_id: max(wait, 0) for site_id, wait in rows}
