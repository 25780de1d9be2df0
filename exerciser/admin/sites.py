from collections.abc import Sequence
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.safestring import SafeString

from exerciser.admin import site_actions
from exerciser.admin.base import GridexAdmin
from exerciser.admin.concurrent_forms import ConcurrentModelForm
from exerciser.admin.site_forms import CategorySelect, SiteForm, SiteListForm, SiteListFormSet
from exerciser.admin.site_history import build_history_context
from exerciser.admin.site_relations import describe_site_relations, load_sites_with_relations
from exerciser.models.sites import (
    DEFAULT_CATEGORY,
    DESCRIPTIVE_FIELDS,
    REQUEST_FIELDS,
    SUBMISSION_FIELDS,
    TIMING_FIELDS,
    Site,
)
from exerciser.models.topology import TopologyResource
from exerciser.registry.aliases import set_site_aliases
from exerciser.registry.history import Author, build_site_change, delete_sites, record_site_changes
from exerciser.sites.permissions import get_editable_sites
from exerciser.sites.resolver import SiteResolver

EDITOR_FIELDS = (*DESCRIPTIVE_FIELDS, "paused")


class RelationFilter(admin.RelatedFieldListFilter):
    """Offers the sites without a category or access point as Default."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.empty_value_display = SafeString(DEFAULT_CATEGORY)


class TopologyStatusFilter(admin.SimpleListFilter):
    title = "status in Topology"
    parameter_name = "topology"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return TopologyResource.Status.choices if TopologyResource.objects.exists() else []

    def queryset(self, request: HttpRequest, queryset: QuerySet[Site]) -> QuerySet[Site]:
        resources = TopologyResource.objects.filter(status=self.value() or "")
        return queryset.filter(pk__in=resources.values("site")) if self.value() else queryset


@admin.register(Site)
class SiteAdmin(GridexAdmin[Site]):
    """`change_site` permits editing all fields; `describe_site` permits only `EDITOR_FIELDS`."""

    list_display = ["name", "category", "simul", "testing_status", "resource"]
    list_editable = ["category", "simul"]
    list_filter = [
        ("category", RelationFilter),
        "paused",
        "archived",
        ("access_point", RelationFilter),
        TopologyStatusFilter,
    ]
    list_select_related = ["category"]
    search_fields = ["name", "resource", "institution__name"]
    empty_value_display = ""
    changelist_form = SiteListForm
    changelist_formset = SiteListFormSet
    actions = [
        site_actions.set_category,
        site_actions.set_simul,
        site_actions.pause_sites,
        site_actions.resume_sites,
        site_actions.add_downtime,
        site_actions.archive_sites,
        site_actions.merge_selected_sites,
    ]
    fieldsets = [
        (None, {"fields": ["name", "resource", "simul", *EDITOR_FIELDS, "aliases", "archived"]}),
        ("What a test job asks for", {"fields": REQUEST_FIELDS, "classes": ["collapse"]}),
        ("Probe and timing", {"fields": TIMING_FIELDS, "classes": ["collapse"]}),
        ("Access point and credential", {"fields": SUBMISSION_FIELDS, "classes": ["collapse"]}),
    ]

    @admin.display(description="Testing")
    def testing_status(self, site: Site) -> str:
        return site.testing_status

    def has_configure_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("exerciser.change_site")

    def has_add_downtime_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("exerciser.add_downtime")

    def has_change_permission(self, request: HttpRequest, obj: Site | None = None) -> bool:
        return self.has_configure_permission(request) or request.user.has_perm("exerciser.describe_site")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Site]:
        return get_editable_sites(request.user)

    def get_fieldsets(self, request: HttpRequest, obj: Site | None = None) -> Any:
        return (
            self.fieldsets if self.has_configure_permission(request) else [(None, {"fields": EDITOR_FIELDS})]
        )

    def get_form(
        self, request: HttpRequest, obj: Site | None = None, change: bool = False, **kwargs: Any
    ) -> Any:
        form = SiteForm if self.has_configure_permission(request) else ConcurrentModelForm
        form_class: Any = super().get_form(request, obj, change, form=form, **kwargs)
        form_class.editable_sites = get_editable_sites(request.user)
        return form_class

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        empty_label = "None" if db_field.name == "institution" else DEFAULT_CATEGORY
        return super().formfield_for_foreignkey(db_field, request, empty_label=empty_label, **kwargs)

    def get_changelist_formset(self, request: HttpRequest, **kwargs: Any) -> Any:
        formset = super().get_changelist_formset(request, **kwargs)
        fields = formset.form.base_fields
        fields["category"].widget = CategorySelect()
        fields["simul"].widget.attrs["aria-label"] = "Simul"
        fields["simul"].disabled = not self.has_configure_permission(request)
        return formset

    def save_model(self, request: HttpRequest, obj: Site, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        site_change = build_site_change(form.stored_instance if change else None, obj)
        record_site_changes(Author.from_user(request.user), [site_change])

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        if "aliases" in form.changed_data:
            author = Author.from_user(request.user)
            for name in set_site_aliases(form.instance, form.cleaned_data["aliases"], SiteResolver(), author):
                messages.info(request, f"Merged {name} into {form.instance.name}.")

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        site = self.get_object(request, object_id)
        context = build_history_context(request, site, self.has_configure_permission(request)) if site else {}
        return super().history_view(request, object_id, context)

    def delete_model(self, request: HttpRequest, obj: Site) -> None:
        delete_sites([obj.pk], Author.from_user(request.user))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Site]) -> None:
        delete_sites([site.pk for site in queryset], Author.from_user(request.user))

    def list_deleted_objects(self, objects: Sequence[Site], request: HttpRequest) -> Any:
        """Summarize the history. The default implementation lists each of its rows, which takes minutes."""
        sites = load_sites_with_relations(objects)
        lines: list[str | list[str]] = []
        for site in sites:
            lines += [site.name, ["All its job, capacity and health history", *describe_site_relations(site)]]
        counts = {
            "sites": len(sites),
            "pools": sum(len(site.pools.all()) for site in sites),
            "alert targets": sum(len(site.alert_targets.all()) for site in sites),
        }
        return lines, {name: count for name, count in counts.items() if count}, set(), []
