from typing import Any, Literal

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from dashboard.api.schemas import Refusal, SiteQuery
from dashboard.views.checks import load_requested_sites
from exerciser.jobs.visibility import MessageFilter
from exerciser.reports.checks import list_latest_results

router = Router()


class CheckEntry(Schema):
    site: str
    check: str
    status: Literal["ok", "warning", "critical", "unknown"]
    message: str = Field(description="The first line of the check's output.")
    time: str = Field(description="When the test job ended, in ISO 8601.")


class CheckList(Schema):
    checks: list[CheckEntry]


@router.get(
    "/checks", response={200: CheckList, 400: Refusal, 404: Refusal}, operation_id="checks", summary="Checks"
)
def list_checks(request: HttpRequest, query: Query[SiteQuery]) -> dict[str, Any]:
    """The latest result of each enabled check at each site. A check that timed out is unknown.

    Only staff and a site's editors get its full messages.
    """
    return {"checks": list_latest_results(load_requested_sites(request), MessageFilter(request.user))}
