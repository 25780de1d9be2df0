"""Request one on-demand test job and poll its progress. Uses only the database, so it runs on any host."""

import time
from collections.abc import Callable

from django.db import transaction
from django.db.models import Q

from exerciser.condor.job_ads import ON_DEMAND_PREFIX
from exerciser.core import db, periods
from exerciser.core.errors import GridexError
from exerciser.formats.endpoints import get_endpoint
from exerciser.heartbeats import FAILURE_GRACE_SECONDS, get_loop_heartbeat_name
from exerciser.jobs.live.timeline import TimelineEntry, build_job_timeline
from exerciser.models.access_points import DEFAULT_ACCESS_POINT, ProbeRequest, SiteQueue
from exerciser.models.connections import ConnectionCheck
from exerciser.models.heartbeats import Heartbeat
from exerciser.models.jobs import Job, JobOutcome
from exerciser.models.sites import Site
from exerciser.sites.downtimes import load_site_ids_in_downtime
from exerciser.sites.installation import generate_test_id

# If the command is killed, its ProbeRequest expires after this long and the reconciler removes the job.
PROBE_LEASE_SECONDS = 30
POLL_INTERVAL_SECONDS = 0.5
# A job that fails before it reaches its CE waits this long, from the request, for the connection check.
CHECK_WAIT_SECONDS = 45


def run_probe(
    site: Site,
    timeout: int,
    on_entry: Callable[[TimelineEntry], None],
    on_check: Callable[[ConnectionCheck], None],
) -> Job:
    """Return the job once it has ended or is held.

    `on_entry` receives each new timeline entry, and `on_check` the connection check that the request causes.
    """
    check_site_testable(site)
    request = _create_probe_request(site)
    try:
        return _wait_for_probe_job(request, timeout, on_entry, on_check)
    finally:
        ProbeRequest.objects.filter(test_id=request.test_id).delete()


def check_site_testable(site: Site) -> None:
    resource = site.parsed_resource
    if resource is None:
        raise GridexError(f"{site.name} has no resource to submit to")
    if resource.unsupported_reason:
        raise GridexError(resource.unsupported_reason)
    if site.pk in load_site_ids_in_downtime(periods.get_current_timestamp()):
        raise GridexError(f"{site.name} is in a downtime, so job submission is suspended")


@transaction.atomic
def _create_probe_request(site: Site) -> ProbeRequest:
    db.acquire_advisory_lock(f"probe {site.pk}")
    now = periods.get_current_timestamp()
    if ProbeRequest.objects.filter(site=site, expires_at__gt=now).exists():
        raise GridexError(f"another `gridex probe` is testing {site.name}; wait for it to end")
    request = ProbeRequest(
        site=site, test_id=generate_test_id(ON_DEMAND_PREFIX), expires_at=now + PROBE_LEASE_SECONDS
    )
    request.save()
    return request


def _wait_for_probe_job(
    request: ProbeRequest,
    timeout: int,
    on_entry: Callable[[TimelineEntry], None],
    on_check: Callable[[ConnectionCheck], None],
) -> Job:
    check, has_endpoint = None, get_endpoint(request.site.parsed_resource) is not None
    requested_at, reported_count, job = periods.get_current_timestamp(), 0, None
    while (now := periods.get_current_timestamp()) <= requested_at + timeout:
        if not ProbeRequest.objects.filter(test_id=request.test_id).update(
            expires_at=now + PROBE_LEASE_SECONDS
        ):
            raise GridexError("the site was deleted or merged during the test")
        job = Job.objects.filter(test_id=request.test_id).first()
        entries = build_job_timeline(job) if job else []
        for entry in entries[reported_count:]:
            on_entry(entry)
        reported_count = len(entries)
        if check is None and (check := ConnectionCheck.objects.filter(probe_test_id=request.test_id).first()):
            on_check(check)
        if check and check.has_local_failure and job is None:
            raise GridexError(check.evidence)
        is_check_pending = (
            has_endpoint and not check and now < requested_at + min(CHECK_WAIT_SECONDS, timeout)
        )
        if not (is_check_pending and job and not job.received):
            if job and (job.ended or job.outcome == JobOutcome.HELD):
                return job
            if error := _find_blocking_error(request.site, job, requested_at, now):
                raise GridexError(error)
        time.sleep(POLL_INTERVAL_SECONDS)
    status = f"still {job.outcome}" if job else "not yet submitted"
    raise GridexError(f"timed out after {periods.format_duration(timeout)}, with the job {status}")


def _find_blocking_error(site: Site, job: Job | None, requested_at: int, now: int) -> str:
    """Return the error that prevents the job from running, or "" if there is none."""
    queue_state = SiteQueue.objects.filter(site=site).first() or SiteQueue()
    if job:
        return "the site's resource is down" if queue_state.down_since and not job.received else ""
    if queue_state.submit_error and queue_state.submit_failed_at >= requested_at:
        return queue_state.submit_error
    heartbeat_name = get_loop_heartbeat_name(
        site.access_point.name if site.access_point else DEFAULT_ACCESS_POINT
    )
    is_persistent_failure = Q(recorded_at__gte=requested_at, failing_since__lte=now - FAILURE_GRACE_SECONDS)
    if heartbeat := Heartbeat.objects.filter(is_persistent_failure, name=heartbeat_name).first():
        return heartbeat.error
    if now > requested_at + periods.MINUTE:
        return "no worker submitted the job within 60 seconds; run `gridex doctor` for the cause"
    return queue_state.credential_error
