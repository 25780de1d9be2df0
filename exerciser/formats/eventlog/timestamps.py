"""Parse event timestamps, inferring a missing year or UTC offset from the order of events."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

TIMESTAMP_PATTERN = (
    r"((?:[0-9]{4}-[0-9]{2}-|[0-9]{2}/)[0-9]{2}[ T][0-9]{2}):([0-5][0-9]:[0-5][0-9])"
    r"(?:\.[0-9]+)?(Z|[+-][0-9]{2}:?[0-9]{2}|)"
)
"""Captures the date and hour, the `MM:SS` part, and the UTC offset."""

SECONDS_BY_MM_SS = {f"{second // 60:02}:{second % 60:02}": second for second in range(3600)}
PLACEHOLDER_LEAP_YEAR = 1904
VALID_YEARS = range(1970, 9000)

# Daemons on several hosts write to one log, so timestamps can decrease slightly.
_MAX_CLOCK_SKEW_SECONDS = 120
_MAX_DAYS_OUT_OF_ORDER = 31
_DAY_INDEXES_PER_YEAR = 12 * 31
_HOUR_CACHE_SIZE = 4096


class DstTransitionError(ValueError):
    """A daylight saving time transition occurs in this hour."""


@dataclass
class YearCounter:
    """Tracks the current year by detecting year rollovers in a sequence of dates."""

    year: int
    day_index: int | None = None
    is_log_reordered: Callable[[], bool] | None = None
    """Called when the date would advance by over half a year. If it returns true, the date goes back."""
    gap_count: int = 0
    """The number of dates that were over a month from the previous one, which makes their year ambiguous."""

    def advance_to_date(self, month: int, day: int) -> int:
        day_index = 31 * month + day
        days_back = 0 if self.day_index is None else self.day_index - day_index
        year_step = 0
        if days_back > _MAX_DAYS_OUT_OF_ORDER:
            year_step = 1
        elif days_back < 3 - _DAY_INDEXES_PER_YEAR:
            # An out-of-order event from the end of the previous year.
            year_step = -1
        days_forward = year_step * _DAY_INDEXES_PER_YEAR - days_back
        if days_forward > _DAY_INDEXES_PER_YEAR // 2 and self.is_log_reordered and self.is_log_reordered():
            year_step -= 1
        self.gap_count += abs(year_step * _DAY_INDEXES_PER_YEAR - days_back) > _MAX_DAYS_OUT_OF_ORDER
        self.year += year_step
        self.day_index = day_index
        return self.year


@dataclass
class TimestampParser(YearCounter):
    zone: tzinfo | None = None
    """Applies to timestamps without a UTC offset. None means the process's time zone."""
    previous_time: int = 0
    _cached_hour: tuple[str, str, tuple[int, int]] = ("", "", (0, 0))

    def parse_hour_start(self, hour: str, offset: str) -> tuple[int, int]:
        """Return `(time, raw_time)` for the start of `hour`."""
        if hour == self._cached_hour[0] and offset == self._cached_hour[1]:
            return self._cached_hour[2]
        self._cached_hour = TimestampParser._cached_hour
        start, raw_time = _parse_raw_hour(hour, offset)
        self.advance_to_date(start.month, start.day)
        if "/" not in hour:
            self.year = start.year
        self._cached_hour = (
            hour,
            offset,
            (_resolve_unambiguous_hour(hour, offset, self.year, self.zone), raw_time),
        )
        return self._cached_hour[2]

    def parse_timestamp(self, hour: str, minute_second: str, offset: str) -> tuple[int, int]:
        """Return `(time, raw_time)`. An hour that DST repeats has fold 0 until timestamps decrease."""
        seconds = SECONDS_BY_MM_SS[minute_second]
        try:
            start, raw_time = self.parse_hour_start(hour, offset)
            time = start + seconds
        except DstTransitionError:
            local_time = _localize_hour(hour, offset, self.year, self.zone) + timedelta(seconds=seconds)
            time, raw_time = int(local_time.timestamp()), _parse_raw_hour(hour, offset)[1]
            if time < self.previous_time - _MAX_CLOCK_SKEW_SECONDS:
                time = max(time, int(local_time.replace(fold=1).timestamp()))
        self.previous_time = time
        return time, raw_time + seconds


@lru_cache(maxsize=_HOUR_CACHE_SIZE)
def _resolve_unambiguous_hour(hour: str, offset: str, year: int, zone: tzinfo | None) -> int:
    start = _localize_hour(hour, offset, year, zone)
    first_second, last_second = start.timestamp(), start.replace(minute=59, second=59, fold=1).timestamp()
    if last_second - first_second != 3599 or first_second != start.replace(fold=1).timestamp():
        raise DstTransitionError
    return int(first_second)


def _localize_hour(hour: str, offset: str, year: int, zone: tzinfo | None) -> datetime:
    start, _ = _parse_raw_hour(hour, offset)
    return start.replace(year=year, tzinfo=start.tzinfo or zone)


@lru_cache(maxsize=_HOUR_CACHE_SIZE)
def _parse_raw_hour(hour: str, offset: str) -> tuple[datetime, int]:
    iso_hour = f"{PLACEHOLDER_LEAP_YEAR}-{hour.replace('/', '-')}" if "/" in hour else hour
    start = datetime.fromisoformat(f"{iso_hour}:00{offset}")
    if "/" not in hour and start.year not in VALID_YEARS:
        raise ValueError(f"year {start.year} is not in {VALID_YEARS}")
    return start, int(start.replace(tzinfo=start.tzinfo or UTC).timestamp())
