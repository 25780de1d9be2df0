"""The base class of every admin page."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from django.contrib import admin, messages
from django.db import transaction
from django.db.models import Model
from django.http import HttpRequest, HttpResponse

from exerciser.admin.concurrent_forms import ConcurrentFormSet, ConcurrentModelForm

MAX_LISTED_NAMES = 20
MAX_RETRIES = 3


class StaleRowError(Exception):
    """A row changed between the validation of its form and the write."""


class GridexAdmin[M: Model](admin.ModelAdmin[M]):
    """Writes only the edited fields, and states the side effects of a deletion."""

    form: Any = ConcurrentModelForm
    changelist_form: type[ConcurrentModelForm[M]] = ConcurrentModelForm
    changelist_formset: type[ConcurrentFormSet[M]] = ConcurrentFormSet
    list_per_page = 50
    # An editable row posts up to 6 fields, and Django accepts 1,000 per request.
    list_max_show_all = 150

    class Media:
        css = {"all": ["exerciser/admin.css"]}

    def get_changelist_form(self, request: HttpRequest, **kwargs: Any) -> Any:
        return super().get_changelist_form(request, form=self.changelist_form, **kwargs)

    def get_changelist_formset(self, request: HttpRequest, **kwargs: Any) -> Any:
        return super().get_changelist_formset(request, formset=self.changelist_formset, **kwargs)

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return _retry_on_stale_row(partial(super().changeform_view, request, *args, **kwargs))

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        view = partial(super().changelist_view, request, extra_context)
        if "_save" not in request.POST:
            return view()
        # The transaction includes validation, so that locks taken there last until the write.
        response = _retry_on_stale_row(transaction.atomic()(view))
        changelist = getattr(response, "context_data", {}).get("cl")
        if changelist and changelist.formset:
            # Django pairs the submitted forms with the current rows by index, which may have shifted.
            changelist.result_list = [form.instance for form in changelist.formset]
        return response

    def save_model(self, request: HttpRequest, obj: M, form: Any, change: bool) -> None:
        if not change:
            obj.save()
            return
        stored_values = {
            field.attname: stored_value
            for field in self.opts.concrete_fields
            if (field.name in form.changed_data or field.name not in form.fields)
            and (stored_value := getattr(form.stored_instance, field.attname)) != getattr(obj, field.attname)
        }
        row = self.model._default_manager.filter(pk=obj.pk, **stored_values)
        if not row.select_for_update(no_key=True).exists():
            raise StaleRowError
        obj.save(update_fields=list(stored_values))

    def describe_deletion_effects(self, objects: Sequence[M]) -> Iterable[str]:
        """Return the effects of deleting `objects` that are not themselves deletions."""
        return []

    def list_deleted_objects(self, objects: Sequence[M], request: HttpRequest) -> Any:
        return super().get_deleted_objects(objects, request)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        if "post" not in request.POST:
            for effect in self.describe_deletion_effects(objs):
                messages.warning(request, effect)
        return self.list_deleted_objects(objs, request)


def format_names(objects: Iterable[object]) -> str:
    """Join the names of `objects`, up to MAX_LISTED_NAMES of them."""
    names = list(map(str, objects))
    omitted_count = len(names) - MAX_LISTED_NAMES
    return ", ".join(names[:MAX_LISTED_NAMES]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")


def _retry_on_stale_row(view: Callable[[], HttpResponse]) -> HttpResponse:
    """Run `view` again after a StaleRowError, so that it validates its forms against the new values."""
    for _ in range(MAX_RETRIES):
        with suppress(StaleRowError):
            return view()
    return view()
