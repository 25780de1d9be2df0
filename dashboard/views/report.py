from dataclasses import replace

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard.filters import (
    DEFAULT_REPORT_RANGE,
    build_requested_report,
    get_period_parameters,
    get_trace_period,
    resolve_period,
    resolve_site_selection,
)
from dashboard.tables.listing import build_table_page
from dashboard.tables.report import (
    SUMMARY_COLUMNS,
    build_error_groups,
    build_error_summary,
    build_summary_groups,
    build_summary_totals,
    is_empty_row,
)
from dashboard.views.common import build_csv_response, read_only_view
from exerciser.ingest.traces.statistics import load_trace_statistics
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.sites import Category
from exerciser.reports.logged_period import find_logged_period
from exerciser.reports.status_summary import build_selected_report
from exerciser.reports.visible_errors import filter_report_errors

MAX_ERROR_LINES = 600


@read_only_view
def show_report(request: HttpRequest) -> HttpResponse:
    query = request.GET.dict()
    selection = resolve_site_selection(request.GET)
    sites = selection.sites
    period, range_name = resolve_period(query, DEFAULT_REPORT_RANGE, sites)
    report = build_selected_report(period, selection)
    rows = (
        report.sites
        if selection.site_names or query.get("empty")
        else [row for row in report.sites if not is_empty_row(row)]
    )
    table = build_table_page(request, rows, SUMMARY_COLUMNS)
    page_site_ids = {row.site_id for row in table.rows}
    report = filter_report_errors(report, MessageFilter(request.user))
    page_errors = [line for line in report.errors if line.site_id in page_site_ids]
    page_report = replace(report, sites=list(table.rows), errors=page_errors)
    trace_sites = [site for site in sites if site.from_trace]
    context = {
        "period": report.period,
        "range_name": range_name,
        "report": page_report,
        "table": table,
        "hidden_site_count": len(report.sites) - len(rows),
        "logged_period": find_logged_period(report, [site.pk for site in sites]),
        "subject": selection.title,
        "is_single_site": len(selection.site_names) == 1,
        "trace_categories": [] if sites else Category.objects.filter(sites__from_trace=True).distinct(),
        "summary_groups": build_summary_groups(table, get_period_parameters(query)),
        "summary_totals": build_summary_totals(report),
        "error_summary": build_error_summary(report),
        "error_groups": build_error_groups(page_report, request, MAX_ERROR_LINES),
        "trace": load_trace_statistics([site.pk for site in trace_sites]) if trace_sites else None,
        "trace_period": get_trace_period(sites),
        "acknowledgements": sorted({site.acknowledgement for site in trace_sites} - {""}),
    }
    return render(request, "dashboard/report.html", context)


@read_only_view
def export_report_csv(request: HttpRequest) -> HttpResponse:
    report = filter_report_errors(build_requested_report(request.GET), MessageFilter(request.user))
    return build_csv_response("report", report.period, report.to_csv_rows())
