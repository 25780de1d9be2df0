"""Formats numbers, timestamps and labels for display."""

from functools import cache

from django.utils.http import urlencode
from django.utils.safestring import SafeString

from exerciser.core.periods import (
    Period,
    format_duration,
    format_iso_timestamp,
    get_current_timestamp,
    to_local_datetime,
)

NO_VALUE = "\N{EN DASH}"
ROUNDING_TOLERANCE = 1e-9


def format_number(value: float | None, decimals: int = 0) -> str:
    return NO_VALUE if value is None else f"{value:,.{decimals}f}"


def format_amount(value: float | None) -> str:
    """Format `value` with two decimals below 1,000, and none from there."""
    return format_number(value, 0 if value is None or value >= 1000 else 2)


def format_percent(fraction: float | None, decimals: int = 1) -> str:
    """Format `fraction` as a percentage, using `<` or `>` where rounding would give 0% or 100%."""
    if fraction is None:
        return NO_VALUE
    resolution = 0.1 ** (decimals + 2)
    if 0 < fraction < resolution / 2:
        return f"<{resolution:.{decimals}%}"
    if 1 - resolution / 2 < fraction < 1 - ROUNDING_TOLERANCE:
        return f">{1 - resolution:.{decimals}%}"
    return f"{fraction:,.{decimals}%}"


def format_timestamp(timestamp: float | None) -> str:
    return (
        NO_VALUE
        if timestamp is None
        else to_local_datetime(timestamp).replace(tzinfo=None).isoformat(" ", "minutes")
    )


def format_age(timestamp: float | None) -> str:
    return (
        NO_VALUE
        if timestamp is None
        else f"{format_duration(max(get_current_timestamp() - timestamp, 0))} ago"
    )


def format_seconds(seconds: float | None) -> str:
    return NO_VALUE if seconds is None else format_duration(seconds)


@cache
def render_tags(**flags: bool) -> SafeString:
    return SafeString("".join(f' <span class="tag">{label}</span>' for label in flags if flags[label]))


def build_period_query(period: Period) -> str:
    return urlencode(
        {"since": format_iso_timestamp(period.since), "until": format_iso_timestamp(period.until)}
    )
