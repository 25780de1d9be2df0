"""The incidents page: an overview of three lists, or with the `show` parameter, all pages of one."""

from collections.abc import Collection, Sequence
from typing import Any, cast

from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard.filters import resolve_period, resolve_site_selection
from dashboard.tables import incidents as tables
from dashboard.tables.listing import build_table_page
from dashboard.views.common import read_only_view
from exerciser.core.errors import GridexError
from exerciser.core.periods import Period
from exerciser.health.incidents.listing import DEFAULT_INCIDENT_RANGE, select_incidents, summarize_incidents
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.incidents import Incident
from exerciser.reports.changes import load_changes
from exerciser.reports.error_groups import add_error_history, load_error_groups

OVERVIEW_ROW_COUNT = 10
MAX_CHANGES = 2000
SiteIds = Collection[int] | None


@read_only_view
def show_incidents(request: HttpRequest) -> HttpResponse:
    period, range_name = resolve_period(request.GET.dict(), DEFAULT_INCIDENT_RANGE)
    selection = resolve_site_selection(request.GET)
    site_ids, subject, message_filter = selection.site_ids, selection.title, MessageFilter(request.user)
    loaders = {"errors": _load_errors, "incidents": _load_incidents, "changes": _load_changes}
    if (shown := request.GET.get("show", "")) and shown not in loaders:
        raise GridexError(f"show: {shown[:50]!r} is not one of {', '.join(sorted(loaders))}")
    context: dict[str, Any] = {"period": period, "range_name": range_name, "shown": shown, "subject": subject}
    # The errors come first, since their stored resolution can widen the period for all lists.
    for name in [shown] if shown else loaders:
        context |= loaders[name](request, context["period"], site_ids, message_filter)
    return render(request, "dashboard/incidents/page.html", context)


def _load_incidents(
    request: HttpRequest, period: Period, site_ids: SiteIds, message_filter: MessageFilter
) -> dict[str, Any]:
    incidents, is_open, is_cross_site = select_incidents(period, site_ids), Q(until=None), Q(site_count__gt=1)
    counts = incidents.aggregate(
        total=Count("pk"),
        open=Count("pk", filter=is_open),
        cross_site=Count("pk", filter=is_cross_site),
        system=Count("pk", filter=Q(kind=Incident.Kind.SYSTEM)),
    )
    rows: Sequence[Incident]
    if request.GET.get("show"):
        table = build_table_page(request, cast("Sequence[Incident]", incidents), [])
        rows, context = table.rows, {"table": table}
    else:
        ranked = incidents.alias(is_cross_site=is_cross_site, is_open=is_open)
        rows, context = list(ranked.order_by("-is_cross_site", "-is_open", "-since")[:OVERVIEW_ROW_COUNT]), {}
    summaries = summarize_incidents(rows, message_filter)
    return context | {"incident_counts": counts, "incident_rows": tables.build_incident_rows(summaries)}


def _load_errors(
    request: HttpRequest, period: Period, site_ids: SiteIds, message_filter: MessageFilter
) -> dict[str, Any]:
    period, groups = load_error_groups(period, site_ids, message_filter)
    table = build_table_page(request, groups, [])
    rows = table.rows if request.GET.get("show") else groups[:OVERVIEW_ROW_COUNT]
    add_error_history(rows, period, site_ids)
    return {
        "period": period,
        "table": table,
        "error_group_count": len(groups),
        "error_rows": tables.build_error_rows(rows, period),
    }


def _load_changes(
    request: HttpRequest, period: Period, site_ids: SiteIds, message_filter: MessageFilter
) -> dict[str, Any]:
    if not request.GET.get("show"):
        return {
            "change_rows": tables.build_change_rows(
                load_changes(period, site_ids, message_filter, OVERVIEW_ROW_COUNT)
            )
        }
    changes = load_changes(period, site_ids, message_filter, MAX_CHANGES)
    table = build_table_page(request, changes, [])
    return {
        "table": table,
        "change_rows": tables.build_change_rows(table.rows),
        "change_limit": MAX_CHANGES if len(changes) == MAX_CHANGES else None,
    }
