from collections.abc import Sequence
from secrets import token_hex
from typing import Any, cast

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.models import CHANGE, LogEntry
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path

from exerciser.admin.base import GridexAdmin
from exerciser.core.errors import GridexError
from exerciser.core.text import format_count
from exerciser.models.capacity import Project
from exerciser.registry import organizations

MAX_PREVIEW_ROWS = 200
_PENDING_IMPORT_KEY = "pending_projects"


class OrganizationsForm(forms.Form):
    file = forms.FileField(label="CSV file")


@admin.register(Project)
class ProjectAdmin(GridexAdmin[Project]):
    """Capacity history references projects, so they cannot be renamed, nor deleted once they have usage."""

    list_display = ["name", "organization", "field_of_science"]
    list_editable = ["organization", "field_of_science"]
    search_fields = ["name", "organization", "field_of_science"]

    def get_readonly_fields(self, request: HttpRequest, obj: Project | None = None) -> list[str]:
        return ["name"] if obj else []

    def get_changelist_formset(self, request: HttpRequest, **kwargs: Any) -> Any:
        formset = super().get_changelist_formset(request, **kwargs)
        for field in formset.form.base_fields.values():
            field.widget.attrs["aria-label"] = field.label
        return formset

    def list_deleted_objects(self, objects: Sequence[Project], request: HttpRequest) -> Any:
        used_ids = organizations.find_used_project_ids([project.pk for project in objects])
        protected = [f"The recorded usage of {project}" for project in objects if project.pk in used_ids]
        return [project.name for project in objects], {"projects": len(objects)}, set(), protected

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.import_view)
        return [path("import/", view, name="exerciser_project_import"), *super().get_urls()]

    def import_view(self, request: HttpRequest) -> HttpResponse:
        if not (self.has_change_permission(request) and self.has_add_permission(request)):
            raise PermissionDenied
        if "token" in request.POST:
            return self._apply_import(request)
        is_upload = request.method == "POST"
        form = OrganizationsForm(request.POST, request.FILES) if is_upload else OrganizationsForm()
        context = {**self.admin_site.each_context(request), "title": "Import projects", "form": form}
        if form.is_valid():
            try:
                context |= _preview_import(request, form.cleaned_data["file"])
            except GridexError as error:
                form.add_error("file", str(error))
        return TemplateResponse(request, "admin/exerciser/project/import.html", context)

    @transaction.atomic
    def _apply_import(self, request: HttpRequest) -> HttpResponse:
        pending = request.session.get(_PENDING_IMPORT_KEY)
        if not pending or pending["token"] != request.POST["token"]:
            messages.error(request, "That preview was already applied or replaced. Upload the file again.")
            return redirect("admin:exerciser_project_import")
        del request.session[_PENDING_IMPORT_KEY]
        new_values = {} if "existing_only" in request.POST else pending["new"]
        projects = organizations.set_organizations(pending["changed"] | new_values)
        if projects:
            message = f"Imported from {pending['file_name']}."
            LogEntry.objects.log_actions(cast("int", request.user.pk), projects, CHANGE, message)
        messages.success(request, f"Imported {format_count(len(projects), 'projects')}.")
        return redirect("admin:exerciser_project_changelist")


def _preview_import(request: HttpRequest, file: Any) -> dict[str, Any]:
    """Store the changes that `file` would make in the session, and return the context of their preview."""
    plan = organizations.plan_organization_import(file)
    token = token_hex(8)
    request.session[_PENDING_IMPORT_KEY] = {
        "token": token,
        "file_name": file.name,
        "new": plan.new,
        "changed": plan.changed,
    }
    changed_rows = [
        (name, [(plan.stored[name][field], value) for field, value in values.items()])
        for name, values in plan.changed.items()
    ]
    return {
        "plan": plan,
        "token": token,
        "labels": [field.replace("_", " ").capitalize() for field in plan.fields],
        "new_rows": list(plan.new.items())[:MAX_PREVIEW_ROWS],
        "changed_rows": changed_rows[:MAX_PREVIEW_ROWS],
    }
