"""Dependency checks for `gridex doctor`. Each queries its service directly if it is reachable."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from celery import Celery
from django.conf import settings
from django.db import InterfaceError, OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from kombu.exceptions import OperationalError as BrokerError

from exerciser import heartbeats
from exerciser.condor.collector import query_slots
from exerciser.condor.schedd import ScheddClient
from exerciser.core import periods
from exerciser.core.errors import GridexError
from exerciser.core.queues import MAIN_QUEUE, SLOW_QUEUE
from exerciser.health.connection.reporting import load_connection_checks
from exerciser.health.system_errors import create_component_error, list_active_access_points
from exerciser.heartbeats import HeartbeatSnapshot
from exerciser.models.access_points import DEFAULT_ACCESS_POINT, AccessPoint, SiteQueue
from exerciser.models.alerts import Alert
from exerciser.models.pools import Pool
from exerciser.models.sites import Site
from exerciser.sites.installation import get_installation_id
from exerciser.submission.credentials import get_credential_error, get_credential_path
from exerciser.submission.workspace import AccessPointWorkspace

BROKER_TIMEOUT = 5
COLLECTOR_TIMEOUT = 20


class CheckResult(NamedTuple):
    """A check failed if `remedy` is set. Only operators see it, so it may contain paths and raw errors."""

    check_name: str
    message: str
    remedy: str = ""
    is_skipped: bool = False


def run_dependency_checks() -> Iterator[CheckResult]:
    yield (database := _check_database())
    yield (broker := _check_broker())
    access_points = (
        [] if database.remedy else [_get_access_point(name) for name in list_active_access_points()]
    )
    if broker.remedy:
        yield CheckResult("workers", "not checked without the broker", is_skipped=True)
    else:
        yield from _check_workers(access_points)
    if database.remedy:
        for check_name in ("assessment", "sampler", "schedd", "collectors", "credentials", "alerts"):
            yield CheckResult(check_name, "not checked without the database", is_skipped=True)
        return
    snapshot = HeartbeatSnapshot(periods.get_current_timestamp())
    yield _check_periodic_task("assessment", heartbeats.WORKERS, MAIN_QUEUE, snapshot)
    yield _check_periodic_task("sampler", heartbeats.SAMPLER, SLOW_QUEUE, snapshot)
    yield from [_check_schedd(access_point, snapshot) for access_point in access_points] or [
        CheckResult("schedd", "no site is tested")
    ]
    yield from _check_collectors() or [CheckResult("collectors", "no pool is sampled")]
    yield from _check_credentials(snapshot.now) or [CheckResult("credentials", "no site uses one")]
    yield from _check_submissions(snapshot)
    yield from _check_connections()
    yield from check_topology_sync(snapshot)
    yield _check_alert_delivery()


def _check_database() -> CheckResult:
    remedy = "start it with `gridex up`, or correct GRIDEX_HOME or DATABASE_URL"
    try:
        executor = MigrationExecutor(connection)
    except (OperationalError, InterfaceError) as error:
        message = str(error).partition("\n")[0] if os.environ.get("DATABASE_URL") else "no stack is running"
        return CheckResult("database", message, remedy)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        return CheckResult("database", "its tables are missing or out of date", "run `gridex migrate`")
    return CheckResult("database", "answers, and its tables are up to date")


def _create_celery_client() -> Celery:
    """Return a client for `REDIS_URL`. Commands do not load the project's Celery app."""
    timeouts = {"socket_connect_timeout": BROKER_TIMEOUT, "socket_timeout": BROKER_TIMEOUT}
    return Celery(broker=settings.REDIS_URL, broker_transport_options=timeouts, set_as_current=False)


def _check_broker() -> CheckResult:
    remedy = "start Redis with `gridex up`, or correct GRIDEX_HOME or REDIS_URL"
    if not settings.REDIS_URL:
        return CheckResult("broker", "none is set", remedy)
    try:
        with _create_celery_client().connection() as broker:
            broker.ensure_connection(max_retries=0)
    except BrokerError as error:
        return CheckResult("broker", str(error), remedy)
    return CheckResult("broker", "answers")


