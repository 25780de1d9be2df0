"""Write job rollups.

A delta is a site, a timestamp and a kind; the negated kind reverses it. A run is two deltas, its start and
its stop. Deltas are summed per quarter hour and at five larger bucket sizes, so a few dozen rows per site
cover any period. The smallest bucket also stores its deltas, which makes period boundaries exact. A file can
span years with few deltas per quarter hour; its smallest bucket is then `SPARSE_BUCKET_SECONDS`.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from typing import Self

import numpy as np
from numpy.typing import NDArray

from exerciser.core import db
from exerciser.core.arrays import IntArray, concatenate_ranges
from exerciser.core.periods import QUARTER_HOUR
from exerciser.jobs import accounting
from exerciser.models.jobs import LIVE_SOURCE

BUCKET_SIZES = tuple(QUARTER_HOUR * 8**level for level in range(6))
SPARSE_BUCKET_SECONDS = BUCKET_SIZES[2]
COUNTER_COLUMNS = (
    "submitted_count",
    "received_count",
    "done_count",
    "error_count",
    "running_delta",
    "run_timestamp_sum",
)
ROLLUP_UPSERT_CLAUSE = f"""
    ON CONFLICT (site_id, bucket_seconds, bucket_start, message_digest, source) DO UPDATE
    SET {", ".join(f"{name} = stored.{name} + excluded.{name}" for name in COUNTER_COLUMNS)},
        packed_deltas = CASE
            WHEN stored.bucket_seconds = {QUARTER_HOUR} THEN stored.packed_deltas || excluded.packed_deltas
            ELSE coalesce(stored.packed_deltas || excluded.packed_deltas,
                          stored.packed_deltas, excluded.packed_deltas)
        END
"""
ROLLUP_COLUMNS = ", ".join(
    (
        "site_id",
        "message_digest",
        "bucket_start",
        *COUNTER_COLUMNS,
        "bucket_seconds",
        "source",
        "packed_deltas",
    )
)

# A report decodes every delta of a sparse bucket that a period boundary splits.
MAX_SPARSE_BUCKET_DELTAS = 100_000
_KIND_COUNT = 8
DETAIL_DTYPE = np.dtype("<i4")
_INSERT_BATCH_SIZE = 20_000
_INSERT_SQL = f"""
    INSERT INTO exerciser_jobrollup AS stored ({ROLLUP_COLUMNS})
    SELECT site_id, message_digest, bucket_start, {", ".join(COUNTER_COLUMNS)}, bucket_seconds, %s,
           CASE WHEN size > 0 THEN substring(%s::bytea FROM first + 1 FOR size) END
    FROM unnest({", ".join(["%s::bigint[]"] * 9)}, %s::int[], %s::int[], %s::int[])
         AS incoming (site_id, message_digest, bucket_start, {", ".join(COUNTER_COLUMNS)},
                     bucket_seconds, first, size)
    {ROLLUP_UPSERT_CLAUSE}
"""


@dataclass(frozen=True)
class CounterDeltas:
    site: IntArray
    time: IntArray
    kind: IntArray
    """SUBMITTED to STOPPED, negated to reverse a delta."""
    message: IntArray
    """The digest of an error's message, else 0."""

    @classmethod
    def from_rows(cls, rows: Collection[tuple[int, int, int, int]]) -> Self:
        return cls(*np.array(rows, np.int64).reshape(-1, 4).T)

    @classmethod
    def concatenate(cls, parts: Iterable[CounterDeltas]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, selector: NDArray[np.bool_] | IntArray) -> CounterDeltas:
        return CounterDeltas(
            self.site[selector], self.time[selector], self.kind[selector], self.message[selector]
        )


@lru_cache(maxsize=4096)
def compute_text_digest(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)


def store_error_messages(texts: Collection[str]) -> None:
    if texts:
        db.execute_sql(
            """INSERT INTO exerciser_errormessage (digest, text)
               SELECT * FROM unnest(%s::bigint[], %s::text[]) AS incoming (digest, text)
               WHERE NOT EXISTS (SELECT FROM exerciser_errormessage WHERE digest = incoming.digest)""",
            [[compute_text_digest(text) for text in texts], list(texts)],
        )


def lock_sites_for_key_share(site_ids: Collection[int]) -> set[int]:
    """Lock the sites against deletion and merge until the transaction ends. Return the ids that exist."""
    sql = "SELECT id FROM exerciser_site WHERE id = ANY(%s::bigint[]) ORDER BY id FOR KEY SHARE"
    return {site_id for (site_id,) in db.fetch_rows(sql, [list(site_ids)])} if site_ids else set()


