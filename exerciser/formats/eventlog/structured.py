"""Read event logs in which each event is a ClassAd in XML or JSON format."""

import html
import re
from abc import abstractmethod
from copy import copy
from typing import Any

import orjson

from exerciser.formats.eventlog import events
from exerciser.formats.eventlog.reader import EventLogReader
from exerciser.formats.eventlog.table import EventTable
from exerciser.formats.eventlog.timestamps import TIMESTAMP_PATTERN

EventAd = dict[str, Any]

_TIMESTAMP_REGEX = re.compile(TIMESTAMP_PATTERN)
_SITE_ATTRIBUTE_REGEX = re.compile(events.SITE_ATTRIBUTE_PATTERN)
_PARSE_ERRORS = (KeyError, TypeError, ValueError, OverflowError)


class _UnknownEventError(ValueError):
    pass


class _StructuredLogReader(EventLogReader):
    ad_pattern: re.Pattern[str]
    separator_pattern: re.Pattern[str]
    """Matches the text allowed between two ads."""
    ad_boundary: tuple[bytes, bytes]
    """The end of one ad and the start of the next, as HTCondor writes them."""

    @abstractmethod
    def parse_ad(self, text: str) -> EventAd: ...

    @abstractmethod
    def parse_ads(self, block: bytes) -> list[EventAd]:
        """Parse a well-formed `block` on the fast path. Raise ValueError if it is irregular."""

    def find_event_boundaries(self, data: bytes) -> tuple[int, int]:
        boundary, end = b"".join(self.ad_boundary), len(self.ad_boundary[0])
        if boundary in data:
            return data.find(boundary) + end, data.rfind(boundary) + end
        ends = [ad.end() for ad in self.ad_pattern.finditer(data.decode("latin-1"))] or [0]
        return ends[0], ends[-1]

    def read_block(self, block: bytes, line: int) -> EventTable:
        saved_parser = copy(self.timestamp_parser)
        try:
            ads = self.parse_ads(block)
            parsed_events = [event for event in map(self._build_event, ads) if event]
            self.event_count += len(ads)
        except _PARSE_ERRORS:
            self.timestamp_parser = saved_parser
            parsed_events = self._parse_events_sequentially(block.decode(errors="replace"), line)
        return EventTable.from_events(parsed_events)

    def _parse_events_sequentially(self, block: str, line: int) -> list[events.JobEvent]:
        parsed_events: list[events.JobEvent] = []
        position = 0
        for start, end in map(re.Match.span, self.ad_pattern.finditer(block)):
            self._record_unparsed_text(block[position:start], line, events.SKIP_MALFORMED_EVENT)
            line += block.count("\n", position, start)
            try:
                if event := self._build_event(self.parse_ad(block[start:end])):
                    parsed_events.append(event)
                self.event_count += 1
            except _UnknownEventError:
                self.skipped.add(events.SKIP_UNKNOWN_EVENT, line)
            except _PARSE_ERRORS:
                self.skipped.add(events.SKIP_MALFORMED_EVENT, line)
            line += block.count("\n", start, end)
            position = end
        self._record_unparsed_text(block[position:], line, events.SKIP_TRUNCATED_EVENT)
        return parsed_events

    def _record_unparsed_text(self, text: str, line: int, reason: str) -> None:
        separator = self.separator_pattern.match(text)
        start = separator.end() if separator else 0
        if start < len(text):
            self.skipped.add(
                reason if text[start] in "<{" else events.SKIP_NON_EVENT_TEXT,
                line + text.count("\n", 0, start),
                is_record=reason != events.SKIP_TRUNCATED_EVENT,
            )

    def _build_event(self, ad: EventAd) -> events.JobEvent | None:
        code = int(ad["EventTypeNumber"])
        if code not in events.KNOWN_CODES:
            raise _UnknownEventError
        if not (timestamp_match := _TIMESTAMP_REGEX.fullmatch(ad["EventTime"])):
            raise ValueError("EventTime is not a timestamp")
        time, raw_time = self.timestamp_parser.parse_timestamp(*timestamp_match.groups())
        details = code in events.COUNTED_CODES and _extract_event_details(code, ad)
        if not details:
            return None
        job_id = (
            _get_integer_attribute(ad, "Cluster"),
            _get_integer_attribute(ad, "Proc"),
            _get_integer_attribute(ad, "Subproc"),
        )
        return events.JobEvent(job_id, code, time, raw_time, *details)


def _build_nested_pattern(template: str, depth: int = 3) -> str:
    """Expand `INNER` in `template` recursively, to match ads nested up to `depth` levels."""
    return template.replace("INNER", _build_nested_pattern(template, depth - 1) if depth else "(?!)")


