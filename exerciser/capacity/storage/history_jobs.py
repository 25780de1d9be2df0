"""Store the jobs of history files, and choose the one record of each job that is counted."""

from collections.abc import Iterable
from typing import NamedTuple

from exerciser.capacity.storage.history_series import update_history_series
from exerciser.capacity.storage.series import lock_series_kind
from exerciser.core.db import copy_rows, execute_sql, fetch_rows
from exerciser.core.errors import GridexError
from exerciser.core.periods import DAY, Period
from exerciser.models.capacity import CapacitySeries
from exerciser.models.job_history import JobHistoryInterval

MAX_SITE_DAYS = 2_000_000
_TABLE = JobHistoryInterval._meta.db_table


class IntervalRow(NamedTuple):
    ingest_id: int
    record_number: int
    job_id: int
    job_hash: int
    precedence: int
    routed_from_id: int
    routed_to_id: int
    queued_at: int
    finished_at: int
    project_id: int
    cpus: float
    gpus: float
    memory: float
    cpus_consumed: float
    site_id: int
    since: int
    until: int
    is_counted: bool = True


_COLUMN_TYPES = {
    name: {int: "int8", float: "float8", bool: "bool"}[kind]
    for name, kind in IntervalRow.__annotations__.items()
} | {"project_id": "int4"}
# `OFFSET 0` forces index lookups: the planner has no statistics for the rows of a running ingest.
_IS_COUNTED_SQL = f"""
    NOT EXISTS (
        SELECT FROM {_TABLE} other WHERE (other.job_id, other.job_hash) = (job.job_id, job.job_hash)
            AND (other.precedence, other.ingest_id, other.record_number)
                > (job.precedence, job.ingest_id, job.record_number)
            AND other.ingest_id <> %(undone)s OFFSET 0)
    AND NOT EXISTS (
        SELECT FROM {_TABLE} routed WHERE routed.routed_from_id > 0 AND routed.routed_from_id = job.job_id
            AND routed.ingest_id <> %(undone)s AND routed.job_hash <> job.job_hash
            -- Job ids repeat across schedds, so the times must agree too.
            AND (routed.job_id = job.routed_to_id
                     AND routed.queued_at BETWEEN job.queued_at AND job.finished_at
                 OR job.routed_to_id = 0 AND job.routed_from_id = 0
                     AND (routed.since, routed.until) = (job.since, job.until)) OFFSET 0)"""
_RECOUNT_SQL = f"""
    WITH candidates AS MATERIALIZED (
        SELECT job.id, job.is_counted, {_IS_COUNTED_SQL} AS should_count
        FROM {_TABLE} ingested, LATERAL (
            SELECT ingested.* WHERE %(undone)s = 0
            UNION ALL SELECT * FROM {_TABLE} WHERE (job_id, job_hash) = (ingested.job_id, ingested.job_hash)
                AND ingest_id <> ingested.ingest_id
            UNION ALL SELECT * FROM {_TABLE} WHERE ingested.routed_from_id > 0
                AND job_id = ingested.routed_from_id AND ingest_id <> ingested.ingest_id) job
        WHERE ingested.ingest_id = %(ingest)s),
    changed AS (
        UPDATE {_TABLE} SET is_counted = NOT is_counted
        WHERE id = ANY(ARRAY(SELECT id FROM candidates WHERE is_counted <> should_count))
        RETURNING site_id, since, until, job_hash)
    SELECT site_id, min(since), max(until), (SELECT count(DISTINCT job_hash) FROM changed)
    FROM (SELECT site_id, since, until FROM changed
          UNION ALL SELECT site_id, since, until FROM {_TABLE} WHERE ingest_id = %(ingest)s) affected
    GROUP BY site_id"""


def insert_job_intervals(rows: Iterable[IntervalRow]) -> None:
    copy_rows(_TABLE, _COLUMN_TYPES, rows)


def count_ingested_jobs(ingest_id: int) -> int:
    """Add the rows of `ingest_id` to the rollups. Return the number of jobs with a superseded record."""
    periods, superseded_count = _recount_jobs(ingest_id, is_undone=False)
    if sum(period.seconds for period in periods.values()) > MAX_SITE_DAYS * DAY:
        raise GridexError(f"is over the limit of {MAX_SITE_DAYS:,} days, summed over its sites")
    update_history_series(periods)
    return superseded_count


def delete_ingested_jobs(ingest_id: int) -> None:
    rows = JobHistoryInterval.objects.filter(ingest=ingest_id)
    if rows.exists():
        periods, _ = _recount_jobs(ingest_id, is_undone=True)
        rows.delete()
        update_history_series(periods)


def merge_history_jobs(source_id: int, target_id: int) -> None:
    """Call this after the samples are merged, since those of either site now exclude the history of both."""
    series = CapacitySeries.objects.filter(site__in=[source_id, target_id], kind=CapacitySeries.Kind.HISTORY)
    series.delete()
    JobHistoryInterval.objects.filter(site=source_id).update(site=target_id)
    update_history_series({target_id: None})


def _recount_jobs(ingest_id: int, is_undone: bool) -> tuple[dict[int, Period], int]:
    """Update `is_counted`. Return the affected period by site id, and the number of jobs that changed."""
    lock_series_kind(CapacitySeries.Kind.SNAPSHOTS)
    # Compiling the query would take longer than running it.
    execute_sql("SET LOCAL jit = off")
    rows = fetch_rows(_RECOUNT_SQL, {"ingest": ingest_id, "undone": ingest_id if is_undone else 0})
    return {site_id: Period(since, until) for site_id, since, until, _ in rows}, rows[0][3] if rows else 0
