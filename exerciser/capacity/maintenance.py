"""Prune capacity data, undo an ingest, and merge the capacity history of two sites."""

from django.conf import settings
from django.db.models import Exists, OuterRef

from exerciser.capacity.sampling.dumps import delete_pool_dumps, reassign_dump_sites
from exerciser.capacity.storage.batch import SampleBatch
from exerciser.capacity.storage.cluster import combine_cluster_samples
from exerciser.capacity.storage.days import (
    delete_rollups,
    expand_to_days,
    load_series_rollups,
    replace_rollups,
)
from exerciser.capacity.storage.history_jobs import delete_ingested_jobs, merge_history_jobs
from exerciser.capacity.storage.history_series import exclude_sampled_time
from exerciser.capacity.storage.merge import merge_series
from exerciser.capacity.storage.samples import MEASURED
from exerciser.capacity.storage.series import (
    advance_all_rollups,
    get_rollup_period,
    lock_series_kind,
)
from exerciser.capacity.storage.writer import get_retention_start
from exerciser.core.periods import DAY, Period, get_time_zone
from exerciser.models.capacity import CapacitySeries, Sample
from exerciser.models.pools import Pool, PoolSnapshot


def merge_site_data(source_id: int, target_id: int) -> None:
    for kind in (CapacitySeries.Kind.LIVE, CapacitySeries.Kind.SNAPSHOTS):
        lock_series_kind(kind)
        series_by_site = {
            series.site_id: series
            for series in CapacitySeries.objects.filter(site__in=[source_id, target_id], kind=kind)
        }
        if len(series_by_site) == 2:
            merge_series(series_by_site[source_id], series_by_site[target_id])
    CapacitySeries.objects.filter(site=source_id).exclude(kind=CapacitySeries.Kind.HISTORY).update(
        site=target_id
    )
    merge_history_jobs(source_id, target_id)
    reassign_dump_sites(source_id, target_id)
    Pool.objects.filter(site=source_id).update(site=target_id)


def has_pruned_overlap(source_id: int, target_id: int) -> bool:
    """Return whether both sites have capacity in a period that a merge must sum from rollups."""
    pair = CapacitySeries.objects.filter(site__in=[source_id, target_id], kind=CapacitySeries.Kind.LIVE)
    return len(pair) == 2 and max(series.since for series in pair) < min(
        max(series.sampled_since for series in pair), *(series.until for series in pair)
    )


def prune_expired_rows(now: int) -> None:
    """Roll up live samples, then delete those that are older than the retention period."""
    advance_all_rollups(CapacitySeries.Kind.LIVE, now)
    lock_series_kind(CapacitySeries.Kind.LIVE)
    for series in CapacitySeries.objects.exclude(zone=settings.TIME_ZONE).select_for_update(skip_locked=True):
        _rebuild_days_in_current_zone(series)
    # A live sample that overlaps history does not update it while an ingest runs.
    recent_series = CapacitySeries.objects.filter(kind=CapacitySeries.Kind.LIVE, until__gt=now - DAY)
    exclude_sampled_time(dict.fromkeys(recent_series.values_list("site", flat=True), Period(now - DAY, now)))
    retention_start = get_retention_start(now)
    prunable = CapacitySeries.objects.filter(
        kind=CapacitySeries.Kind.LIVE, since__lt=retention_start, sampled_since__lt=retention_start
    )
    for series in prunable.filter(zone=settings.TIME_ZONE):
        series.samples.filter(time__lte=retention_start - series.max_sample_ttl).delete()
        series.intraday_rollups.filter(
            day_start__gte=series.sampled_since, day_start__lt=retention_start
        ).update(project_quarters=None)
        series.sampled_since, series.rolled_until = retention_start, max(series.rolled_until, retention_start)
        series.save(update_fields=["sampled_since", "rolled_until"])
    PoolSnapshot.objects.filter(pool=None, ingest=None, until__lt=now).delete()


def undo_capacity_ingest(ingest_id: int) -> None:
    CapacitySeries.objects.filter(ingest=ingest_id).delete()
    delete_pool_dumps(ingest_id)
    delete_ingested_jobs(ingest_id)
    # What remains is from showq, or from a dump that release 0.1.0 stored without its slots.
    samples = Sample.objects.filter(ingest=ingest_id)
    if not samples.exists():
        return
    lock_series_kind(CapacitySeries.Kind.SNAPSHOTS)
    batch, sources = SampleBatch(), set(samples.values_list("source", flat=True))
    times = set(samples.values_list("time", flat=True))
    batch.delete_samples(samples)
    combine_cluster_samples(sources, times)
    # A site is ABSENT only after its source has listed it.
    earlier_measurements = Sample.objects.filter(
        series=OuterRef("series"), source=OuterRef("source"), time__lte=OuterRef("time"), outcome=MEASURED
    )
    batch.delete_samples(Sample.objects.filter(~Exists(earlier_measurements), source__in=sources))
    batch.update_rollups()


def _rebuild_days_in_current_zone(series: CapacitySeries) -> None:
    """Regroup the rollups into days of TIME_ZONE. Pruned project usage stays on its date."""
    period = get_rollup_period(series)
    quarters = load_series_rollups(series, period)
    delete_rollups(series)
    series.zone = settings.TIME_ZONE
    if series.kind == CapacitySeries.Kind.LIVE and series.sampled_since > period.since:
        series.sampled_since = expand_to_days(
            Period(series.sampled_since - 1, series.sampled_since), get_time_zone()
        ).until
        series.rolled_until = max(series.rolled_until, series.sampled_since)
    series.save()
    replace_rollups(series, period, quarters)
