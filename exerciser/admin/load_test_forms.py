"""Forms that validate the parameters of a load test by building its plan."""

from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django import forms
from django.utils.text import capfirst

from exerciser.core.errors import GridexError
from exerciser.models.sites import Site
from exerciser.submission.load_tests import lifecycle, plans

_THRESHOLD_FIELDS = ("max_errors", "max_wait", "min_running")


class LoadTestForm(forms.Form):
    title: str
    plan: plans.LoadTestPlan

    site = forms.ModelChoiceField(Site.objects.filter(archived=False).exclude(resource=""))
    max_errors = forms.FloatField(
        initial=plans.DEFAULT_MAX_ERROR_PERCENT, help_text="Fail if a higher percentage of jobs has errors."
    )
    max_wait = forms.CharField(
        required=False, help_text="Fail if a step's 95th percentile queue wait is longer, such as 10m."
    )
    min_running = forms.IntegerField(required=False, help_text="Fail unless this many jobs run at once.")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.add_workload_fields()
        self.order_fields([name for name in self.fields if name not in _THRESHOLD_FIELDS])

    def add_workload_fields(self) -> None:
        """Add any fields that the class does not declare."""

    def build_plan(self, values: dict[str, Any], thresholds: dict[str, Any]) -> plans.LoadTestPlan:
        raise NotImplementedError

    def clean(self) -> None:
        if self.errors:
            return
        values = self.cleaned_data
        try:
            lifecycle.check_site_available(values["site"])
            thresholds = plans.parse_thresholds(*(values[name] for name in _THRESHOLD_FIELDS))
            self.plan = self.build_plan(values, thresholds)
        except GridexError as error:
            # A message about one parameter begins with its command line option.
            option, _, message = str(error).partition(": ")
            name = option.removeprefix("--").replace("-", "_")
            self.add_error(*((name, message) if name in self.fields else (None, capfirst(str(error)))))


class StressForm(LoadTestForm):
    title = "Start a stress run"

    jobs = forms.CharField(help_text="The job count of each step, such as 4,8,16.")
    step = forms.CharField(help_text="The length of each step, such as 5m.")
    duration = forms.CharField(
        required=False, help_text="Of each job. By default the site's, and at most half of a step."
    )

    def build_plan(self, values: dict[str, Any], thresholds: dict[str, Any]) -> plans.LoadTestPlan:
        return plans.build_stress_plan(
            values["site"], values["jobs"], values["step"], values["duration"], thresholds
        )


class ReplayForm(LoadTestForm):
    title = "Start a replay"

    trace = forms.FileField(help_text="A GWF or SWF file, which may be compressed.")

    def add_workload_fields(self) -> None:
        field_classes: dict[Any, Any] = {
            float: forms.FloatField,
            int: forms.IntegerField,
            str: forms.CharField,
        }
        for option in fields(plans.ReplayOptions):
            self.fields[option.name] = field_classes[option.type](
                initial=option.default,
                required=bool(option.default),
                help_text=f"{capfirst(option.metadata['help'])}.",
            )

    def build_plan(self, values: dict[str, Any], thresholds: dict[str, Any]) -> plans.LoadTestPlan:
        from exerciser.submission.load_tests.replay_plans import build_replay_plan

        with TemporaryDirectory() as directory:
            # Django has reduced the name to a base name.
            path = Path(directory, values["trace"].name[-60:])
            with path.open("wb") as file:
                file.writelines(values["trace"].chunks())
            return build_replay_plan(
                values["site"], str(path), plans.ReplayOptions.from_values(values), thresholds
            )
