"""Convert a job's events to counter deltas and failures, for both live and ingested jobs."""

from collections.abc import Sequence
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from exerciser.formats.eventlog import events as codes
from exerciser.formats.eventlog.events import JobEvent

# Synthetic event codes that gridex adds to test jobs.
OVERDUE = 1001
VANISHED = 1002
WRONG_OUTPUT = 1003
"""Inserted just before the termination event of a job whose probe output is wrong."""
CHECK_FAILED = 1005
"""Inserted just before the termination event of a job that a check failed. It replaces the exit code."""

SUBMITTED, RECEIVED, DONE, ERROR, STARTED, STOPPED = range(1, 7)

JobDelta = tuple[str, int, int]
"""Site name (empty if the log has none), timestamp, and one of the kinds above except ERROR."""

OUTAGE_MESSAGE = "Grid resource is down"
RESOURCE_DOWN_CODES = frozenset({codes.GLOBUS_DOWN, codes.GRID_DOWN})
"""These codes start an outage; any other event that names the resource ends it."""


class FailureKind(StrEnum):
    HOLD = "hold"
    EXIT = "exit"
    PROBE = "probe"
    OUTAGE = "outage"
    ERROR = "error"
    OVERDUE = "overdue"
    VANISHED = "vanished"


class JobFailure(NamedTuple):
    site: str
    time: int
    kind: FailureKind
    raw_message: str
    hold_code: int | None = None


_ROUTINE_HOLD_CODES = (1, 15, 16)
# Logs that predate hold codes have only the reason text.
_ROUTINE_HOLD_REASONS = ("via condor_hold", "submitted on hold", "Spooling input data files")
_RECEIVED_CODES = frozenset({codes.GLOBUS_SUBMIT, codes.GRID_SUBMIT, codes.EXECUTE, codes.TERMINATED})
ATTEMPT_START_CODES = frozenset({codes.EXECUTE, codes.RELEASED})
RESOURCE_ASSIGNMENT_CODES = codes.CODES_WITH_RESOURCE - {codes.GLOBUS_UP, codes.GRID_UP}
_RUN_END_CODES = frozenset({
    codes.EXECUTE, codes.EXECUTABLE_ERROR, codes.EVICTED, codes.TERMINATED, codes.SHADOW_EXCEPTION,
    codes.ABORTED, codes.HELD, codes.RECONNECT_FAILED, OVERDUE, VANISHED,
})  # fmt: skip
_FAILURE_TEMPLATES = {
    codes.EXECUTABLE_ERROR: (FailureKind.ERROR, "{}"),
    codes.GLOBUS_SUBMIT_FAILED: (FailureKind.ERROR, "Globus job submission failed: {}"),
    codes.RECONNECT_FAILED: (FailureKind.ERROR, "Job reconnection failed: {}"),
    OVERDUE: (FailureKind.OVERDUE, "Job ran past its time limit"),
    VANISHED: (FailureKind.VANISHED, "Job vanished from the queue"),
}
_NON_FAILURE_CODES = frozenset({codes.SUBMIT, codes.JOB_AD, *codes.CODES_WITH_RESOURCE})


class JobAccounting(NamedTuple):
    deltas: list[JobDelta]
    failures: list[JobFailure]
    running_since: int | None
    """Start time of the attempt that has not ended, if any."""


def account_job_events(events: Sequence[JobEvent]) -> JobAccounting:
    events = _drop_uninformative_ads(events)
    sites = _resolve_event_sites(events)
    deltas: list[JobDelta] = []
    return JobAccounting(deltas, _collect_failures(events, sites), _collect_deltas(events, sites, deltas))


def _drop_uninformative_ads(events: Sequence[JobEvent]) -> Sequence[JobEvent]:
    """Drop the job ads that report an unknown site, except in a run for which no ad names one."""
    if all(event.text for event in events if event.code == codes.JOB_AD):
        return events
    starts = [index for index, event in enumerate(events) if event.code in ATTEMPT_START_CODES]
    kept_events: list[JobEvent] = []
    for start, stop in pairwise([0, *starts, len(events)]):
        attempt = events[start:stop]
        is_unknown_run = (
            start < stop
            and attempt[0].code == codes.EXECUTE
            and not any(event.text for event in attempt if event.code == codes.JOB_AD)
        )
        kept_events += (
            event for event in attempt if is_unknown_run or event.text or event.code != codes.JOB_AD
        )
    return kept_events


def _collect_deltas(events: Sequence[JobEvent], sites: list[str], deltas: list[JobDelta]) -> int | None:
    is_received = has_outcome = False
    run_start, run_site = None, ""
    for (_, code, time, _, text, number), site in zip(events, sites, strict=True):
        if code == codes.SUBMIT:
            deltas.append((site, time, SUBMITTED))
            continue
        if run_start is not None and code in _RUN_END_CODES:
            if time > run_start:
                deltas += (run_site, run_start, STARTED), (run_site, time, STOPPED)
            run_start = None
        if not is_received and code in _RECEIVED_CODES:
            is_received = True
            deltas.append((site, time, RECEIVED))
        if code == codes.EXECUTE:
            run_start, run_site = time, site
        elif code == codes.TERMINATED:
            if not (has_outcome or text or number):
                has_outcome = True
                deltas.append((site, time, DONE))
        elif code >= OVERDUE:
            has_outcome = True
    return run_start


