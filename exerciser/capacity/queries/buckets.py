"""Regroup rollups into the buckets of a chart's time axis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from exerciser.capacity.rollups import (
    PEAKS,
    SECONDS,
    START,
    SUMS,
    TOTALS_DEFAULTS,
    TOTALS_WIDTH,
    bucket_by_edges,
    filter_rows_by_period,
    regroup_totals,
)
from exerciser.capacity.storage.days import compute_day_edges
from exerciser.core.arrays import FloatArray, IntArray, divide_or_nan
from exerciser.core.metric_definitions import CONSUMPTION_METRICS, MEAN_METRICS, PEAK_METRICS
from exerciser.core.periods import DAY, HOUR, Period, get_time_zone

_CONSUMPTION_COLUMNS = [MEAN_METRICS.index(name) for name in CONSUMPTION_METRICS]


def compute_bucket_edges(period: Period, step: int) -> IntArray:
    """Return the edges of the `step` buckets that overlap `period`. Days are calendar days."""
    if period.seconds <= 0:
        return np.array([period.since])
    if step >= DAY:
        return compute_day_edges(period, get_time_zone(), step // DAY)
    return np.arange(period.since // step * step, period.until + step, step)


@dataclass
class BucketedTotals:
    """A site's totals, with one value per bucket between `edges`, and NaN where there is no data."""

    totals: FloatArray
    edges: IntArray

    @cached_property
    def _rows(self) -> FloatArray:
        period_totals = filter_rows_by_period(self.totals, Period(int(self.edges[0]), int(self.edges[-1])))
        rows = nonempty_rows = regroup_totals(period_totals, bucket_by_edges(self.edges))
        if len(nonempty_rows) < len(self.edges) - 1:
            rows = np.full((len(self.edges) - 1, TOTALS_WIDTH), list(TOTALS_DEFAULTS.values()))
            rows[np.searchsorted(self.edges, nonempty_rows[:, START])] = nonempty_rows
        # Overlapping series must not cover more seconds than the bucket has.
        np.minimum(rows[:, SECONDS], np.diff(self.edges)[:, None], out=rows[:, SECONDS])
        return rows

    def compute_means(self) -> FloatArray:
        seconds = self._rows[:, SECONDS].copy()
        # Consumed is null while no job runs. A mean over only the other seconds could exceed Contributed.
        is_reported = seconds[:, _CONSUMPTION_COLUMNS] > 0
        seconds[:, _CONSUMPTION_COLUMNS] = is_reported * self.get_covered_seconds("cpus_contributed")[:, None]
        return divide_or_nan(self._rows[:, SUMS], seconds)

    def get_covered_seconds(self, name: str) -> FloatArray:
        return self._rows[:, SECONDS.start + MEAN_METRICS.index(name)]

    def compute_resource_hours(self, name: str) -> FloatArray:
        """Return the integral of the metric `name` over each bucket, in unit-hours."""
        sums = self._rows[:, SUMS.start + MEAN_METRICS.index(name)]
        return np.where(self.get_covered_seconds(name) > 0, sums / HOUR, np.nan)

    def get_peaks(self, name: str) -> FloatArray:
        return self._rows[:, PEAKS.start + PEAK_METRICS.index(name)].copy()
