"""The printable contribution report of an institution or a site."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from dashboard.filters import build_link_parameters, resolve_period
from dashboard.tables.usage import CPU_HOURS, UsageFormatter, load_usage_rows
from dashboard.views.common import get_site_or_404, read_only_view
from exerciser.core.db import read_consistent_snapshot
from exerciser.core.metric_definitions import compute_utilisation
from exerciser.core.periods import get_current_timestamp, is_day_start, to_local_datetime
from exerciser.models.sites import Institution, Site
from exerciser.reports.usage.contribution import build_contribution
from exerciser.reports.usage.query import UsageQuery
from exerciser.reports.usage.scope import UsageScope

DEFAULT_RANGE = "year"
TOP_TABLES = (
    ("project", (CPU_HOURS, "share", "gpu_hours_contributed"), 15),
    ("organization", (CPU_HOURS, "share"), 10),
    ("field", (CPU_HOURS, "share"), 10),
)
"""The key, columns and row limit of each table, which together fit one printed page."""


@read_only_view
@read_consistent_snapshot()
def show_institution_report(request: HttpRequest, slug: str) -> HttpResponse:
    institution = get_object_or_404(Institution, slug=slug)
    return _render_report(request, UsageScope({"institution": [institution.name]}), institution, [])


@read_only_view
@read_consistent_snapshot()
def show_site_report(request: HttpRequest, slug: str) -> HttpResponse:
    site = get_site_or_404(slug)
    return _render_report(request, UsageScope({}, site.pk), site.institution, [site])


def _render_report(
    request: HttpRequest, scope: UsageScope, institution: Institution | None, sites: Sequence[Site]
) -> HttpResponse:
    requested_period, range_name = resolve_period(request.GET.dict(), DEFAULT_RANGE, sites)
    query = UsageQuery(scope, requested_period)
    period, link_parameters = query.period, build_link_parameters(query.period, range_name)
    formatter = UsageFormatter(link_parameters, (), scope.projects.values())
    context = {
        "subject": sites[0] if sites else institution,
        "institution": institution,
        "is_site": bool(sites),
        "query": query,
        "totals": query.totals,
        "period": period,
        "range_name": range_name,
        "link_parameters": link_parameters,
        "is_widened": period != requested_period,
        "is_whole_days": is_day_start(period.since) and is_day_start(period.until),
        "today": to_local_datetime(get_current_timestamp()).date(),
        "acknowledgements": [site.acknowledgement for site in sites if site.acknowledgement],
        "contribution": build_contribution(query, institution.cluster_cpus if institution else None),
        "months": _build_month_rows(query),
        "top_tables": [
            formatter.build_top_table(key, load_usage_rows(query, [key], with_change=False), names, max_rows)
            for key, names, max_rows in TOP_TABLES
        ],
    }
    return render(request, "dashboard/usage/report.html", context)


def _build_month_rows(query: UsageQuery) -> list[dict[str, Any]]:
    rows = query.group_by("month")
    max_hours = max((row[CPU_HOURS] or 0 for row in rows), default=0)
    return [
        row
        | {
            "date": date.fromisoformat(f"{row['month']}-01"),
            "bar": compute_utilisation(row[CPU_HOURS], max_hours),
        }
        for row in rows
    ]
