"""The page that ranks sites for a given job size."""

from collections import Counter
from dataclasses import fields
from operator import attrgetter

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard.tables.listing import Column, build_table_page
from dashboard.views.common import read_only_view
from exerciser.core.errors import GridexError
from exerciser.core.periods import get_current_timestamp
from exerciser.health.states import HealthState
from exerciser.reports.placement import JobFit, JobSize, SiteCandidate, rank_sites

# The label of each fit, and the health state whose colour it uses.
FIT_BADGES = {
    JobFit.NOW: ("Fits now", "good"),
    JobFit.BUSY: ("Busy now", "waiting"),
    JobFit.UNKNOWN: ("Not known", "unknown"),
    JobFit.NEVER: ("Cannot fit", "failing"),
}
COLUMNS: list[Column[SiteCandidate]] = [
    Column("name", "Site", lambda row: row.site.name.casefold(), is_numeric=False),
    Column("fit", "Fit", lambda row: list(JobFit).index(row.fit), is_numeric=False),
    Column("health", "Health", lambda row: list(HealthState).index(row.health.state), is_numeric=False),
    Column("room", "Room (jobs)", attrgetter("startable_job_count")),
    Column("free_cpus", "Free CPUs", attrgetter("free_cpus")),
    Column("wait", "Recent wait", attrgetter("wait_seconds")),
]


@read_only_view
def show_placement(request: HttpRequest) -> HttpResponse:
    size = _parse_job_size(request)
    candidates = rank_sites(size, get_current_timestamp())
    table = build_table_page(request, candidates, COLUMNS)
    context = {
        "size": size,
        "table": table,
        "rows": [(candidate, *FIT_BADGES[candidate.fit]) for candidate in table.rows],
        "fit_counts": Counter(candidate.fit.value for candidate in candidates),
    }
    return render(request, "dashboard/matching/placement.html", context)


def _parse_job_size(request: HttpRequest) -> JobSize:
    resources = {}
    for field in fields(JobSize):
        if text := request.GET.get(field.name, "").strip():
            try:
                resources[field.name] = int(text) if field.type is int else float(text)
            except ValueError:
                expected_type = "a whole number" if field.type is int else "a number"
                raise GridexError(f"{field.name}: {text[:100]!r} is not {expected_type}") from None
    return JobSize(**resources)  # type: ignore[arg-type]
