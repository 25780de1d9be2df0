"""Store a trace's jobs unmodified, and detect jobs that earlier traces contain."""

from collections.abc import Iterable, Iterator
from compression import zstd
from itertools import chain
from typing import NamedTuple

import numpy as np
from django.db.models import QuerySet
from numpy.typing import NDArray

from exerciser.core.db import copy_rows
from exerciser.formats.traces.jobs import TRACE_JOB_DTYPE, TraceJobArray
from exerciser.ingest.traces.spool import is_in_sorted_array
from exerciser.models.traces import Trace, TraceBatch, TraceCluster

_BATCH_COLUMN_TYPES = dict.fromkeys(
    ("trace_id", "min_submit_time", "max_submit_time"), "int8"
) | dict.fromkeys(("fingerprints", "packed_jobs"), "bytea")


class TraceOverlap(NamedTuple):
    duplicate_job_count: int
    traces: list[Trace]
    """The stored traces that contain any of the duplicates, oldest first."""


def save_trace_jobs(trace: Trace, chunks: Iterable[TraceJobArray]) -> None:
    for jobs in chunks:
        submit_range = int(jobs["submit"].min()), int(jobs["submit"].max())
        blobs = np.sort(jobs["fingerprint"]).tobytes(), zstd.compress(jobs.tobytes(), level=1)
        copy_rows("exerciser_tracebatch", _BATCH_COLUMN_TYPES, [(trace.pk, *submit_range, *blobs)])


def load_trace_jobs(trace: Trace) -> Iterator[TraceJobArray]:
    for blob in trace.batches.order_by("pk").values_list("packed_jobs", flat=True).iterator(chunk_size=1):
        yield _unpack_jobs(blob)


def _unpack_jobs(blob: bytes | memoryview) -> TraceJobArray:
    return np.frombuffer(zstd.decompress(blob), TRACE_JOB_DTYPE)


def find_trace_overlap(chunks: Iterable[TraceJobArray]) -> TraceOverlap:
    duplicate_count, trace_ids = 0, set[int]()
    for jobs in chunks:
        is_known, matching_trace_ids = _find_jobs_in_batches(jobs, TraceBatch.objects.all())
        duplicate_count += int(is_known.sum())
        trace_ids |= matching_trace_ids
    traces = Trace.objects.filter(pk__in=trace_ids).select_related("category").order_by("pk")
    return TraceOverlap(duplicate_count, list(traces))


def select_jobs_not_in_traces(traces: list[Trace], jobs: TraceJobArray) -> NDArray[np.bool_]:
    return ~_find_jobs_in_batches(jobs, TraceBatch.objects.filter(trace__in=traces))[0]


def _find_jobs_in_batches(
    jobs: TraceJobArray, batches: QuerySet[TraceBatch]
) -> tuple[NDArray[np.bool_], set[int]]:
    """Return a mask of the `jobs` that count in `batches`, and the ids of the traces that contain any."""
    is_known, trace_ids = np.zeros(len(jobs), bool), set()
    candidate_batches = batches.filter(
        min_submit_time__lte=jobs["submit"].max(), max_submit_time__gte=jobs["submit"].min()
    )
    rows = candidate_batches.values_list("pk", "trace_id", "fingerprints")
    for pk, trace_id, fingerprints in rows.iterator(chunk_size=1):
        is_in_batch = is_in_sorted_array(jobs["fingerprint"], np.frombuffer(fingerprints, np.uint64))
        if is_in_batch.any():
            is_known |= is_in_batch & ~is_in_sorted_array(jobs["fingerprint"], _load_deleted_fingerprints(pk))
            trace_ids.add(trace_id)
    return is_known, trace_ids


def _load_deleted_fingerprints(batch_id: int) -> NDArray[np.uint64]:
    """Return the sorted fingerprints of the batch's jobs whose site was deleted."""
    batch = TraceBatch.objects.defer("fingerprints").get(pk=batch_id)
    codes = chain(*TraceCluster.objects.filter(trace=batch.trace_id).values_list("codes", flat=True))
    jobs = _unpack_jobs(batch.packed_jobs)
    return np.sort(jobs["fingerprint"][~np.isin(jobs["cluster"], list(codes))])
