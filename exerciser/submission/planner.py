"""Compute the jobs to submit, release and remove from the queue and the desired states. No side effects."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from exerciser.condor.job_ads import QueuedJob, QueueStatus

MAX_HOLDS = 3
FORCED_REMOVAL_DELAY = 30
_REMOVAL_ORDER = [QueueStatus.HELD, QueueStatus.IDLE, QueueStatus.RUNNING]


class RemovalReason(StrEnum):
    SETTINGS_CHANGED = "its site's settings changed"
    LOAD_TEST = "its load test has ended, or does not release held jobs"
    HOLD_LIMIT = f"it was held {MAX_HOLDS} times"
    HELD_BY_SITE = "the site's administrator held it"
    HELD_AFTER_START = "it was held after it had started"
    RUN_TIMEOUT = "it ran past its time limit"
    WAIT_TIMEOUT = "it waited past its time limit"
    RETRY = "its earlier removal failed"


@dataclass(frozen=True)
class DesiredState:
    """The desired queue state at one site."""

    simul: int
    resource: str
    submit_config_hash: str
    retry_interval: int
    run_limit: int
    wait_limit: int
    cooldown_count: int = 0
    """Number of ended jobs that still count toward `simul`."""
    is_suspended: bool = False
    """True in a downtime or with an unusable credential: no submissions, releases or timeout errors."""
    probe_test_id: str = ""
    """The test id that `gridex probe` requested, if any."""
    is_probe_pending: bool = False
    """Whether `probe_test_id` has not been submitted yet."""


@dataclass
class QueuePlan:
    submit_counts: dict[int, int] = field(default_factory=dict)
    probe_test_ids: dict[int, str] = field(default_factory=dict)
    releases: list[QueuedJob] = field(default_factory=list)
    removals: defaultdict[RemovalReason, list[QueuedJob]] = field(default_factory=lambda: defaultdict(list))
    forced_removals: list[QueuedJob] = field(default_factory=list)
    """Jobs to remove from the queue without confirmation from the remote resource."""


def group_jobs_by_site(jobs: Iterable[QueuedJob]) -> defaultdict[int, list[QueuedJob]]:
    groups = defaultdict(list)
    for job in jobs:
        groups[job.site_id].append(job)
    return groups


def build_queue_plan(
    queue: Iterable[QueuedJob], desired_states: Mapping[int, DesiredState], now: int
) -> QueuePlan:
    plan = QueuePlan()
    jobs = group_jobs_by_site(queue)
    for site_id in jobs.keys() | desired_states.keys():
        desired = desired_states.get(site_id)
        desired_test_ids = _select_desired_test_ids(jobs[site_id], desired) if desired else set()
        for job in jobs[site_id]:
            if job.is_terminating:
                _plan_forced_removal(plan, job, desired, now)
            elif desired is None or job.test_id not in desired_test_ids:
                plan.removals[RemovalReason.SETTINGS_CHANGED].append(job)
            elif not desired.is_suspended:
                _plan_release_or_removal(plan, job, desired, now)
        if desired and not desired.is_suspended:
            _plan_submissions(plan, site_id, jobs[site_id], desired)
    return plan


def build_load_test_plan(
    queue: Iterable[QueuedJob], desired_states: Mapping[int, DesiredState], now: int
) -> QueuePlan:
    """Like `build_queue_plan`, but a held job is removed, so that each job is one attempt."""
    plan = build_queue_plan(queue, desired_states, now)
    plan.removals[RemovalReason.LOAD_TEST] = plan.removals.pop(RemovalReason.SETTINGS_CHANGED, [])
    plan.removals[RemovalReason.LOAD_TEST] += plan.releases
    plan.releases = []
    return plan


def _select_desired_test_ids(jobs: list[QueuedJob], desired: DesiredState) -> set[str]:
    """Return `probe_test_id` and up to `simul` ids with the current config hash.

    Running jobs take precedence over idle and then held jobs, and older jobs over newer ones.
    """
    current_jobs = [
        job
        for job in jobs
        if job.submit_config_hash == desired.submit_config_hash
        and not (job.is_terminating or job.is_on_demand)
    ]
    if len(current_jobs) > desired.simul:
        current_jobs.sort(key=lambda job: (-_REMOVAL_ORDER.index(job.status), job.submitted_at))
    return {desired.probe_test_id, *(job.test_id for job in current_jobs[: desired.simul])}


def _plan_forced_removal(plan: QueuePlan, job: QueuedJob, desired: DesiredState | None, now: int) -> None:
    status_age = now - job.status_since
    # While `job.resource` equals the site's resource, a job pending removal still counts toward `simul`.
    is_orphaned = desired is None or desired.resource != job.resource
    if is_orphaned and job.status != QueueStatus.COMPLETED and status_age >= FORCED_REMOVAL_DELAY:
        plan.forced_removals.append(job)
    elif (
        desired
        and not desired.is_suspended
        and job.status == QueueStatus.STUCK
        and status_age >= desired.retry_interval
    ):
        plan.removals[RemovalReason.RETRY].append(job)


def _plan_release_or_removal(plan: QueuePlan, job: QueuedJob, desired: DesiredState, now: int) -> None:
    status_age = now - job.status_since
    if job.status == QueueStatus.HELD and status_age >= desired.retry_interval:
        reason = _find_replacement_reason(job)
        (plan.removals[reason] if reason else plan.releases).append(job)
    elif job.status == QueueStatus.RUNNING and status_age > desired.run_limit:
        plan.removals[RemovalReason.RUN_TIMEOUT].append(job)
    elif job.status == QueueStatus.IDLE and status_age > desired.wait_limit:
        plan.removals[RemovalReason.WAIT_TIMEOUT].append(job)


def _find_replacement_reason(job: QueuedJob) -> RemovalReason | None:
    """Return why the held `job` must be replaced, or None if it can be released."""
    if job.is_held_by_site:
        return RemovalReason.HELD_BY_SITE
    # A released job keeps its start count, and a CE removes a job that would start a second time.
    if job.has_started_remotely:
        return RemovalReason.HELD_AFTER_START
    return RemovalReason.HOLD_LIMIT if job.hold_count >= MAX_HOLDS else None


def _plan_submissions(plan: QueuePlan, site_id: int, jobs: list[QueuedJob], desired: DesiredState) -> None:
    # Jobs that this plan removes count too: they are replaced only after they leave the queue.
    regular_count = sum(not job.is_on_demand for job in jobs)
    if (missing_count := desired.simul - regular_count - desired.cooldown_count) > 0:
        plan.submit_counts[site_id] = missing_count
    if desired.is_probe_pending and regular_count == len(jobs):
        plan.probe_test_ids[site_id] = desired.probe_test_id
