"""The matrix of sites against worker-node checks."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from itertools import chain
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard.filters import resolve_site_selection
from dashboard.formatting import format_timestamp
from dashboard.tables.listing import Column, build_table_page
from dashboard.views.common import get_category_names, read_only_view
from exerciser.core.text import format_count
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.sites import Site
from exerciser.reports import checks as reports
from exerciser.reports.checks import SEVERITY_ORDER, VisibleResult
from exerciser.sites.checks import EnabledCheck

STATUS_COLORS = {"ok": "good", "warning": "degraded", "critical": "failing", "unknown": "unknown"}


def load_requested_sites(request: HttpRequest) -> list[Site]:
    if (selection := resolve_site_selection(request.GET)).site_ids is not None:
        return selection.sites
    fields = ("name", "slug", "category_id", "resource", "archived", "probe")
    return list(Site.objects.exclude(resource="").only(*fields))


@read_only_view
def show_check_matrix(request: HttpRequest) -> HttpResponse:
    checks_by_site = reports.load_enabled_checks(load_requested_sites(request))
    severities = reports.load_severities()
    node_counts = reports.count_failing_nodes()
    names = sorted({check.name for checks in checks_by_site.values() for check in checks})
    enabled_severities = {
        site.pk: {check.name: stored[check.name] for check in checks if check.name in stored}
        for site, checks in checks_by_site.items()
        if (stored := severities.get(site.pk))
    }

    def get_severity(name: str, site: Site) -> int | None:
        return enabled_severities.get(site.pk, {}).get(name)

    def rank_site(site: Site) -> list[int]:
        return sorted(filter(None, enabled_severities.get(site.pk, {}).values()), reverse=True)

    columns = [
        Column[Site]("name", "Site", lambda site: site.name.lower(), is_numeric=False),
        *(Column[Site](f"check.{name}", name, partial(get_severity, name)) for name in names),
    ]
    table = build_table_page(request, sorted(checks_by_site, key=rank_site, reverse=True), columns)
    results = reports.load_latest_results(table.rows, MessageFilter(request.user))

    # A site's checks share their time, and formatting it is slow.
    times = {time: format_timestamp(time) for time in {result.time for result in results.values()}}

    def build_row(site: Site) -> dict[str, Any]:
        checks = {check.name: check for check in checks_by_site[site]}
        cells = [
            _build_cell(
                checks.get(name), results.get((site.pk, name)), node_counts.get((site.pk, name), 0), times
            )
            for name in names
        ]
        return {"name": site.name, "url": f"/sites/{site.slug}/#checks", "check_cells": cells}

    status_counts = Counter(chain.from_iterable(map(dict.values, enabled_severities.values())))
    context = {
        "table": table,
        "rows": list(map(build_row, table.rows)),
        "categories": get_category_names(),
        "selected_categories": [name.lower() for name in request.GET.getlist("category") if name],
        "status_counts": [
            (status, STATUS_COLORS[status], status_counts[severity])
            for severity, status in reversed(list(enumerate(SEVERITY_ORDER)))
        ],
    }
    return render(request, "dashboard/checks/matrix.html", context)


def _build_cell(
    check: EnabledCheck | None, result: VisibleResult | None, node_count: int, times: Mapping[int, str]
) -> Mapping[str, str]:
    if check is None or result is None:
        return {"placeholder": "no result yet" if check else "\N{EN DASH}"}
    notes = ["required"] if check.is_required else []
    notes += [format_count(node_count, "failing nodes")] if node_count else []
    return {
        "status": result.status,
        "color": STATUS_COLORS[result.status],
        "title": f"{times[result.time]}: {result.message}",
        "notes": ", ".join(notes),
        "message": "" if result.status == "ok" else result.message,
    }
