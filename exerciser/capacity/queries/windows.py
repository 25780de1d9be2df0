"""Split a period, for each of many series, into the parts that each kind of stored row covers exactly."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby, product
from operator import attrgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo

from django.conf import settings

from exerciser.capacity.storage.days import expand_to_days
from exerciser.capacity.storage.series import get_readable_end
from exerciser.core.db import format_array_literal
from exerciser.core.periods import Period, ceil_timestamp, floor_timestamp
from exerciser.models.capacity import SPAN_SECONDS, CapacitySeries

WINDOWS_SQL = """unnest(%(index)s::int8[], %(series)s::int8[], %(since)s::int8[], %(until)s::int8[])
                 AS selected (index, id, since, until)"""
IN_WINDOW_SQL = "series_id = selected.id AND day_start >= since AND day_start < until"


class Window(NamedTuple):
    series_index: int
    period: Period


class WindowPlan:
    """Whole `days`, then whole `quarters`, and the indices of the series that need `samples` for the rest."""

    def __init__(self, series_list: Sequence[CapacitySeries], period: Period, now: int) -> None:
        self.days: list[Window] = []
        self.quarters: list[Window] = []
        self.samples: dict[Period, list[int]] = defaultdict(list)
        indices_by_state = defaultdict(list)
        for index, series in enumerate(series_list):
            until = min(period.until, get_readable_end(series, now))
            indices_by_state[until, series.rolled_until, series.zone].append(index)
        for (until, rolled_until, zone), indices in indices_by_state.items():
            readable = Period(period.since, until)
            rolled, days = _find_stored_parts(readable, rolled_until, zone)
            self.days += [Window(index, days) for index in indices if days.seconds]
            self.quarters += [
                Window(index, part) for part in _subtract_period(rolled, days) for index in indices
            ]
            for part, index in product(_subtract_period(readable, rolled), indices):
                if part.since < series_list[index].until and part.until > series_list[index].since:
                    self.samples[part].append(index)


def _find_stored_parts(period: Period, rolled_until: int, zone: str) -> tuple[Period, Period]:
    """Return the whole quarter hours of `period` that are rolled up, and the whole days among them."""
    rolled = Period(ceil_timestamp(period.since), min(floor_timestamp(period.until), rolled_until))
    if rolled.seconds <= 0:
        rolled = Period(period.since, period.since)
    # The last stored day ends at `rolled_until`, so it is whole if the period includes that time.
    days = Period(
        get_day_period(rolled.since - 1, zone).until,
        rolled.until if rolled.until == rolled_until else get_day_period(rolled.until, zone).since,
    )
    return rolled, days if days.seconds > 0 and zone == settings.TIME_ZONE else Period(
        rolled.since, rolled.since
    )


@lru_cache
def get_day_period(timestamp: int, zone_name: str) -> Period:
    return expand_to_days(Period(timestamp, timestamp + 1), ZoneInfo(zone_name))


def _subtract_period(period: Period, inner: Period) -> list[Period]:
    parts = Period(period.since, inner.since), Period(inner.until, period.until)
    return [part for part in parts if part.seconds > 0]


def split_spans(windows: list[Window]) -> tuple[list[Window], list[Window]]:
    """Return the whole spans of ProjectSpanUsage in `windows`, and the rest."""
    spans, rest = [], []
    for period, group in groupby(windows, attrgetter("period")):
        indices = [window.series_index for window in group]
        since = min(ceil_timestamp(period.since, SPAN_SECONDS), period.until)
        inner = Period(since, max(since, floor_timestamp(period.until, SPAN_SECONDS)))
        spans += [Window(index, inner) for index in indices if inner.seconds]
        rest += [Window(index, part) for part in _subtract_period(period, inner) for index in indices]
    return spans, rest


def build_window_parameters(
    series_list: Sequence[CapacitySeries], windows: list[Window], indices: Iterable[int]
) -> dict[str, str]:
    """Return the parameters of WINDOWS_SQL. `indices` has the value of its `index` for each window."""
    return {
        "index": format_array_literal(indices),
        "series": format_array_literal(series_list[index].id for index, _ in windows),
        "since": format_array_literal(period.since for _, period in windows),
        "until": format_array_literal(period.until for _, period in windows),
    }
