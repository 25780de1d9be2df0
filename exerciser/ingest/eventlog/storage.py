"""Store each file's fragments, from which the job rollups of all logs are derived.

Fragments are stored in groups with adjacent job ids, because a row and an index entry per job would cost more
than parsing it.
"""

from collections.abc import Iterator, Sequence
from compression import zstd
from itertools import batched, pairwise

import numpy as np
import orjson

from exerciser.core import db
from exerciser.core.arrays import BoolArray, IntArray, find_run_starts
from exerciser.formats.eventlog.events import JobEvent
from exerciser.formats.eventlog.table import (
    CLUSTER_COLUMN,
    EVENT_COLUMNS,
    PAYLOAD_COLUMN,
    PROC_COLUMN,
    EventTable,
    pack_job_id,
)
from exerciser.ingest.eventlog.fragments import Fragments
from exerciser.ingest.eventlog.job_table import JobEventTable

IdRange = tuple[int, int, int]
"""An id block, and the minimum and maximum packed job id within it."""

MAX_PAGE_EVENT_COUNT = 200_000
_COLUMNS = {
    "source": "int8",
    "id_block": "int8",
    "min_job_id": "int8",
    "max_job_id": "int8",
    "packed_events": "bytea",
}
_IDS_PER_BLOCK = 256
_BLOCKS_PER_QUERY = 1000
_PACKED_DTYPE = np.dtype("<i8")
# Repeated ingests of a growing log store identical groups, which are fetched once.
_GROUPS_SQL = """
    SELECT block, sources, packed_events
    FROM unnest(%s::bigint[], %s::bigint[], %s::bigint[]) AS requested (block, min_id, max_id),
    LATERAL (SELECT array_agg(DISTINCT source) AS sources, packed_events FROM exerciser_jobeventgroup
             WHERE id_block = block AND max_job_id >= min_id AND min_job_id <= max_id
             GROUP BY packed_events) AS stored
    ORDER BY block
"""


def compute_block_ids(table: EventTable) -> IntArray:
    return pack_job_id(
        table.rows[:, CLUSTER_COLUMN] // _IDS_PER_BLOCK, table.rows[:, PROC_COLUMN] // _IDS_PER_BLOCK
    )


def compute_id_ranges(first_events: EventTable) -> list[IdRange]:
    blocks = compute_block_ids(first_events)
    order = np.argsort(blocks)
    return _reduce_id_ranges(
        blocks[order], first_events.pack_job_ids()[order], find_run_starts(blocks[order, None])
    )


def _reduce_id_ranges(blocks: IntArray, job_ids: IntArray, is_start: BoolArray) -> list[IdRange]:
    [starts] = np.nonzero(is_start)
    columns = blocks[starts], np.minimum.reduceat(job_ids, starts), np.maximum.reduceat(job_ids, starts)
    return list(zip(*(column.tolist() for column in columns), strict=True))


def fetch_id_ranges(source: int | None = None) -> list[IdRange]:
    """Return the id ranges of ingest `source`, or of all ingests."""
    return db.fetch_rows(
        f"""SELECT id_block, min(min_job_id), max(max_job_id) FROM exerciser_jobeventgroup
            {"" if source is None else f"WHERE source = {source:d}"} GROUP BY 1 ORDER BY 1"""
    )


def save_fragments(jobs: JobEventTable, sources: IntArray) -> None:
    """Store `jobs`, whose ingest ids are `sources`. Equal groups are serialized to equal bytes."""
    keys = np.column_stack([compute_block_ids(jobs.first_events), sources])
    order = np.lexsort(keys.T)
    jobs, keys = jobs[order], keys[order]
    is_start = find_run_starts(keys)
    id_ranges = _reduce_id_ranges(keys[:, 0], jobs.first_events.pack_job_ids(), is_start)
    rows = zip(keys[is_start, 1].tolist(), id_ranges, _pack_groups(jobs, is_start), strict=True)
    db.copy_rows(
        "exerciser_jobeventgroup",
        _COLUMNS,
        [(source, *id_range, packed) for source, id_range, packed in rows],
    )


