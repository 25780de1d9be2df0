"""Cancel counter deltas against their reversals, so that a correction or undo leaves no rows behind."""

from collections import Counter

import numpy as np

from exerciser.core import db
from exerciser.core.arrays import find_run_starts
from exerciser.jobs.rollups.storage import (
    BUCKET_SIZES,
    COUNTER_COLUMNS,
    DETAIL_DTYPE,
    SPARSE_BUCKET_SECONDS,
    CounterDeltas,
)

_KEY_COLUMNS = "site_id, bucket_seconds, bucket_start, message_digest"
# The rollups of every size that overlap one of the given sparse buckets.
_AFFECTED_ROWS_SQL = f"""
    SELECT DISTINCT found.row_id
    FROM unnest(%s::bigint[], %s::bigint[], %s::bigint[]) AS bucket (site, digest, since),
    unnest(ARRAY{list(BUCKET_SIZES)}) AS size, LATERAL (
        SELECT ctid AS row_id FROM exerciser_jobrollup
        WHERE site_id = site AND bucket_seconds = size AND message_digest = digest AND source = %s
          AND bucket_start > since - size AND bucket_start < since + {SPARSE_BUCKET_SECONDS} OFFSET 0
    ) AS found
"""


def subtract_deltas(minuend: CounterDeltas, subtrahend: CounterDeltas) -> CounterDeltas:
    """Return the deltas that turn `subtrahend` into `minuend`, omitting those that are in both."""
    if not len(subtrahend.time):
        return minuend
    keys = np.column_stack(list(vars(CounterDeltas.concatenate([minuend, subtrahend])).values()))
    order = np.lexsort(keys.T)
    [starts] = np.nonzero(find_run_starts(keys[order]))
    counts = np.add.reduceat(np.where(order < len(minuend.time), 1, -1), starts)
    site, time, kind, message = keys[order[starts]].T
    return CounterDeltas(site, time, kind * np.sign(counts), message)[
        np.repeat(np.arange(len(starts)), abs(counts))
    ]


def compact_rollups(source: int, applied_deltas: CounterDeltas) -> None:
    """Remove what the reversals in `applied_deltas` cancel from the rollups of an ingested `source`."""
    reversals = applied_deltas[applied_deltas.kind < 0]
    if not len(reversals.time):
        return
    bucket_starts = reversals.time - reversals.time % SPARSE_BUCKET_SECONDS
    buckets = np.unique([reversals.site, reversals.message, bucket_starts], axis=1)
    parameters = [*map(db.format_array_literal, np.ascontiguousarray(buckets)), source]
    condition = f"ctid = ANY(ARRAY({_AFFECTED_ROWS_SQL}))"
    rows = db.fetch_rows(
        f"SELECT {_KEY_COLUMNS}, packed_deltas FROM exerciser_jobrollup"
        f" WHERE {condition} AND packed_deltas IS NOT NULL",
        parameters,
    )
    updates = [(*key, remainder) for *key, packed in rows if (remainder := _cancel_details(packed)) != packed]
    if updates:
        db.execute_sql(
            f"""UPDATE exerciser_jobrollup SET packed_deltas = nullif(remainder, '')
                FROM unnest(%s::bigint[], %s::int[], %s::bigint[], %s::bigint[], %s::bytea[])
                     AS updated (site, size, since, digest, remainder)
                WHERE ({_KEY_COLUMNS}, source) = (site, size, since, digest, %s)""",
            [*map(list, zip(*updates, strict=True)), source],
        )
    is_zero = " AND ".join(f"{name} = 0" for name in COUNTER_COLUMNS)
    db.execute_sql(
        f"DELETE FROM exerciser_jobrollup WHERE {condition} AND packed_deltas IS NULL AND {is_zero}",
        parameters,
    )


def _cancel_details(packed: bytes) -> bytes:
    counts = Counter(np.frombuffer(packed, DETAIL_DTYPE).tolist())
    reversed_counts = Counter({-detail: count for detail, count in counts.items()})
    return np.array(list((counts - reversed_counts).elements()), DETAIL_DTYPE).tobytes()
