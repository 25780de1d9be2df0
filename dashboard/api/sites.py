from typing import Annotated, Any

import orjson
from django.http import HttpRequest, HttpResponse
from ninja import Path, Query, Router

from dashboard.api.schemas import Capacity, PeriodQuery, Refusal, Report, ReportQuery, SiteList, SiteQuery
from dashboard.charts.data import load_requested_chart_data
from dashboard.filters import build_requested_report, resolve_site_selection
from dashboard.tables.sites import get_site_list_queryset
from dashboard.views.common import get_site_or_404
from exerciser.jobs.visibility import MessageFilter
from exerciser.reports.site_list import serialize_sites
from exerciser.reports.visible_errors import filter_report_errors

router = Router()


def _build_json_response(content: Any) -> HttpResponse:
    return HttpResponse(
        orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY), content_type="application/json"
    )


@router.get(
    "/sites",
    response={200: SiteList, 400: Refusal, 404: Refusal},
    operation_id="dashboard_api_sites_sites",
    summary="Sites",
)
def list_sites(request: HttpRequest, query: Query[SiteQuery]) -> HttpResponse:
    """Every site by name, with its health and the reason for it."""
    sites = resolve_site_selection(request.GET).filter_queryset(get_site_list_queryset())
    return _build_json_response({"sites": serialize_sites(sites, MessageFilter(request.user))})


@router.get(
    "/report",
    response={200: Report, 400: Refusal, 404: Refusal},
    operation_id="dashboard_api_sites_report",
    summary="Report",
)
def get_report(request: HttpRequest, query: Query[ReportQuery]) -> HttpResponse:
    """The Status Summary and Error Details, by default for the last 24 hours.

    Only staff and a site's editors get its full error messages.
    """
    report = build_requested_report(request.GET)
    return _build_json_response(filter_report_errors(report, MessageFilter(request.user)).to_json())


@router.get(
    "/sites/{slug}/capacity",
    response={200: Capacity, 400: Refusal, 404: Refusal},
    operation_id="dashboard_api_sites_capacity",
    summary="Capacity",
)
def get_capacity(
    request: HttpRequest,
    slug: Annotated[str, Path(description="As /sites gives it.")],
    query: Query[PeriodQuery],
) -> HttpResponse:
    """All data for a site's charts, by default for the last week, or for the whole of a trace."""
    site = get_site_or_404(slug, "simulated", "from_trace")
    return _build_json_response(
        {**load_requested_chart_data(site, query.model_dump()), "simulated": site.simulated}
    )
