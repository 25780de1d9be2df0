"""Sum the hours of many series: whole days in Postgres, and partial days from quarter hours and samples."""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from django.conf import settings

from exerciser.capacity.metrics import TEST_JOBS_PROJECT_ID
from exerciser.capacity.queries.window_blocks import IndexedRows, load_window_blocks
from exerciser.capacity.queries.windows import (
    IN_WINDOW_SQL,
    WINDOWS_SQL,
    Window,
    WindowPlan,
    build_window_parameters,
    split_spans,
)
from exerciser.capacity.rollups import PROJECT, START, TOTALS_DEFAULTS, USAGE_DEFAULTS
from exerciser.capacity.storage.days import compute_day_edges, compute_series_stride
from exerciser.capacity.storage.samples import load_shifted_samples
from exerciser.core.arrays import FloatArray, IntArray, factorize_small_integers, sum_reported_by_group
from exerciser.core.db import fetch_prepared, format_array_literal
from exerciser.core.errors import GridexError
from exerciser.core.metric_definitions import HOUR_METRICS
from exerciser.core.periods import DAY, HOUR, QUARTER_HOUR, Period, floor_timestamp
from exerciser.models.capacity import CapacitySeries

MAX_ROWS = 250_000
SERIES, BUCKET, PROJECT_ID = range(3)
_SITE_COLUMNS = {name: f"{metric}_sum" for name, metric in HOUR_METRICS.items()} | {
    "hours_covered": "cpus_contributed_seconds"
}
_PROJECT_COLUMNS = {name: column for name, column in _SITE_COLUMNS.items() if column in USAGE_DEFAULTS} | {
    "cpu_hours_contributed": "cpu_seconds"
}
HOUR_COLUMNS = list(_SITE_COLUMNS)
IS_PROJECT_COLUMN = np.isin(HOUR_COLUMNS, list(_PROJECT_COLUMNS))
# The columns that are read from Rollup.totals and Rollup.project_usage: the keys, then the values.
_SUM_NAMES = [column for column in _SITE_COLUMNS.values() if column.endswith("_sum")]
_TOTALS_DEFAULTS = dict.fromkeys(
    ("bucket_start", *_SUM_NAMES, *(name.replace("_sum", "_seconds") for name in _SUM_NAMES)), 0.0
)
_USAGE_DEFAULTS = dict.fromkeys(
    (
        "bucket_start",
        "project_id",
        *(_PROJECT_COLUMNS[name] for name in HOUR_COLUMNS if name in _PROJECT_COLUMNS),
    ),
    np.nan,
)
_SUM_INDICES, _SECONDS_INDICES = (
    [list(_TOTALS_DEFAULTS).index(column.replace("_sum", suffix)) for column in _SITE_COLUMNS.values()]
    for suffix in ("_sum", "_seconds")
)


class HourRows(NamedTuple):
    keys: IntArray
    """Rows of SERIES (an index), BUCKET and PROJECT_ID, which may repeat."""
    hours: FloatArray
    """Rows of HOUR_COLUMNS, with NaN where a metric is not reported."""


