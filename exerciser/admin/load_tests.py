from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from django.contrib import admin, messages
from django.core import signing
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.utils.html import format_html
from django.utils.text import capfirst

from exerciser.admin.base import GridexAdmin
from exerciser.admin.load_test_forms import ReplayForm, StressForm
from exerciser.core.errors import GridexError
from exerciser.core.periods import HOUR
from exerciser.core.text import format_count
from exerciser.models.load_tests import LoadTest
from exerciser.sites.permissions import get_editable_sites, has_editor_limit
from exerciser.submission.load_tests import lifecycle, plans

_PLAN_SALT = "load test plan"


@admin.register(LoadTest)
class LoadTestAdmin(GridexAdmin[LoadTest]):
    """Adding a run starts it, after a confirmation. Its fields cannot be edited."""

    list_display = ["render_result_link", "site", "kind", "state", "verdict", "reason"]
    list_display_links = None
    list_filter = ["kind", "verdict"]
    list_select_related = ["site"]
    fields = readonly_fields = ("site", "kind", "state", "verdict", "reason")
    actions = ["stop_load_tests"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[LoadTest]:
        return super().get_queryset(request).filter(site__in=get_editable_sites(request.user))

    def has_add_permission(self, request: HttpRequest) -> bool:
        """The form accepts any site, so a user with an `EditorLimit` may not start a run."""
        return super().has_add_permission(request) and not has_editor_limit(request.user)

    @admin.display(description="Load test", ordering="id")
    def render_result_link(self, run: LoadTest) -> str:
        return format_html('<a href="{}">{}</a>', run.get_absolute_url(), run)

    @admin.action(description="Stop selected load tests", permissions=["change"])
    def stop_load_tests(self, request: HttpRequest, runs: QuerySet[LoadTest]) -> None:
        stopped_runs = [run for run in runs if lifecycle.stop_load_test(run)]
        for run in stopped_runs:
            self.log_change(request, run, "Stopped.")
        messages.success(request, f"Stopped {format_count(len(stopped_runs), 'load tests')}.")

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        if "signed_plan" in request.POST:
            return self._start_confirmed_plan(request)
        form_class = ReplayForm if request.GET.get("kind") == LoadTest.Kind.REPLAY else StressForm
        form = form_class(request.POST, request.FILES) if request.method == "POST" else form_class()
        context = self.admin_site.each_context(request) | {"title": form.title, "form": form}
        if form.is_valid():
            context["plan_lines"] = plans.describe_plan(form.plan)
            context["signed_plan"] = signing.dumps(asdict(form.plan), salt=_PLAN_SALT, compress=True)
        return TemplateResponse(request, "admin/exerciser/loadtest/start.html", context)

    def _start_confirmed_plan(self, request: HttpRequest) -> HttpResponse:
        try:
            values = signing.loads(request.POST["signed_plan"], salt=_PLAN_SALT, max_age=HOUR)
            run = lifecycle.create_load_test(plans.LoadTestPlan(**values))
        except signing.BadSignature:
            messages.error(request, "The confirmation has expired. Enter the parameters again.")
        except GridexError as error:
            messages.error(request, capfirst(str(error)))
        else:
            self.log_addition(request, run, "Started.")
            return redirect(run)
        return redirect(request.get_full_path())

    def list_deleted_objects(self, objects: Sequence[LoadTest], request: HttpRequest) -> Any:
        # The default implementation lists every job and sample.
        lines = [f"{run} at {run.site}, with its results and any queued jobs" for run in objects]
        return lines, {"load tests": len(lines)}, set(), []
