"""Forms that apply only the user's edits, and report a field that someone else changed as well.

Each field is rendered with a hidden digest of its value. On submission, a field whose value still has that
digest is unedited and takes the stored value. An edited field conflicts if the stored value has changed too.
"""

from copy import copy
from functools import cached_property
from hashlib import blake2b
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import Model
from django.utils.html import format_html
from django.utils.safestring import SafeString


class VersionedBoundField(forms.BoundField):
    form: ConcurrentModelForm[Any]
    has_conflict = False

    def __str__(self) -> SafeString:
        if self.is_hidden or self.field.disabled or self.form.instance._state.adding:
            return super().__str__()
        # After a conflict has been reported, saving again overwrites the stored value.
        is_current = self.has_conflict or self.is_unedited or not self.original_digest
        digest = self.stored_digest if is_current else self.original_digest
        return format_html(
            '{}<input type="hidden" name="original-{}" value="{}">', self.as_widget(), self.html_name, digest
        )

    def value(self) -> Any:
        return self.field.prepare_value(self.initial) if self.is_unedited else super().value()

    @property
    def original_digest(self) -> str | None:
        """The digest of the value that the page showed when it was opened."""
        return self.form.data.get(f"original-{self.html_name}")

    @property
    def stored_digest(self) -> str:
        value, widget = self.field.prepare_value(self.initial), self.field.widget
        return _compute_digest(widget.decompress(value) if isinstance(widget, forms.MultiWidget) else value)

    @property
    def is_unedited(self) -> bool:
        return self.original_digest is not None and self.original_digest == _compute_digest(self.data)


class ConcurrentModelForm[M: Model](forms.ModelForm[M]):
    bound_field_class = VersionedBoundField

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.stored_instance = copy(self.instance)

    @cached_property
    def changed_data(self) -> list[str]:
        return [name for name in super().changed_data if not self._get_versioned_field(name).is_unedited]

    def full_clean(self) -> None:
        bound_fields = [self._get_versioned_field(name) for name in self.fields]
        # Django cleans a disabled field from its stored value instead of the submitted one.
        unedited_fields = [bound.field for bound in bound_fields if bound.is_unedited]
        for field in unedited_fields:
            field.disabled = True
        super().full_clean()
        for field in unedited_fields:
            field.disabled = False
        if self.is_bound and not self.instance._state.adding:
            for bound in map(self._get_versioned_field, self.changed_data):
                if bound.original_digest not in (None, bound.stored_digest):
                    self._report_conflict(bound)

    def clean_name(self) -> str:
        """Collapse whitespace, as a page does, so that names which look equal are equal."""
        name = str(self.cleaned_data["name"])
        return " ".join(name.split()) if "name" in self.changed_data else name

    def _get_versioned_field(self, name: str) -> VersionedBoundField:
        bound = self[name]
        assert isinstance(bound, VersionedBoundField)
        return bound

    def _report_conflict(self, bound: VersionedBoundField) -> None:
        bound.has_conflict = True
        value = bound.initial
        if isinstance(value, list):
            value = ", ".join(map(str, value))
        elif isinstance(bound.field, forms.ModelChoiceField):
            value = getattr(self.stored_instance, bound.name) or bound.field.empty_label
        self.add_error(
            bound.name,
            f"Someone else changed this to “{value}” after you opened the page. Save again to overwrite it.",
        )


class ConcurrentFormSet[M: Model](forms.BaseModelFormSet[M, ConcurrentModelForm[M]]):
    """The rows of a change list. Unedited rows are not validated, and deleted rows are dropped."""

    _has_edited_deleted_row = False

    @cached_property
    def forms(self) -> list[ConcurrentModelForm[M]]:
        rows = []
        for form in super().forms:
            form.empty_permitted = True
            if not form.instance._state.adding:
                rows.append(form)
            elif any(form[name].html_name in self.data for name in set(form.changed_data) - {"id"}):
                self._has_edited_deleted_row = True
        return rows

    def clean(self) -> None:
        super().clean()
        if self._has_edited_deleted_row:
            raise ValidationError(
                "A row that you edited was deleted or merged after you opened the page. "
                "Save again to apply your other edits."
            )


def _compute_digest(value: Any) -> str:
    """Return a digest that is equal for a widget's value and for what a browser submits for it."""
    parts = value if isinstance(value, list) else [value]
    texts = sorted(str(part).replace("\r\n", "\n").strip() for part in parts if part not in (None, ""))
    return blake2b(ascii(texts).encode(), digest_size=8).hexdigest()
