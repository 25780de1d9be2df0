"""Load the results of worker-node checks, with the messages that a user may read."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.db.models import Count, Window
from django.db.models.functions import RowNumber

from exerciser.core import db
from exerciser.core.periods import HOUR, Period, floor_timestamp, format_iso_timestamp
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.checks import CheckRollup, CheckStatus, NodeCheckFailure
from exerciser.models.sites import Site
from exerciser.sites.checks import CheckResolver, EnabledCheck, append_probe

MAX_LISTED_NODES = 10
STATUS_NAMES = {status.value: status.name.lower() for status in CheckStatus}
SEVERITY_ORDER = ("ok", "unknown", "warning", "critical")
RESULT_KEYS = ("site", "check", "status", "message", "time")

_SEVERITIES_SQL = f"""
    SELECT site_id, json_object_agg(
        name, (ARRAY{[SEVERITY_ORDER.index(name) for name in STATUS_NAMES.values()]})[status + 1]
    ) FROM exerciser_latestcheckresult GROUP BY site_id
"""
_LATEST_RESULTS_SQL = """
    SELECT site_id, name, worker, time, status, message, raw_message FROM exerciser_latestcheckresult
    WHERE site_id = ANY(%s::bigint[])
"""


class VisibleResult(NamedTuple):
    worker: str
    time: int
    status: str
    message: str


@dataclass
class CheckHistory:
    check: EnabledCheck
    latest: VisibleResult | None
    counts_by_hour: defaultdict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    failing_nodes: list[VisibleResult] = field(default_factory=list)
    """The latest MAX_LISTED_NODES of them."""
    failing_node_count: int = 0


def load_enabled_checks(sites: Sequence[Site]) -> dict[Site, list[EnabledCheck]]:
    """Return the checks, probe included, of those `sites` that have any and can be sent test jobs."""
    resolver = CheckResolver()
    return {
        site: checks
        for site in sites
        if site.resource
        and not site.archived
        and (checks := append_probe(site, resolver.resolve_checks(site)))
    }


def load_latest_results(
    sites: Sequence[Site], message_filter: MessageFilter
) -> dict[tuple[int, str], VisibleResult]:
    """Return results by `(site id, check name)`, including those of checks that are no longer enabled."""
    rows = db.fetch_prepared(_LATEST_RESULTS_SQL, [db.format_array_literal([site.pk for site in sites])])
    return {(site_id, name): _filter_result(message_filter, site_id, *row) for site_id, name, *row in rows}


def list_latest_results(sites: Sequence[Site], message_filter: MessageFilter) -> list[dict[str, Any]]:
    """Return the latest result of each enabled check, with RESULT_KEYS, for the API and the command."""
    results = load_latest_results(sites, message_filter)
    rows = (
        (site.name, check.name, result.status, result.message, format_iso_timestamp(result.time))
        for site, checks in load_enabled_checks(sites).items()
        for check in checks
        if (result := results.get((site.pk, check.name)))
    )
    return [dict(zip(RESULT_KEYS, row, strict=True)) for row in rows]


def load_severities() -> dict[int, dict[str, int]]:
    """Return the index in SEVERITY_ORDER of the latest status, by site id and check name."""
    return dict(db.fetch_prepared(_SEVERITIES_SQL))


def count_failing_nodes() -> dict[tuple[int, str], int]:
    rows = db.fetch_prepared("SELECT site_id, name, count(*) FROM exerciser_nodecheckfailure GROUP BY 1, 2")
    return {(site_id, name): node_count for site_id, name, node_count in rows}


def load_check_histories(site: Site, period: Period, message_filter: MessageFilter) -> list[CheckHistory]:
    """Count results in the hours that overlap `period`. Latest results and failing nodes are current."""
    if not (checks := load_enabled_checks([site]).get(site)):
        return []
    latest = load_latest_results([site], message_filter)
    histories = {check.name: CheckHistory(check, latest.get((site.pk, check.name))) for check in checks}
    rollups = CheckRollup.objects.filter(
        site=site,
        name__in=histories,
        hour_start__gte=floor_timestamp(period.since, HOUR),
        hour_start__lt=period.until,
    )
    for name, hour_start, status, count in rollups.values_list(
        "name", "hour_start", "status", "result_count"
    ):
        histories[name].counts_by_hour[hour_start][STATUS_NAMES[status]] = count
    failures = NodeCheckFailure.objects.filter(site=site, name__in=histories).annotate(
        rank=Window(RowNumber(), partition_by="name", order_by=["-time", "worker"]),
        node_count=Window(Count("time"), partition_by="name"),
    )
    for name, node_count, *row in (
        failures.filter(rank__lte=MAX_LISTED_NODES)
        .order_by("-time", "worker")
        .values_list("name", "node_count", "worker", "time", "status", "message", "raw_message")
    ):
        histories[name].failing_node_count = node_count
        histories[name].failing_nodes.append(_filter_result(message_filter, site.pk, *row))
    return list(histories.values())


def _filter_result(message_filter: MessageFilter, site_id: int, *row: Any) -> VisibleResult:
    worker, time, status, message, raw_message = row
    if not message_filter.can_view_details(site_id):
        raw_message = message_filter.filter_message(site_id, message, is_test_job=True)
    return VisibleResult(worker, time, STATUS_NAMES[status], raw_message)