class HoursLoader:
    """Loads rows for `period`, which must be exact at the stored resolution (see `plan_query`).

    `step` is the shortest bucket between `edges`. Project usage needs QUARTER_HOUR or DAY.
    """

    def __init__(self, series_list: Sequence[CapacitySeries], period: Period, now: int) -> None:
        self._series_list, self._plan = series_list, WindowPlan(series_list, period, now)
        self._partial_totals: dict[int, list[FloatArray]] = {}
        self._partial_usage: dict[tuple[int, frozenset[int] | None], list[FloatArray]] = {}
        since = max(period.since, min((series.since for series in series_list), default=period.since))
        until = min(period.until, max((series.until for series in series_list), default=since))
        self.data_period = Period(since, max(since, until))
        self.day_edges = compute_day_edges(self.data_period, ZoneInfo(settings.TIME_ZONE))

    def load_site_hours(self, groups: IntArray, edges: IntArray | None, step: int) -> HourRows:
        """Return hours by `groups[series index]`, and by bucket between `edges` if they are given."""
        if edges is None:
            # Summed once by series, for all groupings.
            stored = self._series_totals.copy()
            stored[:, SERIES] = groups[stored[:, SERIES].astype(np.int64)]
        else:
            stored = self._sum_rows("dailyrollup", self._plan.days if step >= DAY else [], groups, edges)
        if step not in self._partial_totals:
            self._partial_totals[step] = self._load_partial_totals(step)
        return _combine_rows(stored, self._partial_totals[step], groups, edges)

    def load_project_hours(
        self, groups: IntArray, edges: IntArray | None, step: int, project_ids: Collection[int] | None
    ) -> HourRows:
        """Like `load_site_hours`, also by project, without test jobs. None selects all projects."""
        days = self._plan.days if step >= DAY else []
        spans, days = split_spans(days) if edges is None else ([], days)
        stored = np.concatenate(
            [
                self._sum_rows("projectspanusage", spans, groups, edges, project_ids),
                self._sum_rows("projectdailyusage", days, groups, edges, project_ids),
            ]
        )
        key = step, None if project_ids is None else frozenset(project_ids)
        if key not in self._partial_usage:
            self._partial_usage[key] = self._load_partial_usage(*key)
        keys, hours = _combine_rows(stored, self._partial_usage[key], groups, edges)
        is_selected = keys[:, PROJECT_ID] != TEST_JOBS_PROJECT_ID
        return HourRows(keys[is_selected], hours[is_selected])

    @cached_property
    def _series_totals(self) -> FloatArray:
        return self._sum_rows("dailyrollup", self._plan.days, np.arange(len(self._series_list)), None)

    def _sum_rows(
        self,
        table: str,
        windows: list[Window],
        groups: IntArray,
        edges: IntArray | None,
        project_ids: Collection[int] | None = None,
    ) -> FloatArray:
        if not windows:
            return np.empty((0, PROJECT_ID + 1 + len(HOUR_COLUMNS)))
        columns, project_sql = (
            (_SITE_COLUMNS, "0") if table == "dailyrollup" else (_PROJECT_COLUMNS, "project_id")
        )
        condition = "true" if project_ids is None else "project_id = ANY(%(projects)s::int4[])"
        bucket_sql = "0" if edges is None else "width_bucket(day_start, %(edges)s::int8[]) - 1"
        sums = ", ".join(f"sum({columns[name]})" if name in columns else "NULL" for name in HOUR_COLUMNS)
        # OFFSET 0 keeps the plan at one index range per series, whatever the planner's estimates.
        rows = fetch_prepared(
            f"""SELECT index, {bucket_sql}, {project_sql}, {sums} FROM {WINDOWS_SQL},
                LATERAL (SELECT * FROM exerciser_{table}
                         WHERE {IN_WINDOW_SQL} AND {condition} OFFSET 0) AS day
                GROUP BY 1, 2, 3 LIMIT {MAX_ROWS + 1}""",
            build_window_parameters(
                self._series_list, windows, groups[[window.series_index for window in windows]].tolist()
            )
            | {"edges": format_array_literal(() if edges is None else edges.tolist())}
            | {"projects": format_array_literal(project_ids or ())},
        )
        if len(rows) > MAX_ROWS:
            raise GridexError(
                f"by: the result has over {MAX_ROWS:,} rows; use fewer keys or a shorter period"
            )
        return np.array(rows, np.float64).reshape(-1, PROJECT_ID + 1 + len(HOUR_COLUMNS))

    def _load_partial_totals(self, step: int) -> list[FloatArray]:
        """Return rows of series index, time, 0 and HOUR_COLUMNS, for the time that `_sum_rows` omits."""
        days, column = self._plan.days if step < DAY else [], "hours" if step >= HOUR else "quarters"
        parts = []
        for indices, rows in chain(
            load_window_blocks(self._series_list, self._plan.quarters, "quarters", _TOTALS_DEFAULTS),
            load_window_blocks(self._series_list, days, column, _TOTALS_DEFAULTS),
            self._sample_rows[0],
        ):
            keys, sums = self._reduce_rows(indices, rows[:, START], np.zeros_like(indices), rows, step)
            parts.append(
                np.hstack([keys, np.where(sums[:, _SECONDS_INDICES] > 0, sums[:, _SUM_INDICES], np.nan)])
            )
        return parts

    def _load_partial_usage(self, step: int, project_ids: frozenset[int] | None) -> list[FloatArray]:
        """Like `_load_partial_totals`, with a project id in place of 0."""
        windows = self._plan.quarters + (self._plan.days if step < DAY else [])
        column, parts = "coalesce(project_quarters, project_total)", []
        for indices, rows in chain(
            load_window_blocks(self._series_list, windows, column, _USAGE_DEFAULTS, project_ids),
            self._sample_rows[1],
        ):
            projects = rows[:, PROJECT].astype(np.int64)
            selected = slice(None) if project_ids is None else np.isin(projects, list(project_ids))
            keys, sums = self._reduce_rows(
                indices[selected],
                rows[selected, START],
                projects[selected],
                rows[selected, PROJECT + 1 :],
                step,
            )
            hours = np.full((len(keys), len(HOUR_COLUMNS)), np.nan)
            hours[:, IS_PROJECT_COLUMN] = sums
            parts.append(np.hstack([keys, hours]))
        return parts

    def _reduce_rows(
        self, indices: IntArray, times: FloatArray, projects: IntArray, values: FloatArray, step: int
    ) -> tuple[FloatArray, FloatArray]:
        """Return rows of series index, time and project, and their `values`: by day if `step` allows it."""
        if step < DAY or not len(times):
            return np.column_stack([indices, times, projects]), values
        days = np.searchsorted(self.day_edges, times, "right")
        # A run is consecutive rows of one series and day.
        offsets = np.flatnonzero(np.append(True, (days[1:] != days[:-1]) | (indices[1:] != indices[:-1])))
        runs = np.repeat(np.arange(len(offsets)), np.diff(offsets, append=len(times)))
        project_codes, project_ids = factorize_small_integers(projects)
        group, pairs = factorize_small_integers(runs * len(project_ids) + project_codes)
        first_rows = offsets[pairs // len(project_ids)]
        keys = np.column_stack(
            [indices[first_rows], times[first_rows], project_ids[pairs % len(project_ids)]]
        )
        return keys, sum_reported_by_group(group, values)

    @cached_property
    def _sample_rows(self) -> tuple[list[IndexedRows], list[IndexedRows]]:
        """Return the totals and the project usage of the time that no whole rollup covers."""
        totals: list[IndexedRows] = []
        usage: list[IndexedRows] = []
        for period, indices in self._plan.samples.items():
            stride, series_ids = (
                compute_series_stride(period),
                [self._series_list[index].pk for index in indices],
            )
            samples = load_shifted_samples(series_ids, period, stride, is_rolled_only=False)
            rollup = samples.compute_rollup(
                Period(period.since, period.since + stride * len(indices)), QUARTER_HOUR
            )
            for parts, rows in (
                (totals, rollup.totals[:, [list(TOTALS_DEFAULTS).index(name) for name in _TOTALS_DEFAULTS]]),
                (
                    usage,
                    rollup.project_usage[:, [list(USAGE_DEFAULTS).index(name) for name in _USAGE_DEFAULTS]],
                ),
            ):
                position = (rows[:, START].astype(np.int64) - floor_timestamp(period.since)) // stride
                rows[:, START] -= position * stride
                parts.append((np.array(indices)[position], rows))
        return totals, usage


def _combine_rows(
    stored: FloatArray, partial_parts: list[FloatArray], groups: IntArray, edges: IntArray | None
) -> HourRows:
    """`stored` has groups and bucket indices, where `partial_parts` have series indices and timestamps."""
    rows = np.concatenate([stored, *partial_parts])
    keys = rows[:, : PROJECT_ID + 1].astype(np.int64)
    partial = keys[len(stored) :]
    partial[:, SERIES] = groups[partial[:, SERIES]]
    partial[:, BUCKET] = 0 if edges is None else np.searchsorted(edges[1:], partial[:, BUCKET], "right")
    return HourRows(keys, rows[:, PROJECT_ID + 1 :] / HOUR)
