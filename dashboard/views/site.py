"""The site page (health, diagnosis, then contribution)."""

from math import isclose
from typing import Any

from django.db.models import Value
from django.db.models.functions import Lower
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize

from dashboard.charts.breakdown import format_breakdown_parts
from dashboard.charts.catalog import CHART_SECTIONS, CHARTS_BY_SLUG, TEST_JOBS_CHART
from dashboard.charts.data import build_chart_tables, load_chart_data
from dashboard.charts.figures import build_figure, serialize_figures
from dashboard.filters import (
    DEFAULT_SITE_RANGE,
    build_link_parameters,
    get_stored_period,
    get_trace_period,
    resolve_period,
)
from dashboard.formatting import format_number, format_percent
from dashboard.tables.report import build_error_groups, build_summary_totals
from dashboard.tables.sites import compute_ratio
from dashboard.tables.usage import build_site_project_context
from dashboard.views.common import get_site_or_404, read_only_view
from dashboard.views.default_site import PROMPT_DISMISSED_COOKIE, get_default_site, renew_preference_cookies
from dashboard.views.health import build_health_timeline
from exerciser.capacity.queries.overview import get_capacity_period, load_capacity_summaries
from exerciser.core.metric_definitions import compute_utilisation
from exerciser.core.periods import HOUR, Period, get_current_timestamp
from exerciser.health.current import load_current_health
from exerciser.ingest.traces.statistics import load_trace_statistics
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.sites import Site
from exerciser.reports.status_summary import build_status_report
from exerciser.reports.stored_period import widen_period
from exerciser.reports.visible_errors import filter_report_errors

MAX_ERROR_LINES = 8
MAX_PROJECT_ROWS = 50
EFFICIENCY_KEYS = ("cpu_efficiency", "memory_efficiency")
DISK_CHART_SLUGS = ("disk", "disk-per-cpu")


@read_only_view
def show_site_page(request: HttpRequest, slug: str) -> HttpResponse:
    site = get_site_or_404(slug)
    page_time = get_current_timestamp()
    requested_period, range_name = resolve_period(request.GET.dict(), DEFAULT_SITE_RANGE, [site])
    period = widen_period(requested_period, [site.pk])
    message_filter = MessageFilter(request.user)
    report = filter_report_errors(build_status_report(period, [site.pk]), message_filter)
    capacity_summary = load_capacity_summaries([site.pk]).get(site.pk)
    default_site = get_default_site(request)
    link_parameters = build_link_parameters(period, range_name)
    if site.from_trace or site.simulated:
        # The grid's totals leave such a site out.
        link_parameters["site"] = [site.slug]
    charts = _build_chart_context(site, period, link_parameters)
    has_jobs = any(row.submitted or row.done or row.errors or row.run_hours for row in report.sites)
    context = {
        "site": site,
        "period": period,
        "requested_period": requested_period,
        "is_past_period": requested_period.until < page_time,
        "range_name": range_name,
        "health": load_current_health([site], message_filter)[site.pk],
        "capacity_summary": capacity_summary,
        "utilisation": capacity_summary
        and compute_utilisation(
            capacity_summary.metrics["cpus_contributed"], capacity_summary.metrics["cpus_allocated"]
        ),
        "timeline": build_health_timeline(site, period, message_filter),
        "trace": load_trace_statistics([site.pk]) if site.from_trace else None,
        "trace_period": (trace_period := get_trace_period([site])) and widen_period(trace_period, [site.pk]),
        "report": report,
        "summary_totals": build_summary_totals(report),
        "show_jobs_first": has_jobs or site.is_tested,
        "error_groups": build_error_groups(report, request, MAX_ERROR_LINES),
        "available_period": None
        if has_jobs or charts["has_figures"]
        else _find_period_with_data(site, period),
        "can_edit": message_filter.can_view_details(site.pk),
        "is_default": default_site == site,
        "show_default_prompt": default_site is None and PROMPT_DISMISSED_COOKIE not in request.COOKIES,
        **_get_adjacent_sites(site),
        **charts,
    }
    return renew_preference_cookies(request, render(request, "dashboard/site/page.html", context))


def _find_period_with_data(site: Site, empty_period: Period) -> Period | None:
    """Return the site's stored period, or None if there is none or `empty_period` contains it."""
    stored_period = get_stored_period([site.pk])
    return (
        None
        if stored_period is None
        or empty_period.since <= stored_period.since < stored_period.until <= empty_period.until
        else stored_period
    )


