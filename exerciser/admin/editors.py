from collections.abc import Iterator, Sequence

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from exerciser.admin.base import GridexAdmin, format_names
from exerciser.models.editors import EditorLimit


@admin.register(EditorLimit)
class EditorLimitAdmin(GridexAdmin[EditorLimit]):
    list_display = ["user", "site_names"]
    list_select_related = ["user"]
    search_fields = ["user__username", "sites__name"]
    autocomplete_fields = ["sites"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[EditorLimit]:
        return super().get_queryset(request).prefetch_related("sites")

    @admin.display(description="Sites")
    def site_names(self, limit: EditorLimit) -> str:
        return format_names(limit.sites.all()) or "No site"

    def describe_deletion_effects(self, objects: Sequence[EditorLimit]) -> Iterator[str]:
        for limit in objects:
            yield (
                f"Without this limit, {limit.user} can edit every site and see its raw errors. "
                "To revoke access instead, remove the limit's sites or deactivate the user."
            )
