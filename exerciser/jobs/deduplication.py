"""Deduplicate a job's events by code, raw timestamp, payload and occurrence number."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from exerciser.formats.eventlog.events import JobEvent


def find_new_events(known_events: Sequence[JobEvent], incoming_events: Sequence[JobEvent]) -> list[JobEvent]:
    known_keys = index_events_by_key(known_events)
    return [
        incoming_events[index]
        for key, index in index_events_by_key(incoming_events).items()
        if key not in known_keys
    ]


def index_events_by_key(events: Sequence[JobEvent]) -> dict[tuple[object, ...], int]:
    occurrences: Counter[tuple[object, ...]] = Counter()
    indices_by_key: dict[tuple[object, ...], int] = {}
    for index, (_, code, _, raw_time, text, number) in enumerate(events):
        key = (code, raw_time, text, number)
        occurrences[key] += 1
        indices_by_key[*key, occurrences[key]] = index
    return indices_by_key


def diff_multisets[Item: Hashable](before: Iterable[Item], after: Iterable[Item]) -> list[tuple[Item, int]]:
    """Return `(item, -1)` for each item removed from `before`, and `(item, 1)` for each added in `after`."""
    old, new = Counter(before), Counter(after)
    return [(item, sign) for items, sign in ((old - new, -1), (new - old, 1)) for item in items.elements()]
