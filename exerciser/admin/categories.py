from collections.abc import Iterator, Sequence
from typing import Any

from django.contrib import admin
from django.db import transaction
from django.db.models import Count, QuerySet
from django.http import HttpRequest

from exerciser.admin.base import GridexAdmin, format_names
from exerciser.models.sites import DEFAULT_CATEGORY, Category, Site
from exerciser.registry.history import Author, update_sites
from exerciser.sites.permissions import has_editor_limit


@admin.register(Category)
class CategoryAdmin(GridexAdmin[Category]):
    """A category affects many sites, so a user with an `EditorLimit` has read-only access."""

    list_display = ["name", "order", "site_count", "muted"]
    list_editable = ["order"]
    search_fields = ["name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Category]:
        return Category.objects.annotate(site_count=Count("sites")).order_by("order", "name")

    @admin.display(description="Sites", ordering="site_count")
    def site_count(self, category: Category) -> int:
        return int(vars(category)["site_count"])

    def get_readonly_fields(self, request: HttpRequest, obj: Category | None = None) -> list[str]:
        return [] if request.user.has_perm("exerciser.change_site") else ["muted"]

    def get_changelist_formset(self, request: HttpRequest, **kwargs: Any) -> Any:
        formset = super().get_changelist_formset(request, **kwargs)
        formset.form.base_fields["order"].widget.attrs["aria-label"] = "Order"
        return formset

    def describe_deletion_effects(self, objects: Sequence[Category]) -> Iterator[str]:
        for category in objects:
            if names := format_names(category.sites.all()):
                unmuted = " Their alerts are then no longer muted." if category.muted else ""
                yield f"The sites of {category} move to {DEFAULT_CATEGORY}: {names}.{unmuted}"

    def delete_model(self, request: HttpRequest, obj: Category) -> None:
        self.delete_queryset(request, Category.objects.filter(pk=obj.pk))

    @transaction.atomic
    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Category]) -> None:
        sites = Site.objects.filter(category__in=list(queryset))
        update_sites(sites, Author.from_user(request.user), category=None)
        queryset.delete()

    def has_add_permission(self, request: HttpRequest) -> bool:
        return super().has_add_permission(request) and not has_editor_limit(request.user)

    def has_change_permission(self, request: HttpRequest, obj: Category | None = None) -> bool:
        return super().has_change_permission(request, obj) and not has_editor_limit(request.user)

    def has_delete_permission(self, request: HttpRequest, obj: Category | None = None) -> bool:
        return super().has_delete_permission(request, obj) and not has_editor_limit(request.user)
