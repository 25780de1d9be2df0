"""Time series of a site's job outcomes, and raw examples of its error messages."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from exerciser.core import db
from exerciser.core.periods import DAY, QUARTER_HOUR, Period, floor_timestamp
from exerciser.jobs.rollups.queries import (
    build_rollup_subquery,
    decompose_range,
    fetch_boundary_rows,
    fetch_sparse_rows,
    get_aligned_range,
    get_boundary_buckets,
)
from exerciser.jobs.rollups.storage import (
    BUCKET_SIZES,
    SPARSE_BUCKET_SECONDS,
    compute_counter_increments,
    decode_delta_details,
)
from exerciser.models.jobs import LIVE_SOURCE

MAX_EXAMPLES = 3
MAX_BUCKETS = 200
_SHORT_STEP_SECONDS = (5, 15, 60, 300)


class JobSeries(NamedTuple):
    time: list[int]
    """Start timestamp of each bucket."""
    done: list[int]
    errors: list[int]
    step: int


def load_job_series(site_id: int, period: Period) -> JobSeries:
    """Return the done and error counts per bucket. Their sums equal those of the status report."""
    period, rows = fetch_boundary_rows(period, [site_id])
    step = _choose_step_seconds(period)
    sparse_ranges = [
        (SPARSE_BUCKET_SECONDS, floor_timestamp(period.since, SPARSE_BUCKET_SECONDS), period.until)
    ]
    rows += fetch_sparse_rows(
        sparse_ranges
        if step < SPARSE_BUCKET_SECONDS
        else get_boundary_buckets(period, SPARSE_BUCKET_SECONDS),
        [site_id],
    )
    bucket_ranges = list(
        decompose_range(
            *get_aligned_range(period),
            tuple(size for size in BUCKET_SIZES if size <= max(step, QUARTER_HOUR)),
        )
    )
    subquery = build_rollup_subquery(bucket_ranges, [site_id])
    sums = []
    if step < QUARTER_HOUR:
        detail_rows = db.fetch_rows(
            f"SELECT site_id, message_digest, bucket_start, packed_deltas FROM {subquery}"
        )
        if all(detail is not None for *_, detail in detail_rows):
            rows += detail_rows
        else:
            step = QUARTER_HOUR
    if step >= QUARTER_HOUR:
        sums = db.fetch_rows(
            f"SELECT bucket_start, sum(done_count), sum(error_count) FROM {subquery} GROUP BY 1"
        )
    first = floor_timestamp(period.since, step)
    buckets = np.zeros((-(-(period.until - first) // step), 2), np.int64)
    sum_rows = np.array(sums, np.int64).reshape(-1, 3)
    np.add.at(buckets, (sum_rows[:, 0] - first) // step, sum_rows[:, 1:])
    if rows:
        _, time, kind = decode_delta_details([row[3] for row in rows], np.array([row[2] for row in rows]))
        in_period = (time >= period.since) & (time < period.until)
        np.add.at(
            buckets,
            (time[in_period] - first) // step,
            compute_counter_increments(time[in_period], kind[in_period])[2:4].T,
        )
    done, errors = buckets.T.tolist()
    return JobSeries(list(range(first, period.until, step)), done, errors, step)


def _choose_step_seconds(period: Period) -> int:
    """Choose a step. Long steps are `QUARTER_HOUR * 2**n`, so that no smaller rollup spans two buckets."""
    min_step = period.seconds / MAX_BUCKETS
    long_steps = (QUARTER_HOUR << power for power in range(32))
    return next(step for step in (*_SHORT_STEP_SECONDS, *long_steps) if step >= min_step)


def find_job_data_period(site_ids: Collection[int]) -> Period | None:
    """Return the period from the first to the last quarter hour with job data at `site_ids`."""
    times = list(_fetch_boundary_bucket_starts(site_ids, f"bucket_seconds = {QUARTER_HOUR}"))
    sparse_starts = _fetch_boundary_bucket_starts(
        site_ids, f"bucket_seconds = {SPARSE_BUCKET_SECONDS} AND packed_deltas IS NOT NULL"
    )
    if sparse_starts and (
        rows := fetch_sparse_rows(
            [(SPARSE_BUCKET_SECONDS, start, start + 1) for start in sparse_starts], site_ids
        )
    ):
        _, time, _ = decode_delta_details([row[3] for row in rows], np.array([row[2] for row in rows]))
        times += int(time.min()), int(time.max())
    return Period(floor_timestamp(min(times)), floor_timestamp(max(times)) + QUARTER_HOUR) if times else None


def _fetch_boundary_bucket_starts(site_ids: Collection[int], condition: str) -> set[int]:
    starts = f"FROM exerciser_jobrollup WHERE site_id = site AND {condition}"
    [(first, last)] = db.fetch_rows(
        f"""SELECT min((SELECT min(bucket_start) {starts})), max((SELECT max(bucket_start) {starts}))
            FROM unnest(%s::bigint[]) AS site""",
        [list(site_ids)],
    )
    return {first, last} - {None}


def load_raw_error_examples(site_ids: Collection[int], period: Period) -> dict[tuple[int, str], list[str]]:
    """Return the latest raw messages by site id and normalized message. They may contain names and paths."""
    # An ingest stores one example per day, which may be just outside `period`.
    rows = db.fetch_rows(
        f"""SELECT site_id, message, raw_message FROM (
                SELECT *, row_number() OVER (
                    PARTITION BY site_id, message ORDER BY latest DESC, raw_message
                ) AS position
                FROM (
                    SELECT site_id, message, raw_message, max(time) AS latest
                    FROM unnest(%(sites)s::bigint[]) AS site, LATERAL (
                        SELECT * FROM exerciser_failurerecord
                        WHERE site_id = site AND time >= %(since)s - {DAY} AND time < %(until)s + {DAY}
                          AND (source <> {LIVE_SOURCE} OR (time >= %(since)s AND time < %(until)s))
                    ) AS failure
                    GROUP BY 1, 2, 3
                ) AS distinct_messages
            ) AS ranked WHERE position <= {MAX_EXAMPLES} ORDER BY position""",
        {"sites": list(site_ids), "since": period.since, "until": period.until},
    )
    examples = defaultdict(list)
    for site_id, message, raw_message in rows:
        examples[site_id, message].append(raw_message)
    return dict(examples)
