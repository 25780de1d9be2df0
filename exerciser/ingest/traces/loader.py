"""Load a workload trace, creating a category for the trace and a site for each cluster."""

from collections.abc import Iterator
from tempfile import TemporaryFile

from exerciser.core.errors import GridexError
from exerciser.core.periods import DAY, HOUR, Period, format_iso_timestamp
from exerciser.core.text import format_count
from exerciser.formats.streams.archives import SourceFile, peek_stream
from exerciser.formats.streams.limits import FORMAT_DETECTION_BYTES
from exerciser.formats.traces import database, text
from exerciser.formats.traces.detection import is_sqlite_database
from exerciser.formats.traces.jobs import TraceMetadata
from exerciser.ingest.traces import sites
from exerciser.ingest.traces.aggregation import compute_trace_period
from exerciser.ingest.traces.batches import TraceOverlap, find_trace_overlap, save_trace_jobs
from exerciser.ingest.traces.clusters import (
    UNNAMED_CLUSTER,
    count_named_clusters,
    find_other_parts,
    load_cluster_sites,
    move_unnamed_jobs,
)
from exerciser.ingest.traces.overlap_groups import rebuild_overlap_group
from exerciser.ingest.traces.spool import RepeatedJobFilter, TraceJobSpool
from exerciser.ingest.traces.statistics import load_trace_statistics
from exerciser.ingest.types import IngestOptions, IngestSummary
from exerciser.models.ingests import Ingest
from exerciser.models.sites import Category, Site
from exerciser.models.traces import Trace, TraceCluster

# A first job time of at least this value is a Unix timestamp, not an offset from the trace's start.
_MIN_ABSOLUTE_TIMESTAMP = 10 * 365 * DAY


def load_source(source: SourceFile, ingest: Ingest, options: IngestOptions) -> IngestSummary:
    reader = database if is_sqlite_database(peek_stream(source.stream, FORMAT_DETECTION_BYTES)) else text
    metadata, summary = TraceMetadata(), IngestSummary()
    with TemporaryFile() as file:
        spool = TraceJobSpool(
            file, reader.read_jobs(source.stream, metadata, summary.skipped), RepeatedJobFilter()
        )
        if not spool.job_count:
            skip_reasons = (
                f"; line {lines[0]}: {reason}" for reason, lines in summary.skipped.line_numbers.items()
            )
            raise GridexError(f"is a workload trace with no jobs{next(skip_reasons, '')}")
        summary.record_counts["jobs"] = spool.job_count
        summary.notes += [f"The jobs used {_sum_cpu_hours(spool):,.2f} CPU-hours.", *metadata.notes]
        overlap = find_trace_overlap(spool.iter_chunks())
        if overlap.duplicate_job_count:
            earlier = ", ".join(f"ingest {trace.ingest_id}" for trace in overlap.traces)
            summary.notes.append(
                f"{format_count(overlap.duplicate_job_count, 'jobs')} came before, with {earlier}."
            )
        summary.is_new = overlap.duplicate_job_count < spool.job_count or all(
            metadata.job_type_flags & ~trace.job_type_flags for trace in overlap.traces
        )
        if summary.is_new:
            _TraceLoader(ingest, metadata, options, summary).store_trace(spool, overlap)
        else:
            clusters = TraceCluster.objects.filter(trace__in=overlap.traces)
            summary.site_ids = set(clusters.values_list("site_id", flat=True))
    return summary


def _sum_cpu_hours(spool: TraceJobSpool) -> float:
    seconds = (
        ((jobs["end"] - jobs["start"]) * jobs["cpus"].astype(float)).sum() for jobs in spool.iter_chunks()
    )
    return float(sum(seconds)) / HOUR