def _pack_groups(jobs: JobEventTable, is_start: BoolArray) -> Iterator[bytes]:
    """Yield each group as its JSON payloads, a newline, its job count, event counts and event columns."""
    table, group_indices = jobs.table, (np.cumsum(is_start) - 1)[jobs.job_indices]
    # Number each group's payloads in order of first occurrence.
    _, first_indices, unique_indices = np.unique(
        group_indices * len(table.payloads) + table.rows[:, PAYLOAD_COLUMN],
        return_index=True,
        return_inverse=True,
    )
    is_first = np.zeros(len(table), bool)
    is_first[first_indices] = True
    payload_numbers, event_starts = np.cumsum(is_first) - 1, jobs.offsets[is_start]
    columns = table.rows.T.astype(_PACKED_DTYPE, order="C")
    columns[PAYLOAD_COLUMN] = (
        payload_numbers[first_indices][unique_indices] - payload_numbers[event_starts][group_indices]
    )
    payloads = [table.payloads[index] for index in table.rows[is_first, PAYLOAD_COLUMN].tolist()]
    bounds = np.column_stack([np.flatnonzero(is_start), event_starts, payload_numbers[event_starts]]).tolist()
    event_counts, compressor = jobs.event_counts.astype(_PACKED_DTYPE), zstd.ZstdCompressor(level=1)
    for (job, event, payload), (job_stop, event_stop, payload_stop) in pairwise(
        [*bounds, [len(jobs), len(table), len(payloads)]]
    ):
        parts = (
            orjson.dumps(payloads[payload:payload_stop], option=orjson.OPT_APPEND_NEWLINE),
            (job_stop - job).to_bytes(_PACKED_DTYPE.itemsize, "little"),
            event_counts[job:job_stop].tobytes(),
            columns[:, event:event_stop].tobytes(),
        )
        yield compressor.compress(b"".join(parts), compressor.FLUSH_FRAME)


def _unpack_group(packed_group: bytes) -> JobEventTable:
    payloads, _, packed = zstd.decompress(packed_group).partition(b"\n")
    numbers = np.frombuffer(packed, _PACKED_DTYPE)
    rows = numbers[1 + numbers[0] :].reshape(len(EVENT_COLUMNS), -1).T
    return JobEventTable(
        EventTable(rows, list(map(tuple, orjson.loads(payloads)))), numbers[1 : 1 + numbers[0]]
    )


def iter_stored_fragments(id_ranges: Sequence[IdRange]) -> Iterator[Fragments]:
    """Yield pages of the stored fragments in `id_ranges`, and possibly others. No block spans two pages."""
    for ranges in batched(id_ranges, _BLOCKS_PER_QUERY, strict=False):
        page: list[Fragments] = []
        event_count, previous_block = 0, None
        for block, sources, packed in db.fetch_rows(_GROUPS_SQL, list(map(list, zip(*ranges, strict=True)))):
            if block != previous_block and event_count >= MAX_PAGE_EVENT_COUNT:
                yield Fragments.concatenate(page)
                page, event_count = [], 0
            jobs = _unpack_group(packed)
            page.append(Fragments(jobs, [tuple(sources)] * len(jobs)))
            event_count, previous_block = event_count + len(jobs.table), block
        if page:
            yield Fragments.concatenate(page)


def load_earlier_job_events(source: int, first_events: EventTable) -> list[list[JobEvent]]:
    """Return the events stored by ingest `source` for the latest job with each id in `first_events`."""
    job_ids = {first_event.job_id for first_event in first_events.to_events()}
    events_by_job = {}
    for (packed,) in db.fetch_rows(
        """SELECT packed_events FROM exerciser_jobeventgroup
           WHERE source = %s AND id_block = ANY(%s::bigint[]) ORDER BY id""",
        [source, np.unique(compute_block_ids(first_events)).tolist()],
    ):
        jobs = _unpack_group(packed)
        jobs = jobs[np.isin(jobs.first_events.pack_job_ids(), first_events.pack_job_ids())]
        events_by_job.update({events[0].job_id: events for events in jobs.to_event_lists()})
    return [events for job_id, events in events_by_job.items() if job_id in job_ids]
