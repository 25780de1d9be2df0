"""Load the open incidents at several sites, each of which gets one alert in place of one for each site."""

from typing import NamedTuple

from exerciser.core.periods import format_iso_timestamp
from exerciser.health.incidents.listing import IncidentSummary, summarize_incidents
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.incidents import Incident, IncidentSite
from exerciser.models.sites import Site

INCIDENT_SUBJECT_PREFIX = "incident:"
MAX_LISTED_SITES = 10


class OpenIncident(NamedTuple):
    summary: IncidentSummary
    affected_site_ids: set[int]
    """The sites that have not recovered."""

    @property
    def subject(self) -> str:
        return f"{INCIDENT_SUBJECT_PREFIX}{self.summary.incident.pk}"

    def format_alert_text(self, sites: list[Site]) -> str:
        summary, names = self.summary, sorted((site.name for site in sites), key=str.casefold)
        remainder = f" and {len(names) - MAX_LISTED_SITES:,} more" if len(names) > MAX_LISTED_SITES else ""
        lines = [
            f"Since {format_iso_timestamp(summary.incident.since)}. {summary.cause}",
            summary.common_factor_text and f"Common factor. {summary.common_factor_text}",
            f"Sites: {', '.join(names[:MAX_LISTED_SITES])}{remainder}",
        ]
        return "\n".join(filter(None, lines))


def load_open_incidents() -> list[OpenIncident]:
    """Omit simulated incidents, and system errors, which have their own alerts."""
    incidents = Incident.objects.filter(until=None, is_simulated=False, site_count__gt=1)
    summaries = summarize_incidents(
        incidents.exclude(kind=Incident.Kind.SYSTEM).order_by("pk"), MessageFilter()
    )
    results = {summary.incident.pk: OpenIncident(summary, set()) for summary in summaries}
    for incident_id, site_id in IncidentSite.objects.filter(incident__in=results, until=None).values_list(
        "incident", "site"
    ):
        results[incident_id].affected_site_ids.add(site_id)
    return list(results.values())
