from typing import Any, cast

from django import forms
from django.contrib import admin
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest

from exerciser.admin.base import GridexAdmin, format_names
from exerciser.admin.concurrent_forms import ConcurrentModelForm
from exerciser.jobs.live.checks import delete_check_results
from exerciser.models.checks import Check, CheckRule
from exerciser.sites.permissions import has_editor_limit
from exerciser.submission.probes.catalog import list_check_scripts


class CheckForm(ConcurrentModelForm[Check]):
    script = forms.ChoiceField(help_text="A built-in check, or a Nagios plugin in GRIDEX_PROBE_DIR.")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        labels = {name: name for name in list_check_scripts()}
        if self.instance.script:
            labels.setdefault(self.instance.script, f"{self.instance.script} (missing)")
        if "script" in self.fields:
            cast("forms.ChoiceField", self.fields["script"]).choices = list(labels.items())


class CheckRuleForm(ConcurrentModelForm[CheckRule]):
    # Without a default, so that a new row with only a mode counts as changed and is saved.
    mode = forms.ChoiceField(
        choices=[("", "---------"), *CheckRule.Mode.choices],
        help_text="A critical result of a required check fails the test job.",
    )


class CheckRuleInline(admin.TabularInline[CheckRule, Check]):
    model = CheckRule
    form = CheckRuleForm
    autocomplete_fields = ["site"]
    extra = 1
    verbose_name_plural = "Where it runs (a rule without a site or category applies to all sites)"


@admin.register(Check)
class CheckAdmin(GridexAdmin[Check]):
    """A check runs a program at any site, so a user with an `EditorLimit` has no access."""

    form = CheckForm
    inlines = [CheckRuleInline]
    list_display = ["name", "script", "timeout", "list_rules"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Check]:
        checks = Check.objects.prefetch_related("rules__site", "rules__category")
        return checks.none() if has_editor_limit(request.user) else checks

    def has_add_permission(self, request: HttpRequest) -> bool:
        return super().has_add_permission(request) and not has_editor_limit(request.user)

    def get_readonly_fields(self, request: HttpRequest, obj: Check | None = None) -> list[str]:
        """Results and queued jobs refer to a check by its name."""
        return ["name"] if obj else []

    @admin.display(description="Where it runs")
    def list_rules(self, check: Check) -> str:
        return format_names(f"{rule.scope_name} ({rule.mode})" for rule in check.rules.all()) or "Nowhere"

    def delete_model(self, request: HttpRequest, obj: Check) -> None:
        self.delete_queryset(request, Check.objects.filter(pk=obj.pk))

    @transaction.atomic
    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Check]) -> None:
        delete_check_results([check.name for check in queryset])
        queryset.delete()
