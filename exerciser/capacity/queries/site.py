"""Build the API response with the data for one site's charts."""

from typing import Any

import numpy as np
from django.conf import settings

from exerciser.capacity.metrics import build_chart_series
from exerciser.capacity.queries.buckets import BucketedTotals, compute_bucket_edges
from exerciser.capacity.queries.latest import LatestSample, build_metric_dicts, load_latest_samples
from exerciser.capacity.queries.planner import (
    MAX_POINTS,
    QueryPlan,
    compute_days_per_point,
    load_rollups,
    plan_query,
)
from exerciser.capacity.queries.projects import ProjectShares
from exerciser.capacity.rollups import PROJECT, SECONDS, START, SUMS, Rollup, filter_rows_by_period
from exerciser.capacity.storage.series import load_site_series
from exerciser.core.arrays import FloatArray, divide_or_nan, replace_nan_with_none
from exerciser.core.cpu_breakdown import compute_cpu_breakdown
from exerciser.core.metric_definitions import (
    HOUR_METRICS,
    LIMITED_METRICS,
    USAGE_TYPES,
    compute_efficiencies,
    compute_utilisation,
)
from exerciser.core.periods import (
    DAY,
    HOUR,
    Period,
    format_iso_timestamp,
    get_current_timestamp,
    to_local_datetime,
)
from exerciser.models.capacity import CapacitySeries


def get_site_capacity(site_id: int, period: Period) -> dict[str, Any]:
    """Return the response. Numeric lists are arrays with NaN for null, which orjson does not copy."""
    now = get_current_timestamp()
    all_series = load_site_series(site_id)
    series_list = [
        series for series in all_series if series.since < period.until and series.until > period.since
    ]
    plan = plan_query(series_list, period, now)
    history_series = [series for series in series_list if series.kind == CapacitySeries.Kind.HISTORY]
    history = load_rollups(history_series, plan, now)
    rollup = sampled = load_rollups(
        [series for series in series_list if series not in history_series], plan, now
    )
    if len(history.totals):
        rollup = Rollup.concatenate([sampled, history])
    totals = filter_rows_by_period(rollup.totals, plan.period)
    points = BucketedTotals(totals, compute_bucket_edges(plan.chart_period, plan.step))
    chart_series = build_chart_series(points.compute_means())
    shares = ProjectShares(rollup.project_usage, len(sampled.project_usage))
    period_totals = _bucket_whole_period(totals, plan.period)
    latest = load_latest_samples([site_id], plan.end).get(site_id)
    hour_totals = sampled_totals = _build_period_totals(period_totals)
    history_totals = dict.fromkeys(hour_totals)
    if len(history.totals):
        history_totals, sampled_totals = (
            _build_period_totals(_bucket_whole_period(part.totals, plan.period))
            for part in (history, sampled)
        )
    # History has no Allocated, so only sampled hours are compared with that.
    hour_totals |= {
        "utilisation": sampled_totals["utilisation"],
        "cpu_hours_from_history": history_totals["cpu_hours_contributed"],
        "hours_covered_by_history": history_totals["hours_covered"],
    }
    return {
        "since": format_iso_timestamp(plan.period.since),
        "until": format_iso_timestamp(plan.period.until),
        "zone": settings.TIME_ZONE,
        "step": plan.step,
        "time": np.maximum(points.edges[:-1], plan.period.since),
        "series": chart_series,
        "reported": [name for name, values in chart_series.items() if not np.isnan(values).all()],
        "has_gpus": any(series.has_gpus for series in all_series),
        "latest": _build_latest_section(latest, series_list, plan, Rollup(totals, rollup.project_usage)),
        "failing_pools": latest.failing_pools if latest else [],
        "totals": hour_totals,
        "cpu_breakdown": compute_cpu_breakdown(sampled_totals),
        **_build_daily_section(totals, plan, shares),
        **_build_project_section(rollup.totals, plan, shares, points, period_totals),
    }


def _bucket_whole_period(totals: FloatArray, period: Period) -> BucketedTotals:
    return BucketedTotals(totals, np.array([period.since, period.until]))


