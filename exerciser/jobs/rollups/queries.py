"""Sum job rollups over a period: whole buckets inside it, and individual deltas at its boundaries."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from exerciser.core import db
from exerciser.core.periods import (
    QUARTER_HOUR,
    Period,
    ceil_timestamp,
    floor_timestamp,
    get_current_timestamp,
)
from exerciser.jobs.rollups.storage import (
    BUCKET_SIZES,
    COUNTER_COLUMNS,
    SPARSE_BUCKET_SECONDS,
    compute_counter_increments,
    decode_delta_details,
)

BucketRange = tuple[int, int, int]
"""`(bucket_seconds, since, until)`: the buckets of that size that start in `[since, until)`."""

MIN_TIMESTAMP = -BUCKET_SIZES[-1] * 2**12


@dataclass
class JobTotals:
    period: Period
    """The requested period, extended to whole quarter hours where a boundary bucket's deltas are pruned."""
    counts: defaultdict[int, list[int]] = field(default_factory=lambda: defaultdict(lambda: [0, 0, 0, 0]))
    """By site: submitted, received, done, and seconds run."""
    errors: Counter[tuple[int, int]] = field(default_factory=Counter)
    """By site and message digest."""

    def add_counters(self, site_id: int, digest: int, sums: list[int]) -> None:
        submitted, received, done, errors, running_delta, run_timestamp_sum = sums
        if digest:
            self.errors[site_id, digest] += errors
        else:
            counts = self.counts[site_id]
            counts[0] += submitted
            counts[1] += received
            counts[2] += done
            counts[3] += running_delta * self.period.until - run_timestamp_sum

    def count_errors_by_site(self) -> Counter[int]:
        errors: Counter[int] = Counter()
        for (site_id, _), count in self.errors.items():
            errors[site_id] += count
        return errors


def decompose_range(
    since: int, until: int, bucket_sizes: tuple[int, ...] = BUCKET_SIZES
) -> Iterator[BucketRange]:
    """Split `[since, until)`, aligned to quarter hours, into the fewest buckets."""
    bucket_seconds, *larger_sizes = bucket_sizes
    first, last = (
        (ceil_timestamp(since, larger_sizes[0]), floor_timestamp(until, larger_sizes[0]))
        if larger_sizes
        else (until, until)
    )
    if first < last:
        yield from decompose_range(since, first, (bucket_seconds,))
        yield from decompose_range(first, last, tuple(larger_sizes))
        yield from decompose_range(last, until, (bucket_seconds,))
    elif since < until:
        yield bucket_seconds, since, until


def build_rollup_subquery(
    bucket_ranges: Collection[BucketRange], site_ids: Collection[int] | None, extra_condition: str = ""
) -> str:
    """Return a subquery with one index scan per bucket range. Only integers and `extra_condition` are
    inlined.
    """
    if site_ids is not None:
        extra_condition += (
            f" AND site_id = ANY('{db.format_array_literal(list(map(int, site_ids)))}'::bigint[])"
        )
    parts = (
        f"SELECT * FROM exerciser_jobrollup WHERE bucket_seconds = {bucket_seconds:d}"
        f" AND bucket_start >= {since:d} AND bucket_start < {until:d}{extra_condition}"
        for bucket_seconds, since, until in bucket_ranges or [(0, 0, 0)]
    )
    return f"({' UNION ALL '.join(parts)}) AS rollups"


def fetch_boundary_rows(
    period: Period, site_ids: Collection[int] | None
) -> tuple[Period, list[tuple[Any, ...]]]:
    """Return the period that can be computed exactly, and the quarter-hour rows that its boundaries split."""
    rows = db.fetch_rows(
        f"SELECT site_id, message_digest, bucket_start, packed_deltas"
        f" FROM {build_rollup_subquery(get_boundary_buckets(period, QUARTER_HOUR), site_ids)}"
    )
    pruned_starts = {start for _, _, start, detail in rows if detail is None}
    since = floor_timestamp(period.since) if floor_timestamp(period.since) in pruned_starts else period.since
    until = ceil_timestamp(period.until) if floor_timestamp(period.until) in pruned_starts else period.until
    return Period(since, until), [row for row in rows if row[2] not in pruned_starts]


def fetch_sparse_rows(
    bucket_ranges: Collection[BucketRange], site_ids: Collection[int] | None
) -> list[tuple[Any, ...]]:
    """Return the sparse rows, whose deltas are in no smaller bucket, in `fetch_boundary_rows` format."""
    subquery = build_rollup_subquery(bucket_ranges, site_ids, " AND packed_deltas IS NOT NULL")
    return db.fetch_rows(f"SELECT site_id, message_digest, bucket_start, packed_deltas FROM {subquery}")


