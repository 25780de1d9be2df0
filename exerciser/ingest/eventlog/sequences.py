"""Group jobs by event sequence, run `account_job_events` once per sequence, and apply each job's times."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from exerciser.core.arrays import IntArray, concatenate_ranges, factorize_values
from exerciser.formats.eventlog.events import JobEvent
from exerciser.formats.eventlog.table import PAYLOAD_COLUMN, TIME_COLUMN
from exerciser.ingest.eventlog.job_table import JobEventTable
from exerciser.jobs import accounting
from exerciser.jobs.accounting import JobFailure

_PAYLOAD_INDEX_DTYPE = np.dtype(np.int32)
_PLACEHOLDER_JOB_ID = 0, 0, 0


class BatchAccounting(NamedTuple):
    site_names: list[str]
    """Indexed by the values of `site_index`."""
    site_index: IntArray
    time: IntArray
    kind: IntArray
    job_index: IntArray
    failures: list[tuple[int, JobFailure]]
    """Each failure with the index of its job."""


def account_job_batch(jobs: JobEventTable) -> BatchAccounting:
    """Return the combined result of `account_job_events` for all `jobs`."""
    payload_indices, start_indices = (
        jobs.table.rows[:, PAYLOAD_COLUMN].astype(_PAYLOAD_INDEX_DTYPE).tobytes(),
        jobs.offsets,
    )
    bounds = [*(start_indices * _PAYLOAD_INDEX_DTYPE.itemsize).tolist(), len(payload_indices)]
    sequence_ids, sequences = factorize_values(
        [payload_indices[start:stop] for start, stop in pairwise(bounds)]
    )
    accountings = [
        accounting.account_job_events(_decode_event_sequence(jobs, sequence)) for sequence in sequences
    ]

    deltas = [delta for result in accountings for delta in result.deltas]
    item_indices, job_indices = _expand_sequence_items(
        sequence_ids, [len(result.deltas) for result in accountings]
    )
    site_indices, site_names = factorize_values([name for name, _, _ in deltas])
    event_index, kind = (
        np.array([delta[field_index] for delta in deltas], np.int64)[item_indices] for field_index in (1, 2)
    )
    time = jobs.table.rows[start_indices[job_indices] + event_index, TIME_COLUMN]
    # Event indices always increase, but timestamps may not: drop runs with no positive duration.
    [starts] = np.nonzero(kind == accounting.STARTED)
    empty_runs = starts[time[starts + 1] <= time[starts]]
    site_index, time, kind, job_index = (
        np.delete(column, np.append(empty_runs, empty_runs + 1))
        for column in (site_indices[item_indices], time, kind, job_indices)
    )

    failures = [failure for result in accountings for failure in result.failures]
    item_indices, job_indices = _expand_sequence_items(
        sequence_ids, [len(result.failures) for result in accountings]
    )
    event_index = np.array([failure.time for failure in failures], np.int64)[item_indices]
    times = jobs.table.rows[start_indices[job_indices] + event_index, TIME_COLUMN].tolist()
    timed_failures = [
        (job, JobFailure(failures[index].site, timestamp, *failures[index][2:]))
        for job, index, timestamp in zip(job_indices.tolist(), item_indices.tolist(), times, strict=True)
    ]
    return BatchAccounting(site_names, site_index, time, kind, job_index, timed_failures)


def _decode_event_sequence(jobs: JobEventTable, sequence: bytes) -> list[JobEvent]:
    """Decode `sequence` into events whose `time` is their index in it."""
    payloads = map(jobs.table.payloads.__getitem__, memoryview(sequence).cast("i"))
    return [
        JobEvent(_PLACEHOLDER_JOB_ID, code, event_index, 0, text, number)
        for event_index, (code, text, number) in enumerate(payloads)
    ]


def _expand_sequence_items(sequence_ids: IntArray, item_counts: list[int]) -> tuple[IntArray, IntArray]:
    """Repeat each sequence's items for each of its jobs. Return `(item indices, job indices)`."""
    sizes = np.array(item_counts, np.int64)
    return concatenate_ranges((np.cumsum(sizes) - sizes)[sequence_ids], sizes[sequence_ids]), np.repeat(
        np.arange(len(sequence_ids)), sizes[sequence_ids]
    )
