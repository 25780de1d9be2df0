"""Load the capacity summaries for the site list in a constant number of queries."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from django.db.models import Max, Min

from exerciser.capacity.queries.latest import LatestSample, load_latest_samples
from exerciser.capacity.storage.days import TREND_ARRAYS, TREND_STEP
from exerciser.capacity.storage.encoding import build_array_sql, count_elements, decode_arrays
from exerciser.core.arrays import FloatArray, divide_or_nan, replace_nan_with_none, sum_by_group
from exerciser.core.db import fetch_prepared
from exerciser.core.metric_definitions import USAGE_TYPES
from exerciser.core.periods import DAY, NAMED_RANGES, Period, get_current_timestamp
from exerciser.models.capacity import CapacitySeries

TREND_POINTS = NAMED_RANGES["week"] // TREND_STEP


@dataclass(frozen=True)
class CapacitySummary(LatestSample):
    trend_allocated: list[float | None]
    trend_contributed: list[float | None]
    """The week's Contributed CPUs as six-hour means, oldest first."""


def get_capacity_period(site_ids: Collection[int]) -> Period | None:
    """Return the period that spans all capacity data of the sites, or None if there is none."""
    bounds = CapacitySeries.objects.filter(site__in=site_ids).aggregate(
        since=Min("since"), until=Max("until")
    )
    return None if bounds["since"] is None else Period(**bounds)


def load_capacity_summaries(site_ids: Collection[int] | None = None) -> dict[int, CapacitySummary]:
    """Return a summary by site id for each site that has a sample. None selects all sites."""
    end = get_current_timestamp() + 1
    return add_cpu_trends(load_latest_samples(None if site_ids is None else list(site_ids), end))


def add_cpu_trends(latest: Mapping[int, LatestSample]) -> dict[int, CapacitySummary]:
    """Return the summary of each site in `latest`, which has current samples by site id."""
    end, sorted_ids = get_current_timestamp() + 1, sorted(latest)
    summaries = {}
    for site_id, trends in zip(
        sorted_ids, replace_nan_with_none(_load_cpu_trends(sorted_ids, end)), strict=True
    ):
        sample = latest[site_id]
        for usage_type, trend in zip(USAGE_TYPES, trends, strict=True):
            # The newest samples are not rolled up yet.
            if trend[-1] is None and not sample.is_stale:
                trend[-1] = sample.metrics[f"cpus_{usage_type}"]
        summaries[site_id] = CapacitySummary(
            sample.time, sample.is_stale, sample.project_count, sample.metrics, sample.failing_pools, *trends
        )
    return summaries


def _load_cpu_trends(sorted_ids: list[int], end: int) -> FloatArray:
    """Return mean CPUs, indexed by site, usage type and point. `sorted_ids` has the site ids."""
    since = ((end - 1) // TREND_STEP + 1 - TREND_POINTS) * TREND_STEP
    arrays = ", ".join(f"string_agg({build_array_sql(column)}, '')" for column in TREND_ARRAYS)
    rows = fetch_prepared(
        f"""SELECT site_id, trend.* FROM exerciser_capacityseries series,
            LATERAL (SELECT {arrays} FROM exerciser_dailyrollup
                     WHERE series_id = series.id AND day_start > %s AND day_start < %s
                     HAVING count(*) > 0) trend
            WHERE site_id = ANY(%s::int8[])""",
        [since - DAY - TREND_STEP, end, sorted_ids],
    )
    site_ids, starts, *columns = zip(*rows, strict=True) if rows else [()] * (1 + len(TREND_ARRAYS))
    site_index = np.repeat(np.searchsorted(sorted_ids, site_ids), count_elements(starts))
    point_index = (decode_arrays(starts).astype(np.int64) - since) // TREND_STEP
    is_inside = (point_index >= 0) & (point_index < TREND_POINTS)
    flat_index = (site_index * TREND_POINTS + point_index)[is_inside]
    sums = np.array(
        [
            sum_by_group(flat_index, decode_arrays(column)[is_inside], len(sorted_ids) * TREND_POINTS)
            for column in columns
        ]
    )
    means = divide_or_nan(sums[: len(USAGE_TYPES)], np.minimum(sums[len(USAGE_TYPES) :], TREND_STEP))
    return means.reshape(len(USAGE_TYPES), len(sorted_ids), TREND_POINTS).swapaxes(0, 1)
