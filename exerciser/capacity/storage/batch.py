"""Change the samples of many ingested series, then update their rollups together."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import batched
from zoneinfo import ZoneInfo

from django.db.models import Max, Min, Q, QuerySet

from exerciser.capacity.aggregation import EMPTY_MEASUREMENT, SiteMeasurement
from exerciser.capacity.storage.days import compute_series_stride, expand_to_days, replace_shifted_rollups
from exerciser.capacity.storage.history_series import exclude_sampled_time
from exerciser.capacity.storage.samples import (
    ABSENT,
    MEASURED,
    SampleRow,
    insert_samples,
    load_shifted_samples,
)
from exerciser.capacity.storage.series import get_rollup_target
from exerciser.capacity.storage.writer import SampleContext, has_gpus, upsert_series
from exerciser.core.db import execute_sql
from exerciser.core.periods import DAY, QUARTER_HOUR, Period, get_current_timestamp
from exerciser.models.capacity import CapacitySeries, Sample

# Bounds the memory used for rollups.
_SERIES_DAYS_PER_CHUNK = 500


def select_dump_samples(source: str, ingest_id: int | None, time: int) -> QuerySet[Sample]:
    """Select the samples of a dump's snapshot, including any that continue another source."""
    return Sample.objects.filter(Q(source=source) | Q(ingest=ingest_id, time=time))


class SampleBatch:
    """Only for series that are never pruned. The caller holds their lock, and calls `update_rollups` last."""

    def __init__(self) -> None:
        self._changed_periods: dict[int, Period] = {}
        self._shrunk_series_ids: set[int] = set()

    def insert_samples(
        self,
        context: SampleContext,
        until: int,
        measurements: Mapping[int, SiteMeasurement],
        sources_by_site: Mapping[int, str],
    ) -> None:
        """Store `measurements` by site id. `sources_by_site` overrides `context.source`."""
        series_list = upsert_series(
            context, {site: has_gpus(measurement.metrics) for site, measurement in measurements.items()}
        )
        insert_samples(
            SampleRow(
                series.pk, context.ingest_id, sources_by_site.get(series.site_id, context.source),
                context.time, until, ABSENT if measurement is EMPTY_MEASUREMENT else MEASURED,
                measurement.metrics, measurement.project_usage,
            )
            for series in series_list
            for measurement in [measurements[series.site_id]]
        )  # fmt: skip
        self._add_changed_ranges((series.pk, context.time, until) for series in series_list)

    def truncate_samples(self, samples: QuerySet[Sample], until: int) -> None:
        samples = samples.filter(until__gt=until)
        self._add_changed_ranges(_load_time_ranges(samples))
        samples.filter(time__gte=until).delete()
        samples.update(until=until)

    def delete_samples(self, samples: QuerySet[Sample]) -> None:
        time_ranges = _load_time_ranges(samples)
        self._add_changed_ranges(time_ranges)
        self._shrunk_series_ids.update(series_id for series_id, _, _ in time_ranges)
        samples.delete()

    def update_rollups(self) -> None:
        now, series_by_period = get_current_timestamp(), defaultdict(list)
        periods_by_site = {}
        for series in CapacitySeries.objects.filter(pk__in=self._changed_periods):
            changed, target = self._changed_periods[series.pk], get_rollup_target(series, now)
            # An earlier sample from the same source applies again where a later one was deleted.
            since, until = changed.since, changed.until + series.max_sample_ttl
            periods_by_site[series.site_id] = Period(since, until)
            if series.rolled_until < target:
                since, until = min(since, series.rolled_until), max(until, target)
                series.rolled_until = target
            series_by_period[series.zone, expand_to_days(Period(since, until), ZoneInfo(series.zone))].append(
                series
            )
        for (_, days), series_list in series_by_period.items():
            chunk_size = max(_SERIES_DAYS_PER_CHUNK * DAY // days.seconds, 1)
            for chunk in batched(series_list, chunk_size, strict=False):
                _recompute_days(list(chunk), days)
        _fit_series_to_samples(list(self._shrunk_series_ids))
        exclude_sampled_time(periods_by_site)

    def _add_changed_ranges(self, time_ranges: Iterable[tuple[int, int, int]]) -> None:
        for series_id, since, until in time_ranges:
            old = self._changed_periods.get(series_id, Period(since, until))
            self._changed_periods[series_id] = Period(min(old.since, since), max(old.until, until))


def _load_time_ranges(samples: QuerySet[Sample]) -> list[tuple[int, int, int]]:
    return list(samples.values_list("series").annotate(Min("time"), Max("until")))


def _recompute_days(series_list: list[CapacitySeries], days: Period) -> None:
    execute_sql(
        """UPDATE exerciser_capacityseries series SET rolled_until = new.rolled_until
           FROM unnest(%s::int8[], %s::int8[]) AS new (id, rolled_until) WHERE series.id = new.id""",
        [[series.pk for series in series_list], [series.rolled_until for series in series_list]],
    )
    stride = compute_series_stride(days)
    samples = load_shifted_samples([series.pk for series in series_list], days, stride)
    shifted_period = Period(days.since, days.since + stride * len(series_list))
    replace_shifted_rollups(series_list, days, samples.compute_rollup(shifted_period, QUARTER_HOUR))


def _fit_series_to_samples(series_ids: list[int]) -> None:
    """Recompute the bounds of each series from its remaining samples, or delete it if there are none."""
    if not series_ids:
        return
    execute_sql(
        """UPDATE exerciser_capacityseries series SET (since, until, max_sample_ttl, has_gpus) = (
               SELECT min(time), max(until), max(until - time), coalesce(bool_or(gpus_allocated > 0), false)
               FROM exerciser_sample WHERE series_id = series.id)
           WHERE id = ANY(%s::int8[])
               AND EXISTS (SELECT FROM exerciser_sample WHERE series_id = series.id)""",
        [series_ids],
    )
    CapacitySeries.objects.filter(pk__in=series_ids, samples=None).delete()
