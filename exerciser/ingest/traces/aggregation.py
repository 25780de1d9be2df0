"""Aggregate a trace's jobs at one site into statistics and capacity rollups."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from exerciser.capacity.rollups import UsageIntervals
from exerciser.core.periods import Period, get_day_start, to_local_datetime
from exerciser.formats.traces.jobs import FLAG_COALLOCATED, FLAG_INTERACTIVE, FLAG_RESERVATION, TraceJobArray
from exerciser.ingest.traces.capacity import TraceCapacityWriter
from exerciser.ingest.traces.statistics import WAIT_HISTOGRAM_EDGES

JOBS_PER_WINDOW = 200_000
_SAMPLING_STRIDE = 1000
_FLAGS_BY_FIELD = {
    "reservation_count": FLAG_RESERVATION,
    "interactive_count": FLAG_INTERACTIVE,
    "coallocated_count": FLAG_COALLOCATED,
}

JobChunkFactory = Callable[[], Iterator[TraceJobArray]]


def compute_trace_counts(iter_chunks: JobChunkFactory, job_type_flags: int) -> dict[str, Any]:
    counts = {"job_count": 0, "wait_seconds": 0} | {
        name: 0 for name in _FLAGS_BY_FIELD if job_type_flags & _FLAGS_BY_FIELD[name]
    }
    histogram = np.zeros(len(WAIT_HISTOGRAM_EDGES), np.int64)
    for jobs in iter_chunks():
        counts["job_count"] += len(jobs)
        for name in counts.keys() & _FLAGS_BY_FIELD:
            counts[name] += int(np.count_nonzero(jobs["flags"] & _FLAGS_BY_FIELD[name]))
        waits = (jobs["start"] - jobs["submit"])[
            jobs["wait_is_known"] & (jobs["flags"] & FLAG_RESERVATION == 0)
        ]
        # A negative wait implies a reservation, even if the file does not flag it.
        waits = waits[waits >= 0]
        counts["wait_seconds"] += int(waits.sum())
        histogram += np.bincount(
            np.searchsorted(WAIT_HISTOGRAM_EDGES, waits, "right") - 1, minlength=len(histogram)
        )
    return {
        **counts,
        "wait_histogram": [
            (WAIT_HISTOGRAM_EDGES[index], int(histogram[index])) for index in np.flatnonzero(histogram)
        ],
    }


def compute_trace_period(iter_chunks: JobChunkFactory) -> Period:
    """Return the period from the earliest to the latest job timestamp."""
    edges = [
        (min(jobs["submit"].min(), jobs["start"].min()), max(jobs["submit"].max(), jobs["end"].max()))
        for jobs in iter_chunks()
    ]
    return Period(int(min(first for first, _ in edges)), int(max(last for _, last in edges)))


def write_trace_capacity(
    writer: TraceCapacityWriter, site_id: int, iter_chunks: JobChunkFactory, allocated: int | None
) -> None:
    for window in _split_into_windows(iter_chunks):
        parts = zip(*(_clip_jobs_to_window(jobs, window) for jobs in iter_chunks()), strict=True)
        start, end, cpus, project = map(np.concatenate, parts)
        start, end = (np.rint(time).astype(np.int64) for time in (start, end))
        writer.add_jobs(
            site_id, window, UsageIntervals(start, end, project, cpus.astype(np.float64)), allocated
        )


def _split_into_windows(iter_chunks: JobChunkFactory) -> list[Period]:
    """Split the trace at day boundaries into periods of about `JOBS_PER_WINDOW` jobs, to bound memory."""
    period = compute_trace_period(iter_chunks)
    starts = np.sort(np.concatenate([jobs["start"][::_SAMPLING_STRIDE].copy() for jobs in iter_chunks()]))
    step = JOBS_PER_WINDOW // _SAMPLING_STRIDE
    split_times = {get_day_start(to_local_datetime(int(start)).date()) for start in starts[step::step]}
    edges = sorted(
        {period.since, period.until}
        | {split_time for split_time in split_times if period.since < split_time < period.until}
    )
    return [Period(*pair) for pair in pairwise(edges)]


def _clip_jobs_to_window(jobs: TraceJobArray, window: Period) -> tuple[np.ndarray, ...]:
    start, end = np.maximum(jobs["start"], window.since), np.minimum(jobs["end"], window.until)
    in_window = start < end
    return start[in_window], end[in_window], jobs["cpus"][in_window], jobs["project"][in_window]