def _get_access_point(name: str) -> AccessPoint:
    return AccessPoint.objects.filter(name=name).first() or AccessPoint(name=name)


def _check_workers(access_points: list[AccessPoint]) -> Iterator[CheckResult]:
    worker_options = {MAIN_QUEUE: "", SLOW_QUEUE: " --slow"}
    worker_options.update(
        {access_point.queue: f" --access-point {access_point.name}" for access_point in access_points}
    )
    for timeout in (1, 4):
        responses = _create_celery_client().control.inspect(timeout=timeout).active_queues() or {}
        consumed_queues = [queue["name"] for queues in responses.values() for queue in queues]
        if worker_options.keys() <= set(consumed_queues):
            break
    for queue, option in worker_options.items():
        if count := consumed_queues.count(queue):
            yield CheckResult(f"workers {queue}", f"{count} running")
        else:
            yield CheckResult(f"workers {queue}", "none answers", f"start one with `gridex worker{option}`")


def _check_periodic_task(
    check_name: str, heartbeat_name: str, queue: str, snapshot: HeartbeatSnapshot
) -> CheckResult:
    heartbeat = snapshot.heartbeats.get(heartbeat_name)
    if heartbeat and not snapshot.get_stale_since(heartbeat_name):
        return CheckResult(
            check_name,
            f"last ran {periods.format_duration(max(snapshot.now - heartbeat.recorded_at, 1))} ago",
        )
    if snapshot.is_starting:
        return CheckResult(check_name, "gridex has only just started", is_skipped=True)
    message = (
        f"has not run since {periods.format_iso_timestamp(heartbeat.recorded_at)}"
        if heartbeat
        else "has never run"
    )
    return CheckResult(
        check_name, message, f"if the workers for {queue} answer, start `gridex beat` or read their log"
    )


def _is_local_access_point(access_point: str) -> bool:
    return AccessPointWorkspace(access_point).root_directory.exists()


def _check_schedd(access_point: AccessPoint, snapshot: HeartbeatSnapshot) -> CheckResult:
    check_name, heartbeat_name = (
        f"schedd {access_point.name}",
        heartbeats.get_loop_heartbeat_name(access_point.name),
    )
    remedy = "check that HTCondor runs on that machine, and that gridex's user can use condor_q there"
    if _is_local_access_point(access_point.name):
        try:
            ScheddClient(get_installation_id(), access_point.name, access_point.schedd).query_test_jobs()
        except GridexError as error:
            return CheckResult(check_name, str(error), remedy)
    if heartbeat_name not in snapshot.heartbeats:
        return CheckResult(check_name, "no worker has used it yet", is_skipped=True)
    if snapshot.heartbeats[heartbeat_name].error:
        return CheckResult(check_name, snapshot.heartbeats[heartbeat_name].error, remedy)
    are_other_workers_running = not (snapshot.is_starting or snapshot.get_stale_since(heartbeats.WORKERS))
    if are_other_workers_running and (since := snapshot.get_stale_since(heartbeat_name)):
        remedy = f"read the log of the worker for {access_point.queue}"
        return CheckResult(
            check_name, f"no worker has read its queue since {periods.format_iso_timestamp(since)}", remedy
        )
    if snapshot.get_stale_since(heartbeat_name) and not _is_local_access_point(access_point.name):
        return CheckResult(check_name, "not checked without its worker", is_skipped=True)
    return CheckResult(check_name, "answers")


def _check_collectors() -> list[CheckResult]:
    with ThreadPoolExecutor(8) as thread_pool:
        return list(thread_pool.map(_check_collector, Pool.objects.all()))


def _check_collector(pool: Pool) -> CheckResult:
    check_name = f"collector {pool.name}"
    try:
        slot_table = query_slots(pool.collector, pool.site_attributes, timeout=COLLECTOR_TIMEOUT)
    except GridexError as error:
        return CheckResult(
            check_name, str(error), f"check that `condor_status -pool {pool.collector}` works from here"
        )
    return CheckResult(check_name, f"lists {slot_table.slot_count:,} slots")


