"""Loads a site's chart data in the API's format, and splits it into one table per time axis."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dashboard.filters import DEFAULT_SITE_RANGE, QueryParameters, resolve_period
from exerciser.capacity.queries.site import get_site_capacity
from exerciser.core.periods import HOUR, MINUTE, Period, format_duration, get_current_timestamp, get_day_start
from exerciser.models.sites import Site
from exerciser.reports.job_series import find_job_data_period, load_job_series

UNUSED_LABEL = "Unused"


@dataclass(frozen=True)
class ChartTable:
    columns: Mapping[str, ArrayLike]
    edges: Sequence[int] | None = None
    """Row i covers `[edges[i], edges[i + 1])`. None if a single row covers the whole period."""
    is_daily: bool = False
    unit: str = ""
    note: str = ""
    first_row: int = 0
    """Charts start at this row. CSV files also have the earlier ones."""


def load_chart_data(site_id: int, period: Period) -> dict[str, Any]:
    data = get_site_capacity(site_id, period)
    has_full_coverage = (
        len(data["time"]) and data["time"][0] <= period.since and period.until <= get_current_timestamp() + 1
    )
    jobs = load_job_series(
        site_id, period if has_full_coverage else _clip_period_to_job_data(site_id, period)
    )
    return {**data, "jobs": jobs._asdict()}


def _clip_period_to_job_data(site_id: int, period: Period) -> Period:
    """Clip `period` so that a new site does not get one thin bar at the end of an empty week."""
    stored_period = find_job_data_period([site_id]) or period
    clipped_period = Period(
        max(period.since, stored_period.since),
        min(period.until, max(stored_period.until, get_current_timestamp() + 1)),
    )
    return clipped_period if clipped_period.seconds > 0 else period


def load_requested_chart_data(site: Site, query: QueryParameters) -> dict[str, Any]:
    return load_chart_data(site.pk, resolve_period(query, DEFAULT_SITE_RANGE, [site])[0])


def build_chart_tables(data: Mapping[str, Any]) -> dict[str, ChartTable]:
    """Return tables keyed by `ChartDefinition.table_name`, without columns that do not apply to the site."""
    series, daily, jobs, by_project = data["series"], data["daily"], data["jobs"], data["by_project"]
    excluded_columns = set() if data["has_gpus"] else {"gpus_allocated", "gpus_contributed", "limited_gpus"}
    if not any(daily["organizations"]):
        excluded_columns.add("organizations")
    if not any(jobs["done"]) and not any(jobs["errors"]):
        excluded_columns |= {"done", "errors"}

    def filter_columns(columns: Mapping[str, ArrayLike]) -> dict[str, ArrayLike]:
        return {key: values for key, values in columns.items() if key not in excluded_columns}

    edges, days_per_value = _compute_bucket_edges(data), data["days_per_value"]
    day_edges = _compute_day_edges(daily["date"], days_per_value)
    return {
        "series": ChartTable(filter_columns(series), edges),
        "waits": ChartTable({key: series[key] / MINUTE for key in ("local_wait", "grid_wait")}, edges),
        "daily": ChartTable(
            filter_columns(daily),
            day_edges,
            is_daily=True,
            note=f"Each value spans {days_per_value:,} days." if days_per_value > 1 else "",
            # Like the other charts, start at the first sample.
            first_row=max(bisect_right(day_edges[:-1], edges[0]) - 1, 0) if edges else 0,
        ),
        "jobs": ChartTable(
            filter_columns(jobs), _compute_bucket_edges(jobs), unit=_format_rate_unit(jobs["step"])
        ),
        "by_project": ChartTable(
            _build_project_columns((project["name"], project["cpus"]) for project in by_project["series"]),
            _compute_bucket_edges(by_project),
        ),
        "shares": ChartTable(_build_share_columns(data)),
    }


def _format_rate_unit(step: int) -> str:
    duration = f"{step // HOUR:,} hours" if step > HOUR else format_duration(step)
    return f"per {duration.removeprefix('1 ')}"


def _compute_bucket_edges(series: Mapping[str, Any]) -> list[int]:
    starts = np.asarray(series["time"]).tolist()
    return [*starts, starts[-1] + series["step"]] if starts else []


def _compute_day_edges(dates: Sequence[str], days_per_value: int) -> list[int]:
    days = [date.fromisoformat(day) for day in dates]
    return [get_day_start(day) for day in (*days, days[-1] + timedelta(days_per_value))] if days else []


def _build_share_columns(data: Mapping[str, Any]) -> dict[str, ArrayLike]:
    if not data["unused"]:
        return {}
    shares = ((project["name"], [project["percent"]]) for project in data["projects"])
    return {**_build_project_columns(shares), UNUSED_LABEL: [data["unused"]["percent"]]}


def _build_project_columns(projects: Iterable[tuple[str, ArrayLike]]) -> dict[str, ArrayLike]:
    """Key the values by name. A project may have the name of a built-in column, such as "Test jobs"."""
    columns: dict[str, ArrayLike] = {}
    for name, values in projects:
        label = f"{name} (a project)" if name == UNUSED_LABEL else name
        while label in columns:
            label += " (2)"
        columns[label] = values
    return columns
