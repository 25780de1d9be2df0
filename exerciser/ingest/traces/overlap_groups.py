"""Aggregate an overlap group: the parts and copies of one trace, such as a file and its database.

Peaks are not additive, so any change recomputes the whole group, under the id of its newest ingest.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from functools import partial, reduce
from itertools import chain
from operator import or_
from tempfile import TemporaryFile

import numpy as np

from exerciser.capacity import maintenance as capacity
from exerciser.formats.traces.jobs import MAX_CLUSTERS, NameEncoder, TraceJobArray
from exerciser.ingest.eventlog.maintenance import undo_job_ingest
from exerciser.ingest.traces.aggregation import compute_trace_counts, write_trace_capacity
from exerciser.ingest.traces.batches import load_trace_jobs, select_jobs_not_in_traces
from exerciser.ingest.traces.capacity import TraceCapacityWriter
from exerciser.ingest.traces.clusters import count_named_clusters
from exerciser.ingest.traces.spool import TraceJobSpool
from exerciser.jobs.rollups.bulk import record_trace_jobs
from exerciser.models.traces import Trace, TraceCluster, TraceStatistics


def rebuild_overlap_group(
    overlap_group_id: int, preloaded_jobs: Mapping[Trace, Iterable[TraceJobArray]] | None = None
) -> None:
    """Recompute the group's aggregates. `preloaded_jobs` has the jobs of a new trace, which has none yet."""
    if not (traces := list(Trace.objects.filter(overlap_group_id=overlap_group_id).order_by("-pk"))):
        return
    ingest_id, preloaded_jobs = traces[0].ingest_id, preloaded_jobs or {}
    for trace in traces:
        if trace not in preloaded_jobs:
            _delete_ingest_aggregates(trace.ingest_id)
    # For a duplicate job, prefer the trace with more job type flags, then the newer trace.
    traces.sort(key=lambda trace: -trace.job_type_flags.bit_count())
    union = _TraceUnion(traces)
    job_type_flags = reduce(or_, (trace.job_type_flags for trace in traces))
    with TemporaryFile() as file:
        spool = TraceJobSpool(file, union.iter_unique_jobs(preloaded_jobs))
        for jobs in spool.iter_chunks():
            _record_job_rollups(ingest_id, jobs, np.array(union.site_ids))
        statistics, writer = [], TraceCapacityWriter(ingest_id, list(union.projects.codes))
        for site_index in sorted(spool.clusters):
            site_id, iter_chunks = union.site_ids[site_index], partial(spool.iter_cluster_jobs, site_index)
            statistics.append(
                TraceStatistics(
                    ingest_id=ingest_id, site_id=site_id, **compute_trace_counts(iter_chunks, job_type_flags)
                )
            )
            write_trace_capacity(writer, site_id, iter_chunks, union.allocated_cpus_by_site[site_id])
        writer.flush()
        TraceStatistics.objects.bulk_create(statistics)


def _delete_ingest_aggregates(ingest_id: int) -> None:
    undo_job_ingest(ingest_id)
    capacity.undo_capacity_ingest(ingest_id)
    TraceStatistics.objects.filter(ingest=ingest_id).delete()


def _record_job_rollups(ingest_id: int, jobs: TraceJobArray, site_ids: np.ndarray) -> None:
    record_trace_jobs(
        ingest_id,
        site=site_ids[jobs["cluster"]],
        submit=jobs["submit"],
        start=jobs["start"],
        end=jobs["end"],
        ran=jobs["ran"],
        done=jobs["done"],
        failed=jobs["failed"],
    )


class _TraceUnion:
    """The distinct jobs of `traces`, with Unix timestamps and with `cluster` as an index into `site_ids`."""

    def __init__(self, traces: list[Trace]) -> None:
        self.traces = traces
        self.clusters = {trace: list(TraceCluster.objects.filter(trace=trace)) for trace in traces}
        cluster_count = count_named_clusters([cluster.name for cluster in chain(*self.clusters.values())])
        self.allocated_cpus_by_site = {
            cluster.site_id: trace.allocated_cpus if cluster_count <= 1 else None
            for trace in traces[::-1]
            for cluster in self.clusters[trace]
        }
        self.site_ids = sorted(self.allocated_cpus_by_site)
        self.projects = NameEncoder("projects", sum(len(trace.project_names) for trace in traces))

    def iter_unique_jobs(
        self, preloaded_jobs: Mapping[Trace, Iterable[TraceJobArray]]
    ) -> Iterator[TraceJobArray]:
        for index, trace in enumerate(self.traces):
            # Clusters of deleted sites remain -1.
            site_indices = np.full(MAX_CLUSTERS + 1, -1)
            for cluster in self.clusters[trace]:
                site_indices[cluster.codes] = bisect_left(self.site_ids, cluster.site_id)
            projects = self.projects.encode(trace.project_names)
            for chunk in preloaded_jobs.get(trace) or load_trace_jobs(trace):
                jobs = chunk.compress(
                    select_jobs_not_in_traces(self.traces[:index], chunk)
                    & (site_indices[chunk["cluster"]] >= 0)
                )
                jobs["cluster"], jobs["project"] = site_indices[jobs["cluster"]], projects[jobs["project"]]
                for column in ("submit", "start", "end"):
                    jobs[column] += trace.time_offset
                yield jobs
