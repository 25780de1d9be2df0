"""Row data for the Status Summary and Error Details tables, in the form that `render_rows` takes."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from django.http import HttpRequest
from django.urls import reverse
from django.utils.http import urlencode

from dashboard.formatting import build_period_query
from dashboard.tables.listing import Column, TablePage
from exerciser.core.text import format_count
from exerciser.health.remedies import find_remedy
from exerciser.reports.job_series import load_raw_error_examples
from exerciser.reports.status_summary import SiteSummaryRow, StatusReport
from exerciser.sites.permissions import get_editable_sites

MIN_ERROR_LINES_PER_SITE = 3
MAX_UNFOLDED_ERROR_SITES = 10
MAX_SUMMARY_MESSAGES = 10
_COUNTER_LABELS = {
    "simul": "Simul",
    "submitted": "Submit",
    "received": "Rec'd",
    "done": "Done",
    "errors": "Errors",
    "run_hours": "Run Time",
}
_get_counters = attrgetter(*_COUNTER_LABELS)
SUMMARY_COLUMNS: list[Column[SiteSummaryRow]] = [
    Column("name", "Site", lambda row: row.site.casefold(), is_numeric=False),
    *(Column(key, label, attrgetter(key)) for key, label in _COUNTER_LABELS.items()),
]


def is_empty_row(row: SiteSummaryRow) -> bool:
    """Return whether the site has a Simul of 0 and nothing to count."""
    return not any(_get_counters(row))


def build_summary_groups(
    table: TablePage[SiteSummaryRow], period_parameters: dict[str, str]
) -> list[dict[str, Any]]:
    """Return one group of rows per category, or a single one if sorted. Links keep `period_parameters`."""
    sites_url, query = reverse("sites"), f"?{urlencode(period_parameters)}" if period_parameters else ""
    return [
        {
            "category": category,
            "query": urlencode({**period_parameters, "category": category}),
            "summary_rows": [
                {
                    "url": f"{sites_url}{row.slug}/{query}",
                    "name": row.site,
                    "simulated": "yes" if row.simulated else "",
                    **_format_counters(_get_counters(row), f"errors-{row.slug}"),
                }
                for row in rows
            ],
        }
        for category, rows in groupby(table.rows, lambda row: "" if table.sort else row.category)
    ]


def build_summary_totals(report: StatusReport) -> list[dict[str, Any]]:
    totals = [sum(column) for column in zip(*map(_get_counters, report.sites), strict=True)]
    return [_format_counters(totals or [0] * 6, "error-details")]


def _format_counters(counters: Sequence[float], errors_anchor: str) -> dict[str, Any]:
    simul, submitted, received, done, error_count, run_hours = counters
    return {
        "simul": f"{simul:,}",
        "submitted": f"{submitted:,}",
        "received": f"{received:,}",
        "done": f"{done:,}",
        "error_count": error_count and f"{error_count:,}",
        "errors_anchor": errors_anchor,
        "run_hours": f"{run_hours:,.2f}",
    }


def build_error_summary(report: StatusReport) -> list[dict[str, Any]]:
    """Return the messages that most sites have, or nothing if the sites are few enough to list unfolded."""
    if len({line.site_id for line in report.errors}) <= MAX_UNFOLDED_ERROR_SITES:
        return []
    counts, site_counts = Counter[str](), Counter(line.message for line in report.errors)
    for line in report.errors:
        counts[line.message] += line.count
    messages = sorted(counts, key=lambda message: (-site_counts[message], -counts[message], message))
    return [
        {"message": message, "count": counts[message], "site_count": site_counts[message]}
        for message in messages[:MAX_SUMMARY_MESSAGES]
    ]


def build_error_groups(report: StatusReport, request: HttpRequest, max_lines: int) -> list[dict[str, Any]]:
    """Return one group per site with errors. Sites share `max_lines`; omitted lines are summed in one row."""
    lines_by_site = {site_id: list(lines) for site_id, lines in groupby(report.errors, attrgetter("site_id"))}
    if not lines_by_site:
        return []
    editable_ids = list(
        get_editable_sites(request.user).filter(pk__in=lines_by_site).values_list("pk", flat=True)
    )
    examples = load_raw_error_examples(editable_ids, report.period) if editable_ids else {}
    limit = max(MIN_ERROR_LINES_PER_SITE, max_lines // len(lines_by_site))
    # Lines omitted from a single-site report are available only in the CSV download.
    details_url = reverse("report-csv" if len(report.sites) == 1 and request.GET.get("site") else "report")
    details_url += f"?{build_period_query(report.period)}&site="
    return [
        {
            "slug": site.slug,
            "name": site.site,
            "simulated": "yes" if site.simulated else "",
            "error_rows": [
                {
                    "count": f"{line.count:,}",
                    "message": line.message,
                    "remedy": find_remedy(line.message),
                    "examples": [{"text": text} for text in examples.get((line.site_id, line.message), ())],
                }
                for line in lines[:limit]
            ],
            "omitted_errors": lines[limit:]
            and [
                {
                    "count": f"{sum(line.count for line in lines[limit:]):,}",
                    "label": format_count(len(lines) - limit, "rarer messages"),
                    "url": details_url + site.slug,
                }
            ],
        }
        for site in report.sites
        if (lines := lines_by_site.get(site.site_id))
    ]
