"""Timestamps, durations and periods. Timestamps are Unix seconds; day boundaries use `TIME_ZONE`."""

import re
import time
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from zoneinfo import ZoneInfo

from django.conf import settings

from exerciser.core.errors import GridexError

MINUTE = 60
QUARTER_HOUR = 900
HOUR = 3600
DAY = 86400
NAMED_RANGES = {"hour": HOUR, "day": DAY, "week": 7 * DAY, "month": 30 * DAY, "year": 365 * DAY}

_UNIT_SECONDS = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY, "y": 365 * DAY}
_DURATION_PATTERN = re.compile(r"([0-9]{1,12}) ?([smhdwy])")
# Years 1 to 9999, less a margin in which day arithmetic would overflow.
_MIN_TIMESTAMP, _MAX_TIMESTAMP = -62135596800 + 400 * DAY, 253402300800 - 400 * DAY


@dataclass(frozen=True)
class Period:
    """The half-open interval `[since, until)`."""

    since: int
    until: int

    @property
    def seconds(self) -> int:
        return self.until - self.since

    @property
    def first_day(self) -> date:
        return to_local_datetime(self.since).date()

    @property
    def last_day(self) -> date:
        """The day of the last second in the period."""
        return to_local_datetime(max(self.since, self.until - 1)).date()


def get_current_timestamp() -> int:
    return int(time.time())


def get_time_zone() -> ZoneInfo:
    return ZoneInfo(settings.TIME_ZONE)


def to_local_datetime(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, get_time_zone())


def format_iso_timestamp(timestamp: float) -> str:
    return to_local_datetime(timestamp).isoformat(timespec="seconds")


def get_day_start(day: date) -> int:
    return int(datetime(day.year, day.month, day.day, tzinfo=get_time_zone()).timestamp())


def is_day_start(timestamp: int) -> bool:
    return timestamp == get_day_start(to_local_datetime(timestamp).date())


def get_trailing_period(seconds: int) -> Period:
    """Return the period of length `seconds` that ends with the current second, inclusive."""
    until = get_current_timestamp() + 1
    return Period(until - seconds, until)


def format_duration(seconds: float) -> str:
    """Format `seconds` with a unit, such as "5 minutes"."""
    for unit_seconds, unit in ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")):
        if seconds >= 2 * unit_seconds or seconds == unit_seconds:
            return f"{seconds / unit_seconds:,.0f} {unit}{'s' if seconds > unit_seconds else ''}"
    return "1 second" if round(seconds) == 1 else f"{seconds:.0f} seconds"


def parse_duration(text: str, parameter: str) -> int:
    if not (match := _DURATION_PATTERN.fullmatch(text.strip())):
        raise GridexError(f"{parameter}: {text!r} is not a span such as 90m or 7d")
    return int(match[1]) * _UNIT_SECONDS[match[2]]


def parse_timestamp(text: str, parameter: str, default_zone: tzinfo | None = None) -> int:
    """Parse an ISO 8601 date or date-time, or a duration before now. Errors name `parameter`."""
    text = text.strip()
    if _DURATION_PATTERN.fullmatch(text):
        return max(get_current_timestamp() - parse_duration(text, parameter), _MIN_TIMESTAMP)
    try:
        # URL decoding turns the unescaped "+" of a UTC offset into a space.
        parsed = datetime.fromisoformat(re.sub(r"(T[\d:.]+) (?=\d\d:?\d\d$)", r"\1+", text))
    except ValueError:
        raise GridexError(
            f"{parameter}: {text!r} is not a time such as 2027-01-04, 2027-01-04T09:30 or 7d"
        ) from None
    parsed = parsed.replace(tzinfo=parsed.tzinfo or default_zone or get_time_zone())
    return min(max(int(parsed.timestamp()), _MIN_TIMESTAMP), _MAX_TIMESTAMP)


def parse_period(since: str | None, until: str | None, range_name: str | None, default: str) -> Period:
    """Parse a requested period. Without `since`, its length is that of `range_name`, or else `default`."""
    if (length := NAMED_RANGES.get(range_name or default)) is None:
        raise GridexError(f"range: {range_name!r} is not one of {', '.join(NAMED_RANGES)}")
    end = parse_timestamp(until, "until") if until else get_current_timestamp() + 1
    start = parse_timestamp(since, "since") if since else max(end - length, _MIN_TIMESTAMP)
    if start >= end:
        raise GridexError(
            f"since: {format_iso_timestamp(start)} is not before until, {format_iso_timestamp(end)}"
        )
    return Period(start, end)


def floor_timestamp(timestamp: int, step: int = QUARTER_HOUR) -> int:
    return timestamp - timestamp % step


def ceil_timestamp(timestamp: int, step: int = QUARTER_HOUR) -> int:
    return floor_timestamp(timestamp + step - 1, step)
