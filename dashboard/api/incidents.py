from typing import Any, Literal

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from dashboard.api.schemas import Refusal, ReportQuery
from dashboard.filters import resolve_period, resolve_site_selection
from exerciser.core.periods import format_iso_timestamp
from exerciser.health.incidents.listing import DEFAULT_INCIDENT_RANGE, select_incidents, summarize_incidents
from exerciser.jobs.visibility import MessageFilter
from exerciser.reports.error_groups import add_error_history, load_error_groups

router = Router()


class IncidentEntry(Schema):
    id: int
    title: str
    since: str
    until: str | None = Field(description="Null while the incident lasts.")
    sites: list[str]
    kind: Literal["failing", "error", "system"]
    cause: str
    origin: Literal["gridex", "site", "unknown"] = Field(
        description="Where the evidence locates the failure."
    )
    common_factors: dict[str, str] = Field(
        description="By access_point, credential, institution, ce_type or start_time."
    )
    simulated: bool


class IncidentList(Schema):
    incidents: list[IncidentEntry]


class ErrorEntry(Schema):
    message: str
    count: int
    sites: list[str]
    first_seen: str = Field(description="The first occurrence in the period.")
    last_seen: str = Field(description="The last occurrence in the period.")
    previous_count: int = Field(description="The count in the preceding period of the same length.")
    simulated: bool = Field(description="Whether all its sites are simulated.")


class ErrorList(Schema):
    since: str
    until: str
    errors: list[ErrorEntry]


@router.get("/incidents", response={200: IncidentList, 400: Refusal, 404: Refusal}, summary="Incidents")
def list_incidents(request: HttpRequest, query: Query[ReportQuery]) -> dict[str, Any]:
    """The incidents that overlap the period, newest first, by default for the last week."""
    period, _ = resolve_period(query.model_dump(), DEFAULT_INCIDENT_RANGE)
    incidents = select_incidents(period, resolve_site_selection(request.GET).site_ids)
    return {
        "incidents": [item.to_json() for item in summarize_incidents(incidents, MessageFilter(request.user))]
    }


@router.get("/errors", response={200: ErrorList, 400: Refusal, 404: Refusal}, summary="Errors")
def list_errors(request: HttpRequest, query: Query[ReportQuery]) -> dict[str, Any]:
    """Errors grouped across sites, most sites first, by default for the last week.

    Only staff and a site's editors get its full error messages.
    """
    period, _ = resolve_period(query.model_dump(), DEFAULT_INCIDENT_RANGE)
    site_ids = resolve_site_selection(request.GET).site_ids
    period, groups = load_error_groups(period, site_ids, MessageFilter(request.user))
    add_error_history(groups, period, site_ids)
    return {
        "since": format_iso_timestamp(period.since),
        "until": format_iso_timestamp(period.until),
        "errors": [group.to_json() for group in groups],
    }
