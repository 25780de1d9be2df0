"""Parse a well-formed block of a text log with array operations, much faster than event by event.

Headers with the same layout are parsed together. Bodies are reduced to their relevant lines, which makes
most of them identical, and `parse_event_body` runs once per unique body. Irregular input raises
ValueError.
"""

import re
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from exerciser.core.arrays import BoolArray, IntArray, factorize_values, find_run_starts
from exerciser.formats.eventlog import events
from exerciser.formats.eventlog.bodies import parse_event_body
from exerciser.formats.eventlog.table import EventPayload, EventTable
from exerciser.formats.eventlog.timestamps import TIMESTAMP_PATTERN, TimestampParser

ByteArray = NDArray[np.uint8]

EVENT_TERMINATOR = b"\n...\n"
EVENT_HEADER_PATTERN = re.compile(
    rf"([0-9]{{3}}) \(((?:-?[0-9]{{1,10}}\.){{2}}-?[0-9]{{1,10}})\) {TIMESTAMP_PATTERN}(?![^ \n])"
)

_MAX_HEADER_WIDTH = 80
_HOUR_WIDTH, _OFFSET_WIDTH = len("2026-01-01 00"), len("+00:00")
_MAX_HEADER_LAYOUTS = 32
_ASCII_ZERO = np.uint8(ord("0"))

# Number of leading lines to parse, by event code; 0 if the code alone is sufficient.
_LINE_COUNTS_BY_CODE = np.zeros(len(events.KNOWN_CODES), np.int64)
_LINE_COUNTS_BY_CODE[list(events.CODES_WITH_RESOURCE | {events.TERMINATED})] = 2
_LINE_COUNTS_BY_CODE[[events.SUBMIT, events.EXECUTABLE_ERROR]] = 1
_LINE_COUNTS_BY_CODE[list(events.CODES_WITH_REASON)] = 2**20
_IS_COUNTED = np.isin(events.KNOWN_CODES, list(events.COUNTED_CODES))
# Prefixes of other relevant lines: a job ad's trigger and sites (case-insensitive), and the gridex tag.
_AD_ATTRIBUTE_PREFIXES = np.frombuffer(b"trig" b"glid" b"job\x7f" b"jobg" b"matc" b"mach", "<u4")  # fmt: skip
_LOWERCASE_MASK = 0x20202020
_TAG_LINE_PREFIX = np.frombuffer(f"    {events.TAG_PREFIX}".encode()[:8], "<u8")[0]
_TERMINATOR_LINE = np.frombuffer(EVENT_TERMINATOR[1:], "<u4")[0]


def parse_events_vectorized(block: bytes, timestamp_parser: TimestampParser) -> tuple[EventTable, BoolArray]:
    """Return the table of counted events and a mask that selects them from all events."""
    if not block.endswith(EVENT_TERMINATOR):
        raise ValueError("the block does not end with an event terminator")
    data = _pad_block(block)
    line_offsets = np.append(0, np.flatnonzero(data == ord("\n")) + 1)
    # The first eight bytes of each line.
    line_prefixes = np.ndarray(len(block), "<u8", data, strides=(1,))[line_offsets[:-1]]
    terminator_lines = np.flatnonzero(line_prefixes.astype("<u4") == _TERMINATOR_LINE)
    header_lines = np.append(0, terminator_lines[:-1] + 1)
    if len(_find_timestamp_offsets(data)) != len(header_lines):
        raise ValueError("the header count differs from the terminator count")
    numbers, hours = _parse_event_headers(
        sliding_window_view(data, _MAX_HEADER_WIDTH)[line_offsets[header_lines]]
    )
    codes, *job_id_parts, seconds, header_ends = numbers
    if codes.max() not in events.KNOWN_CODES:
        raise ValueError("an event code is not in KNOWN_CODES")
    times, raw_times = _parse_hour_starts(hours, timestamp_parser) + seconds
    timestamp_parser.previous_time = int(times[-1])

    is_relevant = _select_relevant_lines(codes, header_lines, terminator_lines, line_prefixes)
    starts, stops = line_offsets[:-1].copy(), line_offsets[1:]
    starts[header_lines] = np.where(
        _LINE_COUNTS_BY_CODE[codes] > 0, starts[header_lines] + header_ends, stops[header_lines] - 1
    )
    counted_indexes = np.flatnonzero(_IS_COUNTED[codes])
    bodies = _join_byte_ranges(block, starts[is_relevant], stops[is_relevant]).split(EVENT_TERMINATOR)[:-1]
    payload_indexes, unique_bodies = factorize_values(
        zip(codes[counted_indexes].tolist(), bodies, strict=True)
    )
    payloads = [_parse_event_payload(code, body) for code, body in unique_bodies]
    rows = np.column_stack(
        [*(column[counted_indexes] for column in (*job_id_parts, times, raw_times)), payload_indexes]
    )
    has_payload = np.array([payload is not None for payload in payloads], bool)[payload_indexes]
    is_counted = np.zeros(len(codes), bool)
    is_counted[counted_indexes[has_payload]] = True
    return EventTable(
        rows[has_payload], [payload or (events.JOB_AD, "", 0) for payload in payloads]
    ), is_counted


