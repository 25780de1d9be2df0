"""Load the output of Maui's or Moab's `showq` as cluster samples of a site."""

from datetime import datetime

from exerciser.capacity.storage.cluster import record_cluster_samples
from exerciser.core.errors import GridexError
from exerciser.core.periods import Period, format_iso_timestamp
from exerciser.formats.showq import IDLE, RUNNING, GridJobClassifier, ShowqSnapshot, read_showq_snapshots
from exerciser.formats.streams.archives import SourceFile
from exerciser.ingest.types import IngestOptions, IngestSummary, compute_fingerprint, is_new_snapshot
from exerciser.models.ingests import Ingest
from exerciser.models.sites import Site
from exerciser.sites.resolver import UNASSIGNED_SITE_NAME


def load_source(source: SourceFile, ingest: Ingest, options: IngestOptions) -> IngestSummary:
    site_id = options.sites.get_or_create_site_id(options.site_name or UNASSIGNED_SITE_NAME)
    classifier = GridJobClassifier(
        *Site.objects.filter(pk=site_id).values_list("account", "queue").first() or ()
    )
    summary = IngestSummary(site_ids={site_id})
    default_time = options.started_at if options.sample_time is None else options.sample_time
    samples: dict[int, dict[str, float]] = {}
    snapshot_times = set()
    for snapshot in read_showq_snapshots(
        source.stream, classifier, datetime.fromtimestamp(default_time, options.zone), summary.skipped
    ):
        time = snapshot.time if snapshot.time and options.sample_time is None else default_time
        snapshot_times.add(snapshot.time)
        if len(snapshot_times) > 1 and options.sample_time is not None:
            raise GridexError("has several snapshots, each with its own time; leave out --at")
        if snapshot.cpus_total is not None or snapshot.job_counts:
            # Merge outputs with the same timestamp, such as `showq -r` and `showq -i`, into one sample.
            metrics = samples.setdefault(time, {})
            for name, value in _extract_snapshot_metrics(snapshot).items():
                metrics[name] = max(value, metrics.get(name, value))
            summary.record_counts["jobs"] += snapshot.job_counts.total()
            last_description = _describe_snapshot(snapshot, time)
    if not samples:
        raise GridexError("is showq output with no total of processors, or of running or waiting jobs")
    summary.notes.append(last_description)
    if not options.site_name:
        summary.notes.append(
            f"showq does not name its site, so this is at {UNASSIGNED_SITE_NAME}; --site names one."
        )
    summary.period = Period(min(samples), max(samples) + options.sample_interval)
    # Stored fingerprints do not cover cluster_wait.
    fingerprint_samples = {
        time: {name: value for name, value in metrics.items() if name != "cluster_wait"}
        for time, metrics in samples.items()
    }
    fingerprint = compute_fingerprint((site_id, options.sample_interval, fingerprint_samples))
    summary.is_new = is_new_snapshot(ingest, fingerprint, [site_id])
    if summary.is_new:
        record_cluster_samples(site_id, samples, interval=options.sample_interval, ingest_id=ingest.pk)
    return summary


def _extract_snapshot_metrics(snapshot: ShowqSnapshot) -> dict[str, float]:
    metrics: dict[str, float | None] = {
        "cluster_cpus_total": snapshot.cpus_total,
        "cluster_cpus_busy": snapshot.cpus_busy,
        **{f"cluster_jobs_{section}": count for section, count in snapshot.job_counts.items()},
        "cluster_wait": snapshot.mean_wait,
    }
    if snapshot.has_grid_classification:
        for kind, workload in (("grid", snapshot.grid), ("local", snapshot.local)):
            metrics |= {
                f"{kind}_cpus": workload.running_cpus if RUNNING in snapshot.job_counts else None,
                f"{kind}_jobs_idle": workload.idle_job_count if IDLE in snapshot.job_counts else None,
                f"{kind}_wait": workload.mean_wait,
            }
    return {name: value for name, value in metrics.items() if value is not None}


def _describe_snapshot(snapshot: ShowqSnapshot, time: int) -> str:
    phrases = [f"{count:,} {section}" for section, count in snapshot.job_counts.items()]
    if snapshot.cpus_total is not None and snapshot.cpus_busy is not None:
        phrases.insert(0, f"{snapshot.cpus_busy:,} of {snapshot.cpus_total:,} CPUs busy")
    return f"At {format_iso_timestamp(time)}: {', '.join(phrases)}."
