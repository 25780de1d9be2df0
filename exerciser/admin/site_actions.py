"""Bulk actions for the site change list."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Lower
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

from exerciser.admin.site_forms import AddDowntimeForm, MergeSitesForm, SetCategoryForm, SetSimulForm
from exerciser.core.errors import GridexError
from exerciser.core.text import format_count
from exerciser.models.sites import Site
from exerciser.registry.downtimes import add_downtimes
from exerciser.registry.history import Author, update_sites
from exerciser.registry.merge import merge_sites
from exerciser.sites.limits import enforce_total_simul_limit
from exerciser.sites.locks import lock_sites_for_update

SiteAdmin = admin.ModelAdmin[Site]


@admin.action(description="Pause tests", permissions=["change"])
def pause_sites(site_admin: SiteAdmin, request: HttpRequest, sites: QuerySet[Site]) -> None:
    _update_sites(request, sites, paused=True)


@admin.action(description="Resume tests", permissions=["change"])
def resume_sites(site_admin: SiteAdmin, request: HttpRequest, sites: QuerySet[Site]) -> None:
    _update_sites(request, sites, paused=False)


@admin.action(description="Archive", permissions=["configure"])
def archive_sites(site_admin: SiteAdmin, request: HttpRequest, sites: QuerySet[Site]) -> None:
    _update_sites(request, sites, archived=True)


@admin.action(description="Set category…", permissions=["change"])
def set_category(site_admin: SiteAdmin, request: HttpRequest, sites: QuerySet[Site]) -> HttpResponse | None:
    form = SetCategoryForm(_get_submitted_form_data(request))
    return _process_action_form(
        site_admin,
        request,
        sites,
        "Set category",
        form,
        lambda: _update_sites(request, sites, **form.cleaned_data),
    )


@admin.action(description="Set Simul…", permissions=["configure"])
def set_simul(site_admin: SiteAdmin, request: HttpRequest, sites: QuerySet[Site]) -> HttpResponse | None:
    form = SetSimulForm(_get_submitted_form_data(request))

    def apply_changes() -> None:
        with enforce_total_simul_limit():
            for site in sites:
                site.simul = form.cleaned_data["simul"]
                site.clean()
            count = update_sites(sites, Author.from_user(request.user), **form.cleaned_data)
        _report_changed_count(request, count)

    return _process_action_form(site_admin, request, sites, "Set Simul", form, apply_changes)


@admin.action(description="Add downtime…", permissions=["add_downtime"])
def add_downtime(site_admin: SiteAdmin, request: HttpRequest, sites: QuerySet[Site]) -> HttpResponse | None:
    form = AddDowntimeForm(_get_submitted_form_data(request))

    def apply_changes() -> None:
        values = dict(form.cleaned_data)
        since, until = (int(values.pop(name).timestamp()) for name in ("start", "end"))
        count = len(add_downtimes(sites, Author.from_user(request.user), since, until, **values))
        messages.success(request, f"Added a downtime to {format_count(count, 'sites')}.")

    return _process_action_form(site_admin, request, sites, "Add downtime", form, apply_changes)


@admin.action(description="Merge into one…", permissions=["delete"])
def merge_selected_sites(
    site_admin: SiteAdmin, request: HttpRequest, sites: QuerySet[Site]
) -> HttpResponse | None:
    if len(sites) < 2:
        messages.error(request, "Select two or more sites to merge.")
        return None
    form = MergeSitesForm(_get_submitted_form_data(request), sites)

    def apply_changes() -> None:
        target = form.cleaned_data["target"]
        # Lock all sites at once, since a later merge may need a lock that precedes those already held.
        lock_sites_for_update([site.pk for site in sites])
        for site in sites.exclude(pk=target.pk).order_by(Lower("name")):
            merge_sites(site, target, Author.from_user(request.user))
        messages.success(request, f"Merged {len(sites)} sites into {target.name}.")

    return _process_action_form(site_admin, request, sites, "Merge sites", form, apply_changes, "merge.html")


def _update_sites(request: HttpRequest, sites: QuerySet[Site], **values: Any) -> None:
    _report_changed_count(request, update_sites(sites, Author.from_user(request.user), **values))


def _report_changed_count(request: HttpRequest, count: int) -> None:
    messages.success(request, f"Changed {format_count(count, 'sites')}.")


def _get_submitted_form_data(request: HttpRequest) -> Any:
    return request.POST if "apply" in request.POST else None


def _process_action_form(
    site_admin: SiteAdmin,
    request: HttpRequest,
    sites: QuerySet[Site],
    title: str,
    form: forms.BaseForm,
    apply_changes: Callable[[], None],
    template_name: str = "action.html",
) -> HttpResponse | None:
    """Call `apply_changes` and return None if `form` is valid. On any error, render `form` again."""
    if form.is_valid():
        try:
            with transaction.atomic():
                apply_changes()
            return None
        except ValidationError as error:
            form.add_error(None, error.messages)
        except GridexError as error:
            form.add_error(None, str(error))
    context = {
        **site_admin.admin_site.each_context(request),
        "title": title,
        "form": form,
        "sites": sites,
        "hidden_fields": [
            (name, value)
            for name in ("action", "select_across", "_selected_action")
            for value in request.POST.getlist(name)
        ],
    }
    return TemplateResponse(request, f"admin/exerciser/site/{template_name}", context)
