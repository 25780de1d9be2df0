"""Current site health, for pages, the API, metrics and commands."""

from collections.abc import Iterable

from exerciser.core import periods
from exerciser.health.states import Diagnosis, DiagnosisCause, HealthState, HealthStatus, describe_downtime
from exerciser.health.system_errors import find_workers_error
from exerciser.heartbeats import HeartbeatSnapshot
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.health import Downtime, SiteHealth, StateChange
from exerciser.models.sites import Site
from exerciser.sites.downtimes import load_active_downtimes

SIMULATED_HEALTH_TTL = 2 * periods.QUARTER_HOUR
NOT_ASSESSED_DIAGNOSIS = Diagnosis(
    DiagnosisCause.NO_RESULTS, "none of its test jobs has reported yet", "look again in a minute"
)


def load_current_health(
    sites: Iterable[Site], message_filter: MessageFilter | None = None
) -> dict[int, HealthStatus]:
    """Return health by site id. By default, diagnoses are filtered for visitors."""
    sites, filter_quotation = list(sites), (message_filter or MessageFilter()).filter_quotation
    rows = SiteHealth.objects.filter(pk=sites[0].pk) if len(sites) == 1 else SiteHealth.objects.all()
    stored = {
        site_id: HealthStatus(
            HealthState(state),
            Diagnosis(DiagnosisCause(cause), filter_quotation(site_id, evidence), remedy),
            since,
        )
        for site_id, state, cause, evidence, remedy, since in rows.values_list(
            "site_id", "state", "cause", "evidence", "remedy", "since"
        )
    }
    fallback = HealthStatus(HealthState.UNKNOWN, NOT_ASSESSED_DIAGNOSIS)
    snapshot = HeartbeatSnapshot(periods.get_current_timestamp())
    if error := find_workers_error(snapshot):
        # The stored health is stale, and could wrongly show Good.
        stored = {}
        fallback = (
            fallback
            if snapshot.is_starting
            else HealthStatus(HealthState.UNKNOWN, error.diagnosis, error.since)
        )
    downtimes = load_active_downtimes(snapshot.now)
    simulated = _load_simulated_health([site for site in sites if site.pk not in downtimes], snapshot.now)
    return {
        site.pk: simulated.get(site.pk)
        or _resolve_health_status(site, downtimes.get(site.pk), stored.get(site.pk, fallback), fallback)
        for site in sites
    }


def _load_simulated_health(sites: list[Site], now: int) -> dict[int, HealthStatus]:
    """Return the last state of each current simulation. It bypasses assessment, and so sends no alert."""
    site_ids = {site.pk for site in sites if site.simulated and not site.resource and not site.archived}
    if not site_ids:
        return {}
    changes = StateChange.objects.filter(site__simulated=True, until__gt=now - SIMULATED_HEALTH_TTL)
    return {
        site_id: HealthStatus(HealthState(state), Diagnosis(DiagnosisCause(cause), evidence), since)
        for site_id, state, cause, evidence, since in changes.order_by("until").values_list(
            "site_id", "state", "cause", "evidence", "since"
        )
        if site_id in site_ids
    }


def _resolve_health_status(
    site: Site, downtime: Downtime | None, stored: HealthStatus, fallback: HealthStatus
) -> HealthStatus:
    """Apply the start or end of a downtime or pause immediately, before the next assessment."""
    if downtime:
        return HealthStatus(
            HealthState.DOWNTIME, describe_downtime(downtime), int(downtime.start.timestamp())
        )
    if not site.is_tested:
        return HealthStatus(HealthState.UNKNOWN, diagnose_untested_site(site))
    return (
        fallback if stored.diagnosis.cause in (DiagnosisCause.NOT_TESTED, DiagnosisCause.DOWNTIME) else stored
    )


def diagnose_untested_site(site: Site) -> Diagnosis:
    if site.archived:
        return Diagnosis(DiagnosisCause.NOT_TESTED, "it is archived")
    if (resource := site.parsed_resource) is None:
        if site.from_trace or site.simulated:
            return Diagnosis(
                DiagnosisCause.NOT_TESTED, "it is simulated" if site.simulated else "it is from a trace"
            )
        return Diagnosis(
            DiagnosisCause.NOT_TESTED, "it has no resource", "give it one, and a Simul, to send it test jobs"
        )
    if resource.unsupported_reason:
        return Diagnosis(DiagnosisCause.NOT_TESTED, resource.unsupported_reason.removesuffix("."))
    if site.paused:
        return Diagnosis(DiagnosisCause.NOT_TESTED, "its tests are paused", "resume them to see its health")
    return Diagnosis(DiagnosisCause.NOT_TESTED, "its Simul is 0", "raise that to send it test jobs")