class _TraceLoader:
    def __init__(
        self, ingest: Ingest, metadata: TraceMetadata, options: IngestOptions, summary: IngestSummary
    ) -> None:
        self.ingest, self.metadata, self.options, self.summary = ingest, metadata, options, summary
        self.title = sites.derive_trace_title(metadata, ingest.name)
        self.acknowledgement = sites.build_acknowledgement(metadata)

    def store_trace(self, spool: TraceJobSpool, overlap: TraceOverlap) -> None:
        """Store the trace. Reuse the overlap group, category and sites of its earlier parts and copies."""
        codes = {name: code for name, code in self.metadata.clusters.codes.items() if code in spool.clusters}
        related_traces = overlap.traces + find_other_parts(
            self.metadata.header_key, self.metadata.has_header, codes
        )
        overlap_group_ids = {trace.overlap_group_id for trace in related_traces}
        overlap_group_id = min(overlap_group_ids, default=self.ingest.pk)
        Trace.objects.filter(overlap_group_id__in=overlap_group_ids).update(overlap_group_id=overlap_group_id)
        categories = (trace.category for trace in related_traces if trace.category)
        category = next(categories, None) or sites.create_trace_category(self.title)
        trace = Trace.objects.create(
            ingest=self.ingest,
            category=category,
            overlap_group_id=overlap_group_id,
            header_key=self.metadata.header_key,
            job_type_flags=self.metadata.job_type_flags,
            time_offset=self._resolve_time_offset(compute_trace_period(spool.iter_chunks)),
            allocated_cpus=self.metadata.max_cpus if count_named_clusters(codes) <= 1 else None,
            project_names=list(self.metadata.projects.codes),
        )
        site_ids = self._resolve_site_ids(list(codes), category, overlap_group_id)
        TraceCluster.objects.bulk_create(
            TraceCluster(trace=trace, site_id=site_id, name=name, codes=[code])
            for site_id, (name, code) in zip(site_ids, codes.items(), strict=True)
        )
        save_trace_jobs(trace, spool.iter_chunks())
        rebuild_overlap_group(overlap_group_id, {trace: spool.iter_chunks()})
        self.summary.site_ids = set(site_ids)
        self.summary.notes += [f"Its category is {category.name}.", *self._describe_job_types()]
        if self.acknowledgement:
            # Done last, because it locks the rows of sites that may be receiving live data.
            Site.objects.filter(pk__in=site_ids, acknowledgement="").update(
                acknowledgement=self.acknowledgement
            )
            self.summary.notes.append(self.acknowledgement)

    def _resolve_site_ids(self, clusters: list[str], category: Category, overlap_group_id: int) -> list[int]:
        self.options.sites.reload()
        earlier = load_cluster_sites(overlap_group_id)
        is_only_cluster = count_named_clusters([*earlier, *clusters]) <= 1
        site_ids = dict(earlier)
        if requested_name := self.options.site_name:
            for cluster in clusters:
                if count_named_clusters(clusters) <= 1 or not cluster:
                    site_ids[cluster] = self.options.sites.find_site_id(
                        requested_name
                    ) or sites.create_trace_site(requested_name, category, self.options)
        elif count_named_clusters(earlier) <= 1 and earlier:
            self._regroup_earlier_site(site_ids, clusters, category, overlap_group_id)
        for cluster in sorted(clusters, key=lambda name: name == UNNAMED_CLUSTER):
            if cluster not in site_ids:
                only_site_id = next(iter(site_ids.values()), None) if is_only_cluster else None
                site_ids[cluster] = only_site_id or self._create_site(cluster, is_only_cluster, category)
        return [site_ids[cluster] for cluster in clusters]

    def _regroup_earlier_site(
        self, site_ids: dict[str, int], clusters: list[str], category: Category, overlap_group_id: int
    ) -> None:
        """Give the group's only site the name and jobs that one file with `clusters` would give it."""
        old_cluster, is_only_cluster = max(site_ids), count_named_clusters([*site_ids, *clusters]) <= 1
        new_cluster = max([*site_ids, *clusters]) if is_only_cluster else old_cluster
        sites.rename_trace_site(
            site_ids[old_cluster],
            sites.derive_site_name(self.metadata, old_cluster, True, category.name),
            sites.derive_site_name(self.metadata, new_cluster, is_only_cluster, category.name),
            self.options,
        )
        if old_cluster and not is_only_cluster and site_ids.get(UNNAMED_CLUSTER) == site_ids[old_cluster]:
            site_ids[UNNAMED_CLUSTER] = self._create_site(UNNAMED_CLUSTER, False, category)
            move_unnamed_jobs(overlap_group_id, site_ids[UNNAMED_CLUSTER])

    def _create_site(self, cluster: str, is_only_cluster: bool, category: Category) -> int:
        name = sites.derive_site_name(self.metadata, cluster, is_only_cluster, self.title)
        return sites.create_trace_site(name, category, self.options)

    def _resolve_time_offset(self, period: Period) -> int:
        """Return the offset that converts the trace's times to Unix timestamps, and set `summary.period`."""
        offset = 0
        if period.since < _MIN_ABSOLUTE_TIMESTAMP:
            offset = self.metadata.start_time or self.options.sample_time or 0
            if self.metadata.is_headerless_part and self.options.sample_time is None:
                raise GridexError(
                    "is a part of an SWF trace without its header, so its start time is unknown; "
                    "concatenate the parts in order, copy the header into this part, or set --at"
                )
            if not self.metadata.start_time:
                self.summary.notes.append(
                    f"It gives no start, so it counts from {format_iso_timestamp(offset)}; --at sets that."
                )
        elif self.metadata.start_time:
            self.summary.notes.append("Its submit times are Unix times, so UnixStartTime is not added.")
        self.summary.period = Period(period.since + offset, period.until + offset + 1)
        return offset

    def _describe_job_types(self) -> Iterator[str]:
        if self.metadata.job_type_flags and (statistics := load_trace_statistics(self.summary.site_ids)):
            kinds = {
                "reservations": statistics.reservation_count,
                "interactive jobs": statistics.interactive_count,
                "co-allocated jobs": statistics.coallocated_count,
            }
            counts = (format_count(count, kind) for kind, count in kinds.items() if count is not None)
            yield f"Among them: {', '.join(counts)}."
