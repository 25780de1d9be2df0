"""Query the queue, record job events and execute the plan. The caller must hold the workspace lock."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from django.db.models import BigIntegerField, Case, F, Max, Q, When

from exerciser.condor.job_ads import QueuedJob
from exerciser.condor.schedd import ScheddClient
from exerciser.core import periods
from exerciser.core.errors import GridexError
from exerciser.core.text import strip_control_characters
from exerciser.heartbeats import FAILURE_GRACE_SECONDS
from exerciser.jobs.live.recorder import (
    record_outages,
    record_overdue_jobs,
    record_site_holds,
    retract_outages,
)
from exerciser.models.access_points import ACCESS_POINT_TIMEOUT, AccessPoint, SiteQueue
from exerciser.models.health import SiteHealth
from exerciser.models.jobs import Job
from exerciser.models.sites import Site
from exerciser.sites.checks import append_probe
from exerciser.sites.installation import generate_test_id, get_installation_id
from exerciser.sites.locks import begin_test_job_transaction
from exerciser.sites.slot_selector import load_slot_selector
from exerciser.submission.assignments import SiteAssignment, count_cooldown_jobs
from exerciser.submission.event_sync import EventSynchronizer
from exerciser.submission.load_tests.controller import DescriptionEditor
from exerciser.submission.load_tests.reconciliation import reconcile_load_tests
from exerciser.submission.planner import (
    DesiredState,
    QueuePlan,
    RemovalReason,
    build_queue_plan,
    group_jobs_by_site,
)
from exerciser.submission.probes.protocol import load_job_scripts
from exerciser.submission.queue_state import QueueStateChanges, save_queue_states, summarize_queued_jobs
from exerciser.submission.submit_description import SubmitContext, build_submit_description
from exerciser.submission.workspace import AccessPointWorkspace

SUBMIT_RETRY_SECONDS = 10
# Submissions that do not start within this many seconds are deferred to the next tick.
SUBMIT_BUDGET_SECONDS = 5


class QueueReconciler:
    def __init__(
        self,
        access_point: AccessPoint,
        workspace: AccessPointWorkspace,
        assignments: Mapping[int, SiteAssignment],
    ) -> None:
        self.access_point = access_point
        self.workspace = workspace
        self.assignments = assignments
        self.schedd = ScheddClient(get_installation_id(), access_point.name, access_point.schedd)
        self.slot_selector = load_slot_selector()
        self.now = periods.get_current_timestamp()
        self.state_changes: defaultdict[int, QueueStateChanges] = defaultdict(dict)

    def reconcile_queue(self) -> None:
        queue = self.schedd.query_test_jobs()
        self._renew_workspace_lease()
        suppressed_site_ids = {
            pk for pk, assignment in self.assignments.items() if assignment.has_local_error
        }
        synchronizer = EventSynchronizer(
            self.access_point,
            self.workspace,
            self.schedd,
            suppressed_site_ids,
            lambda: self._recovery_time,
            [assignment.load_test.pk for assignment in self.assignments.values() if assignment.load_test],
        )
        synchronizer.sync_events(queue, self.now)
        self._reconcile_test_jobs([job for job in queue if not job.is_load_test])
        plan = reconcile_load_tests(
            self.assignments,
            [job for job in queue if job.is_load_test],
            synchronizer.load_test_recorder,
            self._submit_load_test_jobs,
            self.now,
        )
        self._apply_job_actions(plan)

    def _reconcile_test_jobs(self, queue: Sequence[QueuedJob]) -> None:
        cooldown_counts, backoff_site_ids = count_cooldown_jobs(self.access_point, self.now)
        desired_states = self._build_desired_states(cooldown_counts)
        plan = build_queue_plan(queue, desired_states, self.now)
        self._update_queue_states(group_jobs_by_site(queue), desired_states, backoff_site_ids)
        self._record_site_errors(queue, plan, desired_states)
        try:
            self._submit_planned_jobs(plan)
            self._apply_job_actions(plan)
        finally:
            save_queue_states(
                {pk: assignment.queue_state for pk, assignment in self.assignments.items()},
                self.state_changes,
            )

    def _renew_workspace_lease(self) -> None:
        """Reject a second workspace for this access point, since the file lock covers only one directory."""
        workspace_id = self.workspace.get_or_create_id()
        is_claimable = Q(workspace_id=workspace_id) | Q(last_polled_at__lt=self.now - ACCESS_POINT_TIMEOUT)
        rows = AccessPoint.objects.filter(is_claimable, pk=self.access_point.pk)
        # A query that hangs during an outage returns long after `self.now`.
        polled_at = periods.get_current_timestamp()
        recovered_at = Case(
            When(last_polled_at__lt=polled_at - FAILURE_GRACE_SECONDS, then=polled_at),
            default=F("recovered_at"),
            output_field=BigIntegerField(),
        )
        if not rows.update(workspace_id=workspace_id, last_polled_at=polled_at, recovered_at=recovered_at):
            raise GridexError(f"workers with another GRIDEX_HOME serve the access point {self.access_point}")

    def _build_desired_states(self, cooldown_counts: Mapping[int, int]) -> dict[int, DesiredState]:
        # Query after the event sync: an on-demand job may have been submitted and ended since the last tick.
        probe_test_ids = [
            assignment.probe_test_id for assignment in self.assignments.values() if assignment.probe_test_id
        ]
        submitted_probe_ids = set(
            Job.objects.filter(test_id__in=probe_test_ids).values_list("test_id", flat=True)
        )
        return {
            pk: assignment.build_desired_state(
                self.slot_selector, cooldown_counts.get(pk, 0), submitted_probe_ids
            )
            for pk, assignment in self.assignments.items()
        }

    def _update_queue_states(
        self,
        jobs: defaultdict[int, list[QueuedJob]],
        desired_states: Mapping[int, DesiredState],
        backoff_site_ids: set[int],
    ) -> None:
        for pk, assignment in self.assignments.items():
            self.state_changes[pk] = summarize_queued_jobs(jobs[pk]) | {
                "is_backing_off": pk in backoff_site_ids,
                "credential_error": assignment.credential.error,
            }
            if desired_states[pk].submit_config_hash != assignment.queue_state.submit_config_hash:
                # A config change may have fixed the site, so reset the backoff.
                self.state_changes[pk] |= {
                    "submit_config_hash": desired_states[pk].submit_config_hash,
                    "backoff_reset_job_id": self._last_job_id,
                    "submit_error": "",
                }
        inactive_site_ids = [
            pk for pk, assignment in self.assignments.items() if not (assignment.has_desired_jobs or jobs[pk])
        ]
        if inactive_site_ids:
            with begin_test_job_transaction():
                SiteQueue.objects.filter(access_point=self.access_point, site__in=inactive_site_ids).delete()

    def _record_site_errors(
        self, queue: Sequence[QueuedJob], plan: QueuePlan, desired_states: Mapping[int, DesiredState]
    ) -> None:
        """Record run timeouts, resource outages and holds by a site, which the event log does not show."""
        overdue_test_ids = [job.test_id for job in plan.removals[RemovalReason.RUN_TIMEOUT]]
        outage_intervals = {
            pk: desired.retry_interval
            for pk, desired in desired_states.items()
            if self.state_changes[pk]["down_since"]
            and desired.simul
            and not desired.is_suspended
            and not self.assignments[pk].has_local_error
        }
        site_holds = {
            job.test_id: job.hold_reason
            for job in queue
            if job.is_held_by_site
            and job.site_id in desired_states
            and not desired_states[job.site_id].is_suspended
        }
        if overdue_test_ids or outage_intervals or site_holds:
            with begin_test_job_transaction():
                record_overdue_jobs(overdue_test_ids, self.now, lambda: self._recovery_time)
                record_site_holds(site_holds, self.now)
                record_outages(outage_intervals, self.now)
                # The assessment detects a local network failure only after the first outages are recorded.
                suppressed_rows = SiteHealth.objects.filter(
                    site__in=list(outage_intervals), window_start=None
                )
                retract_outages(
                    {
                        pk: self.state_changes[pk]["down_since"] - FAILURE_GRACE_SECONDS
                        for pk in suppressed_rows.values_list("pk", flat=True)
                    }
                )

    def _apply_job_actions(self, plan: QueuePlan) -> None:
        for job in plan.removals[RemovalReason.SETTINGS_CHANGED]:
            # Removal after a settings change is not a failure, so it must not start a backoff.
            if not job.is_on_demand:
                self.state_changes[job.site_id]["backoff_reset_job_id"] = self._last_job_id
        for reason, jobs in plan.removals.items():
            self.schedd.remove_jobs(jobs, reason)
        self.schedd.force_remove_jobs(plan.forced_removals)
        self.schedd.release_jobs(plan.releases)

    def _submit_planned_jobs(self, plan: QueuePlan) -> None:
        batches = [(pk, [test_id], 0) for pk, test_id in plan.probe_test_ids.items()]
        for pk, count in plan.submit_counts.items():
            batches.append(
                (pk, [generate_test_id() for _ in range(count)], self.assignments[pk].site.duration)
            )
        # Submit last to sites with a submit error, so that they cannot exhaust SUBMIT_BUDGET_SECONDS.
        batches.sort(key=lambda batch: self.assignments[batch[0]].queue_state.submit_failed_at)
        deadline = time.monotonic() + SUBMIT_BUDGET_SECONDS
        for pk, test_ids, duration in batches:
            queue_state = self.assignments[pk].queue_state
            is_retry_delayed = (
                queue_state.submit_error and self.now < queue_state.submit_failed_at + SUBMIT_RETRY_SECONDS
            )
            if not is_retry_delayed and time.monotonic() < deadline:
                self.state_changes[pk] |= self._submit_batch(self.assignments[pk], test_ids, duration)

    def _submit_batch(
        self, assignment: SiteAssignment, test_ids: Sequence[str], duration: int
    ) -> QueueStateChanges:
        site, checks = assignment.site, assignment.node_checks
        try:
            description = build_submit_description(
                site, assignment.credential, self._submit_context, duration, checks
            )
            scripts = load_job_scripts(append_probe(site, checks), site.run_limit)
            self._submit_jobs(description, scripts, test_ids)
        except (GridexError, OSError) as error:
            self._delete_unsubmitted_directories(test_ids)
            return {"submit_error": strip_control_characters(str(error)), "submit_failed_at": self.now}
        return {"submit_error": "", "submit_failed_at": 0}

    def _submit_load_test_jobs(
        self, site: Site, duration: int, edit_description: DescriptionEditor, test_ids: Sequence[str]
    ) -> None:
        # After an error, the directories stay: the next tick then looks for these jobs in the history too.
        credential = self.assignments[site.pk].credential
        description = build_submit_description(site, credential, self._submit_context, duration)
        self._submit_jobs(edit_description(description), load_job_scripts((), site.run_limit), test_ids)

    def _submit_jobs(
        self, description: Mapping[str, str], scripts: Mapping[str, bytes], test_ids: Sequence[str]
    ) -> None:
        for test_id in test_ids:
            self.workspace.create_job_directory(test_id, scripts)
        self.schedd.submit_jobs(description, test_ids)

    def _delete_unsubmitted_directories(self, test_ids: Sequence[str]) -> None:
        """Delete the directories of `test_ids` to spare the next tick a history query.

        The queue is checked first, because a submit can raise after the schedd has accepted the jobs.
        """
        with suppress(GridexError):
            if not self.schedd.query_job_ads(self.schedd.build_test_id_constraint(test_ids), ["ProcId"]):
                self.workspace.delete_job_directories(test_ids)

    @cached_property
    def _recovery_time(self) -> int:
        """The end of the latest outage: a gap between polls, or a restart of the schedd, however brief."""
        self.access_point.refresh_from_db(fields=["recovered_at"])
        with suppress(GridexError):
            return max(self.access_point.recovered_at, self.schedd.query_start_time())
        return self.access_point.recovered_at

    @cached_property
    def _last_job_id(self) -> int:
        return Job.objects.aggregate(max_id=Max("pk"))["max_id"] or 0

    @cached_property
    def _submit_context(self) -> SubmitContext:
        log_path = self.workspace.get_or_create_log(self.now)
        name = self.access_point.name
        return SubmitContext(
            self.schedd.installation_id, name, self.workspace.jobs_directory, log_path, self.slot_selector
        )
