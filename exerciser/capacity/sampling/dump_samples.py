"""Write the samples of the dump snapshots that have changed."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from django.db.models import Q, QuerySet

from exerciser.capacity.aggregation import EMPTY_MEASUREMENT
from exerciser.capacity.sampling.dump_records import load_dump_headers, load_slot_table
from exerciser.capacity.sampling.dump_timeline import TimelineEntry
from exerciser.capacity.sampling.snapshots import aggregate_slots, hash_slot_names
from exerciser.capacity.storage.batch import SampleBatch, select_dump_samples
from exerciser.capacity.storage.writer import SampleContext
from exerciser.core.arrays import IntArray
from exerciser.models.capacity import MAX_SNAPSHOT_INTERVAL, CapacitySeries, Sample
from exerciser.models.dumps import Dump, DumpSnapshot
from exerciser.models.pools import PoolSnapshot
from exerciser.models.sites import Site


def replace_snapshots(stored: Sequence[DumpSnapshot], timeline: Sequence[TimelineEntry]) -> None:
    """Replace the `stored` snapshots and their samples with those of `timeline`."""
    batch, obsolete, changed = SampleBatch(), {row.source: row for row in stored}, []
    for entry in timeline:
        new, old = entry.snapshot, obsolete.get(entry.snapshot.source)
        if (
            old
            and old.state == new.state
            and not new.overlapping_sources
            and new.time < new.until <= old.until
        ):
            del obsolete[old.source]
            if new.until < old.until:
                batch.truncate_samples(_select_samples(old), new.until)
        else:
            changed.append(entry)
    for row in obsolete.values():
        batch.delete_samples(_select_samples(row))
    replaced_sources = [entry.snapshot.source for entry in timeline if entry.is_replaced]
    PoolSnapshot.objects.filter(source__in=[*obsolete, *replaced_sources]).delete()
    DumpSnapshot.objects.filter(source__in=[row.source for row in stored]).delete()
    DumpSnapshot.objects.bulk_create(entry.snapshot for entry in timeline)
    for entry in changed:
        _write_samples(batch, entry)
    batch.update_rollups()


def _select_samples(snapshot: DumpSnapshot) -> QuerySet[Sample]:
    return select_dump_samples(snapshot.source, snapshot.ingest_number, snapshot.time)


def _write_samples(batch: SampleBatch, entry: TimelineEntry) -> None:
    snapshot = entry.snapshot
    if snapshot.until <= snapshot.time:
        return
    context = SampleContext(snapshot.source, snapshot.time, snapshot.interval, snapshot.ingest_number)
    slots = load_slot_table(entry.dumps, snapshot.time)
    absent_sites = Site.objects.filter(pk__in=set(snapshot.site_ids) - entry.listed_site_ids)
    zeros = dict.fromkeys(absent_sites.values_list("pk", flat=True), EMPTY_MEASUREMENT)
    # A slot that an earlier snapshot of another pool lists counts there, until that one ends.
    others = _load_slot_keys(snapshot.overlapping_sources)
    edges = {
        snapshot.time,
        snapshot.until,
        *(end for end, _ in others if snapshot.time < end < snapshot.until),
    }
    for start, until in pairwise(sorted(edges)):
        excluded = [keys for end, keys in others if end > start]
        counted = slots[~np.isin(hash_slot_names(slots), np.concatenate(excluded))] if excluded else slots
        aggregator, fields = aggregate_slots(context, counted, None, lambda labels: list(map(int, labels)))
        measurements = aggregator.measure_sites()
        sources = _find_unstored_dump_sources(snapshot) if start == snapshot.time else {}
        batch.insert_samples(replace(context, time=start), until, zeros | measurements, sources)
        if start == snapshot.time and not entry.is_replaced:
            PoolSnapshot.objects.create(
                source=snapshot.source, ingest_id=context.ingest_id, site_ids=list(measurements), **fields
            )


def _load_slot_keys(sources: Collection[str]) -> list[tuple[int, IntArray]]:
    """Return the expiry time and the slot keys of each of the snapshots `sources`."""
    return [
        (row.until, hash_slot_names(load_slot_table(load_dump_headers(dumps), row.time)))
        for row in DumpSnapshot.objects.filter(source__in=sources)
        for dumps in [Dump.objects.filter(pk__in=row.dump_ids)]
    ]


def _find_unstored_dump_sources(snapshot: DumpSnapshot) -> dict[int, str]:
    """Return, by site id, the source of a concurrent dump from release 0.1.0, which stored no slots.

    Its EPs are unknown, so the site's samples continue that source instead of adding to it.
    """
    unstored = Q(ingest__format="pool dump", ingest__dumps=None, series__kind=CapacitySeries.Kind.SNAPSHOTS)
    samples = Sample.objects.filter(
        unstored,
        time__range=(snapshot.time - 3 * MAX_SNAPSHOT_INTERVAL, snapshot.until - 1),
        until__gt=snapshot.time,
    )
    return dict(samples.order_by("-source").values_list("series__site", "source"))
