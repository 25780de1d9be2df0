"""Run the connection checks that are due for an access point's sites, and store the results."""

import logging
from concurrent.futures import ThreadPoolExecutor

from django.db.models import Max

from exerciser.condor.endpoint_inspection import Observation, inspect_endpoint
from exerciser.core import periods
from exerciser.core.errors import GridexError
from exerciser.core.text import strip_control_characters
from exerciser.health.connection.findings import interpret_failure, list_passed_stages, parse_host_certificate
from exerciser.health.remedies import is_connection_error
from exerciser.jobs.live.recorder import retract_failures
from exerciser.jobs.rollups.storage import lock_sites_for_key_share
from exerciser.models.access_points import AccessPoint
from exerciser.models.connections import ConnectionCheck
from exerciser.models.jobs import LIVE_SOURCE, FailureRecord
from exerciser.sites.locks import begin_test_job_transaction
from exerciser.submission.assignments import SiteAssignment, load_assignments
from exerciser.submission.workspace import AccessPointWorkspace

logger = logging.getLogger(__name__)

ROUTINE_CHECK_INTERVAL = 6 * periods.HOUR
MAX_CONCURRENT_CHECKS = 8
MAX_RETRACTION_SECONDS = periods.HOUR


def refresh_connection_checks(access_point: AccessPoint) -> None:
    """Check up to MAX_CONCURRENT_CHECKS sites. The lock limits checks to one of the worker's processes."""
    with AccessPointWorkspace(access_point.name).try_lock("connection-checks.lock") as is_locked:
        if not is_locked:
            return
        now = periods.get_current_timestamp()
        due = [item for item in load_assignments(access_point, now).values() if is_check_due(item, now)]
        due.sort(key=_get_check_priority)
        del due[MAX_CONCURRENT_CHECKS:]
        with ThreadPoolExecutor(MAX_CONCURRENT_CHECKS) as thread_pool:
            for assignment, observation in zip(due, thread_pool.map(_inspect_site, due), strict=True):
                if observation:
                    _store_check(assignment, observation, now)


def is_check_due(assignment: SiteAssignment, now: int) -> bool:
    if not (assignment.endpoint and assignment.has_desired_jobs):
        return False
    if assignment.is_in_downtime or assignment.credential.error:
        return False
    check = assignment.connection_check
    if check is None or assignment.probe_test_id not in ("", check.probe_test_id):
        return True
    has_symptom = _has_connection_symptom(assignment)
    if has_symptom and not check.is_confirmed:
        return True
    interval = assignment.site.retry_interval if has_symptom or check.failed_stage else ROUTINE_CHECK_INTERVAL
    return now >= check.checked_at + min(interval, ROUTINE_CHECK_INTERVAL)


def _get_check_priority(assignment: SiteAssignment) -> tuple[bool, int]:
    check = assignment.connection_check
    return not assignment.probe_test_id, check.checked_at if check else 0


def _has_connection_symptom(assignment: SiteAssignment) -> bool:
    queue = assignment.queue_state
    # Jobs that were at the CE before it began to reject the credential only show it by failing to leave.
    return bool(queue.down_since or queue.removing_count) or is_connection_error(queue.hold_reason)


def _inspect_site(assignment: SiteAssignment) -> Observation | None:
    assert assignment.endpoint
    try:
        return inspect_endpoint(
            assignment.endpoint, assignment.credential.path, assignment.credential.is_token
        )
    except GridexError as error:
        logger.warning("%s", error)
        return None


@begin_test_job_transaction()
def _store_check(assignment: SiteAssignment, observation: Observation, now: int) -> None:
    site, credential, previous = assignment.site, assignment.credential, assignment.connection_check
    assert assignment.endpoint
    if not lock_sites_for_key_share([site.pk]):
        return
    certificate = parse_host_certificate(observation)
    last_received = site.jobs.aggregate(time=Max("received"))["time"] or 0 if observation.failure else 0
    check = ConnectionCheck(
        site=site,
        checked_at=now,
        resource=site.resource,
        credential_digest=credential.digest,
        probe_test_id=assignment.probe_test_id,
        passed_stages=list_passed_stages(observation),
        is_confirmed=_has_connection_symptom(assignment),
        last_nonlocal_at=now,
        certificate_expires_at=int(certificate.not_valid_after_utc.timestamp()) if certificate else None,
    )
    if observation.failure:
        finding = interpret_failure(observation, assignment.endpoint, credential, now)
        check.failed_stage, check.is_local = observation.stage, finding.is_local
        check.cause, check.evidence, check.remedy = finding.cause, finding.evidence, finding.remedy
        check.private_detail = _describe_private_detail(assignment, observation)
        # A released or replaced job shows no symptom until it fails again.
        is_ongoing = previous and previous.has_confirmed_failure and last_received < previous.checked_at
        check.is_confirmed |= bool(is_ongoing or assignment.probe_test_id or assignment.token_mismatch)
    if check.is_local:
        check.last_nonlocal_at = assignment.stored_check.last_nonlocal_at if assignment.stored_check else 0
    check.save()
    if check.has_local_failure:
        since = max(check.last_nonlocal_at, last_received, now - MAX_RETRACTION_SECONDS)
        records = FailureRecord.objects.filter(site=site, source=LIVE_SOURCE, time__gte=since)
        retract_failures([record for record in records if is_connection_error(record.raw_message)])


def _describe_private_detail(assignment: SiteAssignment, observation: Observation) -> str:
    parts = [observation.message]
    if claims := assignment.credential.claims:
        parts.append(
            f"{assignment.credential.path} has issuer {claims.issuer!r}, subject {claims.subject!r}, "
            f"audience {' '.join(claims.audiences)!r} and scope {' '.join(claims.scopes)!r}"
        )
    return strip_control_characters("; ".join(filter(None, parts)))[:2000]
