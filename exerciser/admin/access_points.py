from django.contrib import admin
from django.http import HttpRequest

from exerciser.admin.base import GridexAdmin
from exerciser.core import periods
from exerciser.models.access_points import AccessPoint
from exerciser.sites.access_points import get_deletion_blocker


@admin.register(AccessPoint)
class AccessPointAdmin(GridexAdmin[AccessPoint]):
    list_display = ["name", "schedd", "queue", "queue_last_read"]
    actions = None

    @admin.display(ordering="last_polled_at")
    def queue_last_read(self, access_point: AccessPoint) -> str:
        return (
            periods.format_iso_timestamp(access_point.last_polled_at)
            if access_point.last_polled_at
            else "never"
        )

    def get_readonly_fields(self, request: HttpRequest, obj: AccessPoint | None = None) -> list[str]:
        # The name identifies the access point's jobs, workspace directory and Celery queue.
        return ["name"] if obj else []

    def has_delete_permission(self, request: HttpRequest, obj: AccessPoint | None = None) -> bool:
        return super().has_delete_permission(request, obj) and not (obj and get_deletion_blocker(obj))
