"""The CSV downloads of the site page, for the same period as the page."""

from django.http import Http404, HttpRequest, HttpResponse

from dashboard.charts.breakdown import BREAKDOWN_PARTS
from dashboard.charts.catalog import CHARTS_BY_SLUG
from dashboard.charts.data import build_chart_tables, load_chart_data
from dashboard.charts.figures import build_figure, build_figure_csv_rows
from dashboard.filters import DEFAULT_SITE_RANGE, resolve_period
from dashboard.views.common import build_csv_response, get_site_or_404, read_only_view
from exerciser.capacity.queries.site import get_site_capacity
from exerciser.core.periods import Period
from exerciser.models.sites import Site
from exerciser.reports.status_summary import build_status_report
from exerciser.reports.stored_period import widen_period

PROJECT_COLUMNS = {
    "name": "Project",
    "organization": "Organization",
    "cpu_hours": "CPU-hours",
    "percent": "% of Allocated",
    "mean_cpus": "Mean CPUs",
    "peak_cpus": "Peak CPUs",
}
CONSUMPTION_COLUMNS = {
    "cpu_hours_consumed": "CPU-hours consumed",
    "cpu_efficiency": "CPU efficiency (%)",
    "memory_gb_hours_consumed": "Memory GB-hours consumed",
    "memory_efficiency": "Memory efficiency (%)",
}
PROJECT_RESOURCE_COLUMNS = {
    "gpu_hours": "GPU-hours",
    "memory_gb_hours": "Memory GB-hours",
    **CONSUMPTION_COLUMNS,
}
CAPACITY_TOTAL_COLUMNS = {
    "cpu_hours_contributed": "CPU-hours contributed",
    "cpu_hours_allocated": "CPU-hours allocated",
    "utilisation": "% used",
    "peak_cpus_contributed": "Peak CPUs contributed",
    "hours_covered": "Hours measured",
    "gpu_hours_contributed": "GPU-hours contributed",
    "gpu_hours_allocated": "GPU-hours allocated",
    "memory_gb_hours_contributed": "Memory GB-hours contributed",
    "memory_gb_hours_allocated": "Memory GB-hours allocated",
    **CONSUMPTION_COLUMNS,
    "cpu_hours_from_history": "CPU-hours from job history",
}
JOB_TOTAL_COLUMNS = {
    "submitted": "Submit",
    "received": "Rec'd",
    "done": "Done",
    "errors": "Errors",
    "run_hours": "Run Time (hours)",
}


@read_only_view
def export_chart_csv(request: HttpRequest, slug: str, chart: str) -> HttpResponse:
    if chart not in CHARTS_BY_SLUG:
        raise Http404
    site, period = _resolve_site_and_period(request, slug)
    figure = build_figure(CHARTS_BY_SLUG[chart], build_chart_tables(load_chart_data(site.pk, period)))
    return build_csv_response(f"{slug}-{chart}", period, build_figure_csv_rows(figure))


@read_only_view
def export_projects_csv(request: HttpRequest, slug: str) -> HttpResponse:
    site, period = _resolve_site_and_period(request, slug)
    rows = [
        [
            *(project[key] for key in PROJECT_COLUMNS),
            0 if project["is_test_jobs"] else project["cpu_hours"],
            *(project[key] for key in PROJECT_RESOURCE_COLUMNS),
        ]
        for project in get_site_capacity(site.pk, period)["projects"]
    ]
    header = [
        *PROJECT_COLUMNS.values(),
        "CPU-hours contributed (without test jobs)",
        *PROJECT_RESOURCE_COLUMNS.values(),
    ]
    return build_csv_response(f"{slug}-projects", period, [header, *rows])


@read_only_view
def export_totals_csv(request: HttpRequest, slug: str) -> HttpResponse:
    site, period = _resolve_site_and_period(request, slug)
    data = get_site_capacity(site.pk, period)
    [summary] = build_status_report(period, [site.pk]).sites
    test_job_hours = sum(project["cpu_hours"] for project in data["projects"] if project["is_test_jobs"])
    breakdown = data["cpu_breakdown"] or {}
    totals = {
        "Site": site.name,
        "Since": data["since"],
        "Until": data["until"],
        **{label: data["totals"][key] for key, label in CAPACITY_TOTAL_COLUMNS.items()},
        **{
            f"CPU-hours: {label}": breakdown.get(key)
            for key, (label, _) in BREAKDOWN_PARTS.items()
            if key != "consumed"
        },
        "Test job CPU-hours (not contributed)": test_job_hours if data["totals"]["hours_covered"] else None,
        **{label: getattr(summary, key) for key, label in JOB_TOTAL_COLUMNS.items()},
    }
    return build_csv_response(f"{slug}-totals", period, [list(totals), list(totals.values())])


def _resolve_site_and_period(request: HttpRequest, slug: str) -> tuple[Site, Period]:
    site = get_site_or_404(slug)
    period, _ = resolve_period(request.GET.dict(), DEFAULT_SITE_RANGE, [site])
    return site, widen_period(period, [site.pk])
