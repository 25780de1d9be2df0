"""Infer the start year of a log whose timestamps have no year."""

import re
from calendar import isleap
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from exerciser.core.errors import GridexError
from exerciser.formats.eventlog.timestamps import PLACEHOLDER_LEAP_YEAR, VALID_YEARS, YearCounter

_DATE_PATTERN = rb"(19[7-9][0-9]|2[0-9]{3})-(0[1-9]|1[0-2])-([0-3][0-9])"
# The first 14 bytes of a header's timestamp, which is the length of one without a year.
_TIMESTAMP_PATTERN = re.compile(rb"\) (?<=[0-9]\) )([0-9].{13})", re.DOTALL)
_YEARLESS_HEADER_PATTERN = re.compile(rb"(?m)^([0-9]{3}) \(([0-9]{1,10})\.[-0-9.]+\) ([0-9]{2})/([0-9]{2}) ")
_HEADER_DATE_PATTERN = re.compile(
    rb"(?m)^[0-9]{3} \([-0-9.]+\) (?:([0-9]{4})-)?(0[1-9]|1[0-2])[-/](0[1-9]|[12][0-9]|3[01])[ T]"
)
_EVENT_TIME_PREFIX = b'EventTime = "'
_DATE_PATTERNS_BY_ORIGIN = {
    "its job ad events": re.compile(_EVENT_TIME_PREFIX + _DATE_PATTERN),
    "its later events": re.compile(rb"\.000\) " + _DATE_PATTERN),
}
# The log may be from another time zone, and UTC offsets differ by up to 26 hours.
_MTIME_TOLERANCE_SECONDS = 26 * 3600


class DateGap(NamedTuple):
    """An event without a year that is over a month from the previous event."""

    line: int
    year: int


@dataclass(frozen=True)
class LogStartYear:
    number: int
    origin: str
    date_gaps: tuple[DateGap, ...] = ()


@dataclass
class _YearEstimator:
    """Collects constraints on the start year. Years are offsets from the first event's year."""

    year_counter: YearCounter
    leap_year_offsets: set[int] = field(default_factory=set)
    latest_timestamp: tuple[int, str] = (0, "01/01 00:00:00")

    def add_timestamps(self, timestamps: list[bytes]) -> None:
        for _, day_timestamps in groupby(timestamps, itemgetter(slice(5))):
            with suppress(ValueError):
                timestamp = max(day_timestamps).decode("ascii")
                parsed = datetime.fromisoformat(f"{PLACEHOLDER_LEAP_YEAR}-{timestamp.replace('/', '-')}")
                year_offset = self.year_counter.advance_to_date(parsed.month, parsed.day)
                self.latest_timestamp = max(self.latest_timestamp, (year_offset, timestamp))
                if timestamp.startswith("02/29"):
                    self.leap_year_offsets.add(year_offset)

    def is_valid_start_year(self, first_year: int) -> bool:
        return all(isleap(first_year + year_offset) for year_offset in self.leap_year_offsets)

    def infer_year_from_mtime(self, modified_at: int, zone: tzinfo) -> int:
        year_offset, timestamp = self.latest_timestamp
        max_datetime = datetime.fromtimestamp(modified_at + _MTIME_TOLERANCE_SECONDS, zone)
        year = max_datetime.year - year_offset - (timestamp > f"{max_datetime:%m/%d %H:%M:%S}")
        return max(next(filter(self.is_valid_start_year, range(year, year - 8, -1)), year), VALID_YEARS[0])


def detect_reordered_logs(blocks: Iterable[bytes]) -> bool:
    """Return whether `blocks` are logs that were concatenated out of order, and not one log with a long gap.

    A schedd's cluster ids increase, so the first job that is submitted after a real gap has a new id.
    """
    max_cluster, max_cluster_before_gap = 0, -1

    def record_gap() -> bool:
        nonlocal max_cluster_before_gap
        max_cluster_before_gap = max_cluster
        return False

    year_counter = YearCounter(0, is_log_reordered=record_gap)
    for block in blocks:
        for code, cluster, month, day in _YEARLESS_HEADER_PATTERN.findall(block):
            year_counter.advance_to_date(int(month), int(day))
            if code == b"000":
                if int(cluster) <= max_cluster_before_gap:
                    return True
                max_cluster_before_gap = -1
            max_cluster = max(max_cluster, int(cluster))
    return False


def find_date_gaps(blocks: Iterable[tuple[bytes, int]], year_counter: YearCounter) -> Iterator[DateGap]:
    """Scan `blocks`, which are pairs of a block and its first line number."""
    for block, line in blocks:
        offset = 0
        for (year, month, day), headers in groupby(_HEADER_DATE_PATTERN.finditer(block), re.Match.groups):
            gap_count = year_counter.gap_count
            year_counter.advance_to_date(int(month), int(day))
            if year:
                year_counter.year = int(year)
            elif year_counter.gap_count > gap_count:
                start = next(headers).start()
                line, offset = line + block.count(b"\n", offset, start), start
                yield DateGap(line, year_counter.year)


def infer_start_year(
    blocks: Iterable[bytes],
    explicit_year: int | None,
    modified_at: int,
    zone: tzinfo,
    is_log_reordered: Callable[[], bool] | None = None,
) -> LogStartYear:
    estimator = _YearEstimator(YearCounter(0, is_log_reordered=is_log_reordered))
    for block in blocks:
        timestamps = _TIMESTAMP_PATTERN.findall(block)
        if not explicit_year and (_EVENT_TIME_PREFIX in block or b"-" in b"".join(timestamps)):
            for origin, pattern in _DATE_PATTERNS_BY_ORIGIN.items():
                if match := pattern.search(block):
                    estimator.add_timestamps(_TIMESTAMP_PATTERN.findall(block, 0, match.start()))
                    year, month, day = map(int, match.groups())
                    return LogStartYear(year - estimator.year_counter.advance_to_date(month, day), origin)
        estimator.add_timestamps(timestamps)
    if not explicit_year:
        return LogStartYear(
            estimator.infer_year_from_mtime(modified_at, zone), "the file's modification time"
        )
    if not estimator.is_valid_start_year(explicit_year):
        raise GridexError(
            f"the log has events on 29 February, so it cannot start in {explicit_year} (--year)"
        )
    return LogStartYear(explicit_year, "--year")
