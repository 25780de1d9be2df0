"""Group dumps into snapshots, and decide which earlier snapshot of the same pool each one replaces.

Dumps are processed by time, so the result does not depend on the order of the ingests. The only state is
each pool's latest snapshot, so processing can resume at any time.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from exerciser.capacity.sampling.dump_records import DumpHeader, load_ad_times, load_ep_keys
from exerciser.capacity.storage.samples import SAMPLE_TTL_INTERVALS
from exerciser.models.dumps import DumpSnapshot

POOL_TTL_INTERVALS = 100
"""A pool without a dump for this long is not continued, which bounds the effect of a late dump."""


@dataclass
class TimelineEntry:
    snapshot: DumpSnapshot
    dumps: list[DumpHeader]

    def reset_expiry(self) -> None:
        """Set the expiry times that apply until another snapshot replaces this one."""
        snapshot = self.snapshot
        snapshot.until = snapshot.time + SAMPLE_TTL_INTERVALS * snapshot.interval
        snapshot.latest_until = snapshot.time + POOL_TTL_INTERVALS * snapshot.interval

    @property
    def is_replaced(self) -> bool:
        return self.snapshot.latest_until != self.snapshot.time + POOL_TTL_INTERVALS * self.snapshot.interval

    @property
    def listed_site_ids(self) -> set[int]:
        return _collect_site_ids(self.dumps)

    def includes_pool_of(self, dump: DumpHeader) -> bool:
        if dump.pool_name and self.snapshot.pool_name:
            return dump.pool_name == self.snapshot.pool_name
        return _shares_ep_or_file(dump, self.dumps)


def build_timeline(
    latest: Sequence[TimelineEntry], dumps: Iterable[DumpHeader], end: int
) -> list[TimelineEntry]:
    """Return `latest`, then the snapshots that begin before `end`. `dumps` are sorted by time."""
    timeline, pending = list(latest), deque(dumps)
    for entry in latest:
        entry.reset_expiry()
    while pending and pending[0].time < end:
        first = pending.popleft()
        latest = [entry for entry in latest if entry.snapshot.latest_until >= first.time]
        nearby = _list_nearby_dumps(first, pending)
        group = _collect_parts(first, nearby, latest)
        for dump in group[1:]:
            pending.remove(dump)
        linked = [entry for entry in latest if any(map(entry.includes_pool_of, group))]
        entry = _create_entry(group, linked or _find_pool_by_sites(group, nearby, latest), latest)
        latest = [*(other for other in latest if not other.is_replaced), entry]
        timeline.append(entry)
    return timeline


def _list_nearby_dumps(first: DumpHeader, pending: Iterable[DumpHeader]) -> list[DumpHeader]:
    return list(takewhile(lambda dump: 2 * (dump.time - first.time) <= first.interval, pending))


def _collect_parts(
    first: DumpHeader, nearby: Sequence[DumpHeader], latest: Sequence[TimelineEntry]
) -> list[DumpHeader]:
    """Return `first` and the `nearby` dumps that are other parts or copies of the same snapshot."""
    group, previous_size = [first], 0
    while nearby and len(group) > previous_size:
        previous_size = len(group)
        previous_dumps = [
            dump for entry in latest if any(map(entry.includes_pool_of, group)) for dump in entry.dumps
        ]
        for dump in nearby:
            pool_name, time = max(part.pool_name for part in group), max(part.time for part in group)
            if dump in group or (pool_name and dump.pool_name not in ("", pool_name)):
                continue
            is_named_part = pool_name and dump.pool_name and dump.oldest_ad_time <= time
            if is_named_part or _shares_ep_or_file(dump, group) or _shares_ep(dump, previous_dumps):
                if dump.time != time and any(_has_updated_ad(dump, part) for part in group):
                    break
                group.append(dump)
    return group


def _find_pool_by_sites(
    group: Sequence[DumpHeader], nearby: Sequence[DumpHeader], latest: Sequence[TimelineEntry]
) -> list[TimelineEntry]:
    """Return the pool that last had most sites of `group`, among those without a dump near it."""
    if any(dump.pool_name for dump in group):
        return []
    first, site_ids = group[0], _collect_site_ids(group)
    candidates = [
        entry
        for entry in latest
        if not site_ids.isdisjoint(entry.snapshot.site_ids)
        and 2 * (first.time - entry.snapshot.time) > first.interval
        and not any(map(entry.includes_pool_of, nearby))
    ]
    candidates.sort(
        key=lambda entry: (len(site_ids & entry.listed_site_ids), entry.snapshot.time, entry.dumps[0].digest)
    )
    return candidates[-1:]


def _create_entry(
    group: list[DumpHeader], linked: Sequence[TimelineEntry], latest: Sequence[TimelineEntry]
) -> TimelineEntry:
    """Return the entry for `group`, and end those of `linked` that are of its pool."""
    time, first_dump_time = max(dump.time for dump in group), group[0].time
    pool_name = max(dump.pool_name for dump in group) or max(
        (entry.snapshot.pool_name for entry in linked), default=""
    )
    site_ids = _collect_site_ids(group)
    for previous in (entry.snapshot for entry in linked if entry.snapshot.pool_name in ("", pool_name)):
        previous.until, previous.latest_until = min(previous.until, time), first_dump_time
        site_ids.update(previous.site_ids)
    oldest = min(group, key=lambda dump: dump.id)
    snapshot = DumpSnapshot(
        source=f"dumps {oldest.id}",
        dump_ids=sorted(dump.id for dump in group),
        ingest_number=oldest.ingest_id,
        first_dump_time=first_dump_time,
        time=time,
        interval=max(dump.interval for dump in group),
        pool_name=pool_name,
        site_ids=sorted(site_ids),
        overlapping_sources=sorted(
            entry.snapshot.source
            for entry in latest
            if entry.snapshot.until > time and any(_shares_ep(dump, entry.dumps) for dump in group)
        ),
    )
    entry = TimelineEntry(snapshot, sorted(group, key=lambda dump: (dump.time, dump.digest)))
    entry.reset_expiry()
    return entry


def _collect_site_ids(dumps: Iterable[DumpHeader]) -> set[int]:
    return {site_id for dump in dumps for site_id in dump.site_ids_by_label.values()}


def _shares_ep_or_file(dump: DumpHeader, others: Sequence[DumpHeader]) -> bool:
    return any(dump.ingest_id == other.ingest_id for other in others) or _shares_ep(dump, others)


def _shares_ep(dump: DumpHeader, others: Iterable[DumpHeader]) -> bool:
    # Two clusters may use the same host names, so dumps with different values of --site share no EP.
    return any(
        dump.digest == other.digest
        or (
            len({dump.default_site_id, other.default_site_id} - {None}) < 2
            and not load_ep_keys(dump).isdisjoint(load_ep_keys(other))
        )
        for other in others
    )


def _has_updated_ad(dump: DumpHeader, other: DumpHeader) -> bool:
    other_times = load_ad_times(other)
    return any(other_times.get(slot, time) != time for slot, time in load_ad_times(dump).items())