def _pad_block(block: bytes) -> ByteArray:
    return np.frombuffer(block + bytes(_MAX_HEADER_WIDTH), np.uint8)


def _find_timestamp_offsets(data: ByteArray) -> IntArray:
    """Return the offset after every `<digit>) ` that precedes a digit, including mid-line matches."""
    ends = np.flatnonzero(data == ord(")"))
    between_digits = (data[ends - 1] - _ASCII_ZERO < 10) & (data[ends + 2] - _ASCII_ZERO < 10)
    starts: IntArray = ends[between_digits & (data[ends + 1] == ord(" "))] + 2
    return starts


def _parse_event_headers(headers: ByteArray) -> tuple[IntArray, ByteArray]:
    """Return the numeric header fields, and each header's raw hour and UTC offset.

    The numeric rows are code, cluster, proc, subproc, seconds into the hour, and header length.
    """
    numbers = np.empty((6, len(headers)), np.int64)
    hours = np.zeros((len(headers), _HOUR_WIDTH + _OFFSET_WIDTH), np.uint8)
    layouts = headers - (headers - _ASCII_ZERO) * (headers - _ASCII_ZERO < 10)
    is_unparsed = np.ones(len(headers), bool)
    for _ in range(_MAX_HEADER_LAYOUTS):
        layout = layouts[is_unparsed.argmax()].tobytes()
        match = EVENT_HEADER_PATTERN.match(layout.decode("latin-1"))
        if not match or match.end() == _MAX_HEADER_WIDTH:
            raise ValueError("an event has no header")
        width = match.end() + 1
        row_indexes = np.flatnonzero(layouts[:, :width].view(f"V{width}").ravel() == np.void(layout[:width]))
        rows = headers[row_indexes]
        numbers[:-1, row_indexes] = (
            _compute_digit_weights(match[0]) @ (rows[:, : match.end()] - _ASCII_ZERO).T
        )
        numbers[-1, row_indexes] = match.end()
        hours[row_indexes, : len(match[3])] = rows[:, slice(*match.span(3))]
        hours[row_indexes, _HOUR_WIDTH : _HOUR_WIDTH + len(match[5])] = rows[:, slice(*match.span(5))]
        if rows[:, [match.start(4), match.start(4) + 3]].max() > ord("5"):
            raise ValueError("a minute or a second is out of range")
        is_unparsed[row_indexes] = False
        if not is_unparsed.any():
            return numbers, hours
    raise ValueError("the headers have too many layouts")


@lru_cache(maxsize=256)
def _compute_digit_weights(layout: str) -> IntArray:
    """Return each digit's weight in the code, cluster, proc, subproc and seconds of a header `layout`."""
    weights = np.zeros((5, len(layout)), np.int64)
    for row, number in zip(weights[:4], re.finditer("(-?)(0+)", layout), strict=False):
        row[slice(*number.span(2))] = (-1 if number[1] else 1) * 10 ** np.arange(len(number[2]))[::-1]
    minute = layout.index(":") + 1
    weights[4, minute : minute + 5] = 600, 60, 0, 10, 1
    return weights


def _parse_hour_starts(hours: ByteArray, timestamp_parser: TimestampParser) -> IntArray:
    is_new = find_run_starts(hours)
    hour_texts = (row.tobytes().decode() for row in hours[is_new])
    starts = [
        timestamp_parser.parse_hour_start(text[:_HOUR_WIDTH].rstrip("\0"), text[_HOUR_WIDTH:].rstrip("\0"))
        for text in hour_texts
    ]
    return np.array(starts, np.int64).T[:, np.cumsum(is_new) - 1]


def _select_relevant_lines(
    codes: IntArray, header_lines: IntArray, terminator_lines: IntArray, line_prefixes: NDArray[np.uint64]
) -> BoolArray:
    """Return a mask of the lines to parse, which includes each counted event's header and terminator."""
    line_counts = terminator_lines - header_lines + 1
    is_relevant: BoolArray = np.arange(len(line_prefixes)) < np.repeat(
        header_lines + _LINE_COUNTS_BY_CODE[codes], line_counts
    )
    is_relevant[header_lines] = is_relevant[terminator_lines] = _IS_COUNTED[codes]
    is_relevant |= (line_prefixes == _TAG_LINE_PREFIX) & np.repeat(codes == events.SUBMIT, line_counts)
    if (is_ad := codes == events.JOB_AD).any():
        is_indented = line_prefixes.astype(np.uint8) <= ord(" ")
        is_candidate = (
            np.isin(line_prefixes.astype("<u4") | _LOWERCASE_MASK, _AD_ATTRIBUTE_PREFIXES) | is_indented
        )
        is_relevant |= is_candidate & np.repeat(is_ad, line_counts)
    return is_relevant


def _join_byte_ranges(block: bytes, starts: IntArray, stops: IntArray) -> bytes:
    gaps = np.flatnonzero(starts[1:] != stops[:-1])
    starts, stops = np.append(starts[:1], starts[gaps + 1]), np.append(stops[gaps], stops[-1:])
    return b"".join([block[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)])


def _parse_event_payload(code: int, body: bytes) -> EventPayload | None:
    details = parse_event_body(code, body.decode(errors="replace"))
    return details and (code, *details)
