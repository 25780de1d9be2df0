"""The template tag for the worker-node checks on the site page."""

from collections import Counter
from typing import Any

from django import template
from django.conf import settings

from dashboard.views.checks import STATUS_COLORS
from exerciser.core.periods import HOUR, Period, ceil_timestamp, floor_timestamp
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.sites import Site
from exerciser.reports.checks import SEVERITY_ORDER, STATUS_NAMES, CheckHistory, load_check_histories

MAX_SEGMENTS = 60

register = template.Library()


@register.filter
def get_status_color(status: str) -> str:
    return STATUS_COLORS[status]


@register.inclusion_tag("dashboard/checks/site.html", takes_context=True)
def render_site_checks(context: template.Context, site: Site, period: Period) -> dict[str, Any]:
    histories = load_check_histories(site, period, MessageFilter(context["request"].user))
    since = floor_timestamp(period.since, HOUR)
    step = ceil_timestamp((period.until - since) // MAX_SEGMENTS + 1, HOUR)
    rows = []
    for history in histories:
        totals = sum(history.counts_by_hour.values(), Counter[str]())
        counts = [totals[status] for status in STATUS_NAMES.values()]
        rows.append((history, counts, _build_segments(history, since, step)))
    return {
        "site": site,
        "rows": rows,
        "segment_count": (period.until - since - 1) // step + 1,
        "failing_histories": [history for history in histories if history.failing_nodes],
        "keep_days": settings.GRIDEX_KEEP_DAYS,
    }


def _build_segments(history: CheckHistory, since: int, step: int) -> list[tuple[int, int, str, str]]:
    """Return `(index, start time, worst status, description)` for each interval that has results."""
    counts_by_index: dict[int, Counter[str]] = {}
    for hour_start, counts in history.counts_by_hour.items():
        counts_by_index.setdefault((hour_start - since) // step, Counter()).update(counts)
    return [
        (
            index,
            since + index * step,
            max(counts, key=SEVERITY_ORDER.index),
            ", ".join(f"{counts[status]:,} {status}" for status in SEVERITY_ORDER if counts[status]),
        )
        for index, counts in sorted(counts_by_index.items())
    ]
