"""Assemble the fragments that share one job id into jobs, regardless of how the logs were split or joined.

A fragment is one file's events for a job id, from a submit event (if the file has it) to the next one.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice

from exerciser.formats.eventlog import events as codes
from exerciser.formats.eventlog.events import JobEvent
from exerciser.ingest.eventlog.job_table import MAX_OUTLIER_SECONDS, MAX_REORDER_SECONDS
from exerciser.jobs.accounting import ATTEMPT_START_CODES
from exerciser.jobs.deduplication import index_events_by_key
from exerciser.jobs.live.state import TERMINAL_EVENT_CODES

Segment = list[JobEvent]
"""Consecutive events of a fragment that are in time order and belong to one job."""

_TRAILING_CODES = TERMINAL_EVENT_CODES | {codes.JOB_AD}
# Release 0.1.0 stored only a prefix of the reason of these events.
_PARTIAL_TEXT_CODES = {
    codes.SHADOW_EXCEPTION,
    codes.ABORTED,
    codes.GLOBUS_SUBMIT_FAILED,
    codes.RECONNECT_FAILED,
}
# The usual order of a job's events within one second. Other codes come first.
_RANKS_BY_CODE = {
    code: rank
    for rank, code in enumerate(
        (codes.EXECUTE, codes.REMOTE_ERROR, codes.SHADOW_EXCEPTION, codes.EVICTED, codes.HELD, codes.RELEASED,
         codes.TERMINATED, codes.ABORTED), 1
    )
}  # fmt: skip


@dataclass(eq=False)
class AssembledJob:
    start_time: int
    end_time: int | None = None
    segments: list[Segment] = field(default_factory=list)
    fragment_indices: set[int] = field(default_factory=set)

    def add_segment(self, segment: Segment, fragment_index: int) -> None:
        self.segments.append(segment)
        self.fragment_indices.add(fragment_index)
        for event in segment:
            if event.code in TERMINAL_EVENT_CODES:
                self.end_time = max(self.end_time or 0, event.time)
            elif event.code == codes.EXECUTE and event.time > (self.end_time or 0):
                self.end_time = None

    def is_unfinished(self, time: int, tolerance_seconds: int = 0) -> bool:
        return self.start_time <= time and (
            self.end_time is None or time <= self.end_time + tolerance_seconds
        )

    def is_near(self, time: int) -> bool:
        return self.start_time - MAX_OUTLIER_SECONDS <= time and self.is_unfinished(
            max(time, self.start_time), MAX_OUTLIER_SECONDS
        )

    def merge_segments(self) -> list[JobEvent]:
        """Return each event once, in time order, but with the submit event first."""
        runs = []
        for segment in self.segments:
            for time, grouped_events in groupby(segment, lambda event: event.time):
                run = list(grouped_events)
                # Within a second, a segment that ends there precedes one that starts there.
                position = (segment[-1].time > time) - (segment[0].time < time)
                runs.append((time, position, _get_event_rank(run[0]), run))
        events: list[JobEvent] = []
        for _, same_second_runs in groupby(sorted(runs), lambda run: run[0]):
            events += _merge_runs([run for *_, run in same_second_runs])
        return sorted(events, key=lambda event: event.code != codes.SUBMIT)


def assemble_jobs(fragments: Sequence[list[JobEvent]]) -> list[AssembledJob]:
    """Return the jobs in `fragments`. Where they disagree on an event's time, the first one applies."""
    fragments = _reconcile_events(fragments)
    submit_events = {_get_submit_key(events): events[0] for events in fragments if _has_submit(events)}
    submitted_jobs = {key: AssembledJob(event.time) for key, event in submit_events.items()}
    assigner = _SegmentAssigner(list(submitted_jobs.values()))
    # The job of each fragment, or of each part of a fragment without a submit event.
    default_jobs: dict[tuple[int, int], AssembledJob] = {}
    segments = []
    for index, events in enumerate(fragments):
        has_submit = _has_submit(events)
        if has_submit:
            default_jobs[index, 0] = submitted_jobs[_get_submit_key(events)]
        for part, segment in _split_fragment(events, assigner.submit_times):
            order = segment[0].time, not _has_submit(segment), not has_submit, -len(segment)
            segments.append((order, segment, index, 0 if has_submit else part))
    for _, segment, index, part in sorted(segments):
        job = assigner.assign_segment(segment, default_jobs.get((index, part)))
        job.add_segment(segment, index)
        default_jobs.setdefault((index, part), job)
    return assigner.jobs


