"""Template filters and tags shared by all pages."""

from functools import cache
from typing import Any

from django import template
from django.conf import settings
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard import formatting
from dashboard.filters import get_period_parameters
from dashboard.partials import render_rows
from dashboard.period_form import CustomPeriodForm, bind_period_form, remove_period_parameters
from exerciser.core.periods import NAMED_RANGES, Period, format_iso_timestamp, is_day_start
from exerciser.health.system_errors import load_system_errors
from exerciser.models.sites import Site

register = template.Library()

register.filter(formatting.format_number)
register.filter(formatting.format_amount)
register.filter(formatting.format_percent)
register.filter(formatting.format_timestamp)
register.filter(formatting.format_age)
register.filter(formatting.format_seconds)
register.filter(render_rows)
register.simple_tag(formatting.build_period_query)


@register.simple_tag
@cache
def render_state_badge(state: str) -> SafeString:
    return format_html('<span class="badge state-{}">{}</span>', state.lower(), state.capitalize())


@register.simple_tag
def render_site_labels(site: Site) -> SafeString:
    return formatting.render_tags(simulated=site.simulated, archived=site.archived, paused=site.paused)


@register.simple_tag
def get_time_zone_name() -> str:
    return settings.TIME_ZONE


@register.simple_tag
def is_sandbox() -> bool:
    return settings.GRIDEX_SANDBOX


@register.inclusion_tag("dashboard/system_errors.html")
def render_system_errors() -> dict[str, Any]:
    return {"system_errors": load_system_errors()}


@register.inclusion_tag("dashboard/range_picker.html", takes_context=True)
def render_range_picker(
    context: template.Context, period: Period, range_name: str, trace_period: Period | None = None
) -> dict[str, Any]:
    """With `trace_period`, named ranges end at its end, since a range that ends now has no trace data."""
    request = context["request"]
    filters = remove_period_parameters(request.GET)
    is_whole_days = is_day_start(period.since) and is_day_start(period.until)
    days = {"first_day": period.first_day.isoformat(), "last_day": period.last_day.isoformat()}
    return {
        "request": request,
        "filters": filters,
        # With the current period, which stays on the page if the form is invalid.
        "hidden_parameters": [
            *((name, value) for name, values in filters.lists() for value in values),
            *get_period_parameters(request.GET).items(),
        ],
        "form": bind_period_form(request.GET) or CustomPeriodForm(initial=days),
        "ranges": NAMED_RANGES,
        "range_name": "all" if period == trace_period else range_name,
        "trace_end": format_iso_timestamp(trace_period.until) if trace_period else None,
        "period": period,
        "day_count": (period.last_day - period.first_day).days + 1 if is_whole_days else None,
    }


@register.simple_tag(takes_context=True)
def build_download_query(context: template.Context) -> str:
    """Return the page's filters with the fixed edges of `period`, as a named range moves with the clock."""
    filters = remove_period_parameters(context["request"].GET).urlencode()
    return "?" + "&".join(filter(None, (filters, formatting.build_period_query(context["period"]))))


@register.simple_tag(takes_context=True)
def render_nav_link(context: template.Context, name: str, label: str) -> SafeString:
    url, request = reverse(name), context.get("request")
    aria_current = "page" if request and request.path == url else "false"
    return format_html('<a href="{}" aria-current="{}">{}</a>', url, aria_current, label)
