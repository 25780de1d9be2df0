"""Format the output of `gridex ingest`: a summary per file and a dashboard URL."""

from collections.abc import Iterator
from urllib.parse import urlencode

from django.conf import settings

from exerciser.core.periods import Period, format_iso_timestamp
from exerciser.ingest.types import IngestSummary
from exerciser.models.ingests import Ingest
from exerciser.models.sites import Site


def format_ingest_summary(ingest: Ingest, summary: IngestSummary) -> Iterator[str]:
    outcome = f"ingest {ingest.pk}" if summary.is_new else "nothing new"
    yield f"{ingest.name}: {ingest.format}, {summary.contents} ({outcome})"
    for note in summary.notes:
        yield f"- {note}"
    for reason, count in summary.skipped.counts.items():
        lines = summary.skipped.line_numbers[reason]
        line_list = ", ".join(map(str, lines)) + (" and more" if count > len(lines) else "")
        yield f"- Skipped {count:,}: {reason} (line{'s' if count > 1 else ''} {line_list})"


def accumulate_summary(total: IngestSummary, summary: IngestSummary) -> None:
    total.record_counts.update(summary.record_counts)
    total.site_ids |= summary.site_ids
    if periods := [period for period in (total.period, summary.period) if period]:
        total.period = Period(
            min(period.since for period in periods), max(period.until for period in periods)
        )


def build_dashboard_url(summary: IngestSummary, has_jobs: bool) -> str:
    """Return the URL of the most specific page that covers the ingested data."""
    sites = list(Site.objects.filter(pk__in=summary.site_ids).select_related("category"))
    query = (
        {
            "since": format_iso_timestamp(summary.period.since),
            "until": format_iso_timestamp(summary.period.until),
        }
        if summary.period
        else {}
    )
    if len(sites) == 1:
        path = f"/sites/{sites[0].slug}/"
    elif all(site.from_trace for site in sites) and len({site.category_id for site in sites}) == 1:
        path, query = "/report/", {"category": sites[0].category_name}
    elif has_jobs:
        path = "/report/"
    else:
        path, query = "/sites/", {}
    return f"{settings.GRIDEX_URL}{path}{'?' if query else ''}{urlencode(query, safe=':')}"
