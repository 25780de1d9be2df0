"""The monthly table of every tested site's availability and reliability."""

import re
from datetime import date, timedelta
from itertools import groupby
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from dashboard.formatting import format_number, format_percent
from dashboard.tables.listing import Column, build_table_page
from dashboard.tables.sites import get_site_list_queryset
from dashboard.templatetags.gridex import render_site_labels
from dashboard.views.common import build_csv_response, get_category_names, read_only_view
from exerciser.core import periods
from exerciser.core.errors import GridexError
from exerciser.core.periods import HOUR, Period
from exerciser.health.states import HealthState
from exerciser.models.sites import Site
from exerciser.reports.availability import UptimeSummary, load_uptime_by_site

STATE_COLUMNS = [
    HealthState.GOOD,
    HealthState.DEGRADED,
    HealthState.FAILING,
    HealthState.DOWNTIME,
    HealthState.WAITING,
    HealthState.UNKNOWN,
]
AvailabilityRow = tuple[Site, UptimeSummary]


def _define_state_column(state: HealthState) -> Column[AvailabilityRow]:
    return Column(state.lower(), f"{state} (h)", lambda row: row[1].get_seconds_in_state(state))


COLUMNS: list[Column[AvailabilityRow]] = [
    Column("name", "Site", lambda row: row[0].name.casefold(), is_numeric=False),
    Column("availability", "Availability", lambda row: row[1].availability),
    Column("reliability", "Reliability", lambda row: row[1].reliability),
    Column("known", "Known", lambda row: row[1].known_fraction),
    *map(_define_state_column, STATE_COLUMNS),
]


@read_only_view
def show_availability(request: HttpRequest) -> HttpResponse:
    month, period = _parse_requested_month(request)
    next_month = _get_next_month(month)
    table = build_table_page(request, _load_availability_rows(period), COLUMNS)
    groups = groupby(table.rows, lambda row: "" if table.sort else row[0].category_name)
    context = {
        "month": month,
        "previous_month": month - timedelta(days=1),
        "next_month": next_month
        if periods.get_day_start(next_month) <= periods.get_current_timestamp()
        else None,
        "table": table,
        "groups": [(category, _format_availability_rows(list(rows), month)) for category, rows in groups],
    }
    return render(request, "dashboard/health/availability.html", context)


@read_only_view
def export_availability_csv(request: HttpRequest) -> HttpResponse:
    month, period = _parse_requested_month(request)
    hours = [f"{state.lower()}_hours" for state in STATE_COLUMNS]
    rows: list[list[Any]] = [
        ["month", "site", "category", "availability", "reliability", "known_share", *hours]
    ]
    for site, uptime in _load_availability_rows(period):
        rows.append(
            [
                f"{month:%Y-%m}",
                site.name,
                site.category_name,
                *uptime.fractions,
                *_compute_state_hours(uptime),
            ]
        )
    return build_csv_response("availability", period, rows)


def _parse_requested_month(request: HttpRequest) -> tuple[date, Period]:
    """Return the first day of the `month` parameter, and the elapsed period of that month."""
    now = periods.get_current_timestamp()
    text = request.GET.get("month", "").strip() or f"{periods.to_local_datetime(now):%Y-%m}"
    match = re.fullmatch(r"([12][0-9]{3})-(0?[1-9]|1[0-2])", text)
    if not match:
        raise GridexError(f"month: {text[:50]!r} is not a month such as 2027-01")
    month = date(int(match[1]), int(match[2]), 1)
    since = periods.get_day_start(month)
    return month, Period(since, max(since, min(periods.get_day_start(_get_next_month(month)), now)))


def _get_next_month(month: date) -> date:
    return (month + timedelta(days=31)).replace(day=1)


def _load_availability_rows(period: Period) -> list[AvailabilityRow]:
    """Return the sites tested in `period` or at present, ordered by category."""
    uptime_by_site = load_uptime_by_site(period)
    ranks = {name: rank for rank, name in enumerate(get_category_names())}
    sites = [site for site in get_site_list_queryset() if site.pk in uptime_by_site or site.is_tested]
    sites.sort(key=lambda site: ranks.get(site.category_name, 0))
    return [(site, uptime_by_site.get(site.pk) or UptimeSummary(period.seconds)) for site in sites]


def _compute_state_hours(uptime: UptimeSummary) -> list[float]:
    return [uptime.get_seconds_in_state(state) / HOUR for state in STATE_COLUMNS]


def _format_availability_rows(rows: list[AvailabilityRow], month: date) -> list[dict[str, Any]]:
    sites_url, query = reverse("sites"), f"since={month}&until={_get_next_month(month)}"
    return [
        {
            "url": f"{sites_url}{site.slug}/?{query}",
            "name": site.name,
            "labels": render_site_labels(site),
            "percentages": [format_percent(fraction) for fraction in uptime.fractions],
            "hours": [format_number(hours, 1) for hours in _compute_state_hours(uptime)],
        }
        for site, uptime in rows
    ]
