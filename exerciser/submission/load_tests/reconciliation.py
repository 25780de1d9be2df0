"""The part of a tick that handles load tests. It follows the regular test jobs, which take precedence."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from django.db import IntegrityError

from exerciser.condor.job_ads import QueuedJob
from exerciser.formats.eventlog.events import HELD
from exerciser.jobs.accounting import OVERDUE
from exerciser.jobs.live.load_tests import LoadTestRecorder
from exerciser.jobs.live.recorder import SITE_HOLD_PREFIX
from exerciser.models.load_tests import LoadTest
from exerciser.sites.locks import begin_test_job_transaction
from exerciser.submission.assignments import SiteAssignment
from exerciser.submission.load_tests.controller import JobSubmitter, LoadTestController
from exerciser.submission.planner import QueuePlan, RemovalReason, build_load_test_plan


def reconcile_load_tests(
    assignments: Mapping[int, SiteAssignment],
    queue: Sequence[QueuedJob],
    recorder: LoadTestRecorder,
    submit: JobSubmitter,
    now: int,
) -> QueuePlan:
    """Submit the missing jobs, and return the removals. Jobs of a deleted run have no desired state."""
    controllers, desired_states = {}, {}
    for site_id, assignment in assignments.items():
        if assignment.load_test:
            controller = controllers[site_id] = LoadTestController(
                assignment.load_test, assignment, queue, now
            )
            with suppress(LoadTest.DoesNotExist):
                controller.update_state()
                if desired_state := controller.build_desired_state():
                    desired_states[site_id] = desired_state
    plan = build_load_test_plan(queue, desired_states, now)
    overdue_ids = [job.test_id for job in plan.removals[RemovalReason.RUN_TIMEOUT]]
    site_holds = {job.test_id: SITE_HOLD_PREFIX + job.hold_reason for job in queue if job.is_held_by_site}
    if overdue_ids or site_holds:
        with begin_test_job_transaction():
            recorder.record_synthetic_event(OVERDUE, dict.fromkeys(overdue_ids, ""), now)
            recorder.record_synthetic_event(HELD, site_holds, now)
    for site_id, missing_count in plan.submit_counts.items():
        # Both errors mean that the run was deleted during this tick.
        with suppress(LoadTest.DoesNotExist, IntegrityError):
            controllers[site_id].submit_jobs(missing_count, submit)
    return plan
