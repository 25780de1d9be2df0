"""Detect outages in event logs. Outages are per site, and their events may span several logs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import compress, pairwise

import numpy as np
from django.db.models import F

from exerciser.core import db
from exerciser.core.arrays import BoolArray, IntArray, factorize_values, find_run_starts
from exerciser.formats.eventlog import events as codes
from exerciser.formats.eventlog.table import PAYLOAD_COLUMN, TIME_COLUMN, EventTable
from exerciser.ingest.eventlog.site_mapping import SiteMappings
from exerciser.jobs import accounting
from exerciser.jobs.rollups.batch import DeltaBatch, create_outage_failure
from exerciser.jobs.rollups.compaction import compact_rollups
from exerciser.models.jobs import EVENT_LOG_SOURCE, ResourceStatusEvents

# Status events are timed in fractions of a second, to preserve their order within one second.
TICKS_PER_SECOND = 1024
UNBOUNDED_TICK_RANGE = (-(2**62), 2**62)

_TICK_DTYPE = np.dtype("<i8")
_COLUMNS = {
    "source": "int8", "site_id": "int8", "first_tick": "int8", "last_tick": "int8",
    "up_ticks": "bytea", "is_outage_start": "bool",
}  # fmt: skip
_DOWN_EVENTS_SQL = "FROM exerciser_resourcestatusevents WHERE site_id = site AND up_ticks IS NULL"
# Status events from the last down event before a tick range to the first down event after it.
_SURROUNDING_EVENTS_SQL = f"""
    SELECT site, id, status_event.first_tick, up_ticks, is_outage_start
    FROM unnest(%s::bigint[], %s::bigint[], %s::bigint[]) AS tick_range (site, since, until),
    LATERAL (SELECT coalesce((SELECT max(last_tick) {_DOWN_EVENTS_SQL} AND last_tick < since), since) AS low,
                    coalesce((SELECT min(last_tick) {_DOWN_EVENTS_SQL} AND last_tick > until), until) AS high
             OFFSET 0) AS bounds,
    LATERAL (SELECT * FROM exerciser_resourcestatusevents
             WHERE site_id = site AND last_tick >= low AND first_tick <= high) AS status_event
    WHERE EXISTS (SELECT {_DOWN_EVENTS_SQL} AND last_tick >= since)
    ORDER BY status_event.first_tick, id
"""


class ResourceStatusWriter:
    """Stores resource up and down events, and counts the outages on `finish`."""

    def __init__(self, mappings: SiteMappings) -> None:
        self._tick_ranges: dict[int, tuple[int, int]] = {}
        self._mappings = mappings

    def save(self, table: EventTable, sources: IntArray, is_file_start: bool = True) -> None:
        """`sources` has the ingest id of each event. `is_file_start` is false for a file's later batches."""
        [indices] = np.nonzero(table.has_code(*codes.CODES_WITH_RESOURCE))
        if not len(indices):
            return
        name_codes, names = factorize_values([name for _, name, _ in table.payloads])
        keys = np.column_stack([name_codes[table.rows[indices, PAYLOAD_COLUMN]], sources[indices]])
        order = np.lexsort(keys.T)
        indices, keys = indices[order], keys[order]
        is_down, is_new_key = table.has_code(*accounting.RESOURCE_DOWN_CODES)[indices], find_run_starts(keys)
        is_continued = _find_continued_events(table, sources)[indices] & is_file_start
        ticks = _assign_ticks(table.rows[indices, TIME_COLUMN], is_down, is_new_key, is_continued).tolist()
        pairs = [(source, names[name_index]) for name_index, source in keys[is_new_key].tolist()]
        self._mappings.add_names(pairs)
        bounds, down_flags = [*np.flatnonzero(is_new_key).tolist(), len(ticks)], is_down.tolist()
        rows = [
            row
            for (source, name), (start, stop) in zip(pairs, pairwise(bounds), strict=True)
            for row in self._build_rows(source, name, ticks[start:stop], down_flags[start:stop])
        ]
        db.copy_rows("exerciser_resourcestatusevents", _COLUMNS, rows)

    def finish(self) -> None:
        recount_outages(self._tick_ranges)

    def _build_rows(
        self, source: int, name: str, ticks: list[int], down_flags: list[bool]
    ) -> Iterator[tuple[object, ...]]:
        site_id = self._mappings.find_site_id(name, [source]) or 0
        since, until = self._tick_ranges.get(site_id, UNBOUNDED_TICK_RANGE[::-1])
        self._tick_ranges[site_id] = min(since, *ticks), max(until, *ticks)
        for tick in sorted(set(compress(ticks, down_flags))):
            yield source, site_id, tick, tick, None, False
        if up_ticks := sorted(tick for tick, is_down in zip(ticks, down_flags, strict=True) if not is_down):
            yield source, site_id, up_ticks[0], up_ticks[-1], np.array(up_ticks, _TICK_DTYPE).tobytes(), False


