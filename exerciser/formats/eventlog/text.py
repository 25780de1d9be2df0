"""Read text logs, in which an event is a header, indented body lines and a `...` terminator."""

import re
from collections.abc import Iterator
from copy import copy
from itertools import pairwise

from exerciser.formats.eventlog import events
from exerciser.formats.eventlog.bodies import parse_event_body
from exerciser.formats.eventlog.events import JobEvent
from exerciser.formats.eventlog.reader import EventLogReader, count_lines
from exerciser.formats.eventlog.table import EventTable
from exerciser.formats.eventlog.vectorized import (
    EVENT_HEADER_PATTERN,
    EVENT_TERMINATOR,
    parse_events_vectorized,
)

MIN_VECTORIZED_BYTES = 2**13

_TERMINATOR_TEXT = EVENT_TERMINATOR.decode()
_TERMINATOR_LINE_PATTERN = r"\n[ \t]*\.\.\.[ \t]*"
_LENIENT_TERMINATOR_PATTERN = re.compile(rf"{_TERMINATOR_LINE_PATTERN}(?:\n|\Z)")
_FIRST_TERMINATOR_PATTERN = re.compile(rf"{_TERMINATOR_LINE_PATTERN}\n".encode())
_LAST_TERMINATOR_PATTERN = re.compile(rf"(?s:.*){_TERMINATOR_LINE_PATTERN}\n".encode())
_HEADER_QUOTING_CODES = {
    events.SHADOW_EXCEPTION,
    events.HELD,
    events.REMOTE_ERROR,
    events.ABORTED,
    events.JOB_AD,
}


class TextLogReader(EventLogReader):
    def find_event_boundaries(self, data: bytes) -> tuple[int, int]:
        first_match = _FIRST_TERMINATOR_PATTERN.search(data)
        last_match = first_match and _LAST_TERMINATOR_PATTERN.match(data)
        return (first_match.end(), last_match.end()) if first_match and last_match else (0, 0)

    def read_block(self, block: bytes, line: int) -> EventTable:
        """Parse `block`, omitting worker names, which only `parse_events_sequentially` returns."""
        if len(block) >= MIN_VECTORIZED_BYTES:
            timestamp_parser = copy(self.timestamp_parser)
            try:
                table, is_counted = parse_events_vectorized(block, timestamp_parser)
            except ValueError:
                if split_offset := block.rfind(EVENT_TERMINATOR, 0, len(block) // 2) + 1:
                    # Bisect to isolate the irregular event, so the others stay on the vectorized path.
                    first_half, second_half = (
                        block[: split_offset + len(EVENT_TERMINATOR) - 1],
                        block[split_offset + len(EVENT_TERMINATOR) - 1 :],
                    )
                    halves = (
                        self.read_block(first_half, line),
                        self.read_block(second_half, line + count_lines(first_half)),
                    )
                    return EventTable.concatenate(halves)
            else:
                self.timestamp_parser = timestamp_parser
                self.event_count += len(is_counted)
                return table
        parsed_events = self.parse_events_sequentially(block.decode(errors="replace"), line)
        return EventTable.from_events(
            [event._replace(text="") if event.code == events.EXECUTE else event for event in parsed_events]
        )

    def parse_events_sequentially(self, block: str, line: int) -> list[JobEvent]:
        parsed_events: list[JobEvent] = []
        for start, stop in pairwise([0, *_find_event_offsets(block), len(block)]):
            segment = block[start:stop]
            header = EVENT_HEADER_PATTERN.match(segment)
            end = header and _LENIENT_TERMINATOR_PATTERN.search(segment)
            if header and end:
                parsed_events += self._parse_event(header, segment[header.end() : end.start()], line)
                self._record_unparsed_text(segment, end.end(), line)
            elif header:
                is_last = stop == len(block)
                reason = events.SKIP_TRUNCATED_EVENT if is_last else events.SKIP_MALFORMED_EVENT
                self.skipped.add(reason, line, is_record=not is_last)
            else:
                self._record_unparsed_text(segment, 0, line)
            line += segment.count("\n")
        return parsed_events

    def _parse_event(self, header: re.Match[str], body: str, line: int) -> list[JobEvent]:
        code_text, job_id, hour, minute_second, offset = header.groups()
        code = int(code_text)
        if code not in events.KNOWN_CODES:
            self.skipped.add(events.SKIP_UNKNOWN_EVENT, line)
            return []
        try:
            time, raw_time = self.timestamp_parser.parse_timestamp(hour, minute_second, offset)
            details = parse_event_body(code, body)
        except ValueError:
            self.skipped.add(events.SKIP_MALFORMED_EVENT, line)
            return []
        self.event_count += 1
        cluster, proc, subproc = map(int, job_id.split("."))
        return [JobEvent((cluster, proc, subproc), code, time, raw_time, *details)] if details else []

    def _record_unparsed_text(self, segment: str, start: int, line: int) -> None:
        line += segment.count("\n", 0, start)
        *terminated_fragments, remainder = segment[start:].split(_TERMINATOR_TEXT)
        for fragment, reason in [
            *((fragment, events.SKIP_MALFORMED_EVENT) for fragment in terminated_fragments),
            (remainder, events.SKIP_NON_EVENT_TEXT),
        ]:
            if text := fragment.lstrip(". \t\n\ufeff"):
                self.skipped.add(reason, line + fragment.count("\n", 0, len(fragment) - len(text)))
            line += fragment.count("\n") + _TERMINATOR_TEXT.count("\n")


def _find_event_offsets(block: str) -> Iterator[int]:
    """Yield each header's offset, even mid-line (after a writer crash), unless a reason quotes it."""
    current_code, search_offset = None, 0
    for header in EVENT_HEADER_PATTERN.finditer(block):
        start = header.start()
        is_quoted = current_code in _HEADER_QUOTING_CODES and block[start - 1] in " \t\"'"
        if not is_quoted or _LENIENT_TERMINATOR_PATTERN.search(block, search_offset, start):
            current_code = int(header[1])
            yield start
        search_offset = start
