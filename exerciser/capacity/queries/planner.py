"""Choose and load the coarsest rows that give exact results for a site and a period."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from django.conf import settings

from exerciser.capacity.rollups import Rollup
from exerciser.capacity.storage.days import RollupResolution, expand_to_days, load_series_rollups
from exerciser.capacity.storage.samples import SAMPLE_TTL_INTERVALS, load_samples
from exerciser.capacity.storage.series import get_readable_end, get_rollup_period, get_series_end
from exerciser.core.periods import (
    DAY,
    HOUR,
    MINUTE,
    QUARTER_HOUR,
    Period,
    ceil_timestamp,
    floor_timestamp,
    get_time_zone,
)
from exerciser.models.capacity import CapacitySeries

MAX_POINTS = 1500
MIN_POINTS = 60
_MAX_SAMPLED_PROJECT_SECONDS = 6 * HOUR
_SAMPLE_STEPS = (1, 2, 5, 10, 15, 30, MINUTE)


@dataclass(frozen=True)
class QueryPlan:
    period: Period
    """The requested period. An edge whose samples are pruned is widened to a quarter hour."""
    project_period: Period
    """The period for project usage. An edge whose samples are pruned is widened to a day."""
    chart_period: Period
    """The part of `period` that the chart shows."""
    end: int
    """The end of the period, or now if that is earlier."""
    step: int
    project_step: int


def plan_query(series_list: Sequence[CapacitySeries], requested: Period, now: int) -> QueryPlan:
    """Choose the periods and steps of a query. `series_list` has the series that overlap `requested`."""
    if not series_list:
        empty_period = Period(requested.since, requested.since)
        return QueryPlan(
            requested, requested, empty_period, min(requested.until, now + 1), QUARTER_HOUR, QUARTER_HOUR
        )
    sampled_since = max(series.sampled_since for series in series_list)
    period = _widen_pruned_edges(
        requested, Period(floor_timestamp(requested.since), ceil_timestamp(requested.until)), sampled_since
    )
    retention_starts = [
        series.sampled_since for series in series_list if series.kind == CapacitySeries.Kind.LIVE
    ]
    project_period = _widen_pruned_edges(
        period, expand_to_days(period, get_time_zone()), max(retention_starts, default=period.since)
    )
    end = min(period.until, max(get_series_end(series, now) for series in series_list))
    data_since = max(period.since, min(series.since for series in series_list))
    data_until = max(series.until for series in series_list)
    # Show a trailing gap, but limit it to the length of the data.
    chart_period = Period(data_since, max(data_since, min(end, data_until + (data_until - data_since))))
    steps = [QUARTER_HOUR, HOUR]
    if data_since >= sampled_since:
        interval = min(series.max_sample_ttl for series in series_list) / SAMPLE_TTL_INTERVALS
        steps[:0] = [
            step for step in _SAMPLE_STEPS if step >= min(interval, chart_period.seconds / MIN_POINTS)
        ]
    step = next(
        (step for step in steps if chart_period.seconds <= step * MAX_POINTS),
        compute_days_per_point(chart_period) * DAY,
    )
    if step > QUARTER_HOUR or data_since < max(retention_starts, default=data_since):
        project_step = max(step, DAY)
    else:
        project_step = QUARTER_HOUR if chart_period.seconds > _MAX_SAMPLED_PROJECT_SECONDS else step
    return QueryPlan(period, project_period, chart_period, end, step, project_step)


def compute_days_per_point(period: Period) -> int:
    return period.seconds // (MAX_POINTS * DAY) + 1


def load_rollups(series_list: Sequence[CapacitySeries], plan: QueryPlan, now: int) -> Rollup:
    """Return rollups for `plan.project_period`. No bucket spans a step, a day or an edge of the period."""
    return Rollup.concatenate(
        part for series in series_list for part in _load_series_parts(series, plan, now)
    )


def _widen_pruned_edges(period: Period, wider_period: Period, exact_since: int) -> Period:
    return Period(
        wider_period.since if period.since < exact_since else period.since,
        wider_period.until if period.until < exact_since else period.until,
    )


def _load_series_parts(series: CapacitySeries, plan: QueryPlan, now: int) -> Iterator[Rollup]:
    # A pruned day's project usage is dated at noon, which may be outside the range of the samples.
    days = get_rollup_period(series)
    since = max(plan.project_period.since, days.since)
    until = min(plan.project_period.until, get_readable_end(series, now), days.until)
    period = Period(since, until)
    if period.seconds <= 0:
        return
    if plan.step >= QUARTER_HOUR or plan.project_step == plan.step:
        yield from _load_rollups_at_step(plan.step, series, period, plan.period)
    else:
        yield load_samples(series, period, with_projects=False).compute_rollup(period, plan.step)
        for part in _load_rollups_at_step(QUARTER_HOUR, series, period, plan.period):
            yield Rollup(part.totals[:0], part.project_usage)


def _load_rollups_at_step(
    step: int, series: CapacitySeries, period: Period, exact_period: Period
) -> Iterator[Rollup]:
    """Yield the stored rollups in `period`, then rollups computed from samples for the rest of it."""
    rolled_period = Period(
        ceil_timestamp(period.since), min(floor_timestamp(period.until), series.rolled_until)
    )
    if step < QUARTER_HOUR or rolled_period.seconds <= 0:
        rolled_period = Period(period.since, period.since)
    else:
        resolution: RollupResolution = "total" if step >= DAY else "hours" if step >= HOUR else "quarters"
        coarse_period = Period(
            max(rolled_period.since, exact_period.since), min(rolled_period.until, exact_period.until)
        )
        # Days that were grouped in another time zone must be read by quarter hour.
        yield load_series_rollups(
            series, rolled_period, resolution, coarse_period if series.zone == settings.TIME_ZONE else None
        )
    edges = (Period(period.since, rolled_period.since), Period(rolled_period.until, period.until))
    if sampled_edges := [
        edge for edge in edges if max(edge.since, series.since) < min(edge.until, series.until)
    ]:
        yield (
            load_samples(series, *sampled_edges)
            .compute_rollup(period, min(step, QUARTER_HOUR))
            .exclude_period(rolled_period)
        )
