from typing import Any

from django.contrib import admin
from django.db.models import ForeignKey, QuerySet
from django.forms import ModelChoiceField
from django.http import HttpRequest

from exerciser.admin.base import GridexAdmin
from exerciser.models.health import Downtime
from exerciser.registry.downtimes import lock_downtime_sites, record_downtime_changes, remove_downtimes
from exerciser.registry.history import Author
from exerciser.sites.permissions import get_editable_sites


@admin.register(Downtime)
class DowntimeAdmin(GridexAdmin[Downtime]):
    list_display = ["site", "start", "end", "is_unscheduled", "reason"]
    list_select_related = ["site"]
    search_fields = ["site__name", "reason"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Downtime]:
        return super().get_queryset(request).filter(site__in=get_editable_sites(request.user))

    def save_model(self, request: HttpRequest, obj: Downtime, form: Any, change: bool) -> None:
        replaced_downtimes = [form.stored_instance] if change else []
        lock_downtime_sites({downtime.site_id for downtime in (obj, *replaced_downtimes)})
        super().save_model(request, obj, form, change)
        if form.has_changed():
            author = Author.from_user(request.user)
            record_downtime_changes(author, "Removed", replaced_downtimes)
            record_downtime_changes(author, "Added", [obj])

    def delete_model(self, request: HttpRequest, obj: Downtime) -> None:
        remove_downtimes([obj], Author.from_user(request.user))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Downtime]) -> None:
        remove_downtimes(list(queryset), Author.from_user(request.user))

    def formfield_for_foreignkey(
        self, db_field: ForeignKey[Any, Any], request: HttpRequest, **kwargs: Any
    ) -> ModelChoiceField[Any] | None:
        return super().formfield_for_foreignkey(
            db_field, request, queryset=get_editable_sites(request.user), **kwargs
        )
