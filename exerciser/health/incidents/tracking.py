"""Assign episodes to incidents. Stored incidents are continued, so that their ids are stable."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from math import ceil
from operator import sub

from exerciser.core.periods import QUARTER_HOUR, Period
from exerciser.health.incidents.correlation import (
    MIN_AFFECTED_SHARE,
    MIN_SITE_COUNT,
    SitePopulation,
    find_clusters,
)
from exerciser.health.incidents.episodes import MAX_GAP_SECONDS, OPEN, Episode
from exerciser.models.incidents import Incident

Kind = Incident.Kind
_KINDS = list(Kind)


@dataclass
class TrackedIncident:
    """`incident` has no primary key if it is new. `intervals` has the affected period by site id."""

    incident: Incident
    intervals: dict[int, Period] = field(default_factory=dict)

    @property
    def period(self) -> Period:
        """An error's period runs from its third site's start until fewer than three sites have it."""
        intervals = self.intervals.values()
        if self.incident.kind == Kind.ERROR and len(intervals) >= MIN_SITE_COUNT:
            since = sorted(interval.since for interval in intervals)[MIN_SITE_COUNT - 1]
            until = sorted(interval.until for interval in intervals)[-MIN_SITE_COUNT]
            if since < until:
                return Period(since, until)
        return _compute_span(intervals)

    @property
    def is_single_site_failure(self) -> bool:
        return self.incident.kind == Kind.FAILING and self.incident.site_count <= 1

    def add_episodes(self, episodes: Iterable[Episode]) -> None:
        for episode in episodes:
            interval = Period(episode.since, episode.until)
            self.intervals[episode.site_id] = _compute_span(
                [interval, self.intervals.get(episode.site_id, interval)]
            )

    def copy_description(self, episode: Episode) -> None:
        incident = self.incident
        incident.kind, incident.cause, incident.detail = episode.kind, episode.cause, episode.detail
        incident.message_digest = episode.message_digest or incident.message_digest

    def includes_episode(self, episode: Episode) -> bool:
        """Return whether `episode` is evidence of this incident at a site that it already has."""
        if (interval := self.intervals.get(episode.site_id)) is None or episode.until <= interval.since:
            return False
        if episode.kind == Kind.ERROR:
            return episode.message_digest == self.incident.message_digest and episode.since < interval.until
        if episode.kind == Kind.SYSTEM and (self.incident.kind, self.incident.detail) != (
            Kind.SYSTEM,
            episode.detail,
        ):
            return False
        if episode.kind == Kind.FAILING and self.incident.kind == Kind.SYSTEM:
            # A failure that outlasts the system error is the site's own.
            return (
                episode.until <= interval.until < OPEN and interval.since - MAX_GAP_SECONDS <= episode.since
            )
        # A site that was Failing long before has an incident of its own.
        return interval.since - MAX_GAP_SECONDS <= episode.since < interval.until

    def matches_cluster(self, cluster: list[Episode]) -> bool:
        first, period, span = cluster[0], self.period, _compute_span(cluster)
        if span.since > period.until + MAX_GAP_SECONDS or span.until < period.since - MAX_GAP_SECONDS:
            return False
        if first.kind == Kind.ERROR and first.message_digest == self.incident.message_digest:
            return True
        if first.kind == Kind.SYSTEM and self.incident.kind == Kind.SYSTEM:
            return first.detail == self.incident.detail
        shared_count = len({
            episode.site_id for episode in cluster
            if (interval := self.intervals.get(episode.site_id))
            and abs(episode.since - interval.since) <= MAX_GAP_SECONDS
        })  # fmt: skip
        site_counts = len(self.intervals), len({episode.site_id for episode in cluster})
        # A cluster that grows contains its earlier self; different kinds must agree on most of their sites.
        return 2 * shared_count > (min(site_counts) if first.kind == self.incident.kind else max(site_counts))


def assign_episodes_to_incidents(
    stored: list[TrackedIncident],
    episodes: Collection[Episode],
    population: SitePopulation,
    since: int,
    error_period: Period,
) -> list[TrackedIncident]:
    """Return the incidents that last until `since` or later. Those of `stored` are updated in place.

    Error episodes are complete only in `error_period`, which ends now.
    """
    groups = [tracked for tracked in stored if not tracked.is_single_site_failure and tracked.intervals]
    errors = [episode for episode in episodes if episode.kind == Kind.ERROR]
    states = [episode for episode in episodes if episode.kind != Kind.ERROR]
    for cluster in [
        *find_clusters(errors, population, error_period.since),
        *find_clusters(states, population, since),
    ]:
        _add_cluster(groups, cluster)
    episodes_by_site = defaultdict(list)
    for episode in episodes:
        episodes_by_site[episode.site_id].append(episode)
    assigned: set[Episode] = set()
    for tracked in groups:
        digest, period = tracked.incident.message_digest, tracked.period
        if digest:
            tracked.add_episodes(
                episode for episode in errors
                if episode.message_digest == digest and episode.is_sustained
                and period.since <= episode.since < period.until
            )  # fmt: skip
        included = _update_intervals(tracked, episodes_by_site, error_period)
        if tracked.intervals:
            # A site that stays Failing after the incident gets one of its own.
            max_until = tracked.period.until + MAX_GAP_SECONDS
            assigned.update(episode for episode in included if episode.until <= max_until)
            _update_common_factors(tracked, population)
    failures = [
        episode for episode in states
        if episode.kind == Kind.FAILING and episode.until >= since and episode not in assigned
    ]  # fmt: skip
    singles = _assign_single_site_failures(
        [tracked for tracked in stored if tracked.is_single_site_failure], failures
    )
    return [tracked for tracked in groups if tracked.intervals] + singles


def _add_cluster(groups: list[TrackedIncident], cluster: list[Episode]) -> None:
    first = cluster[0]
    tracked = next((tracked for tracked in groups if tracked.matches_cluster(cluster)), None)
    if tracked is None:
        # Its other episodes are already part of a larger incident, such as an error that made sites fail.
        for candidate in groups:
            if 2 * sum(map(candidate.includes_episode, cluster)) > len(cluster):
                return
        groups.append(tracked := TrackedIncident(Incident(site_count=0)))
    if not tracked.intervals or _KINDS.index(first.kind) < _KINDS.index(Kind(tracked.incident.kind)):
        tracked.copy_description(first)
    tracked.incident.message_digest = tracked.incident.message_digest or first.message_digest
    tracked.add_episodes(cluster)


def _update_intervals(
    tracked: TrackedIncident, episodes_by_site: dict[int, list[Episode]], error_period: Period
) -> set[Episode]:
    """Recompute each site's interval from its episodes, and return those episodes."""
    assigned: set[Episode] = set()
    for site_id, interval in list(tracked.intervals.items()):
        episodes = list(filter(tracked.includes_episode, episodes_by_site.get(site_id, ())))
        assigned.update(episodes)
        if interval.until < error_period.since:
            continue
        is_complete = interval.since >= error_period.since
        if episodes:
            span = _compute_site_interval(episodes, error_period.until)
            tracked.intervals[site_id] = span if is_complete else Period(interval.since, span.until)
        elif is_complete:
            del tracked.intervals[site_id]  # A downtime was declared for it.
        else:
            tracked.intervals[site_id] = Period(interval.since, min(interval.until, error_period.until))
    return assigned


