from typing import Annotated, Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest
from ninja import Field, Path, Query, Router, Schema, Status

from dashboard.api.schemas import TIME_FORMAT_HELP, Refusal, SiteQuery
from dashboard.api.writes import WRITE_ERRORS, AuthenticatedRequest, BearerToken, RequestBody
from dashboard.filters import resolve_site_selection
from exerciser.core.periods import parse_timestamp
from exerciser.models.sites import Site
from exerciser.registry import downtimes
from exerciser.sites.permissions import get_editable_sites
from exerciser.sites.resolver import find_site

router = Router()


class DowntimeQuery(SiteQuery):
    since: str = Field("", description="Only those that end after this time.")
    until: str = Field("", description="Only those that start before this time.")


class NewDowntime(RequestBody):
    site: str = Field(min_length=1, description="A name, slug or alias.")
    since: str = Field(description=TIME_FORMAT_HELP, examples=["2027-03-01T08:00Z"])
    until: str = Field(description="Not included.", examples=["2027-03-02T08:00Z"])
    scheduled: bool = Field(True, description="An unscheduled downtime counts against reliability.")
    reason: str = Field("", description="Visitors can read this.")


class DowntimeEntry(Schema):
    id: int
    site: str
    since: str
    until: str
    scheduled: bool
    reason: str


class DowntimeList(Schema):
    downtimes: list[DowntimeEntry]


@router.get("/downtimes", response={200: DowntimeList, 400: Refusal, 404: Refusal}, summary="Downtimes")
def list_downtimes(request: HttpRequest, query: Query[DowntimeQuery]) -> dict[str, Any]:
    """Past, current and future downtimes, newest first."""
    rows = downtimes.list_downtimes(resolve_site_selection(request.GET).site_ids, query.since, query.until)
    return {"downtimes": list(map(downtimes.serialize_downtime, rows))}


@router.post(
    "/downtimes", auth=BearerToken(), response={201: DowntimeEntry, **WRITE_ERRORS}, summary="Add a downtime"
)
def add_downtime(request: AuthenticatedRequest, body: NewDowntime) -> Status[dict[str, Any]]:
    """Declares a downtime. If an identical one exists, it is returned and nothing is added."""
    if (site := find_site(body.site)) is None:
        raise Http404(f"site: there is no site {body.site!r}")
    _check_permission(request, "add", site)
    since, until = parse_timestamp(body.since, "since"), parse_timestamp(body.until, "until")
    [downtime] = downtimes.add_downtimes([site], request.auth, since, until, not body.scheduled, body.reason)
    return Status(201, downtimes.serialize_downtime(downtime))


@router.delete(
    "/downtimes/{id}", auth=BearerToken(), response={204: None, **WRITE_ERRORS}, summary="Remove a downtime"
)
def remove_downtime(
    request: AuthenticatedRequest, id: Annotated[int, Path(description="As /downtimes gives it.")]
) -> Status[None]:
    """Deletes a downtime."""
    if (downtime := downtimes.list_downtimes().filter(pk=id).first()) is None:
        raise Http404(f"id: there is no downtime {id}")
    _check_permission(request, "delete", downtime.site)
    downtimes.remove_downtimes([downtime], request.auth)
    return Status(204, None)


def _check_permission(request: HttpRequest, action: str, site: Site) -> None:
    user = request.user
    if not (user.has_perm(f"exerciser.{action}_downtime") and get_editable_sites(user).contains(site)):
        raise PermissionDenied(f"site: {user} may not {action} downtimes of {site.name}")
