"""Add and remove pool dumps, and keep the samples equal to those derived from the dumps that remain."""

from collections.abc import Mapping, Sequence
from copy import copy

from django.db import transaction
from django.db.models import F, Max, Min, QuerySet

from exerciser.capacity.sampling.dump_records import load_dump_headers, store_dump
from exerciser.capacity.sampling.dump_samples import replace_snapshots
from exerciser.capacity.sampling.dump_timeline import TimelineEntry, build_timeline
from exerciser.capacity.storage.series import lock_series_kind
from exerciser.core.db import copy_rows, execute_sql
from exerciser.formats.classad.dump_splitting import ParsedDump
from exerciser.models.capacity import MAX_SNAPSHOT_INTERVAL, CapacitySeries
from exerciser.models.dumps import Dump, DumpSite, DumpSnapshot


@transaction.atomic
def record_pool_dumps(
    dumps: Sequence[ParsedDump],
    site_ids_by_label: Mapping[str, int],
    *,
    ingest_id: int,
    interval: int,
    pool_name: str = "",
    has_site: bool = False,
) -> None:
    """Store one file's `dumps`. `has_site` is whether --site was given."""
    lock_series_kind(CapacitySeries.Kind.SNAPSHOTS)
    copy_rows(
        "exerciser_dumpsite",
        {"ingest_id": "int8", "label": "text", "site_id": "int8"},
        ((ingest_id, *link) for link in site_ids_by_label.items()),
    )
    for dump in dumps:
        store_dump(dump, ingest_id, interval, pool_name, has_site)
    times = [dump.time for dump in dumps]
    _update_timeline(min(times), max(times))


def delete_pool_dumps(ingest_id: int) -> None:
    dumps = Dump.objects.filter(ingest=ingest_id)
    if dumps.exists():
        lock_series_kind(CapacitySeries.Kind.SNAPSHOTS)
        bounds = dumps.aggregate(first=Min("time"), last=Max("time"))
        dumps.delete()
        _update_timeline(**bounds)


def reassign_dump_sites(source_id: int, target_id: int) -> None:
    DumpSite.objects.filter(site=source_id).update(site=target_id)
    execute_sql(
        """UPDATE exerciser_dumpsnapshot SET site_ids = ARRAY(
               SELECT DISTINCT unnest(array_replace(site_ids, %(source)s::int8, %(target)s::int8)) ORDER BY 1)
           WHERE %(source)s = ANY(site_ids)""",
        {"source": source_id, "target": target_id},
    )


def _update_timeline(first: int, last: int) -> None:
    """Rebuild the snapshots after a change to the dumps from `first` to `last`, as far as it has effect."""
    affected = _select_recent_snapshots(first).filter(time__gte=first - F("interval"))
    start, end = affected.aggregate(start=Min("first_dump_time", default=first))["start"], last + 1
    grouped = _select_recent_snapshots(start).filter(time__gte=start).values_list("dump_ids", flat=True)
    dumps = Dump.objects.filter(time__gte=start).exclude(pk__in=[pk for ids in grouped for pk in ids])
    initial = list(_select_latest_snapshots(start))
    headers = load_dump_headers(Dump.objects.filter(pk__in=[pk for row in initial for pk in row.dump_ids]))
    while True:
        lookahead = dumps.filter(time__lt=end).aggregate(seconds=Max("interval", default=0))["seconds"]
        timeline = build_timeline(
            [
                TimelineEntry(copy(row), [dump for dump in headers if dump.id in row.dump_ids])
                for row in initial
            ],
            load_dump_headers(dumps.filter(time__lt=end + lookahead)),
            end,
        )
        next_time = dumps.filter(time__gte=end).aggregate(time=Min("time"))["time"]
        if next_time is None or _join_stored_timeline(timeline, end):
            break
        end = next_time + 1 + (end - start)
    stored = DumpSnapshot.objects.filter(first_dump_time__gte=start, first_dump_time__lt=end)
    replace_snapshots([*initial, *stored], timeline)


def _join_stored_timeline(timeline: Sequence[TimelineEntry], time: int) -> bool:
    """If each pool's latest snapshot at `time` is the stored one, copy their expiry times and return True."""
    stored = {row.state: row for row in _select_latest_snapshots(time)}
    latest = {
        entry.snapshot.state: entry.snapshot for entry in timeline if entry.snapshot.latest_until >= time
    }
    if stored.keys() != latest.keys():
        return False
    for state, snapshot in latest.items():
        snapshot.until, snapshot.latest_until = stored[state].until, stored[state].latest_until
    return True


def _select_recent_snapshots(time: int) -> QuerySet[DumpSnapshot]:
    return DumpSnapshot.objects.filter(first_dump_time__range=(time - 2 * MAX_SNAPSHOT_INTERVAL, time - 1))


def _select_latest_snapshots(time: int) -> QuerySet[DumpSnapshot]:
    return DumpSnapshot.objects.filter(first_dump_time__lt=time, latest_until__gte=time)
