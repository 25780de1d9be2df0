"""Buffer a trace's jobs on disk, since their sites are known only after the whole file is parsed."""

from collections.abc import Callable, Iterable, Iterator
from typing import IO

import numpy as np
from numpy.typing import NDArray

from exerciser.formats.traces.jobs import FLAG_NO_ID, TRACE_JOB_DTYPE, TraceJobArray

JOBS_PER_CHUNK = 100_000


def is_in_sorted_array(values: NDArray[np.uint64], sorted_values: NDArray[np.uint64]) -> NDArray[np.bool_]:
    if not len(sorted_values):
        return np.zeros(len(values), bool)
    return np.equal(sorted_values.take(np.searchsorted(sorted_values, values), mode="clip"), values)


class RepeatedJobFilter:
    """Drops the repeats of a job within one file, such as concatenated parts that overlap."""

    def __init__(self) -> None:
        self._chunks: list[tuple[int, int, NDArray[np.uint64]]] = []
        """Per chunk: the minimum and maximum submit time, and the sorted fingerprints."""

    def __call__(self, jobs: TraceJobArray) -> TraceJobArray:
        min_submit, max_submit = int(jobs["submit"].min()), int(jobs["submit"].max())
        fingerprints, is_repeat = np.sort(jobs["fingerprint"]), np.zeros(len(jobs), bool)
        if (fingerprints[1:] == fingerprints[:-1]).any():
            is_repeat[:] = True
            is_repeat[np.unique(jobs["fingerprint"], return_index=True)[1]] = False
        for earlier_min, earlier_max, earlier_fingerprints in self._chunks:
            if earlier_min <= max_submit and min_submit <= earlier_max:
                rows = np.flatnonzero((jobs["submit"] >= earlier_min) & (jobs["submit"] <= earlier_max))
                is_repeat[rows] |= is_in_sorted_array(jobs["fingerprint"][rows], earlier_fingerprints)
        self._chunks.append((min_submit, max_submit, fingerprints))
        return jobs.compress(~is_repeat | (jobs["flags"] & FLAG_NO_ID > 0)) if is_repeat.any() else jobs


class TraceJobSpool:
    def __init__(
        self,
        file: IO[bytes],
        batches: Iterable[TraceJobArray],
        filter_chunk: Callable[[TraceJobArray], TraceJobArray] = lambda jobs: jobs,
    ) -> None:
        self._filter_chunk = filter_chunk
        self._file = file
        self._chunk_offsets: list[NDArray[np.intp]] = []
        """Per chunk: the job offset at which each cluster starts, followed by the chunk's end offset."""
        self.job_count = 0
        self.clusters: set[int] = set()
        pending_batches: list[TraceJobArray] = []
        for jobs in batches:
            pending_batches.append(jobs)
            if sum(map(len, pending_batches)) >= JOBS_PER_CHUNK:
                self._write_chunk(pending_batches)
                pending_batches = []
        if any(map(len, pending_batches)):
            self._write_chunk(pending_batches)

    def iter_chunks(self) -> Iterator[TraceJobArray]:
        return (self._read_jobs(offsets[0], offsets[-1]) for offsets in self._chunk_offsets)

    def iter_cluster_jobs(self, cluster: int) -> Iterator[TraceJobArray]:
        for offsets in self._chunk_offsets:
            if cluster + 1 < len(offsets) and offsets[cluster] < offsets[cluster + 1]:
                yield self._read_jobs(offsets[cluster], offsets[cluster + 1])

    def _write_chunk(self, batches: list[TraceJobArray]) -> None:
        jobs = self._filter_chunk(
            np.frombuffer(b"".join(batch.tobytes() for batch in batches), TRACE_JOB_DTYPE)
        )
        if not len(jobs):
            return
        counts = np.bincount(jobs["cluster"])
        self._file.write(jobs.take(np.argsort(jobs["cluster"], kind="stable")).tobytes())
        self._chunk_offsets.append(self.job_count + np.concatenate([[0], np.cumsum(counts)]))
        self.clusters.update(np.flatnonzero(counts).tolist())
        self.job_count += len(jobs)

    def _read_jobs(self, start: int, end: int) -> TraceJobArray:
        self._file.seek(start * TRACE_JOB_DTYPE.itemsize)
        return np.frombuffer(self._file.read((end - start) * TRACE_JOB_DTYPE.itemsize), TRACE_JOB_DTYPE)
