"""Resolves query parameters to a period and a set of sites, for pages, downloads and the API."""

from collections.abc import Collection, Mapping, Sequence

from django.http import Http404, QueryDict

from exerciser.capacity.queries.overview import get_capacity_period
from exerciser.core.errors import GridexError
from exerciser.core.periods import MINUTE, Period, format_iso_timestamp, get_current_timestamp, parse_period
from exerciser.models.sites import Site
from exerciser.reports.job_series import find_job_data_period
from exerciser.reports.status_summary import StatusReport, build_selected_report
from exerciser.reports.usage.scope import FILTER_KEYS, UsageScope
from exerciser.sites.selection import SiteSelection, select_sites

QueryParameters = Mapping[str, str]

PERIOD_PARAMETERS = ("range", "since", "until")
REPEATABLE_PARAMETERS = {*FILTER_KEYS, "health"}
DEFAULT_REPORT_RANGE = "day"
DEFAULT_SITE_RANGE = "week"


def reject_repeated_parameters(query: QueryDict) -> None:
    """Raise GridexError for a single-valued parameter with several values; Django would use the last."""
    for name, values in query.lists():
        if name not in REPEATABLE_PARAMETERS and (value_count := len(set(values))) > 1:
            raise GridexError(f"{name}: this parameter takes one value, but the URL gives {value_count}")


def get_period_parameters(query: QueryParameters) -> dict[str, str]:
    return {name: query[name] for name in PERIOD_PARAMETERS if name in query}


def build_link_parameters(period: Period, range_name: str) -> dict[str, list[str]]:
    """Return the parameters that show the same period on another page, whatever its default range."""
    if range_name and period.until >= get_current_timestamp() - MINUTE:
        return {"range": [range_name]}
    return {"since": [format_iso_timestamp(period.since)], "until": [format_iso_timestamp(period.until)]}


def get_stored_period(site_ids: Collection[int]) -> Period | None:
    """Return the period that spans all capacity and job data of `site_ids`, or None without data."""
    periods = [period for period in (get_capacity_period(site_ids), find_job_data_period(site_ids)) if period]
    return (
        Period(min(period.since for period in periods), max(period.until for period in periods))
        if periods
        else None
    )


def get_trace_period(sites: Collection[Site]) -> Period | None:
    """Return the stored period of `sites`, or None unless all of them come from traces."""
    is_trace_only = bool(sites) and all(site.from_trace for site in sites)
    return get_stored_period([site.pk for site in sites]) if is_trace_only else None


def resolve_period(
    query: QueryParameters, default_range: str, sites: Collection[Site] = ()
) -> tuple[Period, str]:
    """Return `(period, range_name)`, unnamed for a custom period. Traces default to all their data."""
    since, until, name = query.get("since"), query.get("until"), query.get("range")
    if not (since or until or name) and (trace_period := get_trace_period(sites)):
        return trace_period, ""
    return parse_period(since, until, name, default_range), "" if since or (
        until and not name
    ) else name or default_range


def resolve_site_selection(query: QueryDict) -> SiteSelection:
    try:
        return select_sites(query.getlist("site"), query.getlist("category"))
    except GridexError as error:
        raise Http404(str(error)) from None


def build_requested_report(query: QueryDict) -> StatusReport:
    selection = resolve_site_selection(query)
    period_parameters = {name: query.get(name, "") for name in PERIOD_PARAMETERS}
    period, _ = resolve_period(period_parameters, DEFAULT_REPORT_RANGE, selection.sites)
    return build_selected_report(period, selection)


def resolve_usage_scope(filters: Mapping[str, Sequence[str]]) -> UsageScope:
    try:
        return UsageScope(filters)
    except GridexError as error:
        raise Http404(str(error)) from None