def _find_continued_events(table: EventTable, sources: IntArray) -> BoolArray:
    """Return a mask of the events in the first second of a log that starts in the middle of a job."""
    is_start = find_run_starts(sources[:, None])
    first_indices = np.flatnonzero(is_start)[np.cumsum(is_start) - 1]
    times = table.rows[:, TIME_COLUMN]
    mask: BoolArray = (times == times[first_indices]) & ~table.has_code(codes.SUBMIT)[first_indices]
    return mask


def _assign_ticks(
    time: IntArray, is_down: BoolArray, is_new_key: BoolArray, is_continued: BoolArray
) -> IntArray:
    """Convert `time` to ticks. Within one second of one key, each up/down transition adds one tick."""
    is_new_second = is_new_key | find_run_starts(time[:, None])
    changes = np.cumsum(find_run_starts(is_down[:, None].view(np.uint8)))
    offsets = changes - np.maximum.accumulate(changes * is_new_second)
    # A rotated log's first second continues the previous log's last one, so it has the final state.
    has_transition = (
        np.maximum.reduceat(offsets, np.flatnonzero(is_new_second))[np.cumsum(is_new_second) - 1] > 0
    )
    offsets[is_continued & ~has_transition] = TICKS_PER_SECOND - 1
    ticks: IntArray = time * TICKS_PER_SECOND + np.minimum(offsets, TICKS_PER_SECOND - 1)
    return ticks


def delete_status_events(source: int) -> None:
    """Delete the status events of ingest `source`, and recount the outages of their sites."""
    status_events = ResourceStatusEvents.objects.filter(source=source)
    site_ids = set(status_events.values_list("site", flat=True))
    batch = DeltaBatch(EVENT_LOG_SOURCE)
    for site_id, tick in status_events.filter(is_outage_start=True).values_list("site", "first_tick"):
        batch.add_failure(site_id, create_outage_failure(tick // TICKS_PER_SECOND), -1)
    compact_rollups(EVENT_LOG_SOURCE, batch.save())
    status_events.delete()
    recount_outages(dict.fromkeys(site_ids, UNBOUNDED_TICK_RANGE))


def recount_outages(tick_ranges: Mapping[int, tuple[int, int]]) -> None:
    """Recompute `is_outage_start` and the error counters within `tick_ranges`, keyed by site id."""
    if not tick_ranges:
        return
    down_events, packed_up_ticks = defaultdict(list), defaultdict(list)
    rows = db.fetch_rows(
        _SURROUNDING_EVENTS_SQL, [list(tick_ranges), *map(list, zip(*tick_ranges.values(), strict=True))]
    )
    for site_id, event_id, tick, packed, is_outage_start in rows:
        if packed is None:
            down_events[site_id].append((event_id, tick, is_outage_start))
        else:
            packed_up_ticks[site_id].append(packed)
    batch = DeltaBatch(EVENT_LOG_SOURCE)
    toggled_ids = []
    for site_id, events in down_events.items():
        up_ticks = np.sort(np.frombuffer(b"".join(packed_up_ticks[site_id]), _TICK_DTYPE))
        preceding_up_counts = np.searchsorted(up_ticks, [tick for _, tick, _ in events])
        outage_starts = np.diff(preceding_up_counts, prepend=-1) > 0
        for (event_id, tick, was_outage_start), is_outage_start in zip(
            events, outage_starts.tolist(), strict=True
        ):
            if is_outage_start != was_outage_start and tick >= tick_ranges[site_id][0]:
                batch.add_failure(
                    site_id,
                    create_outage_failure(tick // TICKS_PER_SECOND),
                    is_outage_start - was_outage_start,
                )
                toggled_ids.append(event_id)
    ResourceStatusEvents.objects.filter(pk__in=toggled_ids).update(is_outage_start=~F("is_outage_start"))
    compact_rollups(EVENT_LOG_SOURCE, batch.save())
