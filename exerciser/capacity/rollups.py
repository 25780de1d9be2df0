"""Rollups: sums, covered seconds and peaks per time bucket, which regroup exactly into longer buckets."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from exerciser.capacity.metrics import derive_mean_metrics, derive_peak_metrics
from exerciser.core.arrays import BoolArray, FloatArray, IntArray, concatenate_ranges, sum_reported_by_group
from exerciser.core.metric_definitions import MEAN_METRICS, PEAK_METRICS, PROJECT_SUM_COLUMNS, ROLLUP_COLUMNS
from exerciser.core.periods import Period

# Column indices of Rollup.totals and Rollup.project_usage. START is a timestamp inside the row's bucket.
START = 0
SUMS = slice(1, 1 + len(MEAN_METRICS))
SECONDS = slice(SUMS.stop, SUMS.stop + len(MEAN_METRICS))
PEAKS = slice(SECONDS.stop, SECONDS.stop + len(PEAK_METRICS))
PROJECT, CPU_SECONDS, PEAK_CPUS = 1, 2, 3
PROJECT_SUMS = slice(4, None)
"""The integral of each of PROJECT_METRICS, or NaN where it is not reported."""
TOTALS_DEFAULTS = {"bucket_start": 0.0} | {
    name: np.nan if name.endswith("_peak") else 0.0 for name in ROLLUP_COLUMNS
}
"""The name of each column, in order, and its value where the metric is not reported."""
USAGE_DEFAULTS = dict.fromkeys(
    ("bucket_start", "project_id", "cpu_seconds", "peak_cpus", *PROJECT_SUM_COLUMNS), np.nan
)
TOTALS_WIDTH, USAGE_WIDTH = len(TOTALS_DEFAULTS), len(USAGE_DEFAULTS)

Bucketing = Callable[[FloatArray], FloatArray]
"""Maps each timestamp to the start of its bucket."""


@dataclass(frozen=True)
class Rollup:
    """A site's totals and its usage by project. A bucket with no data has no row."""

    totals: FloatArray
    project_usage: FloatArray

    @classmethod
    def concatenate(cls, parts: Iterable[Rollup]) -> Self:
        parts = list(parts)
        return cls(
            np.concatenate([np.empty((0, TOTALS_WIDTH)), *(part.totals for part in parts)]),
            # Stored blocks are column-major, and the sums by project read whole columns.
            np.hstack([np.empty((USAGE_WIDTH, 0)), *(part.project_usage.T for part in parts)]).T,
        )

    def exclude_period(self, period: Period) -> Rollup:
        return Rollup(*(rows[~_is_in_period(rows, period)] for rows in (self.totals, self.project_usage)))


@dataclass(frozen=True)
class UsageIntervals:
    """Time intervals, in each of which one project used a constant number of CPUs."""

    start: IntArray
    end: IntArray
    project: IntArray
    cpus: FloatArray
    amounts: FloatArray | None = None
    """A row of PROJECT_METRICS per interval, or None if the source reports only CPUs."""

    def clip_to_period(self, period: Period) -> UsageIntervals:
        start, end = np.maximum(self.start, period.since), np.minimum(self.end, period.until)
        rows = (start < end) & (self.cpus > 0)
        return self._select_rows(rows, start[rows], end[rows])

    def exclude_gaps(self, gap_start: IntArray, gap_end: IntArray) -> UsageIntervals:
        """Return the parts of the intervals outside the gaps, which are sorted and disjoint."""
        first = np.searchsorted(gap_end, self.start, "right")
        counts = np.searchsorted(gap_start, self.end) - first + 1
        rows, next_gap = np.repeat(np.arange(len(first)), counts), concatenate_ranges(first, counts)
        limits = np.iinfo(np.int64)
        start = np.maximum(self.start[rows], np.append(limits.min, gap_end)[next_gap])
        end = np.minimum(self.end[rows], np.append(gap_start, limits.max)[next_gap])
        rows, start, end = (values[start < end] for values in (rows, start, end))
        return self._select_rows(rows, start, end)

    def merge_overlaps(self) -> UsageIntervals:
        """Return the same usage with each project's CPUs in disjoint intervals, as peaks require."""
        time, project = np.concatenate([self.start, self.end]), np.tile(self.project, 2)
        order = np.lexsort((time, project))
        time, project = time[order], project[order]
        active_cpus = np.cumsum(np.concatenate([self.cpus, -self.cpus])[order])
        # Count the open intervals, because rounding errors can leave `active_cpus` nonzero in a gap.
        is_open = np.cumsum(np.where(order < len(self.start), 1, -1)) > 0
        rows = np.flatnonzero(is_open[:-1] & (time[:-1] < time[1:]))
        if self.amounts is None:
            return UsageIntervals(time[rows], time[rows + 1], project[rows], active_cpus[rows])
        # The amounts have no peaks, so they stay in their original intervals.
        return UsageIntervals(
            np.concatenate([time[rows], self.start]),
            np.concatenate([time[rows + 1], self.end]),
            np.concatenate([project[rows], self.project]),
            np.concatenate([active_cpus[rows], np.zeros_like(self.cpus)]),
            np.pad(self.amounts, ((len(rows), 0), (0, 0)), constant_values=np.nan),
        )

    def _select_rows(self, rows: BoolArray | IntArray, start: IntArray, end: IntArray) -> UsageIntervals:
        amounts = None if self.amounts is None else self.amounts[rows]
        return UsageIntervals(start, end, self.project[rows], self.cpus[rows], amounts)