def _compute_site_interval(episodes: list[Episode], now: int) -> Period:
    """State changes have exact times, so they take precedence over errors, which have quarter hours."""
    span = _compute_span(episodes)
    since, until = span.since, OPEN if now - span.until < MAX_GAP_SECONDS else span.until
    if states := [episode for episode in episodes if episode.kind != Kind.ERROR]:
        state_span = _compute_span(states)
        since = state_span.since if state_span.since - span.since < QUARTER_HOUR else since
        until = state_span.until if span.until - state_span.until <= QUARTER_HOUR else until
    return Period(since, until)


def _update_common_factors(tracked: TrackedIncident, population: SitePopulation) -> None:
    """Recompute only when the sites change, so that a later edit of a site does not rewrite the incident."""
    incident, site_count = tracked.incident, len(tracked.intervals)
    if site_count != incident.site_count:
        starts = sorted(interval.since for interval in tracked.intervals.values())
        last_starts = starts[ceil(MIN_AFFECTED_SHARE * site_count) - 1 :]
        spread_seconds = min(map(sub, last_starts, starts, strict=False))
        incident.common_factors = population.find_common_factors(tracked.intervals) if site_count > 1 else {}
        if site_count > 1 and not incident.common_factors and spread_seconds <= QUARTER_HOUR:
            incident.common_factors = {"start_time": "within 15 minutes"}
        incident.site_count = site_count


def _assign_single_site_failures(
    stored: list[TrackedIncident], failures: list[Episode]
) -> list[TrackedIncident]:
    stored_by_site = defaultdict(list)
    for stored_incident in stored:
        for site_id in stored_incident.intervals:
            stored_by_site[site_id].append(stored_incident)
    results = []
    for episode in failures:
        candidates = stored_by_site[episode.site_id]
        overlapping = (
            item
            for item in candidates
            if item.period.since < episode.until and episode.since < item.period.until
        )
        if tracked := next(overlapping, None):
            candidates.remove(tracked)
        else:
            tracked = TrackedIncident(Incident(site_count=1))
            tracked.copy_description(episode)
        tracked.intervals = {episode.site_id: Period(episode.since, episode.until)}
        results.append(tracked)
    return results


def _compute_span(intervals: Collection[Period | Episode]) -> Period:
    return Period(
        min(interval.since for interval in intervals), max(interval.until for interval in intervals)
    )
