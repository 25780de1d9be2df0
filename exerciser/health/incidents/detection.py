"""Detect incidents and store them. A run is idempotent."""

from collections import defaultdict
from operator import attrgetter

from django.db import transaction
from django.db.models import Min, Q

from exerciser import heartbeats
from exerciser.core import db
from exerciser.core.periods import DAY, Period, get_current_timestamp
from exerciser.health.incidents.episodes import BASELINE_SECONDS, OPEN
from exerciser.health.incidents.loading import load_episodes, load_site_population
from exerciser.health.incidents.tracking import TrackedIncident, assign_episodes_to_incidents
from exerciser.jobs.rollups.storage import lock_sites_for_key_share
from exerciser.models.heartbeats import Heartbeat
from exerciser.models.incidents import Incident, IncidentSite

_HEARTBEAT_NAME = "incidents"
MAX_LOOKBACK_SECONDS = 28 * DAY
_FIELDS = ["kind", "cause", "detail", "message_digest", "common_factors", "site_count", "since", "until"]
_get_field_values = attrgetter(*_FIELDS)


def detect_incidents() -> None:
    """Continue from the last run. The first run covers all stored history."""
    now = get_current_timestamp()
    since = _get_start(now)
    for is_simulated in (False, True):
        update_incidents(since, now, is_simulated=is_simulated)
    heartbeats.record_heartbeat(_HEARTBEAT_NAME)


def _get_start(now: int) -> int:
    if (heartbeat := Heartbeat.objects.filter(name=_HEARTBEAT_NAME).first()) is None:
        return 0
    # The first run of a day looks further back, for downtimes that were declared afterwards.
    is_first_run_of_day = heartbeat.recorded_at // DAY != now // DAY
    since = min(heartbeat.recorded_at, now) - (MAX_LOOKBACK_SECONDS if is_first_run_of_day else DAY)
    # An error is compared with the week before its incident began.
    open_errors = Incident.objects.filter(until=None).exclude(message_digest=0)
    return min(
        since, max(open_errors.aggregate(since=Min("since"))["since"] or now, now - MAX_LOOKBACK_SECONDS)
    )


@transaction.atomic
def update_incidents(since: int, now: int, *, is_simulated: bool) -> None:
    """Update the incidents of the real or the simulated sites that last until `since` or later."""
    population = load_site_population(is_simulated, since - BASELINE_SECONDS)
    site_ids = lock_sites_for_key_share(population.factors_by_site)
    db.acquire_advisory_lock("incidents")
    error_period = Period(max(since, now - MAX_LOOKBACK_SECONDS), now)
    episodes = load_episodes(
        list(site_ids), since - BASELINE_SECONDS, error_period.since - BASELINE_SECONDS, now
    )
    stored = _load_stored_incidents(is_simulated, since)
    previous = {
        tracked.incident.pk: (_get_field_values(tracked.incident), dict(tracked.intervals))
        for tracked in stored
    }
    changed = []
    for tracked in assign_episodes_to_incidents(stored, episodes, population, since, error_period):
        incident, period = tracked.incident, tracked.period
        incident.since, incident.until, incident.is_simulated = (
            period.since,
            _to_stored_end(period),
            is_simulated,
        )
        if previous.pop(incident.pk, None) != (_get_field_values(incident), tracked.intervals):
            changed.append(tracked)
    Incident.objects.filter(pk__in=previous).delete()
    _save_incidents(sorted(changed, key=attrgetter("incident.since")))


def _load_stored_incidents(is_simulated: bool, since: int) -> list[TrackedIncident]:
    incidents = Incident.objects.filter(Q(until=None) | Q(until__gte=since), is_simulated=is_simulated)
    intervals: defaultdict[int, dict[int, Period]] = defaultdict(dict)
    members = IncidentSite.objects.filter(incident__in=incidents)
    for incident_id, site_id, start, end in members.values_list("incident", "site", "since", "until"):
        intervals[incident_id][site_id] = Period(start, OPEN if end is None else end)
    return [TrackedIncident(incident, intervals[incident.pk]) for incident in incidents.order_by("pk")]


def _save_incidents(changed: list[TrackedIncident]) -> None:
    incidents = [tracked.incident for tracked in changed]
    IncidentSite.objects.filter(incident__in=[incident.pk for incident in incidents if incident.pk]).delete()
    Incident.objects.bulk_create(
        incidents, batch_size=1000, update_conflicts=True, unique_fields=["id"], update_fields=_FIELDS
    )
    members = [
        IncidentSite(
            incident=tracked.incident, site_id=site_id, since=period.since, until=_to_stored_end(period)
        )
        for tracked in changed
        for site_id, period in tracked.intervals.items()
    ]
    IncidentSite.objects.bulk_create(members, batch_size=1000)


def _to_stored_end(period: Period) -> int | None:
    return None if period.until == OPEN else period.until
