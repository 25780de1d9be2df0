"""Advance one run by one tick of the submission loop: derive its desired state, and submit its jobs."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from copy import copy

from django.db.models import F, QuerySet

from exerciser.condor.job_ads import QueuedJob, QueueStatus
from exerciser.core.errors import GridexError
from exerciser.core.periods import MINUTE
from exerciser.core.text import strip_control_characters
from exerciser.models.load_tests import LoadTest, LoadTestJob, LoadTestSample, LoadTestStep
from exerciser.models.sites import Site
from exerciser.sites.locks import begin_test_job_transaction
from exerciser.submission.assignments import SiteAssignment
from exerciser.submission.load_tests import lifecycle, results
from exerciser.submission.planner import DesiredState
from exerciser.submission.submit_description import SubmitDescription

# These two limit the ramp, and the delay that a run causes for other sites.
MAX_SUBMITS_PER_TICK = 100
SUBMIT_BUDGET_SECONDS = 2
SUBMIT_RETRY_SECONDS = 10
MAX_SUBMIT_FAILURES = 3
HELD_REMOVAL_DELAY = 5
MAX_OUTAGE_SECONDS = MINUTE
# After this long, removal no longer waits for the site's confirmation.
MAX_DRAIN_SECONDS = 10 * MINUTE
SELF_REMOVAL_DELAY = MINUTE
MIN_RUN_LIMIT_MARGIN = 5 * MINUTE
# Half of the tick interval, which centres the error of a replayed job's submit time on zero.
ARRIVAL_LOOKAHEAD_SECONDS = 0.5

DescriptionEditor = Callable[[SubmitDescription], SubmitDescription]
JobSubmitter = Callable[[Site, int, DescriptionEditor, Sequence[str]], None]
"""Takes the job settings, the duration, changes to the submit description, and the test ids."""


class LoadTestController:
    """Create one after each event sync: a row that is not `submitted` then never reached the schedd."""

    def __init__(
        self, run: LoadTest, assignment: SiteAssignment, queue: Sequence[QueuedJob], now: int
    ) -> None:
        self.run, self.assignment, self.now = run, assignment, now
        self.site = assignment.site
        self.prefix = lifecycle.get_test_id_prefix(run)
        self.queue = [job for job in queue if job.test_id.startswith(self.prefix)]
        self.down_since = min((job.down_since for job in self.queue if job.down_since), default=None)

    @property
    def elapsed_seconds(self) -> int:
        return self.now - (self.run.started_at or self.now)

    def update_state(self) -> None:
        run = self.run
        if run.ended_at is None:
            if ending := self._find_ending():
                lifecycle.end_load_test(run, *ending)
            elif run.started_at is None and not self.assignment.is_suspended:
                self._start_run()
        if run.started_at is None:
            return
        with begin_test_job_transaction():
            if not LoadTest.objects.filter(pk=run.pk).select_for_update(no_key=True).exists():
                raise LoadTest.DoesNotExist
            self._save_sample()
            if run.ended_at and not self.queue:
                self._finish_run()

    def build_desired_state(self) -> DesiredState | None:
        """Return None if the run's jobs are to be removed without the site's confirmation."""
        run = self.run
        if run.ended_at and (
            self.down_since or self.assignment.has_local_error or self.now > run.ended_at + MAX_DRAIN_SECONDS
        ):
            return None
        if run.ended_at or run.started_at is None:
            job_count = 0
        else:
            job_count = run.max_queue_size if run.is_replay else self._get_target()
        return DesiredState(
            simul=job_count,
            resource=run.resource,
            submit_config_hash=self.prefix,
            retry_interval=HELD_REMOVAL_DELAY,
            run_limit=self._get_run_limit(run.job_seconds),
            wait_limit=run.max_seconds,
            is_suspended=self.assignment.is_suspended and not run.ended_at,
        )

    def submit_jobs(self, max_count: int, submit: JobSubmitter) -> None:
        if self.now < self.run.submit_failed_at + SUBMIT_RETRY_SECONDS:
            return
        batches = defaultdict(list)
        for job in self._load_due_jobs(min(max_count, MAX_SUBMITS_PER_TICK)):
            batches[job.cpus, job.duration].append(job.test_id)
        deadline = time.monotonic() + SUBMIT_BUDGET_SECONDS
        try:
            for (cpus, duration), test_ids in batches.items():
                if time.monotonic() < deadline:
                    site = copy(self.site)
                    site.cpus, site.probe, site.run_limit = cpus, "", self._get_run_limit(duration)
                    site.wait_limit = self.run.max_seconds
                    submit(site, duration, self._edit_description, test_ids)
        except (GridexError, OSError) as error:
            self._update_run(
                submit_failure_count=self.run.submit_failure_count + 1, submit_failed_at=self.now
            )
            if self.run.submit_failure_count + 1 >= MAX_SUBMIT_FAILURES:
                reason = "The access point could not submit its jobs"
                detail = strip_control_characters(str(error))
                lifecycle.end_load_test(self.run, LoadTest.Verdict.STOPPED, reason, detail)
        else:
            if batches and self.run.submit_failure_count:
                self._update_run(submit_failure_count=0)

    def _find_ending(self) -> tuple[str, str] | tuple[str, str, str] | None:
        """Return the arguments of `end_load_test` if the run must end now."""
        run, assignment, stopped = self.run, self.assignment, LoadTest.Verdict.STOPPED
        if assignment.is_in_downtime:
            return stopped, "A downtime began"
        if assignment.has_local_error:
            reason = "The access point's credential or configuration does not work for this site"
            return stopped, reason, assignment.credential.error or "`gridex probe` shows the cause"
        is_moved = run.started_at and run.access_point_id != assignment.queue_state.access_point_id
        if self.site.archived or self.site.resource != run.resource or is_moved:
            return stopped, "The site was archived, or its resource or access point changed"
        if run.started_at is None:
            is_expired = self.now > run.created_at + lifecycle.START_TIMEOUT
            return (stopped, lifecycle.START_TIMEOUT_REASON) if is_expired else None
        if self.elapsed_seconds >= run.max_seconds or (
            run.is_replay and not run.jobs.filter(ended=None).exists()
        ):
            return "", ""
        if self.down_since and self.now >= max(self.down_since, run.started_at) + MAX_OUTAGE_SECONDS:
            return LoadTest.Verdict.FAIL, f"Stopped early: the resource was down for {MAX_OUTAGE_SECONDS} s"
        if reason := results.find_error_excess(run, results.MIN_EARLY_FAILURES):
            return LoadTest.Verdict.FAIL, f"Stopped early: {reason}"
        return None

    def _start_run(self) -> None:
        self._update_run(started_at=self.now, access_point=self.assignment.queue_state.access_point_id)
        self.run.refresh_from_db()

    def _update_run(self, **values: int) -> None:
        with begin_test_job_transaction():
            LoadTest.objects.filter(pk=self.run.pk, ended_at=None).update(**values)

    def _finish_run(self) -> None:
        run = self.run
        steps = LoadTestStep.objects.bulk_create(results.compute_step_results(run))
        if not run.verdict:
            run.verdict, run.reason = results.decide_verdict(run, steps)
        run.finished_at = self.now
        run.save(update_fields=["verdict", "reason", "finished_at"])

    def _get_target(self) -> int:
        """For a replay, return the number of jobs that would be running if none waited."""
        if self.run.ended_at:
            return 0
        if not self.run.is_replay:
            return self.run.step_targets[self.run.get_step_index(self.now)]
        elapsed = self.elapsed_seconds
        return self.run.jobs.filter(
            arrival_offset__lte=elapsed, arrival_offset__gt=elapsed - F("duration")
        ).count()

    def _get_run_limit(self, duration: int) -> int:
        return duration + max(self.site.run_limit - self.site.duration, MIN_RUN_LIMIT_MARGIN)

    def _save_sample(self) -> None:
        counts = Counter(job.status for job in self.queue)
        sample = LoadTestSample(
            load_test=self.run, time=self.now, target=self._get_target(), queued=counts[QueueStatus.IDLE],
            running=counts[QueueStatus.RUNNING], held=counts[QueueStatus.HELD],
        )  # fmt: skip
        LoadTestSample.objects.bulk_create([sample], ignore_conflicts=True)

    def _load_due_jobs(self, max_count: int) -> Sequence[LoadTestJob]:
        run = self.run
        pending_jobs: QuerySet[LoadTestJob] = run.jobs.filter(submitted=0, ended=None).order_by("pk")
        if run.is_replay:
            max_offset = time.time() - (run.started_at or self.now) + ARRIVAL_LOOKAHEAD_SECONDS
            return list(pending_jobs.filter(arrival_offset__lte=max_offset)[:max_count])
        jobs = list(pending_jobs[:max_count])
        with begin_test_job_transaction():
            return jobs + LoadTestJob.objects.bulk_create(
                lifecycle.build_job_row(run, cpus=self.site.cpus, duration=run.job_seconds)
                for _ in range(max_count - len(jobs))
            )

    def _edit_description(self, description: SubmitDescription) -> SubmitDescription:
        removal_time = (self.run.started_at or self.now) + self.run.max_seconds + SELF_REMOVAL_DELAY
        return description | {
            "My.GridexRecipe": f'"{self.prefix}"',
            "periodic_remove": f"{description['periodic_remove']} || time() > {removal_time}",
            # The site's regular test jobs start first, so that the run does not change its health.
            "priority": str(int(description["priority"]) - 1),
        }
