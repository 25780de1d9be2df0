"""Read HTCondor job event logs in text, XML or JSON format."""

import re
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, tzinfo
from functools import cache
from typing import BinaryIO

from exerciser.core.errors import GridexError
from exerciser.formats.eventlog.events import JobEvent
from exerciser.formats.eventlog.reader import EventLogReader, count_lines
from exerciser.formats.eventlog.structured import JsonLogReader, XmlLogReader
from exerciser.formats.eventlog.table import EventTable
from exerciser.formats.eventlog.text import TextLogReader
from exerciser.formats.eventlog.timestamps import TimestampParser, YearCounter
from exerciser.formats.eventlog.vectorized import EVENT_HEADER_PATTERN
from exerciser.formats.eventlog.years import (
    LogStartYear,
    detect_reordered_logs,
    find_date_gaps,
    infer_start_year,
)
from exerciser.formats.streams.limits import FORMAT_DETECTION_BYTES, MAX_RECORD_BYTES, SkippedRecords

__all__ = ["EventLog", "JobEvent", "is_event_log", "parse_event_chunk"]

BLOCK_BYTES = MAX_RECORD_BYTES
_PATTERNS_BY_READER: dict[type[EventLogReader], re.Pattern[str]] = {
    XmlLogReader: re.compile(r'<a n="EventTypeNumber">'),
    JsonLogReader: re.compile(r'"EventTypeNumber"\s*:'),
    TextLogReader: EVENT_HEADER_PATTERN,
}


def is_event_log(head: bytes) -> bool:
    return _detect_log_format(head) is not None


def parse_event_chunk(chunk: bytes, zone: tzinfo | None) -> list[JobEvent]:
    """Parse the counted events in a `chunk` of a live text log, skipping malformed events."""
    # 30 minutes ago lies between the two interpretations of a local time that DST repeats.
    reference_time = int(time.time()) - 1800
    reference_date = datetime.fromtimestamp(reference_time, zone)
    timestamp_parser = TimestampParser(reference_date.year, zone=zone, previous_time=reference_time)
    timestamp_parser.advance_to_date(reference_date.month, reference_date.day)
    return TextLogReader(timestamp_parser, SkippedRecords()).parse_events_sequentially(
        _normalize_newlines(chunk).decode(errors="replace"), 1
    )


class EventLog:
    """Iterates over a complete log, yielding one `EventTable` per block."""

    def __init__(
        self,
        stream: BinaryIO,
        skipped: SkippedRecords,
        zone: tzinfo,
        modified_at: int,
        year: int | None = None,
    ) -> None:
        self._stream = stream
        reader_class, first_match = _detect_log_format(stream.read(FORMAT_DETECTION_BYTES)) or (
            TextLogReader,
            "",
        )
        timestamp_parser = TimestampParser(year or datetime.fromtimestamp(modified_at, zone).year, zone=zone)
        self.reader = reader_class(timestamp_parser, skipped)
        self.start_year: LogStartYear | None = None
        """The inferred year, or None if the first timestamp includes one. Iteration sets its `date_gaps`."""
        if "/" in first_match:
            timestamp_parser.is_log_reordered = is_reordered = cache(self._detect_reordered_logs)
            self.start_year = infer_start_year(
                (block for block, _ in self._iter_blocks()), year, modified_at, zone, is_reordered
            )
            timestamp_parser.year = self.start_year.number

    def __iter__(self) -> Iterator[EventTable]:
        for block, line in self._iter_blocks():
            yield self.reader.read_block(block, line)
        parser = self.reader.timestamp_parser
        if self.start_year and parser.gap_count:
            year_counter = YearCounter(self.start_year.number, is_log_reordered=parser.is_log_reordered)
            date_gaps = tuple(find_date_gaps(self._iter_blocks(), year_counter))
            self.start_year = replace(self.start_year, date_gaps=date_gaps)

    def _detect_reordered_logs(self) -> bool:
        """Scan the whole stream. This is slow, so it runs only on demand, in the middle of another pass."""
        position = self._stream.tell()
        is_reordered = detect_reordered_logs(block for block, _ in self._iter_blocks())
        self._stream.seek(position)
        return is_reordered

    def _iter_blocks(self) -> Iterator[tuple[bytes, int]]:
        """Yield `(block, first_line_number)` for each block of complete events, then the remainder."""
        self._stream.seek(0)
        buffer, line = b"", 1
        while data := self._stream.read(BLOCK_BYTES):
            if data.endswith(b"\r"):
                data += self._stream.read(1)
            buffer += _normalize_newlines(data)
            if len(buffer) < BLOCK_BYTES // 16:
                # The end of the stream. A small log is parsed as one block, which halves its fixed cost.
                break
            first_end, last_end = self.reader.find_event_boundaries(buffer)
            if (first_end or len(buffer)) > MAX_RECORD_BYTES:
                raise GridexError(f"line {line}: an event is over the limit of {MAX_RECORD_BYTES >> 20} MB")
            if last_end:
                block, buffer = buffer[:last_end], buffer[last_end:]
                yield block, line
                line += count_lines(block)
        if buffer:
            yield buffer, line


def _detect_log_format(head: bytes) -> tuple[type[EventLogReader], str] | None:
    """Return the reader whose pattern matches first in `head`, and the matched text."""
    if header := EVENT_HEADER_PATTERN.match(head[:100].decode("latin-1")):
        return TextLogReader, header[0]
    text, result = _normalize_newlines(head).decode(errors="replace"), None
    for reader_class, pattern in _PATTERNS_BY_READER.items():
        if match := pattern.search(text):
            # Later patterns, of which the header's is the slowest, need only search the preceding text.
            text, result = text[: match.start()], (reader_class, match[0])
    return result


def _normalize_newlines(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
