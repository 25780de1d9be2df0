"""Parse the text that follows an event's timestamp in a text log."""

import re

from exerciser.formats.eventlog import events

_TERMINATION_PATTERN = re.compile(
    r"(?:Normal termination \(return value|Abnormal termination \((signal)) (-?[0-9]{1,10})\)"
)
_REASON_CODE_PATTERN = re.compile(r"^[ \t]*Code (-?[0-9]{1,10}) Subcode -?[0-9]+[ \t]*$", re.MULTILINE)
_RESOURCE_PATTERN = re.compile(r"(?:GridResource|RM-Contact):(.*)")
_SLOT_NAME_PATTERN = re.compile(r"SlotName:(.*)")
# The lines that HTCondor appends to the reason of a shadow exception or a reconnection failure.
_REASON_TRAILER_PATTERN = re.compile(r"^.*Run Bytes Sent By Job|^[ \t]*Can not reconnect to ", re.MULTILINE)
_ERROR_TYPE_PATTERN = re.compile(r"\s*\((-?[0-9]{1,9})\)")
_SITE_PATTERN = re.compile(rf'\n[ \t]*({events.SITE_ATTRIBUTE_PATTERN}) ?= ?"(.*)"')
_TRIGGER_PATTERN = re.compile(r"TriggerEventTypeNumber = ([0-9]{1,3})")
# Required title keywords, so that a corrupted event code is not counted as a job failure.
_TITLE_KEYWORDS_BY_CODE = {
    events.SHADOW_EXCEPTION: "exception",
    events.HELD: "held",
    events.GLOBUS_SUBMIT_FAILED: "fail",
    events.RECONNECT_FAILED: "reconnect",
}


def parse_event_body(code: int, body: str) -> events.EventDetails | None:
    """Return the event's details, or None if it is not counted. Raise ValueError if it is malformed."""
    title, _, detail_lines = body.partition("\n")
    if _TITLE_KEYWORDS_BY_CODE.get(code, "") not in title.lower():
        raise ValueError(f"the event title does not match code {code}")
    match code:
        case events.SUBMIT:
            return events.build_submit_details(title.partition(":")[2], detail_lines)
        case events.EXECUTE:
            return events.extract_worker_name(
                title.partition(":")[2], _search_first_group(_SLOT_NAME_PATTERN, detail_lines)
            ), 0
        case events.TERMINATED:
            return _parse_termination(detail_lines)
        case events.JOB_AD:
            return events.build_job_ad_details(
                dict(_SITE_PATTERN.findall(body)),
                int(_search_first_group(_TRIGGER_PATTERN, detail_lines) or events.MISSING_NUMBER),
            )
        case events.HELD:
            return events.normalize_event_text(_REASON_CODE_PATTERN.split(detail_lines)[0]), int(
                _search_first_group(_REASON_CODE_PATTERN, detail_lines) or events.MISSING_NUMBER
            )
        case _ if code in events.CODES_WITH_RESOURCE:
            return _parse_resource_name(detail_lines), 0
        case _:
            return (
                (events.normalize_event_text(_parse_failure_reason(code, title, detail_lines)), 0)
                if code in events.COUNTED_CODES
                else None
            )


def _search_first_group(pattern: re.Pattern[str], text: str) -> str:
    match = pattern.search(text)
    return match[1] if match else ""


def _parse_resource_name(text: str) -> str:
    if not (match := _RESOURCE_PATTERN.search(text)):
        raise ValueError("the event has no GridResource or RM-Contact")
    return events.discard_placeholder(match[1])


def _parse_termination(text: str) -> events.EventDetails:
    if not (match := _TERMINATION_PATTERN.search(text)):
        raise ValueError("the event has no return value or signal")
    return events.SIGNAL if match[1] else "", int(match[2])


def _parse_failure_reason(code: int, title: str, detail_lines: str) -> str:
    match code:
        case events.EXECUTABLE_ERROR:
            return events.describe_executable_error(
                int(_search_first_group(_ERROR_TYPE_PATTERN, title[:40]) or events.MISSING_NUMBER)
            )
        case events.REMOTE_ERROR:
            return f"{title} {_REASON_CODE_PATTERN.split(detail_lines)[0]}"
        case events.GLOBUS_SUBMIT_FAILED:
            return events.discard_placeholder(detail_lines.lstrip().removeprefix("Reason:"))
        case events.SHADOW_EXCEPTION | events.RECONNECT_FAILED:
            return _REASON_TRAILER_PATTERN.split(detail_lines, maxsplit=1)[0]
        case events.ABORTED:
            return events.extract_policy_reason(detail_lines)
        case _:
            return ""
