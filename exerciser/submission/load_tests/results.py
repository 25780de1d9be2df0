"""Compute a run's step results, saturation point and verdict from its jobs and samples."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile
from statistics import median

from django.db.models import Count, Q

from exerciser.core import periods
from exerciser.core.text import format_count
from exerciser.models.jobs import JobOutcome
from exerciser.models.load_tests import LoadTest, LoadTestJob, LoadTestSample, LoadTestStep

ON_TIME_SECONDS = 2
# One or two failures among the first jobs do not end a run, although they exceed any usual percentage.
MIN_EARLY_FAILURES = 3


def load_step_results(run: LoadTest) -> list[LoadTestStep]:
    return list(run.steps.all()) if run.finished_at else compute_step_results(run)


def compute_step_results(run: LoadTest) -> list[LoadTestStep]:
    """Return an unsaved row for each step that has begun.

    A job's wait counts for the step of its submission, and its success or errors for the step of their time.
    """
    if run.started_at is None:
        return []
    end = run.ended_at or periods.get_current_timestamp()
    steps = [
        LoadTestStep(load_test=run, index=index, target=target, seconds=run.step_seconds)
        for index, target in enumerate(run.step_targets[: run.get_step_index(end) + 1])
    ]
    steps[-1].seconds = end - run.started_at - steps[-1].index * run.step_seconds

    def get_step(timestamp: int) -> LoadTestStep:
        return steps[run.get_step_index(min(timestamp, end))]

    jobs_by_step, samples_by_step = defaultdict(list), defaultdict(list)
    for job in run.jobs.filter(submitted__gt=0).defer("events", "output"):
        jobs_by_step[get_step(job.submitted).index].append(job)
        if job.outcome == JobOutcome.DONE:
            get_step(job.ended or end).done += 1
        for time, message, worker in job.failures:
            step = get_step(time)
            step.errors += 1
            step.errors_by_message[message] = step.errors_by_message.get(message, 0) + 1
            if worker:
                step.errors_by_worker[worker] = step.errors_by_worker.get(worker, 0) + 1
    for sample in run.samples.filter(time__lte=end).order_by("time"):
        samples_by_step[get_step(sample.time).index].append(sample)
    for step in steps:
        _summarize_waits(step, jobs_by_step[step.index], end)
        _summarize_samples(step, samples_by_step[step.index], is_replay=run.is_replay)
        if run.is_replay:
            _compare_with_trace(step, jobs_by_step[step.index], run.started_at, end)
    return steps


def get_queue_wait(job: LoadTestJob, end: int) -> int:
    """A job that never started has waited until it failed or left the queue, or until `end`."""
    failed_at = job.failures[0][0] if job.failures else None
    return max((job.started or failed_at or min(job.ended or end, end)) - job.submitted, 0)


def _compute_wait_percentiles(waits: Sequence[float]) -> tuple[float | None, float | None]:
    """Return the median and the 95th percentile, by nearest rank."""
    values = sorted(map(float, waits))
    return (median(values), values[math.ceil(0.95 * len(values)) - 1]) if values else (None, None)


def _summarize_waits(step: LoadTestStep, jobs: Sequence[LoadTestJob], end: int) -> None:
    step.submitted = len(jobs)
    step.wait_median, step.wait_p95 = _compute_wait_percentiles([get_queue_wait(job, end) for job in jobs])


def _summarize_samples(step: LoadTestStep, samples: Sequence[LoadTestSample], is_replay: bool) -> None:
    if not samples:
        return
    step.peak_running = max(sample.running for sample in samples)
    # In a replay, the demand is the backlog: it outlasts the arrivals that caused it.
    demand = max(sample.queued + sample.running for sample in samples) if is_replay else step.target
    backlog_flags = [sample.queued > 0 for sample in samples[len(samples) // 2 :]]
    # A stress run's backlog is briefly empty whenever many jobs end together, until they are replaced.
    has_backlog = all(backlog_flags) if is_replay else 2 * sum(backlog_flags) > len(backlog_flags)
    step.is_saturated = has_backlog and 0 < step.peak_running < demand


def _compare_with_trace(step: LoadTestStep, jobs: Sequence[LoadTestJob], started_at: int, end: int) -> None:
    step.on_time_count = sum(
        abs(job.submitted - started_at - (job.arrival_offset or 0)) <= ON_TIME_SECONDS for job in jobs
    )
    wait_pairs = [(get_queue_wait(job, end), job.trace_wait) for job in jobs if job.trace_wait is not None]
    step.trace_wait_median, step.trace_wait_p95 = _compute_wait_percentiles([wait for _, wait in wait_pairs])
    step.longer_wait_count = sum(wait > round(other) for wait, other in wait_pairs) if wait_pairs else None


def get_peak_running(steps: Sequence[LoadTestStep]) -> int:
    return max((step.peak_running or 0 for step in steps), default=0)


def find_saturation_point(run: LoadTest, steps: Sequence[LoadTestStep]) -> int | None:
    """Return the number of running jobs that further load did not increase, or None if there is none.

    A saturated step that a later one outgrew was only slow to start its jobs.
    """
    peak_running = get_peak_running(steps)
    if run.is_replay:
        # Its last steps drain the backlog, and the site is saturated only by one that persists at the peak.
        candidates = [step for step in steps if step.peak_running == peak_running]
    else:
        candidates = list(takewhile(lambda step: step.target > peak_running, reversed(steps)))
    is_saturated = any(step.is_saturated and step.seconds >= run.step_seconds for step in candidates)
    return peak_running if is_saturated else None


def count_errors(steps: Sequence[LoadTestStep], field_name: str) -> Counter[str]:
    return sum((Counter(getattr(step, field_name)) for step in steps), Counter())


def find_error_excess(run: LoadTest, min_failed_count: int = 1) -> str:
    """Return a message if over `max_error_percent` of the jobs that started or failed have an error."""
    has_failed = ~Q(message="")
    failed_count, attempted_count = run.jobs.aggregate(
        failed_count=Count("pk", filter=has_failed),
        attempted_count=Count(
            "pk", filter=has_failed | Q(started__isnull=False) | Q(outcome=JobOutcome.DONE)
        ),
    ).values()
    if failed_count < min_failed_count or 100 * failed_count <= run.max_error_percent * attempted_count:
        return ""
    return (
        f"{failed_count:,} of {format_count(attempted_count, 'jobs')} had errors, "
        f"over the threshold of {run.max_error_percent:g}%"
    )


def decide_verdict(run: LoadTest, steps: Sequence[LoadTestStep]) -> tuple[str, str]:
    """Return the verdict and reason of a run that reached its end."""
    if reason := find_error_excess(run):
        return LoadTest.Verdict.FAIL, reason
    for step in steps:
        if step.peak_running is None and step.seconds >= run.step_seconds:
            return LoadTest.Verdict.STOPPED, f"gridex did not poll the queue in step {step.index + 1}"
    if reason := _find_threshold_failure(run, steps):
        return LoadTest.Verdict.FAIL, reason
    return LoadTest.Verdict.PASS, "All thresholds were met"


def _find_threshold_failure(run: LoadTest, steps: Sequence[LoadTestStep]) -> str:
    if not any(step.done for step in steps):
        return "No job completed"
    if run.is_replay and (count := run.jobs.filter(message="").exclude(outcome=JobOutcome.DONE).count()):
        return f"{format_count(count, 'jobs')} had not completed by the end time"
    if run.min_running and (peak_running := get_peak_running(steps)) < run.min_running:
        return f"At most {peak_running:,} ran at once, under the threshold of {run.min_running:,} jobs"
    for step in steps:
        if run.max_wait_seconds is not None and (step.wait_p95 or 0) > run.max_wait_seconds:
            return (
                f"The 95th percentile wait in step {step.index + 1} was {step.wait_p95:,.0f} s, "
                f"over the threshold of {run.max_wait_seconds:,} s"
            )
    return ""