def _compute_hour_totals(buckets: BucketedTotals) -> dict[str, FloatArray]:
    return {
        "hours_covered": buckets.get_covered_seconds("cpus_contributed") / HOUR,
        **{
            f"cpu_hours_{usage_type}": buckets.compute_resource_hours(f"cpus_{usage_type}")
            for usage_type in USAGE_TYPES
        },
        "memory_gb_hours_allocated": buckets.compute_resource_hours("memory_allocated"),
        "disk_gb_hours_allocated": buckets.compute_resource_hours("disk_allocated"),
    }


def _build_period_totals(period_totals: BucketedTotals) -> dict[str, float | None]:
    columns = _compute_hour_totals(period_totals)
    columns |= {name: period_totals.compute_resource_hours(metric) for name, metric in HOUR_METRICS.items()}
    hours = dict(zip(columns, replace_nan_with_none(np.concatenate([*columns.values()])), strict=True))
    return {
        **hours,
        **compute_efficiencies(hours),
        "utilisation": compute_utilisation(
            hours["cpu_hours_contributed"], hours["cpu_hours_allocated"], scale=100
        ),
        **{
            f"peak_cpus_{usage}": replace_nan_with_none(period_totals.get_peaks(f"cpus_{usage}"))[0]
            for usage in USAGE_TYPES
        },
        "shared_disk_eps": replace_nan_with_none(period_totals.get_peaks("shared_disk_eps"))[0],
    }


def _build_daily_section(totals: FloatArray, plan: QueryPlan, shares: ProjectShares) -> dict[str, Any]:
    period = Period(plan.period.since, plan.end)
    if period.seconds >= MAX_POINTS * DAY or not plan.chart_period.seconds:
        period = plan.chart_period
    stride = compute_days_per_point(period)
    days = BucketedTotals(totals, compute_bucket_edges(period, stride * DAY))
    first_date = to_local_datetime(period.since).date()
    daily = {
        "date": (np.datetime64(first_date) + np.timedelta64(stride, "D") * np.arange(len(days.edges) - 1))
        .astype(str)
        .tolist(),
        **_compute_hour_totals(days),
        **shares.count_groups_served(days),
        **{name: days.get_peaks(name) for name in LIMITED_METRICS},
    }
    return {"daily": daily, "days_per_value": stride}


def _build_project_section(
    totals: FloatArray,
    plan: QueryPlan,
    shares: ProjectShares,
    points: BucketedTotals,
    period_totals: BucketedTotals,
) -> dict[str, Any]:
    step = plan.project_step
    if step != plan.step:
        points = BucketedTotals(totals, compute_bucket_edges(plan.chart_period, step))
    if plan.project_period != plan.period:
        period_totals = _bucket_whole_period(totals, plan.project_period)
    times = np.maximum(points.edges[:-1], plan.project_period.since)
    return {
        "projects": shares.build_table(period_totals),
        "unused": shares.compute_unused(period_totals),
        "projects_since": format_iso_timestamp(plan.project_period.since),
        "projects_until": format_iso_timestamp(plan.project_period.until),
        "by_project": {"time": times, "step": step, "series": shares.build_stacked_series(points)},
    }


def _build_latest_section(
    latest: LatestSample | None, series_list: list[CapacitySeries], plan: QueryPlan, rollup: Rollup
) -> dict[str, Any] | None:
    if not len(rollup.totals):
        return None
    if (
        latest is None
        or latest.time + max(series.max_sample_ttl for series in series_list) <= plan.period.since
    ):
        latest = _derive_latest_from_rollup(rollup)
    return {
        "time": latest.time,
        "stale": latest.is_stale,
        "projects": latest.project_count,
        "utilisation": compute_utilisation(
            latest.metrics["cpus_contributed"], latest.metrics["cpus_allocated"], scale=100
        ),
        **latest.metrics,
    }


def _derive_latest_from_rollup(rollup: Rollup) -> LatestSample:
    """Use the last rollup as the latest sample, for a trace or after the samples are pruned."""
    row = rollup.totals[[rollup.totals[:, START].argmax()]]
    time = int(row[0, START])
    project_count = np.count_nonzero(rollup.project_usage[rollup.project_usage[:, START] >= time, PROJECT])
    return LatestSample(
        time,
        True,
        int(project_count),
        build_metric_dicts(divide_or_nan(row[:, SUMS], row[:, SECONDS]))[0],
        [],
    )
