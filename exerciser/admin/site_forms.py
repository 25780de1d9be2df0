"""Admin forms for the site change list and change page."""

from typing import Any, cast

from django import forms
from django.conf import settings
from django.db.models import QuerySet
from django.db.models.functions import Lower
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from exerciser.admin.concurrent_forms import ConcurrentFormSet, ConcurrentModelForm
from exerciser.admin.site_relations import describe_site_relations, load_sites_with_relations
from exerciser.models.health import Downtime
from exerciser.models.sites import DEFAULT_CATEGORY, Category, Site, check_site_simul
from exerciser.registry.aliases import find_site_to_merge
from exerciser.sites.limits import check_total_simul, get_total_simul
from exerciser.sites.resolver import SiteResolver
from exerciser.submission.probes.catalog import list_probe_names


class CategorySelect(forms.Widget):
    """A faster `Select`: Django's runs a query per list row and renders a template per option."""

    def __init__(self) -> None:
        super().__init__()
        self._options = [("", DEFAULT_CATEGORY), *Category.objects.values_list("pk", "name")]

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        selected_key = str(value or "")
        options = (
            (key, " selected" if str(key) == selected_key else "", label) for key, label in self._options
        )
        return format_html(
            '<select name="{}" id="id_{}" aria-label="Category">{}</select>',
            name,
            name,
            format_html_join("", '<option value="{}"{}>{}</option>', options),
        )


def _list_probe_choices() -> list[tuple[str, str]]:
    return [("", "Built-in"), *((name, name) for name in list_probe_names())]


class SiteListForm(ConcurrentModelForm[Site]):
    def clean_simul(self) -> int:
        simul = int(self.cleaned_data["simul"])
        check_site_simul(simul)
        return simul


class SiteForm(SiteListForm):
    """The form with all fields, for users with the `change_site` permission."""

    editable_sites: QuerySet[Site] = Site.objects.none()
    probe = forms.ChoiceField(
        choices=_list_probe_choices,
        required=False,
        help_text="Scripts in the server's probe folder (GRIDEX_PROBE_DIR).",
    )
    aliases = forms.CharField(
        widget=forms.Textarea({"rows": 3}),
        required=False,
        help_text="Glidein resource names and grid resource strings, one a line. "
        "A site that gridex has discovered under one of them is merged into this one.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            names = self.instance.aliases.order_by(Lower("name")).values_list("name", flat=True)
            self.initial["aliases"] = "\n".join(names)
        # Without its option, the browser would submit Built-in for a probe whose script is missing.
        probe_field = cast("forms.ChoiceField", self.fields.get("probe"))
        if probe_field and not probe_field.valid_value(self.instance.probe):
            probe_field.choices = [
                *_list_probe_choices(),
                (self.instance.probe, f"{self.instance.probe} (missing)"),
            ]

    def clean_aliases(self) -> list[str]:
        names = [line.strip() for line in self.cleaned_data["aliases"].splitlines() if line.strip()]
        resolver = SiteResolver()
        for name in names:
            merged_site = find_site_to_merge(self.instance, name, resolver)
            if merged_site and not self.editable_sites.contains(merged_site):
                raise forms.ValidationError(f"{name!r} would merge a site that is outside your editor limit.")
        return names

    def clean_simul(self) -> int:
        simul = super().clean_simul()
        total = get_total_simul()
        check_total_simul(total, total + _compute_simul_delta(self))
        return simul


class SiteListFormSet(ConcurrentFormSet[Site]):
    def clean(self) -> None:
        super().clean()
        if simul_delta := sum(map(_compute_simul_delta, self.forms)):
            total = get_total_simul()
            check_total_simul(total, total + simul_delta)


def _compute_simul_delta(form: forms.ModelForm[Site]) -> int:
    initial_simul = form.initial.get("simul", 0)
    return int(form.cleaned_data.get("simul", initial_simul) - initial_simul)


class SetCategoryForm(forms.Form):
    category = forms.ModelChoiceField(Category.objects.all(), required=False, empty_label=DEFAULT_CATEGORY)


class SetSimulForm(forms.Form):
    simul = forms.IntegerField(min_value=0, validators=[check_site_simul])


class AddDowntimeForm(forms.ModelForm[Downtime]):
    class Meta:
        model = Downtime
        fields = ["start", "end", "reason", "is_unscheduled"]
        widgets = {name: forms.DateTimeInput({"type": "datetime-local"}) for name in ("start", "end")}
        help_texts = dict.fromkeys(("start", "end"), f"In the time zone {settings.TIME_ZONE}.")


class MergeSitesForm(forms.Form):
    target = forms.ModelChoiceField(
        Site.objects.none(), error_messages={"required": "Choose the site to keep."}
    )

    def __init__(self, data: Any, sites: QuerySet[Site]) -> None:
        super().__init__(data)
        self._sites = cast("forms.ModelChoiceField[Site]", self.fields["target"]).queryset = sites

    def describe_sites(self) -> list[tuple[Site, list[str]]]:
        return [(site, describe_site_relations(site)) for site in load_sites_with_relations(self._sites)]