def _resolve_event_sites(events: Sequence[JobEvent]) -> list[str]:
    """Return the site name of each event. A grid resource takes precedence over job ads."""
    site = next(
        (event.text for event in events if event.code in RESOURCE_ASSIGNMENT_CODES and event.text), ""
    )
    if not site:
        return _resolve_glidein_sites(events)
    sites = []
    for _, code, _, _, text, _ in events:
        if text and code in RESOURCE_ASSIGNMENT_CODES:
            site = text
        sites.append(site)
    return sites


def _resolve_glidein_sites(events: Sequence[JobEvent]) -> list[str]:
    """Return each event's site name from job ad events.

    An ad follows the event that it describes, and may name a run's site only when the run ends.
    """
    site = next((event.text for event in events if event.code == codes.JOB_AD), "")
    sites: list[str] = []
    unassigned_run_index = None
    for index, (_, code, _, _, text, trigger) in enumerate(events):
        if code == codes.JOB_AD:
            site = text
            describes_previous = index and trigger in (events[index - 1].code, codes.MISSING_NUMBER)
            if unassigned_run_index is not None and (
                describes_previous or events[index - 1].code not in _RUN_END_CODES - _RECEIVED_CODES
            ):
                sites[unassigned_run_index:] = [site] * (index - unassigned_run_index)
            elif describes_previous:
                sites[-1] = site
            unassigned_run_index = None
        elif code in ATTEMPT_START_CODES:
            unassigned_run_index = index if code == codes.EXECUTE else None
        sites.append(site)
    return sites


def _collect_failures(events: Sequence[JobEvent], sites: list[str]) -> list[JobFailure]:
    failures: list[JobFailure] = []
    attempt = _AttemptFailureMerger(failures)
    for (_, code, time, _, text, number), site in zip(events, sites, strict=True):
        if code in ATTEMPT_START_CODES:
            attempt = _AttemptFailureMerger(failures)
        elif code in _NON_FAILURE_CODES:
            continue
        elif code in _FAILURE_TEMPLATES:
            kind, template = _FAILURE_TEMPLATES[code]
            failures.append(JobFailure(site, time, kind, template.format(text).removesuffix(": ")))
        elif classification := classify_failure(code, text, number):
            attempt.add_failure(
                code, JobFailure(site, time, *classification, number if code == codes.HELD else None)
            )
        attempt.seen_codes.add(code)
    return failures


def classify_failure(code: int, text: str, number: int) -> tuple[FailureKind, str] | None:
    match code:
        case codes.HELD if number not in _ROUTINE_HOLD_CODES:
            is_routine = number <= 0 and text.startswith(_ROUTINE_HOLD_REASONS)
            return None if is_routine else (FailureKind.HOLD, text or "Job was held")
        case codes.TERMINATED if text:
            return FailureKind.EXIT, f"Job was killed by signal {number}"
        case codes.TERMINATED if number:
            return FailureKind.EXIT, f"Job exited with code {number}"
        case _ if code == CHECK_FAILED:
            return FailureKind.EXIT, text
        case codes.SHADOW_EXCEPTION:
            return FailureKind.ERROR, f"Shadow exception: {text}".removesuffix(": ")
        case codes.ABORTED if text:
            return FailureKind.ERROR, text
        case codes.REMOTE_ERROR if text.startswith("Error from"):
            return FailureKind.ERROR, text
    return (FailureKind.PROBE, text) if code == WRONG_OUTPUT else None


class _AttemptFailureMerger:
    """Merges the events that HTCondor logs for a single failure into one `JobFailure`."""

    def __init__(self, failures: list[JobFailure]) -> None:
        self.failures = failures
        self.earlier_failure_count = len(failures)
        self.seen_codes: set[int] = set()
        self.merged_index: int | None = None

    def add_failure(self, code: int, failure: JobFailure) -> None:
        if code in (codes.TERMINATED, WRONG_OUTPUT, CHECK_FAILED):
            if self.seen_codes.isdisjoint({codes.TERMINATED, OVERDUE, CHECK_FAILED}):
                self.failures.append(failure)
        elif code == codes.ABORTED:
            if len(self.failures) == self.earlier_failure_count:
                self.failures.append(failure)
        elif self.merged_index is None or self._is_new_failure(code):
            self.merged_index, self.seen_codes = len(self.failures), set()
            self.failures.append(failure)
        elif code == codes.HELD:
            self.failures[self.merged_index] = failure._replace(time=self.failures[self.merged_index].time)

    def _is_new_failure(self, code: int) -> bool:
        """Detect a second failure by a repeated `code`: no execute or release event need separate the two."""
        if codes.HELD in self.seen_codes:
            return code == codes.HELD
        if code == codes.REMOTE_ERROR:
            return code in self.seen_codes and not self.seen_codes.isdisjoint(
                {codes.SHADOW_EXCEPTION, codes.EVICTED}
            )
        return code in self.seen_codes