def get_boundary_buckets(period: Period, bucket_seconds: int) -> list[BucketRange]:
    starts = {
        floor_timestamp(boundary, bucket_seconds)
        for boundary in (period.since, period.until)
        if boundary % bucket_seconds
    }
    return [(bucket_seconds, start, start + 1) for start in starts]


def get_aligned_range(period: Period) -> tuple[int, int]:
    """Return the bounds of the whole quarter hours in `period`."""
    return ceil_timestamp(period.since), max(floor_timestamp(period.until), ceil_timestamp(period.since))


def sum_job_rollups(
    period: Period, site_ids: Collection[int] | None, by_message: bool, with_runs: bool = True
) -> JobTotals:
    """Sum the counters for `period`. `with_runs=False` halves the cost, but leaves run seconds invalid."""
    period, boundary_rows = fetch_boundary_rows(period, site_ids)
    boundary_rows += fetch_sparse_rows(get_boundary_buckets(period, SPARSE_BUCKET_SECONDS), site_ids)
    totals = JobTotals(period)
    sums = ", ".join(f"sum({name})::bigint" for name in COUNTER_COLUMNS)
    subquery = build_rollup_subquery(list(decompose_range(*get_aligned_range(period))), site_ids)
    message_key = "message_digest" if by_message else "(message_digest <> 0)::int"
    parts = [f"SELECT site_id, {message_key}, {sums} FROM {subquery} GROUP BY 1, 2"]
    if with_runs:
        parts += _build_earlier_runs_sql(period, site_ids), _build_open_runs_sql(period)
    for site_id, digest, *row in db.fetch_rows(" UNION ALL ".join(parts)):
        totals.add_counters(site_id, digest, row)
    if boundary_rows:
        _add_boundary_deltas(totals, boundary_rows)
    return totals


def sum_error_rollups(period: Period, site_ids: Collection[int] | None) -> JobTotals:
    """Sum only `errors`, for the same period as `sum_job_rollups`, at a fraction of its cost."""
    period, boundary_rows = fetch_boundary_rows(period, site_ids)
    boundary_rows += fetch_sparse_rows(get_boundary_buckets(period, SPARSE_BUCKET_SECONDS), site_ids)
    totals = JobTotals(period)
    bucket_ranges = list(decompose_range(*get_aligned_range(period)))
    subquery = build_rollup_subquery(bucket_ranges, site_ids, " AND message_digest <> 0")
    sql = f"SELECT site_id, message_digest, sum(error_count) FROM {subquery} GROUP BY 1, 2"
    totals.errors.update({(site_id, digest): count for site_id, digest, count in db.fetch_rows(sql)})
    if error_rows := [row for row in boundary_rows if row[1]]:
        _add_boundary_deltas(totals, error_rows)
    return totals


def _build_earlier_runs_sql(period: Period, site_ids: Collection[int] | None) -> str:
    """Return SQL that counts runs in progress at `period.since` as starting at that time."""
    subquery = build_rollup_subquery(
        list(decompose_range(MIN_TIMESTAMP, floor_timestamp(period.since))),
        site_ids,
        " AND message_digest = 0",
    )
    return f"""
        SELECT site_id, 0, 0, 0, 0, 0, sum(running_delta), sum(running_delta) * {period.since:d}
        FROM {subquery} GROUP BY 1
    """


def _build_open_runs_sql(period: Period) -> str:
    """Return SQL for the run time of running test jobs, with no net effect on `running_delta`."""
    return f"""
        SELECT site_id, 0, 0, 0, 0, 0, 0, -sum(greatest(0,
            least(running_since + run_limit, {min(period.until, get_current_timestamp()):d})
            - greatest(running_since, {period.since:d})
        ))::bigint
        FROM exerciser_job JOIN exerciser_site site ON site.id = site_id
        WHERE ended IS NULL AND running_since IS NOT NULL GROUP BY 1
    """


def _add_boundary_deltas(totals: JobTotals, rows: list[tuple[Any, ...]]) -> None:
    site_ids, digests, starts, details = zip(*rows, strict=True)
    index, time, kind = decode_delta_details(list(details), np.array(starts))
    sums = compute_counter_increments(np.maximum(time, totals.period.since), kind)
    sums[:4] *= time >= totals.period.since
    sums *= time < totals.period.until
    sums_by_row = np.add.reduceat(sums, np.searchsorted(index, np.arange(len(rows))), axis=1)
    for site_id, digest, row in zip(site_ids, digests, sums_by_row.T.tolist(), strict=True):
        totals.add_counters(site_id, digest, row)
