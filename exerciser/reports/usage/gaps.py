"""Count the sites that were not measured in each interval of a usage chart."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from exerciser.capacity.queries.hours import BUCKET, HOUR_COLUMNS, MAX_ROWS, SERIES, HourRows
from exerciser.core.arrays import FloatArray, IntArray, divide_or_nan
from exerciser.core.periods import HOUR
from exerciser.models.capacity import CapacitySeries
from exerciser.models.sites import Site
from exerciser.reports.usage.scope import UsageScope

SITES_NOT_MEASURED = "sites_not_measured"
# Charts round a smaller count to 0.
_MIN_MEAN_COUNT = 0.005


class SiteGaps:
    """Data is expected from a site's first data on, if it has any in the period or has ever been sampled.

    `series_list` has the series that overlap the period, and `edges` are clipped to the period.
    """

    def __init__(self, scope: UsageScope, series_list: Sequence[CapacitySeries], edges: IntArray) -> None:
        self._scope, self._edges = scope, edges
        self._site_ids = {series.site_id for series in series_list} | {
            series.site_id for series in scope.series_list if series.kind == CapacitySeries.Kind.LIVE
        }
        # A site's series can overlap. Its own group keeps that excess from cancelling another site's gap.
        series_counts = Counter(
            series.site_id for series in series_list if series.kind != CapacitySeries.Kind.HISTORY
        )
        site_ids = [site_id for site_id, count in series_counts.items() if count > 1]
        max_group_count = max(MAX_ROWS // len(edges) - 1, 1)
        self._groups = {site_id: 1 + index % max_group_count for index, site_id in enumerate(site_ids)}
        self.series_groups = np.array([self._groups.get(item.site_id, 0) for item in series_list], np.int64)

    def compute_mean_counts(self, rows: HourRows) -> FloatArray:
        """Return each interval's mean number of sites in a gap, or NaN. `rows` are by `series_groups`."""
        missing_seconds = np.zeros((max(self._groups.values(), default=0) + 1, len(self._edges)))
        for site_id, (since, until) in self._get_expected_spans().items():
            missing_seconds[self._groups.get(site_id, 0), :-1] += np.diff(np.clip(self._edges, since, until))
        covered_seconds = np.nan_to_num(rows.hours[:, HOUR_COLUMNS.index("hours_covered")]) * HOUR
        np.subtract.at(missing_seconds, (rows.keys[:, SERIES], rows.keys[:, BUCKET]), covered_seconds)
        counts = divide_or_nan(missing_seconds[:, :-1].clip(0).sum(axis=0), np.diff(self._edges) * 1.0)
        return np.where(counts >= _MIN_MEAN_COUNT, counts, np.nan)

    def _get_expected_spans(self) -> dict[int, tuple[int, int]]:
        archived_ids = set(Site.objects.filter(archived=True).values_list("pk", flat=True))
        spans: dict[int, tuple[int, int]] = {}
        for series in self._scope.series_list:
            if series.site_id in self._site_ids:
                until = series.until if series.site_id in archived_ids else int(self._edges[-1])
                min_since, max_until = spans.get(series.site_id, (series.since, until))
                spans[series.site_id] = min(min_since, series.since), max(max_until, until)
        return spans
