"""Time per health state, and the availability and reliability computed from it."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from exerciser.core import db, periods
from exerciser.core.periods import Period
from exerciser.health.states import UP_STATES, DiagnosisCause, HealthState
from exerciser.heartbeats import WORKERS

# An open interval (`until` is null) ends at the latest assessment. Downtimes are applied here instead of
# being read from the recorded states, so that adding, changing or deleting one affects its whole span.
_STATE_INTERVALS_SQL = """
    WITH recorded AS NOT MATERIALIZED (
        SELECT * FROM (
            SELECT site_id, state, cause, evidence, greatest(since, %(since)s) AS since,
                   least(coalesce(until, (SELECT recorded_at FROM exerciser_heartbeat
                                          WHERE name = %(heartbeat)s), since), %(until)s) AS until
            FROM exerciser_statechange
            WHERE (until > %(since)s OR until IS NULL) AND since < %(until)s AND state <> %(downtime)s
        ) AS clipped WHERE until > since
    ), downtimes AS (
        SELECT *, int8multirange(int8range(since, until)) AS span FROM (
            SELECT id, site_id, is_unscheduled, reason,
                   greatest(floor(extract(epoch FROM start))::bigint, %(since)s) AS since,
                   least(floor(extract(epoch FROM "end"))::bigint, %(until)s, %(now)s) AS until
            FROM exerciser_downtime
        ) AS clipped WHERE until > since
    )
    SELECT *, false AS is_unscheduled FROM recorded WHERE site_id NOT IN (SELECT site_id FROM downtimes)
    UNION ALL
    SELECT site_id, state, cause, evidence, lower(part), upper(part), false
    FROM recorded JOIN (SELECT site_id, range_agg(span) AS spans FROM downtimes GROUP BY site_id) AS covered
        USING (site_id), unnest(int8multirange(int8range(since, until)) - spans) AS part
    UNION ALL
    SELECT site_id, %(downtime)s, %(downtime_cause)s,
           CASE WHEN is_unscheduled THEN 'unscheduled' ELSE 'scheduled' END
               || coalesce(' (' || nullif(reason, '') || ')', ''),
           lower(part), upper(part), is_unscheduled
    FROM downtimes downtime, unnest(span - (
        -- Where downtimes overlap, a scheduled one takes precedence.
        SELECT coalesce(range_agg(span), '{}') FROM downtimes
        WHERE site_id = downtime.site_id AND (is_unscheduled, id) < (downtime.is_unscheduled, downtime.id)
    )) AS part
"""


class StateInterval(NamedTuple):
    state: HealthState
    cause: DiagnosisCause
    evidence: str
    since: int
    until: int
    is_unscheduled: bool = False

    @property
    def seconds(self) -> int:
        return self.until - self.since


@dataclass(frozen=True)
class UptimeSummary:
    """Time per state in a period. Ratios are in [0, 1], or None if the denominator is 0."""

    total_seconds: int
    seconds_by_state: dict[HealthState, int] = field(default_factory=dict)
    unscheduled_seconds: int = 0
    """The part of the Downtime seconds that counts against reliability."""

    def get_seconds_in_state(self, state: HealthState) -> int:
        if state == HealthState.UNKNOWN:
            return self.total_seconds - self.known_seconds - self.get_seconds_in_state(HealthState.WAITING)
        return self.seconds_by_state.get(state, 0)

    @property
    def up_seconds(self) -> int:
        return sum(map(self.get_seconds_in_state, UP_STATES))

    @property
    def known_seconds(self) -> int:
        return (
            self.up_seconds
            + self.get_seconds_in_state(HealthState.FAILING)
            + self.get_seconds_in_state(HealthState.DOWNTIME)
        )

    @property
    def availability(self) -> float | None:
        return _compute_fraction(self.up_seconds, self.known_seconds)

    @property
    def reliability(self) -> float | None:
        scheduled_seconds = self.get_seconds_in_state(HealthState.DOWNTIME) - self.unscheduled_seconds
        return _compute_fraction(self.up_seconds, self.known_seconds - scheduled_seconds)

    @property
    def known_fraction(self) -> float | None:
        return _compute_fraction(self.known_seconds, self.total_seconds)

    @property
    def fractions(self) -> list[float | None]:
        return [self.availability, self.reliability, self.known_fraction]


def _compute_fraction(numerator: int, denominator: int) -> float | None:
    return numerator / denominator if denominator > 0 else None


def _build_query_parameters(period: Period) -> dict[str, int | str]:
    return {
        "since": period.since,
        "until": period.until,
        "heartbeat": WORKERS,
        "now": periods.get_current_timestamp(),
        "downtime": HealthState.DOWNTIME.value,
        "downtime_cause": DiagnosisCause.DOWNTIME.value,
    }


def load_state_intervals(site_id: int, period: Period) -> list[StateInterval]:
    """Return the site's state intervals in chronological order, clipped to `period`."""
    rows = db.fetch_rows(
        f"SELECT state, cause, evidence, since, until, is_unscheduled"
        f" FROM ({_STATE_INTERVALS_SQL}) AS intervals WHERE site_id = %(site)s ORDER BY since",
        {**_build_query_parameters(period), "site": site_id},
    )
    return [
        StateInterval(HealthState(state), DiagnosisCause(cause), *fields) for state, cause, *fields in rows
    ]


def compute_uptime(intervals: list[StateInterval], period: Period) -> UptimeSummary:
    seconds: dict[HealthState, int] = defaultdict(int)
    for interval in intervals:
        seconds[interval.state] += interval.seconds
    unscheduled_seconds = sum(interval.seconds for interval in intervals if interval.is_unscheduled)
    return UptimeSummary(period.seconds, seconds, unscheduled_seconds)


def load_uptime_by_site(period: Period) -> dict[int, UptimeSummary]:
    """Return uptime by site id, omitting sites that were Unknown for all of `period`."""
    rows = db.fetch_rows(
        "SELECT site_id, state, sum(until - since)::bigint,"
        " sum((until - since) * is_unscheduled::int)::bigint"
        f" FROM ({_STATE_INTERVALS_SQL}) AS intervals"
        " WHERE state <> %(unknown)s GROUP BY site_id, state",
        {**_build_query_parameters(period), "unknown": HealthState.UNKNOWN.value},
    )
    uptime_by_site: dict[int, UptimeSummary] = defaultdict(lambda: UptimeSummary(period.seconds))
    for site_id, state, seconds, unscheduled_seconds in rows:
        if unscheduled_seconds:
            uptime_by_site[site_id] = replace(
                uptime_by_site[site_id], unscheduled_seconds=unscheduled_seconds
            )
        uptime_by_site[site_id].seconds_by_state[HealthState(state)] = seconds
    return dict(uptime_by_site)