def _check_credentials(now: int) -> list[CheckResult]:
    """Check local credential files. For a remote access point, use its worker's last reported error."""
    reported_errors = dict(SiteQueue.objects.values_list("site", "credential_error"))
    errors_by_file: dict[tuple[str, str], str] = {}
    for site in Site.objects.select_related("access_point"):
        if site.is_tested and (path := get_credential_path(site)):
            name = site.access_point.name if site.access_point else DEFAULT_ACCESS_POINT
            errors_by_file[name, path] = errors_by_file.get((name, path)) or reported_errors.get(site.pk, "")
    results = []
    for (name, path), error in errors_by_file.items():
        error = get_credential_error(path, now) if _is_local_access_point(name) else error
        remedy = "put a valid token or proxy there; gridex reads it again by itself" if error else ""
        results.append(CheckResult(f"credential {name}", error or f"{path} is valid", remedy))
    return results


def _check_submissions(snapshot: HeartbeatSnapshot) -> Iterator[CheckResult]:
    failed_queues = SiteQueue.objects.exclude(submit_error="").order_by("site__name")
    site_names_by_error: dict[str, list[str]] = {}
    for error, name in failed_queues.values_list("submit_error", "site__name"):
        site_names_by_error.setdefault(error, []).append(name)
    for error, (first_name, *other_names) in site_names_by_error.items():
        site_label = f"{first_name} and {len(other_names)} more" if other_names else first_name
        yield CheckResult(
            "submission", f"{site_label}: {error}", "correct the site's settings or the schedd's policy"
        )
    if since := snapshot.get_failing_since(heartbeats.NETWORK):
        network_error = create_component_error(heartbeats.NETWORK, since)
        yield CheckResult("network", network_error.description, network_error.suggested_action)


def _check_connections() -> Iterator[CheckResult]:
    sites = Site.objects.filter_enabled().in_bulk()
    for site_id, check in load_connection_checks(sites.values()).items():
        if check.has_local_failure:
            yield CheckResult(f"connection {sites[site_id].name}", check.evidence, check.remedy)


def check_topology_sync(snapshot: HeartbeatSnapshot) -> Iterator[CheckResult]:
    if (heartbeat := snapshot.heartbeats.get(heartbeats.TOPOLOGY)) is None:
        if settings.GRIDEX_TOPOLOGY_URL:
            yield CheckResult("topology", "no sync has run yet", is_skipped=True)
        return
    age, time = snapshot.now - heartbeat.recorded_at, periods.format_iso_timestamp(heartbeat.recorded_at)
    if heartbeat.error == heartbeats.UNFINISHED_SYNC_ERROR and age < heartbeats.TOPOLOGY_SYNC_TIMEOUT:
        yield CheckResult("topology", f"a sync started at {time}", is_skipped=True)
    elif heartbeat.error:
        message = f"the sync at {time} changed nothing: {heartbeat.error}"
        yield CheckResult("topology", message, "correct the source, and run `gridex topology sync SOURCE`")
    elif settings.GRIDEX_TOPOLOGY_URL and age > 3 * periods.HOUR:
        remedy = f"read the log of the worker for {SLOW_QUEUE}"
        yield CheckResult("topology", f"has not been synced since {time}", remedy)
    else:
        yield CheckResult("topology", f"was synced at {time}")


def _check_alert_delivery() -> CheckResult:
    failed_alert = (
        Alert.objects.filter(sent=None).exclude(error="").select_related("target").order_by("pk").first()
    )
    if failed_alert is None:
        return CheckResult("alerts", "none is stuck")
    since = periods.format_iso_timestamp(failed_alert.created)
    message = f"{failed_alert.target.name} has accepted no alert since {since}: {failed_alert.error}"
    return CheckResult("alerts", message, "correct its address in the admin, or restart the receiver")
