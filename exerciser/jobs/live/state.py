"""Derive the state of a test job from its events."""

import re
from collections.abc import Sequence

from exerciser.core.text import strip_control_characters
from exerciser.formats.eventlog import events as codes
from exerciser.formats.eventlog.events import JobEvent
from exerciser.jobs import accounting
from exerciser.jobs.error_messages import normalize_error_message
from exerciser.jobs.live.interruptions import neutralize_interruptions
from exerciser.models.jobs import BaseJob, JobOutcome

TERMINAL_EVENT_CODES = frozenset({codes.TERMINATED, codes.ABORTED, accounting.VANISHED})
_WORKER_PATTERN = re.compile(r"(?:Error from (?:starter on )?|at execution point )slot\S*@([\w.-]*\w)")


def compile_job_tag_pattern(installation: str) -> re.Pattern[str]:
    """Return a pattern that captures the site id and test id in the notes of a submit event."""
    return re.compile(rf"{codes.TAG_PREFIX}{installation} site ([0-9]{{1,18}}) test ([\w-]{{1,64}})")


def get_job_events(job: BaseJob) -> list[JobEvent]:
    return [JobEvent((job.cluster, job.proc, 0), *event) for event in job.events]


def update_job_from_events(
    job: BaseJob, events: Sequence[JobEvent], job_accounting: accounting.JobAccounting
) -> None:
    """Set the fields of `job` from `events`, without saving it."""
    execute_events = [event for event in events if event.code == codes.EXECUTE]
    job.events = [list(event[1:]) for event in events]
    job.received = next(
        (time for _, time, kind in job_accounting.deltas if kind == accounting.RECEIVED), None
    )
    job.started = execute_events[0].time if execute_events else None
    job.running_since = job_accounting.running_since
    job.ended = events[-1].time if events[-1].code in TERMINAL_EVENT_CODES else None
    job.outcome = _derive_outcome(neutralize_interruptions(events), job_accounting)
    job.message = (
        normalize_error_message(job_accounting.failures[-1].raw_message) if job_accounting.failures else ""
    )
    job.worker = _sanitize_worker_name(_find_last_worker(events) or job.worker)


def find_failure_worker(job: BaseJob, failure: accounting.JobFailure) -> str:
    """Return the worker node of the attempt that had `failure`, or an empty string if it is unknown."""
    if match := _WORKER_PATTERN.search(failure.raw_message):
        return _sanitize_worker_name(match[1])
    events = [event for event in get_job_events(job) if event.time <= failure.time]
    attempt_start = max(
        (index for index, event in enumerate(events) if event.code == codes.RELEASED), default=0
    )
    return _sanitize_worker_name(_find_last_worker(events[attempt_start:]))


def _find_last_worker(events: Sequence[JobEvent]) -> str:
    for event in reversed(events):
        if event.code == codes.EXECUTE:
            return event.text
        # A job that fails before it starts has no execute event, but the error names the slot.
        if match := _WORKER_PATTERN.search(event.text):
            return match[1]
    return ""


def _sanitize_worker_name(name: str) -> str:
    return strip_control_characters(name)[:255]


def _derive_outcome(events: Sequence[JobEvent], job_accounting: accounting.JobAccounting) -> JobOutcome:
    if any(kind == accounting.DONE for _, _, kind in job_accounting.deltas):
        return JobOutcome.DONE
    if any(event.code in (codes.TERMINATED, accounting.OVERDUE, accounting.VANISHED) for event in events):
        return JobOutcome.FAILED
    holds = [event for event in events if event.code in (codes.HELD, codes.RELEASED, codes.EXECUTE)]
    hold = holds[-1] if holds and holds[-1].code == codes.HELD else None
    if events[-1].code == codes.ABORTED:
        is_failure = hold and accounting.classify_failure(hold.code, hold.text, hold.number)
        return JobOutcome.FAILED if is_failure or events[-1].text else JobOutcome.REMOVED
    if hold:
        return JobOutcome.HELD
    return JobOutcome.QUEUED if job_accounting.running_since is None else JobOutcome.RUNNING