class XmlLogReader(_StructuredLogReader):
    # A nested ad is an attribute value, which distinguishes it from an ad after a truncated one.
    ad_pattern = re.compile(
        r'<c>(?<!"><c>)' + _build_nested_pattern(r"(?:[^<]++|<(?!/?c>)|<c>INNER(?=\s*</))*+</c>")
    )
    separator_pattern = re.compile(r"(?:[\s\ufeff]|<[?!][^<>]*>|</?classads>|\.\.\.)*+")
    ad_boundary = b"</c>\n", b"<c>"
    _attribute_pattern = re.compile(r'<a n="(\w+)">\s*<(?:b v="(?=[tf])|[isr]>)((?<=")t|(?<=")|[^<]*)')
    _code_pattern = re.compile(r'"EventTypeNumber"><i>([0-9]+)')
    _time_pattern = re.compile(r'"EventTime"><s>([^<]*)')

    def parse_ad(self, text: str) -> EventAd:
        """Return the attributes as strings, with "t" for true and an empty string for false."""
        ad = dict(self._attribute_pattern.findall(text))
        if "&" in text:
            ad.update({name: _unescape_xml(value) for name, value in ad.items() if "&" in value})
        return ad

    def parse_ads(self, block: bytes) -> list[EventAd]:
        text = block.decode(errors="replace")
        ads = text.split("</c>\n<c>")
        is_complete = text.startswith("<c>") and text.endswith("</c>\n")
        if not is_complete or len(ads) != text.count("<c>") - text.count('"><c>'):
            raise ValueError("the <c> and </c> tags are unbalanced")
        return [
            self.parse_ad(ad)
            if int(code) in events.COUNTED_CODES
            else {"EventTypeNumber": code, "EventTime": time}
            for ad, code, time in zip(
                ads, self._code_pattern.findall(text), self._time_pattern.findall(text), strict=True
            )
        ]


def _unescape_xml(text: str) -> str:
    """Unescape `text`. The three entities common in addresses bypass the slow `html.unescape`."""
    text = text.replace("&lt;", "<").replace("&gt;", ">")
    return text.replace("&amp;", "&") if text.count("&") == text.count("&amp;") else html.unescape(text)


class JsonLogReader(_StructuredLogReader):
    # A nested ad follows a colon or is in a list, unlike an ad after a truncated one.
    ad_pattern = re.compile(
        r'\{(?=\s*"\w+"\s*:)(?<!: \{)(?<!:\{)'
        + _build_nested_pattern(
            r'(?:[^{}"\\]++|"(?:[^"\\\n]++|\\.)*+"|\{INNER(?=\s*[]},](?!\s*\{\s*"\w)))*+\}'
        )
    )
    separator_pattern = re.compile(r"[][\s\ufeff,.]*+")
    ad_boundary = b"}\n", b"{"

    def parse_ad(self, text: str) -> EventAd:
        return dict(orjson.loads(text))

    def parse_ads(self, block: bytes) -> list[EventAd]:
        return list(orjson.loads(b"[%b]" % block.replace(b"}\n{", b"},{")))


def _get_integer_attribute(ad: EventAd, name: str) -> int:
    number = int(ad.get(name, events.MISSING_NUMBER))
    if abs(number) >= 10**10:
        raise ValueError(f"{name} has more than 10 digits")
    return number


def _get_string_attribute(ad: EventAd, name: str) -> str:
    return str(ad.get(name) or "")


def _extract_event_details(code: int, ad: EventAd) -> events.EventDetails | None:
    match code:
        case events.SUBMIT:
            notes = f"{_get_string_attribute(ad, 'LogNotes')} {_get_string_attribute(ad, 'UserNotes')}"
            return events.build_submit_details(_get_string_attribute(ad, "SubmitHost"), notes)
        case events.TERMINATED if ad["TerminatedNormally"]:
            if "ReturnValue" not in ad:
                raise ValueError("the event has no ReturnValue")
            return "", _get_integer_attribute(ad, "ReturnValue")
        case events.TERMINATED:
            return events.SIGNAL, _get_integer_attribute(ad, "TerminatedBySignal")
        case events.JOB_AD:
            sites = {
                name: _get_string_attribute(ad, name) for name in ad if _SITE_ATTRIBUTE_REGEX.fullmatch(name)
            }
            return events.build_job_ad_details(sites, _get_integer_attribute(ad, "TriggerEventTypeNumber"))
        case events.HELD:
            return events.normalize_event_text(
                _get_string_attribute(ad, "HoldReason")
            ), _get_integer_attribute(ad, "HoldReasonCode")
        case _:
            return events.normalize_event_text(_extract_event_text(code, ad)), 0


def _extract_event_text(code: int, ad: EventAd) -> str:
    match code:
        case events.EXECUTABLE_ERROR:
            return events.describe_executable_error(_get_integer_attribute(ad, "ExecuteErrorType"))
        case events.SHADOW_EXCEPTION:
            return _get_string_attribute(ad, "Message")
        case events.ABORTED:
            return events.extract_policy_reason(_get_string_attribute(ad, "Reason"))
        case events.GLOBUS_SUBMIT_FAILED | events.RECONNECT_FAILED:
            return events.discard_placeholder(_get_string_attribute(ad, "Reason"))
        case events.REMOTE_ERROR:
            # HTCondor writes CriticalError only when it is false.
            severity = "Message" if ad.get("CriticalError") in (False, "", "0") else "Error"
            daemon, host, error = (
                _get_string_attribute(ad, name) for name in ("Daemon", "ExecuteHost", "ErrorMsg")
            )
            return f"{severity} from {daemon} on {host}: {error}"
        case _ if code in events.CODES_WITH_RESOURCE:
            return events.discard_placeholder(
                _get_string_attribute(ad, "GridResource") or _get_string_attribute(ad, "RMContact")
            )
        case _:
            return ""
