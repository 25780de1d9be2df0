"""Parse many small logs into one table. Regular text logs are joined and parsed with array operations."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import tzinfo
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from exerciser.core.arrays import IntArray, find_run_starts
from exerciser.core.errors import GridexError
from exerciser.formats.eventlog import BLOCK_BYTES, EventLog
from exerciser.formats.eventlog.table import TIME_COLUMN, EventTable
from exerciser.formats.eventlog.text import MIN_VECTORIZED_BYTES
from exerciser.formats.eventlog.timestamps import PLACEHOLDER_LEAP_YEAR, TimestampParser
from exerciser.formats.eventlog.vectorized import EVENT_TERMINATOR, parse_events_vectorized
from exerciser.formats.eventlog.years import LogStartYear, infer_start_year
from exerciser.formats.streams.limits import SkippedRecords

_SUBMIT_HEADER_PATTERN = re.compile(rb"000 \([-0-9.]+\) (?:[0-9]{4}-|(?P<yearless>[0-9]{2}/))")
# A log whose events are all this close to its first one, in a fixed year, has no year rollover.
_MAX_OFFSET_SECONDS = 14 * 24 * 3600


class SmallLog(NamedTuple):
    name: str
    content: bytes
    modified_at: int


class ParsedLog(NamedTuple):
    event_count: int
    skipped: SkippedRecords
    start_year: LogStartYear | None = None


@dataclass
class _FixedYearParser(TimestampParser):
    """Ignores the order of dates, which means nothing across joined logs."""

    fixed_year: int = PLACEHOLDER_LEAP_YEAR

    def advance_to_date(self, month: int, day: int) -> int:
        self.year = self.fixed_year
        return self.year


_ParsedLogs = tuple[list[ParsedLog | GridexError], EventTable, IntArray]


def parse_small_logs(logs: Sequence[SmallLog], zone: tzinfo, year: int | None) -> _ParsedLogs:
    """Return `(result per log, events, log index per event)`. A rejected log contributes no events."""
    results: list[ParsedLog | GridexError] = []
    tables, log_indices = [], []
    keyed_logs = ((_get_join_key(log, zone, year), log) for log in logs)
    for (is_joinable, start_year), grouped_logs in groupby(keyed_logs, itemgetter(0)):
        group = [log for _, log in grouped_logs]
        parts = (
            _parse_joinable_logs(group, start_year, zone, year)
            if is_joinable
            else (_parse_log(log, zone, year) for log in group)
        )
        for part_results, table, part_indices in parts:
            tables.append(table)
            log_indices.append(part_indices + len(results))
            results += part_results
    return results, EventTable.concatenate(tables), np.concatenate(log_indices)


def _get_join_key(log: SmallLog, zone: tzinfo, year: int | None) -> tuple[bool, LogStartYear | None]:
    """Return whether `log` can be joined with others, and its start year if its timestamps have none."""
    header = _SUBMIT_HEADER_PATTERN.match(log.content)
    if not header or not log.content.endswith(EVENT_TERMINATOR) or b"\r" in log.content:
        return False, None
    try:
        return True, infer_start_year([log.content], year, log.modified_at, zone) if header[
            "yearless"
        ] else None
    except GridexError:
        return False, None


def _parse_joinable_logs(
    logs: list[SmallLog], start_year: LogStartYear | None, zone: tzinfo, year: int | None
) -> Iterator[_ParsedLogs]:
    size = sum(len(log.content) for log in logs)
    if len(logs) == 1 or size < MIN_VECTORIZED_BYTES:
        yield from (_parse_log(log, zone, year) for log in logs)
        return
    if size <= BLOCK_BYTES:
        with suppress(ValueError):
            yield _parse_joined_logs(logs, start_year, zone)
            return
    # Bisect to bound the block size, or to isolate an irregular log.
    for half in (logs[: len(logs) // 2], logs[len(logs) // 2 :]):
        yield from _parse_joinable_logs(half, start_year, zone, year)


def _parse_joined_logs(logs: list[SmallLog], start_year: LogStartYear | None, zone: tzinfo) -> _ParsedLogs:
    """Raise ValueError if a log is irregular, or if it may need the year tracking of `TimestampParser`."""
    year = start_year.number if start_year else PLACEHOLDER_LEAP_YEAR
    table, is_counted = parse_events_vectorized(
        b"".join(log.content for log in logs), _FixedYearParser(year, zone=zone, fixed_year=year)
    )
    event_counts = [log.content.count(EVENT_TERMINATOR) for log in logs]
    log_indices = np.repeat(np.arange(len(logs)), event_counts)[is_counted]
    times = table.rows[:, TIME_COLUMN]
    offsets = times - times[find_run_starts(log_indices[:, None])][log_indices]
    if (abs(offsets).max() if start_year else -offsets.min()) > _MAX_OFFSET_SECONDS:
        raise ValueError("a log may have a year rollover")
    return [ParsedLog(count, SkippedRecords(), start_year) for count in event_counts], table, log_indices


def _parse_log(log: SmallLog, zone: tzinfo, year: int | None) -> _ParsedLogs:
    skipped = SkippedRecords()
    try:
        event_log = EventLog(io.BytesIO(log.content), skipped, zone, log.modified_at, year)
        first_block, *other_blocks = event_log
        skipped.check_majority_accepted(event_log.reader.event_count)
    except GridexError as error:
        return [error], EventTable.from_events([]), np.zeros(0, np.int64)
    table = EventTable.concatenate([first_block, *other_blocks]) if other_blocks else first_block
    result = ParsedLog(event_log.reader.event_count, skipped, event_log.start_year)
    return [result], table, np.zeros(len(table), np.int64)
