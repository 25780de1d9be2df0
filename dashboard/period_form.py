"""The Custom form of the period picker: whole days by default, with the last day included."""

from datetime import date, datetime, time, timedelta
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator
from django.http import QueryDict

from dashboard.filters import PERIOD_PARAMETERS
from exerciser.core.periods import parse_timestamp

# Below date.max, so that the following day exists.
MAX_DAY = date(9998, 1, 1)


class CustomPeriodForm(forms.Form):
    first_day = forms.DateField(validators=[MaxValueValidator(MAX_DAY)])
    start_time = forms.TimeField(required=False, label="Start time (optional)")
    last_day = forms.DateField(validators=[MaxValueValidator(MAX_DAY)])
    end_time = forms.TimeField(required=False, label="End time (optional)")

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if self.errors:
            return values
        first_day, last_day, end_time = values["first_day"], values["last_day"], values["end_time"]
        since = _format_edge(first_day, values["start_time"])
        until = _format_edge(last_day if end_time else last_day + timedelta(days=1), end_time)
        if last_day < first_day:
            self.add_error("last_day", "The last day must not be before the first day.")
        elif parse_timestamp(until, "until") <= parse_timestamp(since, "since"):
            self.add_error("end_time", "The end must be after the start.")
        return {**values, "since": since, "until": until}

    def build_query(self, query: QueryDict) -> str:
        """Return `query` with this valid form's period as `since` and `until`."""
        period_query = remove_period_parameters(query)
        period_query.update({name: self.cleaned_data[name] for name in ("since", "until")})
        return period_query.urlencode(safe=":")


def _format_edge(day: date, time_of_day: time | None) -> str:
    return (datetime.combine(day, time_of_day) if time_of_day else day).isoformat()


def bind_period_form(query: QueryDict) -> CustomPeriodForm | None:
    """Return the form if `query` is a submission of it."""
    return CustomPeriodForm(query) if "first_day" in query else None


def remove_period_parameters(query: QueryDict) -> QueryDict:
    """Return a copy of `query` without its period, the form's fields, and the cursor into that period."""
    remaining_query = query.copy()
    for name in (*PERIOD_PARAMETERS, *CustomPeriodForm.base_fields, "start"):
        remaining_query.pop(name, None)
    return remaining_query