def _get_adjacent_sites(site: Site) -> dict[str, Site | None]:
    """Return the previous and next site in name order, wrapping around at both ends."""
    other_sites = Site.objects.filter(archived=False).exclude(pk=site.pk).only("name", "slug")
    current_key = Lower(Value(site.name))
    keyed_sites = other_sites.alias(key=Lower("name"))
    return {
        "previous": keyed_sites.filter(key__lt=current_key).last() or other_sites.last(),
        "next": keyed_sites.filter(key__gt=current_key).first() or other_sites.first(),
    }


def _build_chart_context(site: Site, period: Period, link_parameters: dict[str, list[str]]) -> dict[str, Any]:
    data = load_chart_data(site.pk, period)
    tables = build_chart_tables(data)
    notes = dict.fromkeys(DISK_CHART_SLUGS, _describe_shared_disk(data["totals"]["shared_disk_eps"]))
    figures = {
        slug: build_figure(chart, tables, notes.get(slug, "")) for slug, chart in CHARTS_BY_SLUG.items()
    }
    # Show the disk charts even if empty, to explain that EPs on a shared filesystem were excluded.
    visible_figures = {slug: figure for slug, figure in figures.items() if figure.lines or notes.get(slug)}
    sections = {
        title: [visible_figures[chart.slug] for chart in charts if chart.slug in visible_figures]
        for title, charts in CHART_SECTIONS.items()
    }
    return {
        "data": data,
        "jobs_figure": visible_figures.get(TEST_JOBS_CHART.slug),
        "sections": [
            (title, section_figures) for title, section_figures in sections.items() if section_figures
        ],
        "figures_json": serialize_figures(visible_figures.values()),
        "has_figures": bool(visible_figures),
        "has_capacity_data": any(sections.values()) or get_capacity_period([site.pk]) is not None,
        **_build_contribution_context(data, period, link_parameters),
    }


def _describe_shared_disk(ep_count: float | None) -> str:
    return (
        f"Left out: up to {ep_count:,.0f} EP{pluralize(ep_count)} on a shared filesystem." if ep_count else ""
    )


def _build_contribution_context(
    data: dict[str, Any], period: Period, link_parameters: dict[str, list[str]]
) -> dict[str, Any]:
    totals = data["totals"]
    measured_seconds = ((totals["hours_covered"] or 0) - (totals["hours_covered_by_history"] or 0)) * HOUR
    projects = [project for project in data["projects"] if not project["is_test_jobs"]]
    test_jobs = next((project for project in data["projects"] if project["is_test_jobs"]), None)
    project_total = {
        "name": "Total contributed",
        "cpu_hours": totals["cpu_hours_contributed"],
        "percent": totals["utilisation"],
        "mean_cpus": compute_ratio(totals["cpu_hours_contributed"], totals["hours_covered"]),
        "peak_cpus": totals["peak_cpus_contributed"],
        **{key: totals[f"{key}_contributed"] for key in ("gpu_hours", "memory_gb_hours")},
        **{key: totals[key] for key in EFFICIENCY_KEYS},
    }
    memory_hours = totals["memory_gb_hours_contributed"]
    attributed_hours = sum(project["memory_gb_hours"] or 0 for project in projects)
    project_context = build_site_project_context(projects, link_parameters)
    return {
        **project_context,
        "breakdown": format_breakdown_parts(data["cpu_breakdown"] or {}),
        "has_memory": memory_hours is not None,
        "has_efficiency": any(totals[key] is not None for key in EFFICIENCY_KEYS),
        "has_unattributed_hours": not isclose(attributed_hours, memory_hours or 0, rel_tol=1e-6),
        "has_organizations": any(project["organization"] for project in projects),
        "first_sample_at": data["time"][0] if len(data["time"]) and data["time"][0] > period.since else None,
        "utilisation_fraction": compute_ratio(totals["utilisation"], 100),
        "measured_seconds": measured_seconds,
        "measured_fraction": measured_seconds / period.seconds,
        "projects": [
            _format_project_cells(project) | {"url": project_context["project_urls"].get(project["name"])}
            for project in projects[:MAX_PROJECT_ROWS]
        ],
        "project_count": len(projects),
        "project_total": _format_project_cells(project_total),
        "test_jobs": test_jobs
        and _format_project_cells({**test_jobs, "name": "Test jobs (not in the total)"}),
    }


def _format_project_cells(project: dict[str, Any]) -> dict[str, str]:
    return {
        **project,
        "cpu_hours": format_number(project["cpu_hours"], 2),
        "share": format_percent(compute_ratio(project["percent"], 100)),
        "mean_cpus": format_number(project["mean_cpus"], 1),
        "peak_cpus": format_number(project["peak_cpus"]),
        "gpu_hours": format_number(project["gpu_hours"], 2),
        "memory_gb_hours": format_number(project["memory_gb_hours"], 2),
        **{key: format_percent(compute_ratio(project[key], 100), 0) for key in EFFICIENCY_KEYS},
    }
