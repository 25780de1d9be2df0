"""Access point lookup and deletion checks, for the admin and commands."""

from exerciser.core import periods
from exerciser.core.errors import GridexError
from exerciser.core.text import strip_control_characters
from exerciser.models.access_points import ACCESS_POINT_TIMEOUT, DEFAULT_ACCESS_POINT, AccessPoint, SiteQueue


def get_access_point(name: str) -> AccessPoint:
    if (access_point := AccessPoint.objects.filter(name=strip_control_characters(name)).first()) is None:
        raise GridexError(f"there is no access point {name!r}; `gridex access_points list` shows them")
    return access_point


def get_deletion_blocker(access_point: AccessPoint) -> str:
    if access_point.name == DEFAULT_ACCESS_POINT:
        return "it serves the sites that name no access point"
    if access_point.sites.exists():
        return "sites are assigned to it"
    is_alive = access_point.last_polled_at >= periods.get_current_timestamp() - ACCESS_POINT_TIMEOUT
    if is_alive and SiteQueue.objects.filter(access_point=access_point).exists():
        return "its test jobs are still leaving the queue"
    return ""
