"""Read stored incidents, for pages, the API, commands and alerts."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from exerciser.core import db
from exerciser.core.periods import Period, format_iso_timestamp, get_current_timestamp
from exerciser.core.text import format_count
from exerciser.health.history import describe_state_interval
from exerciser.health.states import DiagnosisCause
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.incidents import Incident, IncidentSite
from exerciser.models.jobs import ErrorMessage

DEFAULT_INCIDENT_RANGE = "week"
MAX_TITLE_MESSAGE_LENGTH = 120
_FACTOR_LABELS = {
    "access_point": "Access point",
    "credential": "Credential",
    "institution": "Institution",
    "ce_type": "CE type",
    "start_time": "Start time",
}
_SITES_SQL = """
    SELECT incident_id, site.id, name, slug
    FROM exerciser_incidentsite JOIN exerciser_site site ON site.id = site_id
    WHERE incident_id = ANY(%s::bigint[]) ORDER BY lower(name)
"""


class SiteReference(NamedTuple):
    site_id: int
    name: str
    slug: str


@dataclass(frozen=True)
class IncidentSummary:
    """An incident with its text filtered for one user."""

    incident: Incident
    sites: list[SiteReference]
    title: str
    cause: str

    @property
    def seconds(self) -> int:
        return max((self.incident.until or get_current_timestamp()) - self.incident.since, 0)

    @property
    def origin(self) -> str:
        """Where the evidence locates the failure: `gridex`, `site` or `unknown`."""
        factors = self.incident.common_factors.keys()
        if self.incident.kind == Incident.Kind.SYSTEM:
            return "gridex"
        # Either side can cause a rejected credential.
        is_rejected = self.incident.cause == DiagnosisCause.AUTHENTICATION
        origins = {"gridex"} if factors & {"access_point", "credential"} else set()
        origins |= (
            {"site"} if "institution" in factors or (len(self.sites) == 1 and not is_rejected) else set()
        )
        return origins.pop() if len(origins) == 1 else "unknown"

    @property
    def common_factor_text(self) -> str:
        factors = self.incident.common_factors
        return "; ".join(
            f"{label}: {factors[name]}" for name, label in _FACTOR_LABELS.items() if name in factors
        )

    def to_json(self) -> dict[str, Any]:
        incident = self.incident
        return {
            "id": incident.pk,
            "title": self.title,
            "since": format_iso_timestamp(incident.since),
            "until": None if incident.until is None else format_iso_timestamp(incident.until),
            "sites": [site.name for site in self.sites],
            "kind": incident.kind,
            "cause": self.cause,
            "origin": self.origin,
            "common_factors": incident.common_factors,
            "simulated": incident.is_simulated,
        }


def select_incidents(period: Period, site_ids: Collection[int] | None = None) -> QuerySet[Incident]:
    """Select the incidents that overlap `period` and affect one of `site_ids`, newest first."""
    is_open = Q(until=None) if period.since <= get_current_timestamp() else Q(pk=None)
    incidents = Incident.objects.filter(is_open | Q(until__gt=period.since), since__lt=period.until)
    members = IncidentSite.objects.filter(incident=OuterRef("pk"))
    return incidents.filter(
        Exists(members if site_ids is None else members.filter(site__in=site_ids))
    ).order_by("-since", "-pk")


def summarize_incidents(
    incidents: Iterable[Incident], message_filter: MessageFilter
) -> list[IncidentSummary]:
    """Describe `incidents`, except those whose sites have all been deleted."""
    if not (incidents := list(incidents)):
        return []
    sites = defaultdict(list)
    for incident_id, *site in db.fetch_rows(
        _SITES_SQL, [db.format_array_literal([item.pk for item in incidents])]
    ):
        sites[incident_id].append(SiteReference(*site))
    digests = {incident.message_digest for incident in incidents} - {0}
    messages = dict(ErrorMessage.objects.filter(digest__in=digests).values_list("digest", "text"))
    return [
        _summarize_incident(
            incident, sites[incident.pk], messages.get(incident.message_digest, ""), message_filter
        )
        for incident in incidents
        if sites[incident.pk]
    ]


def _summarize_incident(
    incident: Incident, sites: list[SiteReference], message: str, message_filter: MessageFilter
) -> IncidentSummary:
    # The text may come from any of the sites, so the most restricted one applies.
    site_id = min((site.site_id for site in sites), key=message_filter.can_view_details)
    subject = sites[0].name if len(sites) == 1 else format_count(len(sites), "sites")
    if incident.kind == Incident.Kind.ERROR:
        cause = message_filter.filter_message(site_id, message, is_test_job=True)
        return IncidentSummary(incident, sites, f"“{shorten_message(cause)}” at {subject}", cause)
    diagnosis_cause = DiagnosisCause(incident.cause)
    if incident.kind == Incident.Kind.SYSTEM:
        title, reason = f"gridex could not test {subject}", f"{diagnosis_cause.label}: {incident.detail}"
    else:
        title = f"{subject} Failing ({diagnosis_cause.label})"
        reason = describe_state_interval(diagnosis_cause, incident.detail)
    reason = message_filter.filter_quotation(site_id, reason)
    return IncidentSummary(incident, sites, title, reason[:1].upper() + reason[1:])


def shorten_message(message: str) -> str:
    line = " ".join(message.split())
    return line[:MAX_TITLE_MESSAGE_LENGTH] + "…" * (len(line) > MAX_TITLE_MESSAGE_LENGTH)
