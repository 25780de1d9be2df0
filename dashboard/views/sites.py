from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from dashboard.charts.sparkline import render_sparkline
from dashboard.formatting import format_number, format_percent
from dashboard.tables.listing import build_table_page
from dashboard.tables.sites import (
    SiteListRow,
    compute_site_totals,
    count_health_states,
    define_site_columns,
    filter_sites,
    get_site_list_queryset,
    load_site_rows,
)
from dashboard.templatetags.gridex import render_site_labels, render_state_badge
from dashboard.views.common import get_category_names, read_only_view
from dashboard.views.default_site import get_default_site
from exerciser.capacity.queries.overview import CapacitySummary, add_cpu_trends
from exerciser.core.periods import to_local_datetime
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.sites import Site


@read_only_view
def show_site_list(request: HttpRequest) -> HttpResponse:
    selected_categories = [name.lower() for name in request.GET.getlist("category") if name]
    states = [state for state in request.GET.getlist("health") if state]
    sites = list(get_site_list_queryset().filter(archived=bool(request.GET.get("archived"))))
    matching_sites = filter_sites(sites, request.GET.get("q", ""), selected_categories)
    rows_of_any_state = load_site_rows(matching_sites, MessageFilter(request.user))
    rows = [row for row in rows_of_any_state if not states or row.health.state in states]
    categories, sites_url = get_category_names(), reverse("sites")
    table = build_table_page(request, rows, define_site_columns(categories), default_sort="category")
    summaries = add_cpu_trends({row.site.pk: row.latest_sample for row in table.rows if row.latest_sample})
    context = {
        "has_sites": bool(sites),
        "is_filtered": len(rows) < len(sites),
        "totals": compute_site_totals(rows),
        "state_counts": count_health_states(rows_of_any_state, states),
        "selected_states": states,
        "selected_categories": selected_categories,
        "table": table,
        "rows": [_format_site_row(row, summaries.get(row.site.pk), sites_url) for row in table.rows],
        "categories": categories,
        "archived_count": Site.objects.filter(archived=True).count(),
        "default_site": get_default_site(request),
    }
    return render(request, "dashboard/sites.html", context)


def _format_site_row(row: SiteListRow, summary: CapacitySummary | None, sites_url: str) -> dict[str, Any]:
    return {
        "url": f"{sites_url}{row.site.slug}/",
        "name": row.site.name,
        "labels": render_site_labels(row.site),
        "institution": row.site.institution_name,
        "badge": render_state_badge(row.health.state),
        "category": row.site.category_name,
        "trend": _render_trend_cell(row.site, summary),
        "allocated": format_number(row.get_current_value("cpus_allocated")),
        "contributed": format_number(row.get_current_value("cpus_contributed")),
        "utilisation": format_percent(row.utilisation, 0),
        "eps": format_number(row.get_current_value("eps")),
        "done_count": format_number(row.done_count),
        "error_count": row.error_count and format_number(row.error_count),
        "diagnosis": row.is_diagnosis_visible and row.health.diagnosis.summary,
    }


def _render_trend_cell(site: Site, summary: CapacitySummary | None) -> str:
    if summary is None:
        return "From a trace" if site.from_trace else ""
    sparkline = render_sparkline(summary.trend_allocated, summary.trend_contributed)
    return sparkline or (f"Last sample {to_local_datetime(summary.time).date()}" if summary.is_stale else "")
