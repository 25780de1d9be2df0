from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from exerciser.admin.base import GridexAdmin
from exerciser.ingest.undo import undo_ingest
from exerciser.models.ingests import Ingest


@admin.register(Ingest)
class IngestAdmin(GridexAdmin[Ingest]):
    """Deleting an ingest undoes it."""

    list_display = ["id", "name", "format", "contents", "created"]
    list_display_links = ["id", "name"]
    list_filter = ["format"]
    search_fields = ["name"]
    fields = ["name", "format", "contents", "created"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Ingest | None = None) -> bool:
        return False

    def describe_deletion_effects(self, objects: Sequence[Ingest]) -> list[str]:
        return ["A site that an ingest discovered is deleted too, unless it has other data or configuration."]

    def list_deleted_objects(self, objects: Sequence[Ingest], request: HttpRequest) -> Any:
        # The default implementation lists every row imported from the files.
        lines = [f"All that {ingest.name} added: {ingest.contents}" for ingest in objects]
        return lines, {"ingests": len(lines)}, set(), []

    def delete_model(self, request: HttpRequest, obj: Ingest) -> None:
        undo_ingest(obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Ingest]) -> None:
        for ingest in queryset.order_by("-pk"):
            undo_ingest(ingest)
