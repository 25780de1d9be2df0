"""Row data for the incidents page, in the form that `render_rows` takes."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard.formatting import build_period_query, format_timestamp
from exerciser.core.periods import Period, format_duration
from exerciser.core.text import format_count
from exerciser.health.incidents.listing import IncidentSummary, SiteReference
from exerciser.health.remedies import find_remedy
from exerciser.models.incidents import Incident
from exerciser.reports.changes import ChangeEntry
from exerciser.reports.error_groups import ErrorGroup

MAX_UNFOLDED_SITES = 3
MAX_LISTED_SITES = 50
MIN_TREND_RATIO = 1.5
_ORIGIN_LABELS = {"gridex": "Our side", "site": "Site's side", "unknown": "Unclear"}


def build_incident_rows(summaries: Iterable[IncidentSummary]) -> list[dict[str, Any]]:
    sites_url = reverse("sites")
    return [
        {
            "id": str(summary.incident.pk),
            "title": summary.title,
            "simulated": "yes" if summary.incident.is_simulated else "",
            "cause": ""
            if summary.incident.kind == Incident.Kind.ERROR and summary.cause in summary.title
            else summary.cause,
            "since": format_timestamp(summary.incident.since),
            "duration": format_duration(summary.seconds),
            "is_open": "yes" if summary.incident.until is None else "",
            "origin": _ORIGIN_LABELS[summary.origin],
            "factor": summary.common_factor_text,
            **_build_site_list(summary.sites, sites_url),
        }
        for summary in summaries
    ]


def build_error_rows(groups: Iterable[ErrorGroup], period: Period) -> list[dict[str, Any]]:
    """Each group's sites are listed by count, and link to their pages for `period`."""
    sites_url, query = reverse("sites"), f"?{build_period_query(period)}"
    return [
        {
            "message": group.message,
            "simulated": "yes" if group.is_simulated else "",
            "remedy": find_remedy(group.message),
            "count": f"{group.count:,}",
            "first_seen": format_timestamp(group.first_seen),
            "last_seen": format_timestamp(group.last_seen),
            "trend": describe_trend(group.count, group.previous_count),
            **_build_site_list([site for site, _ in group.counts_by_site.most_common()], sites_url, query),
        }
        for group in groups
    ]


def describe_trend(count: int, previous_count: int) -> str:
    if not previous_count:
        return "New"
    direction = "Up" if count > previous_count else "Down"
    is_steady = max(count, previous_count) < MIN_TREND_RATIO * min(count, previous_count)
    return f"Steady ({previous_count:,} before)" if is_steady else f"{direction} from {previous_count:,}"


def build_change_rows(changes: Iterable[ChangeEntry]) -> list[dict[str, Any]]:
    sites_url = reverse("sites")
    return [
        {
            "time": format_timestamp(change.time),
            "name": change.site_name,
            "url": change.site_slug and f"{sites_url}{change.site_slug}/",
            "simulated": "yes" if change.is_simulated else "",
            "kind": str(change.kind),
            "state": "" if change.kind == "Configuration" else change.kind.lower(),
            "description": change.description,
        }
        for change in changes
    ]


def _build_site_list(sites: Sequence[SiteReference], sites_url: str, query: str = "") -> dict[str, Any]:
    link = format_html('<a href="{}{{}}/{}">{{}}</a>', sites_url, query)
    links = ", ".join(link.format(site.slug, escape(site.name)) for site in sites[:MAX_LISTED_SITES])
    omitted_count = len(sites) - MAX_LISTED_SITES
    return {
        "site_links": SafeString(f"{links} and {omitted_count:,} more" if omitted_count > 0 else links),
        "site_count": format_count(len(sites), "sites") if len(sites) > MAX_UNFOLDED_SITES else "",
    }