def apply_deltas(source: int, deltas: CounterDeltas) -> None:
    """Add `deltas` to the rollups of `source`. The caller must hold the ingest lock or site locks."""
    _, bucket_indices, sizes = np.unique(
        deltas.time // SPARSE_BUCKET_SECONDS, return_inverse=True, return_counts=True
    )
    is_sparse = (sizes[bucket_indices] <= MAX_SPARSE_BUCKET_DELTAS) & (source != LIVE_SOURCE)
    _upsert_rollups(source, deltas[is_sparse], SPARSE_BUCKET_SECONDS)
    _upsert_rollups(source, deltas[~is_sparse], QUARTER_HOUR)


def _upsert_rollups(source: int, deltas: CounterDeltas, min_bucket_seconds: int) -> None:
    if not len(deltas.time):
        return
    deltas = deltas[np.lexsort((deltas.time, deltas.message, deltas.site))]
    detail = (
        (deltas.time % min_bucket_seconds * _KIND_COUNT + abs(deltas.kind)) * np.sign(deltas.kind)
    ).astype(DETAIL_DTYPE)
    keys = np.array([deltas.site, deltas.message, deltas.time])
    sums, levels = compute_counter_increments(deltas.time, deltas.kind), []
    for bucket_seconds in BUCKET_SIZES[BUCKET_SIZES.index(min_bucket_seconds) :]:
        keys[2] -= keys[2] % bucket_seconds
        start_indices = np.flatnonzero(np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0)))
        bucket_columns = np.zeros((3, len(start_indices)), np.int64)
        bucket_columns[0] = bucket_seconds
        if bucket_seconds == min_bucket_seconds:
            bucket_columns[1], bucket_columns[2] = start_indices, np.diff(start_indices, append=len(detail))
        keys, sums = keys[:, start_indices], np.add.reduceat(sums, start_indices, axis=1)
        levels.append(np.concatenate([keys, sums, bucket_columns]))
    rows = np.concatenate(levels, axis=1)
    # Sort by time, so that rows read together share pages. A fixed order also prevents deadlocks.
    rows = rows[:, np.lexsort((rows[2], rows[9]))]
    for first in range(0, rows.shape[1], _INSERT_BATCH_SIZE):
        _insert_rollup_rows(source, rows[:, first : first + _INSERT_BATCH_SIZE], detail)


def _insert_rollup_rows(source: int, rows: IntArray, detail: NDArray[np.int32]) -> None:
    *columns, start_indices, sizes = rows
    offsets = np.cumsum(sizes) - sizes
    deltas = detail[concatenate_ranges(start_indices, sizes)]
    columns += [offsets * DETAIL_DTYPE.itemsize, sizes * DETAIL_DTYPE.itemsize]
    db.execute_sql(_INSERT_SQL, [source, deltas.tobytes(), *map(db.format_array_literal, np.array(columns))])


def compute_counter_increments(time: IntArray, kind: IntArray) -> IntArray:
    """Return the increment of each of `COUNTER_COLUMNS` (rows) for each delta (columns)."""
    sums = np.take(_INCREMENT_MATRIX, kind, axis=1)
    sums[-1] *= time
    return sums


def decode_delta_details(details: list[bytes], starts: IntArray) -> tuple[IntArray, IntArray, IntArray]:
    """Decode `packed_deltas` values into arrays of `(row index, timestamp, kind)`."""
    packed = np.frombuffer(b"".join(details), DETAIL_DTYPE).astype(np.int64)
    index = np.repeat(np.arange(len(details)), [len(detail) // DETAIL_DTYPE.itemsize for detail in details])
    second, kind = np.divmod(abs(packed), _KIND_COUNT)
    return index, starts[index] + second, kind * np.sign(packed)


def _build_increment_matrix() -> IntArray:
    matrix = np.zeros((len(COUNTER_COLUMNS), 2 * _KIND_COUNT), np.int64)
    for row, kind in enumerate(
        (accounting.SUBMITTED, accounting.RECEIVED, accounting.DONE, accounting.ERROR)
    ):
        matrix[row, [kind, -kind]] = 1, -1
    matrix[-2:, [accounting.STARTED, -accounting.STARTED, accounting.STOPPED, -accounting.STOPPED]] = (
        1,
        -1,
        -1,
        1,
    )
    return matrix


_INCREMENT_MATRIX = _build_increment_matrix()
