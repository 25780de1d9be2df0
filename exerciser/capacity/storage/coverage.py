"""Find the time in which a site's slots were sampled."""

from collections.abc import Iterable

import numpy as np

from exerciser.capacity.rollups import SECONDS, START
from exerciser.capacity.storage.days import load_series_rollups
from exerciser.capacity.storage.samples import load_samples
from exerciser.core.arrays import IntArray
from exerciser.core.metric_definitions import MEAN_METRICS
from exerciser.core.periods import QUARTER_HOUR, Period
from exerciser.models.capacity import CapacitySeries

SAMPLED_KINDS = (CapacitySeries.Kind.LIVE, CapacitySeries.Kind.SNAPSHOTS)
_METRIC = "cpus_contributed"


def load_sampled_intervals(series: CapacitySeries, period: Period) -> IntArray:
    """Return rows of start and end in `period`. A partly sampled quarter hour is whole once it is pruned."""
    totals = load_series_rollups(series, period).totals
    seconds = totals[:, SECONDS.start + MEAN_METRICS.index(_METRIC)]
    start = totals[:, START].astype(np.int64) // QUARTER_HOUR * QUARTER_HOUR
    quarters = np.column_stack([start, start + QUARTER_HOUR])
    is_whole = (seconds >= QUARTER_HOUR) | (start < series.sampled_since)
    pending = np.array([[max(series.rolled_until, period.since), min(series.until, period.until)]])
    parts = [quarters[(seconds > 0) & is_whole]]
    for since, until in merge_intervals([quarters[(seconds > 0) & ~is_whole], pending]).tolist():
        part = Period(since, until)
        parts.append(load_samples(series, part, with_projects=False).find_reported_intervals(part, _METRIC))
    return merge_intervals(parts)


def merge_intervals(parts: Iterable[IntArray]) -> IntArray:
    """Return the union of rows of start and end, as sorted and disjoint rows."""
    rows = np.concatenate([np.empty((0, 2), np.int64), *parts])
    start, end = np.sort(rows[rows[:, 0] < rows[:, 1]], axis=0).T
    is_break = start[1:] > end[:-1]
    return np.column_stack(
        [np.append(start[:1], start[1:][is_break]), np.append(end[:-1][is_break], end[-1:])]
    )
