"""The usage query: hours in a period, filtered and grouped by any keys."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from exerciser.capacity.queries.buckets import compute_bucket_edges
from exerciser.capacity.queries.hours import (
    BUCKET,
    HOUR_COLUMNS,
    IS_PROJECT_COLUMN,
    PROJECT_ID,
    SERIES,
    HourRows,
    HoursLoader,
)
from exerciser.capacity.queries.planner import compute_days_per_point
from exerciser.core.arrays import (
    FloatArray,
    IntArray,
    divide_or_nan,
    replace_nan_with_none,
    sum_reported_by_group,
)
from exerciser.core.metric_definitions import HOUR_METRICS
from exerciser.core.periods import (
    DAY,
    HOUR,
    QUARTER_HOUR,
    Period,
    format_iso_timestamp,
    get_current_timestamp,
    to_local_datetime,
)
from exerciser.models.capacity import CapacitySeries
from exerciser.reports.stored_period import widen_period
from exerciser.reports.usage.gaps import SITES_NOT_MEASURED, SiteGaps
from exerciser.reports.usage.scope import PROJECT_KEYS, SITE_KEYS, UNKNOWN_PROJECT_ID, UsageScope

UsageRow = dict[str, Any]
PUBLIC_COLUMNS = (*HOUR_METRICS, "cpu_hours_from_history", "simulated")
ROUNDING_TOLERANCE = 1e-6
_CONTRIBUTED, _COVERED = map(HOUR_COLUMNS.index, ("cpu_hours_contributed", "hours_covered"))
_ROW_COLUMNS = (*HOUR_COLUMNS, "cpu_hours_from_history", "hours_from_history", "simulated")


class UsageQuery:
    """Use it inside `read_consistent_snapshot`, as its statements must see the same rollups."""

    def __init__(self, scope: UsageScope, period: Period) -> None:
        self.scope, self._now = scope, get_current_timestamp()
        self.period = period = widen_period(period, scope.sites, scope.all_series)
        self.elapsed_period = Period(period.since, max(period.since, min(period.until, self._now + 1)))
        self._series_list = [
            series
            for series in scope.series_list
            if series.since < period.until and series.until > period.since
        ]
        self._sites = [scope.sites[series.site_id] for series in self._series_list]
        self._is_history = np.array(
            [series.kind == CapacitySeries.Kind.HISTORY for series in self._series_list], np.bool_
        )
        self._is_simulated = np.array([site.is_simulated for site in self._sites], np.bool_)
        self._loader = HoursLoader(self._series_list, period, self._now)
        self._cached_rows: dict[tuple[Any, ...], HourRows] = {}

    @cached_property
    def totals(self) -> UsageRow:
        [totals] = self.group_by() or [dict.fromkeys(_ROW_COLUMNS) | {"simulated": False}]
        return totals

    @cached_property
    def sampled_totals(self) -> UsageRow:
        """The hours without job history, which has no Allocated to compare with."""
        keys, hours = self._get_rows(None, is_by_project=False, is_by_series=True)
        sums = sum_reported_by_group(self._is_history[keys[:, SERIES]].astype(np.int64), hours, 2)
        return dict(zip(HOUR_COLUMNS, replace_nan_with_none(sums[0]), strict=True))

    @cached_property
    def previous(self) -> UsageQuery | None:
        """The period of the same elapsed length before this one, or None if the data starts later."""
        since = self.period.since - self.elapsed_period.seconds
        if since == self.period.since or all(series.since > since for series in self.scope.series_list):
            return None
        return UsageQuery(self.scope, Period(since, self.period.since))

    def group_by(self, *keys: str) -> list[UsageRow]:
        """Return rows with `keys`, hours and `simulated`: in order of time, then by descending CPU-hours."""
        time_key = next((key for key in ("day", "month") if key in keys), None)
        edges = self._get_calendar_edges(time_key)
        # Rows by series are few without a time key, and one statement then serves all site keys.
        is_by_project = any(key in PROJECT_KEYS for key in keys)
        is_by_series = any(key in SITE_KEYS for key in keys) or not (time_key or is_by_project)
        row_keys, hours = self._get_rows(time_key, is_by_project, is_by_series)
        group, label_columns = np.zeros(len(hours), np.int64), []
        for key in keys:
            codes, labels = self._encode_labels(key, row_keys, edges)
            group = np.unique(group * len(labels) + codes, return_inverse=True)[1]
            label_columns.append((codes, labels))
        series = row_keys[:, SERIES]
        from_history = hours[:, [_CONTRIBUTED, _COVERED]] * self._is_history[series, None]
        sums = sum_reported_by_group(
            group, np.column_stack([hours, from_history, self._is_simulated[series]])
        )
        first_rows = np.unique(group, return_index=True)[1]
        order = np.lexsort((-sums[:, _CONTRIBUTED], row_keys[first_rows, BUCKET]))
        columns = [
            [labels[code] for code in codes[first_rows[order]].tolist()] for codes, labels in label_columns
        ]
        return [
            dict(zip((*keys, *_ROW_COLUMNS), (*row_labels, *values[:-1], bool(values[-1])), strict=True))
            for *row_labels, values in zip(*columns, replace_nan_with_none(sums[order]), strict=True)
        ]

    def compute_mean_series(self) -> tuple[list[int], bool, dict[str, FloatArray]]:
        """Return bucket edges, whether they are days, and each metric's hours divided by the bucket's."""
        data = self._loader.data_period
        period = Period(data.since, max(data.since, min(data.until, self.elapsed_period.until)))
        if period.seconds <= 0:
            return [], False, {}
        step = self._choose_chart_step(period)
        edges = compute_bucket_edges(period, step)
        clipped_edges = np.clip(edges, period.since, period.until)
        gaps = SiteGaps(self.scope, self._series_list, clipped_edges)
        keys, hours = site_rows = self._loader.load_site_hours(gaps.series_groups, edges, min(step, DAY))
        if self.scope.project_ids is not None:
            keys, hours = self._load_rows(edges, min(step, DAY), is_by_project=False, is_by_series=False)
        sums = sum_reported_by_group(keys[:, BUCKET], hours, len(edges))[: len(edges) - 1]
        means = {
            metric: divide_or_nan(sums[:, HOUR_COLUMNS.index(name)], np.diff(clipped_edges) / HOUR)
            for name, metric in HOUR_METRICS.items()
        }
        has_value = ~np.isnan(means["cpus_contributed"])
        means[SITES_NOT_MEASURED] = np.where(has_value, gaps.compute_mean_counts(site_rows), np.nan)
        return edges.tolist(), step >= DAY, means

    def to_json(self, keys: Sequence[str]) -> dict[str, Any]:
        return {
            "since": format_iso_timestamp(self.period.since),
            "until": format_iso_timestamp(self.period.until),
            "rows": [{name: row[name] for name in (*keys, *PUBLIC_COLUMNS)} for row in self.group_by(*keys)],
            "totals": {name: self.totals[name] for name in PUBLIC_COLUMNS},
            "simulated_sites_excluded": self.scope.excluded_simulated_count,
        }

    def to_csv_rows(self, keys: Sequence[str]) -> list[list[Any]]:
        names, edges = (
            (*keys, *PUBLIC_COLUMNS),
            map(format_iso_timestamp, (self.period.since, self.period.until)),
        )
        since, until = edges
        return [
            [*names, "since", "until"],
            *([*map(row.get, names), since, until] for row in self.group_by(*keys)),
        ]

    def _get_rows(self, time_key: str | None, is_by_project: bool, is_by_series: bool) -> HourRows:
        key = (time_key, is_by_project, is_by_series)
        if key not in self._cached_rows:
            edges = self._get_calendar_edges(time_key)
            self._cached_rows[key] = self._load_rows(edges, DAY, is_by_project, is_by_series)
        return self._cached_rows[key]

    def _choose_chart_step(self, period: Period) -> int:
        if self.scope.project_ids is None and period.seconds <= 15 * DAY:
            return QUARTER_HOUR if period.seconds <= 2 * DAY else HOUR
        has_project_quarters = all(
            series.sampled_since <= max(period.since, series.since)
            for series in self._series_list
            if series.kind == CapacitySeries.Kind.LIVE
        )
        if period.seconds <= 2 * DAY and has_project_quarters:
            return QUARTER_HOUR
        return compute_days_per_point(period) * DAY

    def _get_calendar_edges(self, time_key: str | None) -> IntArray | None:
        edges = self._loader.day_edges
        if time_key != "month":
            return edges if time_key else None
        return edges[
            [index == 0 or to_local_datetime(edge).day == 1 for index, edge in enumerate(edges.tolist())]
        ]

    def _encode_labels(
        self, key: str, row_keys: IntArray, edges: IntArray | None
    ) -> tuple[IntArray, list[str]]:
        """Return `(codes, labels)`, where `labels[codes[i]]` is the value of `key` in row `i`."""
        column = SERIES if key in SITE_KEYS else PROJECT_ID if key in PROJECT_KEYS else BUCKET
        ids, id_index = np.unique(row_keys[:, column], return_inverse=True)
        if column == BUCKET and edges is not None:
            length = len("2026-03-01" if key == "day" else "2026-03")
            labels = [format_iso_timestamp(edge)[:length] for edge in edges[ids].tolist()]
        elif column == SERIES:
            labels = [getattr(self._sites[index], key) for index in ids.tolist()]
        else:
            labels = [getattr(self.scope.projects[pk], key) for pk in ids.tolist()]
        codes = {label: code for code, label in enumerate(sorted(set(labels)))}
        return np.array([codes[label] for label in labels], np.int64)[id_index], list(codes)

    def _load_rows(
        self, edges: IntArray | None, step: int, is_by_project: bool, is_by_series: bool
    ) -> HourRows:
        # Unless they are needed separately, series with the same flags count for the first of them.
        flags = 2 * self._is_history + self._is_simulated
        _, first_series, flag_index = np.unique(flags, return_index=True, return_inverse=True)
        groups = np.arange(len(flags)) if is_by_series else first_series[flag_index]
        loader, project_ids = self._loader, self.scope.project_ids
        if project_ids is not None and UNKNOWN_PROJECT_ID not in project_ids:
            return loader.load_project_hours(groups, edges, step, project_ids)
        keys, hours = loader.load_site_hours(groups, edges, step)
        if is_by_project or project_ids is not None:
            keys, hours = _add_unattributed_hours(
                HourRows(keys, hours), loader.load_project_hours(groups, edges, step, None)
            )
        is_selected = ~np.isnan(hours).all(axis=1)
        if project_ids is not None:
            is_selected &= np.isin(keys[:, PROJECT_ID], list(project_ids))
        return HourRows(keys[is_selected], hours[is_selected])


def _add_unattributed_hours(sites: HourRows, projects: HourRows) -> HourRows:
    """Return `projects`, with rows for the hours by which `sites` exceeds them."""
    keys, site_row_count = np.concatenate([sites.keys, projects.keys]), len(sites.keys)
    pairs = keys[:, SERIES] * (keys[:, BUCKET].max(initial=0) + 1) + keys[:, BUCKET]
    _, first_rows, group = np.unique(pairs, return_index=True, return_inverse=True)
    totals = sum_reported_by_group(group[:site_row_count], sites.hours, len(first_rows))
    rest = totals - np.nan_to_num(
        sum_reported_by_group(group[site_row_count:], projects.hours, len(first_rows))
    )
    has_rest = (rest > ROUNDING_TOLERANCE * totals) & IS_PROJECT_COLUMN
    rest[~has_rest] = np.nan
    rest[:, _CONTRIBUTED] = np.nan_to_num(rest[:, _CONTRIBUTED])
    rest_keys = keys[first_rows[has_rest.any(axis=1)]]
    rest_keys[:, PROJECT_ID] = UNKNOWN_PROJECT_ID
    return HourRows(
        np.concatenate([projects.keys, rest_keys]),
        np.concatenate([projects.hours, rest[has_rest.any(axis=1)]]),
    )
