"""Build the event timeline of a test job."""

from typing import NamedTuple

from exerciser.formats.eventlog import events as codes
from exerciser.jobs import accounting
from exerciser.jobs.error_messages import normalize_error_message
from exerciser.jobs.live.interruptions import INTERRUPTED
from exerciser.jobs.live.state import get_job_events
from exerciser.models.jobs import Job

_EVENT_TITLES = {
    codes.SUBMIT: "Submitted",
    codes.EXECUTE: "Started",
    codes.EXECUTABLE_ERROR: "Could not start",
    codes.EVICTED: "Evicted",
    codes.TERMINATED: "Ended",
    codes.SHADOW_EXCEPTION: "Failed at the access point",
    codes.ABORTED: "Removed",
    codes.HELD: "Held",
    codes.RELEASED: "Released",
    codes.REMOTE_ERROR: "Message from the worker",
    codes.RECONNECT_FAILED: "Connection lost",
    codes.GRID_UP: "Site back up",
    codes.GRID_DOWN: "Site found down",
    codes.GRID_SUBMIT: "Reached the site",
    accounting.OVERDUE: "Past its time limit",
    accounting.VANISHED: "Vanished",
    accounting.WRONG_OUTPUT: "Wrong output",
    accounting.CHECK_FAILED: "Check failed",
    INTERRUPTED: "Interrupted by gridex's own outage",
}
_LOCATION_EVENT_CODES = {codes.SUBMIT, codes.EXECUTE, *codes.CODES_WITH_RESOURCE}


class TimelineEntry(NamedTuple):
    time: int
    title: str
    message: str
    raw_message: str
    """The message before normalization. It may contain names and paths."""


def build_job_timeline(job: Job) -> list[TimelineEntry]:
    entries = []
    for _, code, time, _, text, number in get_job_events(job):
        if code in _EVENT_TITLES:
            _, raw_message = accounting.classify_failure(code, text, number) or (None, text)
            raw_message = "" if code in _LOCATION_EVENT_CODES else raw_message
            entries.append(
                TimelineEntry(time, _EVENT_TITLES[code], normalize_error_message(raw_message), raw_message)
            )
    return entries
