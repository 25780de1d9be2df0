"""Widen a period to the stored resolution, so that all figures of one page can use the same period."""

from collections.abc import Collection

from exerciser.capacity.queries.planner import plan_query
from exerciser.capacity.storage.series import load_site_series
from exerciser.core.periods import Period, get_current_timestamp
from exerciser.jobs.rollups.queries import fetch_boundary_rows
from exerciser.models.capacity import CapacitySeries


def widen_period(
    period: Period, site_ids: Collection[int], all_series: list[CapacitySeries] | None = None
) -> Period:
    """Return `period`, widened until capacity, projects and jobs at `site_ids` are all exact for it.

    `all_series` has the series of those sites, if the caller has loaded them.
    """
    if all_series is None:
        all_series = load_site_series(*site_ids)
    now = get_current_timestamp()
    # A wider period can overlap another series, or split another pruned bucket.
    while True:
        series_list = [
            series for series in all_series if series.since < period.until and series.until > period.since
        ]
        wider_period = plan_query(series_list, period, now).project_period
        if wider_period == period:
            wider_period, _ = fetch_boundary_rows(period, site_ids)
        if wider_period == period:
            return period
        period = wider_period
