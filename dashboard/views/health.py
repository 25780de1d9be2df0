"""Builds the health timeline of the site page."""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from exerciser.core import periods
from exerciser.health.history import describe_state_interval
from exerciser.health.states import HealthState
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.sites import Site
from exerciser.reports.availability import StateInterval, UptimeSummary, compute_uptime, load_state_intervals

BAR_WIDTH = 1000
MAX_STATE_CHANGES = 20
# If several states map to one x position, the last in this list is drawn.
_DRAWING_ORDER = [
    HealthState.UNKNOWN,
    HealthState.WAITING,
    HealthState.GOOD,
    HealthState.DOWNTIME,
    HealthState.DEGRADED,
    HealthState.FAILING,
]


class TimelineSegment(NamedTuple):
    x: int
    width: int
    interval: StateInterval


@dataclass(frozen=True)
class HealthTimeline:
    displayed_period: periods.Period
    uptime: UptimeSummary
    segments: list[TimelineSegment]
    legend: list[tuple[HealthState, int]]
    changes: list[StateInterval]


def build_health_timeline(
    site: Site, period: periods.Period, message_filter: MessageFilter | None = None
) -> HealthTimeline | None:
    now = periods.get_current_timestamp()
    period = periods.Period(period.since, min(period.until, now))
    if not (intervals := load_state_intervals(site.pk, period)):
        return None
    # Start at the first interval, so that a short history still fills the bar.
    displayed_period = periods.Period(intervals[0].since, period.until)
    displayed_uptime = compute_uptime(intervals, displayed_period)
    filter_quotation = (message_filter or MessageFilter()).filter_quotation
    return HealthTimeline(
        displayed_period=displayed_period,
        uptime=compute_uptime(intervals, period),
        segments=_build_timeline_segments(intervals, displayed_period),
        legend=[
            (state, seconds)
            for state in HealthState
            if (seconds := displayed_uptime.get_seconds_in_state(state))
        ],
        changes=[
            interval._replace(
                evidence=filter_quotation(site.pk, describe_state_interval(interval.cause, interval.evidence))
            )
            for interval in intervals[: -MAX_STATE_CHANGES - 1 : -1]
        ],
    )


def _build_timeline_segments(
    intervals: list[StateInterval], displayed_period: periods.Period
) -> list[TimelineSegment]:
    """Return at most BAR_WIDTH segments, regardless of the number of `intervals`."""
    interval_by_x: list[StateInterval | None] = [None] * BAR_WIDTH
    for interval in sorted(intervals, key=lambda interval: _DRAWING_ORDER.index(interval.state)):
        start_x, end_x = (
            (time - displayed_period.since) * BAR_WIDTH // displayed_period.seconds
            for time in (interval.since, interval.until)
        )
        width = max(end_x - start_x, 1)
        interval_by_x[start_x : start_x + width] = [interval] * width
    runs = ((interval, list(run)) for interval, run in groupby(range(BAR_WIDTH), interval_by_x.__getitem__))
    return [TimelineSegment(run[0], len(run), interval) for interval, run in runs if interval]
