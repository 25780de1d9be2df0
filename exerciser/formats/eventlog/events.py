"""Event codes and the fields extracted from each event, common to all log formats."""

import re
import zlib
from typing import NamedTuple

SUBMIT = 0
EXECUTE = 1
EXECUTABLE_ERROR = 2
EVICTED = 4
TERMINATED = 5
SHADOW_EXCEPTION = 7
ABORTED = 9
HELD = 12
RELEASED = 13
GLOBUS_SUBMIT = 17
GLOBUS_SUBMIT_FAILED = 18
GLOBUS_UP = 19
GLOBUS_DOWN = 20
REMOTE_ERROR = 21
RECONNECT_FAILED = 24
GRID_UP = 25
GRID_DOWN = 26
GRID_SUBMIT = 27
JOB_AD = 28

KNOWN_CODES = range(48)
CODES_WITH_RESOURCE = frozenset({GLOBUS_SUBMIT, GLOBUS_UP, GLOBUS_DOWN, GRID_UP, GRID_DOWN, GRID_SUBMIT})
CODES_WITH_REASON = frozenset(
    {SHADOW_EXCEPTION, ABORTED, HELD, GLOBUS_SUBMIT_FAILED, REMOTE_ERROR, RECONNECT_FAILED}
)
COUNTED_CODES = CODES_WITH_RESOURCE | {
    *(SUBMIT, EXECUTE, EXECUTABLE_ERROR, EVICTED, TERMINATED, SHADOW_EXCEPTION, ABORTED, HELD, RELEASED),
    *(GLOBUS_SUBMIT_FAILED, REMOTE_ERROR, RECONNECT_FAILED, JOB_AD),
}

MISSING_NUMBER = -1
SIGNAL = "signal"
TAG_PREFIX = "gridex "
MAX_TEXT_LENGTH = 4000

SKIP_MALFORMED_EVENT = "damaged event"
SKIP_UNKNOWN_EVENT = "unknown event"
SKIP_TRUNCATED_EVENT = "cut-off event"
SKIP_NON_EVENT_TEXT = "text that is no event"

SITE_ATTRIBUTE_PATTERN = (
    r"(?i:(?:MATCH_(?:EXP_)?)?(?:(?:JOB_?|MachineAttr)?GLIDEIN_(?:ResourceName|Site)0?|JOB_Site))"
)
_POLICY_REASON_PATTERN = re.compile(r"(?i)\bexpression\b.*\bevaluated to\b|periodic_?remove", re.DOTALL)


JobId = tuple[int, int, int]
"""Cluster, proc and subproc."""


class JobEvent(NamedTuple):
    job_id: JobId
    code: int
    time: int
    raw_time: int
    """The timestamp as written, independent of the inferred year and time zone."""
    text: str
    """The gridex tag, a worker name, a reason, a resource or site name, or `SIGNAL`."""
    number: int
    """A checksum of the submit host, an exit code or signal, a hold code, or the trigger of a job ad."""


EventDetails = tuple[str, int]
"""An event's text and number."""


def normalize_event_text(text: str) -> str:
    """Truncate `text` to `MAX_TEXT_LENGTH` and collapse its whitespace."""
    return " ".join(text[:MAX_TEXT_LENGTH].replace("\0", " ").split())


def build_submit_details(host: str, notes: str) -> EventDetails:
    tag_offset = notes.find(TAG_PREFIX)
    return normalize_event_text(notes[tag_offset:]) if tag_offset >= 0 else "", zlib.crc32(
        host.strip().encode(errors="replace")
    )


def discard_placeholder(text: str) -> str:
    """Return normalized `text`, or an empty string if it is HTCondor's placeholder for no value."""
    name = normalize_event_text(text)
    return "" if "$$(" in name or name.casefold() in ("unknown", "undefined") else name


def build_job_ad_details(sites: dict[str, str], trigger: int) -> EventDetails | None:
    """Return `(site, trigger)`, preferring a resource name in `sites` as the more specific value.

    `site` is empty if the ad reports "Unknown". Return None if the ad has no information on the site.
    """
    ranked_names = sorted(sites, key=lambda name: ("resourcename" not in name.lower(), name.lower()))
    site = next(filter(None, (discard_placeholder(sites[name]) for name in ranked_names)), None)
    if site:
        return site, trigger
    is_unknown = trigger != SUBMIT and any(name.strip().casefold() == "unknown" for name in sites.values())
    return ("", trigger) if is_unknown else None


def extract_policy_reason(reason: str) -> str:
    """Return the `reason` of a removal if a policy expression caused it, else an empty string."""
    reason = normalize_event_text(reason)
    return reason if "(by user " not in reason and _POLICY_REASON_PATTERN.search(reason) else ""


def extract_worker_name(host: str, slot: str) -> str:
    if slot.strip():
        return normalize_event_text(slot.rpartition("@")[2])
    # A grid job's execute host is its grid resource, not a worker, and matches neither pattern.
    match = re.search(r"[?&]alias=([\w.-]+)", host) or re.match(r"\s*<(\[[^]]*\]|[\w.-]+)", host)
    return match[1] if match else ""


def describe_executable_error(error_type: int) -> str:
    return {0: "Job file not executable.", 1: "Job not properly linked for Condor."}.get(
        error_type, "Job could not be executed."
    )