def filter_rows_by_period(rows: FloatArray, period: Period) -> FloatArray:
    is_inside = _is_in_period(rows, period)
    return rows if is_inside.all() else rows[is_inside]


def _is_in_period(rows: FloatArray, period: Period) -> BoolArray:
    return (rows[:, START] >= period.since) & (rows[:, START] < period.until)


def bucket_by_interval(step: int) -> Bucketing:
    return lambda times: times // step * step


def bucket_by_edges(edges: IntArray) -> Bucketing:
    return lambda times: edges[np.searchsorted(edges, times, "right") - 1].astype(np.float64)


def aggregate_totals(start: IntArray, end: IntArray, metrics: FloatArray, step: int) -> FloatArray:
    """Return totals in buckets of `step` seconds. `metrics[i]` is valid from `start[i]` to `end[i]`."""
    interval_index, time, seconds = _split_intervals(start, end, step)
    values = derive_mean_metrics(metrics)[interval_index]
    segments, is_null = np.empty((len(interval_index), TOTALS_WIDTH)), np.isnan(values)
    segments[:, START], segments[:, SECONDS] = time, seconds[:, None]
    segments[:, PEAKS] = derive_peak_metrics(metrics)[interval_index]
    np.multiply(values, segments[:, SECONDS], out=segments[:, SUMS])
    segments[:, SUMS][is_null] = segments[:, SECONDS][is_null] = 0
    return regroup_totals(segments, _bucket_from_first_start(start, step))


def aggregate_project_usage(intervals: UsageIntervals, step: int) -> FloatArray:
    """Return project usage in buckets of `step` seconds. A project's CPUs must not overlap in time."""
    interval_index, time, seconds = _split_intervals(intervals.start, intervals.end, step)
    segments = np.column_stack(
        [
            time,
            intervals.project[interval_index],
            intervals.cpus[interval_index] * seconds,
            intervals.cpus[interval_index],
            *([] if intervals.amounts is None else [intervals.amounts[interval_index] * seconds[:, None]]),
        ]
    )
    usage = regroup_project_usage(segments, _bucket_from_first_start(intervals.start, step))
    return np.column_stack([usage, np.full((len(usage), USAGE_WIDTH - usage.shape[1]), np.nan)])


def regroup_totals(totals: FloatArray, bucketing: Bucketing) -> FloatArray:
    starts = bucketing(totals[:, START])
    order, group_offsets = _sort_into_groups(starts)
    if len(group_offsets) < len(totals):
        rows = totals if (np.diff(order) > 0).all() else totals[order]
        sums = np.add.reduceat(rows[:, : PEAKS.start], group_offsets)
        rows = np.column_stack([sums, np.fmax.reduceat(rows[:, PEAKS], group_offsets)])
    else:
        rows = totals[order]
    rows[:, START] = starts[order[group_offsets]]
    return rows


def regroup_project_usage(
    usage: FloatArray, bucketing: Bucketing, combine_peaks: np.ufunc = np.maximum
) -> FloatArray:
    starts, projects = bucketing(usage[:, START]), usage[:, PROJECT].astype(np.int64)
    order, group_offsets = _sort_into_groups(
        starts.astype(np.int64) * (projects.max(initial=0) + 1) + projects
    )
    cpu_seconds = np.add.reduceat(usage[order, CPU_SECONDS], group_offsets)
    peaks = combine_peaks.reduceat(usage[order, PEAK_CPUS], group_offsets)
    group = np.repeat(np.arange(len(group_offsets)), np.diff(group_offsets, append=len(order)))
    sums, first_rows = sum_reported_by_group(group, usage[order, PROJECT_SUMS]), order[group_offsets]
    return np.column_stack([starts[first_rows], projects[first_rows], cpu_seconds, peaks, sums])


def _bucket_from_first_start(start: IntArray, step: int) -> Bucketing:
    """Bucket by `step`, with the first bucket clipped to `start.min()` to stay in the data's period."""
    return lambda times: np.maximum(bucket_by_interval(step)(times), start.min()) if len(times) else times


def _split_intervals(start: IntArray, end: IntArray, step: int) -> tuple[IntArray, IntArray, IntArray]:
    """Split intervals at multiples of `step`. Return each segment's interval index, start and length."""
    first_bucket = start // step
    counts = (end - 1) // step - first_bucket + 1
    interval_index = np.repeat(np.arange(len(start)), counts)
    bucket = (
        np.arange(len(interval_index)) + (first_bucket - np.cumsum(counts) + counts)[interval_index]
    ) * step
    time = np.maximum(bucket, start[interval_index])
    return interval_index, time, np.minimum(bucket + step, end[interval_index]) - time


def _sort_into_groups(keys: FloatArray | IntArray) -> tuple[IntArray, IntArray]:
    """Return the indices that sort `keys`, and the offset in them of each distinct key."""
    order = np.argsort(keys, kind="stable")
    sorted_keys = keys[order]
    return order, np.flatnonzero(np.concatenate([[True], sorted_keys[1:] != sorted_keys[:-1]])[: len(keys)])
