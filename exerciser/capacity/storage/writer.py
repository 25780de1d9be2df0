"""Write live and simulated samples. Those from files are written by `batch`."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from django.conf import settings
from django.db import transaction

from exerciser.capacity.aggregation import EMPTY_MEASUREMENT, SiteMeasurement
from exerciser.capacity.metrics import build_metric_rows
from exerciser.capacity.storage.days import expand_to_days, replace_rollups
from exerciser.capacity.storage.history_series import exclude_sampled_time
from exerciser.capacity.storage.samples import (
    ABSENT,
    FAILED,
    MEASURED,
    MISSING,
    SAMPLE_TTL_INTERVALS,
    SampleRow,
    SampleTable,
    insert_samples,
)
from exerciser.capacity.storage.series import (
    MAX_TIMESTAMP,
    lock_series_kind,
    recompute_rollups,
)
from exerciser.core.arrays import FloatArray
from exerciser.core.db import fetch_rows
from exerciser.core.errors import GridexError
from exerciser.core.metric_definitions import SAMPLE_METRICS
from exerciser.core.periods import (
    DAY,
    QUARTER_HOUR,
    Period,
    floor_timestamp,
    format_duration,
    get_current_timestamp,
    get_time_zone,
)
from exerciser.models.capacity import MAX_SNAPSHOT_INTERVAL, CapacitySeries

_FAILED_MEASUREMENT = SiteMeasurement(build_metric_rows(1)[0], EMPTY_MEASUREMENT.project_usage)


@dataclass(frozen=True)
class SampleContext:
    """The source, timestamp and sampling interval of a snapshot."""

    source: str
    time: int
    interval: int
    ingest_id: int | None = None

    def __post_init__(self) -> None:
        if not 0 < self.interval <= MAX_SNAPSHOT_INTERVAL:
            raise GridexError(
                f"snapshots must be between 1 second and {format_duration(MAX_SNAPSHOT_INTERVAL)} apart"
            )

    @property
    def until(self) -> int:
        return self.time + SAMPLE_TTL_INTERVALS * self.interval

    @property
    def kind(self) -> str:
        return CapacitySeries.Kind.LIVE if self.ingest_id is None else CapacitySeries.Kind.SNAPSHOTS


@transaction.atomic
def record_measurements(context: SampleContext, measurements: Mapping[int, SiteMeasurement]) -> None:
    """Store a snapshot's `measurements`, by site id. A previously listed site that is missing gets zeros."""
    lock_series_kind(context.kind)
    known_site_ids = _load_last_outcomes(context)
    samples = {
        site: (ABSENT if measurement is EMPTY_MEASUREMENT else MEASURED, measurement)
        for site, measurement in {**dict.fromkeys(known_site_ids, EMPTY_MEASUREMENT), **measurements}.items()
    }
    _store_samples(context, samples)


@transaction.atomic
def record_source_failure(context: SampleContext) -> None:
    """Expire the source's last snapshot, which leaves a gap until its next one."""
    lock_series_kind(context.kind)
    samples = {
        site: (MISSING if outcome in (MEASURED, MISSING) else FAILED, _FAILED_MEASUREMENT)
        for site, outcome in _load_last_outcomes(context).items()
    }
    _store_samples(context, samples)


@transaction.atomic
def record_sample_history(site_id: int, source: str, samples: SampleTable) -> None:
    """Store the full history of a new site. Samples past the retention period are only rolled up."""
    period = Period(int(samples.time[0]), int(samples.until[-1]))
    rolled_period = Period(floor_timestamp(period.since), floor_timestamp(int(samples.time[-1])))
    last_day = expand_to_days(Period(rolled_period.until, period.until), get_time_zone())
    sampled_since = min(get_retention_start(get_current_timestamp()), last_day.since)
    retained_rows = np.flatnonzero(samples.until > sampled_since)
    series = CapacitySeries.objects.create(
        site_id=site_id,
        kind=CapacitySeries.Kind.LIVE,
        since=period.since,
        until=period.until,
        sampled_since=sampled_since,
        rolled_until=rolled_period.until,
        max_sample_ttl=int((samples.until - samples.time)[retained_rows].max()),
        has_gpus=has_gpus(samples.metrics),
        zone=settings.TIME_ZONE,
    )
    replace_rollups(series, rolled_period, samples.compute_rollup(rolled_period, QUARTER_HOUR))
    usage_offsets = np.searchsorted(samples.usage_sample_index, np.arange(len(samples.time) + 1))
    insert_samples(
        SampleRow(
            series.pk, None, source,
            int(samples.time[row]), int(samples.until[row]), int(samples.outcome[row]),
            samples.metrics[row], samples.project_usage[usage_offsets[row] : usage_offsets[row + 1]],
        )
        for row in retained_rows
    )  # fmt: skip


def get_retention_start(now: int) -> int:
    """Return the start of the oldest day whose live samples are retained."""
    oldest = now - settings.GRIDEX_KEEP_DAYS * DAY
    return expand_to_days(Period(oldest, oldest + 1), get_time_zone()).since


def has_gpus(metrics: FloatArray) -> bool:
    return bool((metrics[..., SAMPLE_METRICS.index("gpus_allocated")] > 0).any())


def _load_last_outcomes(context: SampleContext) -> dict[int, int]:
    """Return the outcome in the source's last snapshot, which has a sample for each site listed so far."""
    rows = fetch_rows(
        """SELECT site_id, outcome
           FROM exerciser_sample sample JOIN exerciser_capacityseries series ON series.id = series_id
           WHERE source = %(source)s AND time = (
               SELECT max(time) FROM exerciser_sample WHERE source = %(source)s AND time <= %(time)s)
           ORDER BY outcome""",
        {"source": context.source, "time": context.time},
    )
    return dict(rows)


def _store_samples(context: SampleContext, samples: Mapping[int, tuple[int, SiteMeasurement]]) -> None:
    series_list = upsert_series(
        context, {site: has_gpus(sample[1].metrics) for site, sample in samples.items()}
    )
    insert_samples(
        SampleRow(
            series.pk, context.ingest_id, context.source, context.time, context.until, outcome,
            measurement.metrics, measurement.project_usage,
        )
        for series in series_list
        for outcome, measurement in [samples[series.site_id]]
    )  # fmt: skip
    periods = {
        series.site_id: Period(context.time, context.time + series.max_sample_ttl) for series in series_list
    }
    for series in series_list:
        recompute_rollups(series, periods[series.site_id])
    exclude_sampled_time(periods)


def upsert_series(context: SampleContext, gpus_by_site: Mapping[int, bool]) -> list[CapacitySeries]:
    sql = """
        INSERT INTO exerciser_capacityseries AS series
            (site_id, has_gpus, kind, since, until, max_sample_ttl, sampled_since, rolled_until, zone)
        SELECT *, %s, %s, %s, %s, %s, %s, %s FROM unnest(%s::int8[], %s::bool[])
        ON CONFLICT (site_id, kind) WHERE ingest_id IS NULL DO UPDATE SET
            has_gpus = series.has_gpus OR excluded.has_gpus,
            since = least(series.since, excluded.since),
            until = greatest(series.until, excluded.until),
            max_sample_ttl = greatest(series.max_sample_ttl, excluded.max_sample_ttl)
        RETURNING *"""
    times = [
        context.time,
        context.until,
        context.until - context.time,
        -MAX_TIMESTAMP,
        floor_timestamp(context.time),
    ]
    sites = [list(gpus_by_site), list(gpus_by_site.values())]
    return list(CapacitySeries.objects.raw(sql, [context.kind, *times, settings.TIME_ZONE, *sites]))