class _SegmentAssigner:
    """Finds the job of each segment. Segments must arrive in order of their first timestamp."""

    def __init__(self, submitted_jobs: list[AssembledJob]) -> None:
        self.jobs = sorted(submitted_jobs, key=lambda job: job.start_time)
        self.submit_times = [job.start_time for job in self.jobs]
        self._recent_jobs: set[AssembledJob] = set()
        self._jobs_by_event: defaultdict[JobEvent, dict[AssembledJob, None]] = defaultdict(dict)

    def assign_segment(self, segment: Segment, default_job: AssembledJob | None) -> AssembledJob:
        if default_job and (_has_submit(segment) or default_job.is_unfinished(segment[0].time)):
            job = default_job
        elif found_job := (
            self._find_job_with_same_events(segment)
            or self._find_unfinished_job(segment[0])
            or (default_job if default_job and default_job.is_near(segment[0].time) else None)
            or self._find_adjacent_job(segment[0])
        ):
            job = found_job
        else:
            self.jobs.append(job := AssembledJob(segment[0].time))
        self._recent_jobs.add(job)
        for event in segment:
            self._jobs_by_event[event][job] = None
        return job

    def _find_job_with_same_events(self, segment: Segment) -> AssembledJob | None:
        job_sets = [self._jobs_by_event[event] for event in segment if event in self._jobs_by_event]
        # Jobs from different schedds can share an event; the least shared event identifies the job.
        job_sets.sort(key=len)
        return next(iter(job_sets[0])) if job_sets else None

    def _find_unfinished_job(self, event: JobEvent, tolerance_seconds: int = 0) -> AssembledJob | None:
        self._recent_jobs = {
            job for job in self._recent_jobs if job.is_unfinished(event.time, MAX_REORDER_SECONDS)
        }
        candidates = (job for job in self._recent_jobs if job.is_unfinished(event.time, tolerance_seconds))
        jobs = list(islice(candidates, 2))
        return jobs[0] if len(jobs) == 1 else None

    def _find_adjacent_job(self, event: JobEvent) -> AssembledJob | None:
        """Return the job that was submitted just after `event`, or that ended just before it."""
        if event.code in _TRAILING_CODES:
            return self._find_unfinished_job(event, MAX_REORDER_SECONDS)
        first, stop = (
            bisect_right(self.submit_times, event.time + lead) for lead in (0, MAX_REORDER_SECONDS)
        )
        is_only_candidate = stop - first == 1 and not self._recent_jobs
        return self.jobs[first] if is_only_candidate and event.code == codes.EXECUTE else None


def _has_submit(events: Sequence[JobEvent]) -> bool:
    return events[0].code == codes.SUBMIT


def _get_submit_key(events: Sequence[JobEvent]) -> tuple[int, int]:
    return events[0].raw_time, events[0].number


def _reconcile_events(fragments: Sequence[list[JobEvent]]) -> list[list[JobEvent]]:
    """Make copies of an event equal, although they were read with another time zone or release."""
    times: dict[tuple[int, int], int] = {}
    texts: defaultdict[tuple[int, int], set[str]] = defaultdict(set)
    for events in fragments:
        for event in events:
            times.setdefault((event.code, event.raw_time), event.time)
            if event.code in _PARTIAL_TEXT_CODES:
                texts[event.code, event.raw_time].add(event.text)

    def reconcile_event(event: JobEvent) -> JobEvent:
        job_id, code, _, raw_time, text, number = event
        if code in _PARTIAL_TEXT_CODES:
            text = max(other for other in texts[code, raw_time] if other.startswith(event.text))
        return JobEvent(job_id, code, times[code, raw_time], raw_time, text, number)

    return [list(map(reconcile_event, events)) for events in fragments]


def _split_fragment(events: list[JobEvent], submit_times: list[int]) -> Iterator[tuple[int, Segment]]:
    """Yield `(part number, segment)`, splitting wherever two logs may have been concatenated.

    A new part starts when activity follows a terminal event.
    """
    part, segment, attempt_events = 0, [events[0]], {events[0]}
    has_ended = events[0].code in TERMINAL_EVENT_CODES
    for event in events[1:]:
        previous_time = segment[-1].time
        is_new_part = has_ended and event.time > previous_time and event.code != codes.JOB_AD
        # An attempt cannot log the same event twice in one second, so the second one is a copy.
        is_copy = event in attempt_events and event.code not in ATTEMPT_START_CODES
        has_later_submit = bisect_right(submit_times, event.time) != bisect_right(submit_times, previous_time)
        if is_new_part or is_copy or has_later_submit or event.time < previous_time:
            yield part, segment
            part, segment, attempt_events = part + is_new_part, [], set()
            has_ended &= not is_new_part and event.time >= previous_time
        if event.code in ATTEMPT_START_CODES:
            attempt_events = set()
        segment.append(event)
        attempt_events.add(event)
        has_ended |= event.code in TERMINAL_EVENT_CODES
    yield part, segment


def _get_event_rank(event: JobEvent) -> tuple[int, bool]:
    is_ad = event.code == codes.JOB_AD
    has_trigger = is_ad and event.number != codes.MISSING_NUMBER
    return _RANKS_BY_CODE.get(
        event.number if has_trigger else codes.EXECUTE if is_ad else event.code, 0
    ), is_ad


def _merge_runs(runs: list[list[JobEvent]]) -> list[JobEvent]:
    """Return the union of `runs`, each of which lists events of the same second in order."""
    if len(runs) == 1:
        return runs[0]
    keys: list[tuple[object, ...]] = []
    events = {}
    for run in runs:
        position = len(keys)
        for key, index in reversed(index_events_by_key(run).items()):
            if key in events:
                position = keys.index(key)
            else:
                keys.insert(position, key)
                events[key] = run[index]
    return [events[key] for key in keys]
