"""Assign each slot in a pool snapshot to a site, and exclude slots counted from another collector."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from django.db import transaction
from django.db.models import Exists, OuterRef, Q

from exerciser.capacity.aggregation import CPUS, EMPTY_MEASUREMENT, SlotAggregator
from exerciser.capacity.metrics import TEST_JOBS_PROJECT_ID
from exerciser.capacity.sampling.job_detection import find_test_job_slots
from exerciser.capacity.slot_table import CategoricalColumn, SlotTable, hash_names
from exerciser.capacity.storage.batch import SampleBatch, select_dump_samples
from exerciser.capacity.storage.samples import MEASURED, SAMPLE_TTL_INTERVALS
from exerciser.capacity.storage.series import lock_series_kind, try_lock_series_kind
from exerciser.capacity.storage.writer import SampleContext, record_measurements, record_source_failure
from exerciser.core.arrays import FloatArray, IntArray
from exerciser.core.periods import HOUR, get_current_timestamp
from exerciser.core.text import strip_control_characters
from exerciser.models.capacity import CapacitySeries, Sample
from exerciser.models.pools import Pool, PoolSnapshot
from exerciser.sites.projects import get_or_create_project_ids
from exerciser.sites.resolver import SiteResolver

LabelResolver = Callable[[Sequence[str]], list[int]]


@transaction.atomic
def record_pool_snapshot(pool: Pool, slots: SlotTable, time: int) -> None:
    context = SampleContext(pool.source_key, time, pool.interval)
    lock_series_kind(context.kind)
    # The pool's site may have been merged or deleted during the query.
    pool.refresh_from_db(fields=["site"])
    resolver = SiteResolver()
    aggregator, snapshot_fields = aggregate_slots(
        context,
        slots,
        pool.site_id,
        lambda labels: [resolver.get_or_create_site_id(label or pool.name) for label in labels],
    )
    measurements = ({pool.site_id: EMPTY_MEASUREMENT} if pool.site_id else {}) | aggregator.measure_sites()
    record_measurements(context, measurements)
    _supersede_dumps(time, np.frombuffer(snapshot_fields["counted_slot_keys"], np.int64))
    snapshot_fields |= {
        "pool": pool,
        "platforms": _count_platform_slots(slots),
        "site_ids": list(measurements),
    }
    PoolSnapshot.objects.update_or_create(source=context.source, defaults=snapshot_fields)


@transaction.atomic
def record_pool_failure(pool: Pool, time: int) -> None:
    """Start a gap at `time`, and release the pool's slots to other collectors that list them."""
    record_source_failure(SampleContext(pool.source_key, time, pool.interval))
    PoolSnapshot.objects.filter(pool=pool, time__lte=time, until__gt=time).update(until=time)


def aggregate_slots(
    context: SampleContext, slots: SlotTable, site_id: int | None, resolve_site_ids: LabelResolver
) -> tuple[SlotAggregator, dict[str, Any]]:
    """Return an aggregator of the slots that count for `context.source`, and its PoolSnapshot fields.

    A slot counts for the collector that counted it first, so that a failover neither duplicates nor drops it.
    If a CE collector lists the slot, it belongs to that collector's site.
    """
    keys = hash_slot_names(slots)
    site = np.full(len(keys), site_id or 0)
    excluded_keys = [np.empty(0, np.int64)]
    for other_site_id, overlaps, counted_keys, reported_keys in _load_other_snapshots(context):
        if overlaps:
            excluded_keys.append(np.frombuffer(counted_keys, np.int64))
        if other_site_id and not site_id:
            site[np.isin(keys, np.frombuffer(reported_keys, np.int64))] = other_site_id
    is_counted = ~np.isin(keys, np.concatenate(excluded_keys))
    is_unassigned = is_counted & (site == 0)
    site[is_unassigned] = _resolve_label_ids(slots.site[is_unassigned], resolve_site_ids)
    slots = slots[is_counted]
    aggregator = SlotAggregator(slots, site[is_counted], _resolve_slot_projects(slots, context.time))
    return aggregator, {
        "time": context.time,
        "until": context.until,
        "free_slots": aggregator.find_free_slots().tobytes(),
        "slot_sizes": aggregator.find_slot_sizes().tobytes(),
        "reported_slot_keys": np.unique(keys).tobytes(),
        "counted_slot_keys": np.unique(keys[is_counted]).tobytes(),
    }


def load_free_slots() -> dict[int, FloatArray]:
    """Return, by site id, a row for each slot that can start a job.

    The columns are cores, MiB of memory, KiB of disk, GPUs, and 1 if the slot is partitionable.
    """
    return _load_slot_rows("free_slots")


def load_slot_sizes() -> dict[int, FloatArray]:
    """Return, by site id, the distinct sizes of its slots when empty, in the columns of `load_free_slots`."""
    return _load_slot_rows("slot_sizes")


def _load_slot_rows(column: str) -> dict[int, FloatArray]:
    snapshots = PoolSnapshot.objects.filter(until__gt=get_current_timestamp()).values_list("site_ids", column)
    rows = np.frombuffer(b"".join(encoded_rows for _, encoded_rows in snapshots)).reshape(-1, 6)
    rows = rows[np.argsort(rows[:, 0])]
    sorted_site_ids = rows[:, 0].copy()
    return {
        site: rows[slice(*np.searchsorted(sorted_site_ids, [site, site + 1])), 1:]
        for site_ids, _ in snapshots
        for site in site_ids
    }


def _load_other_snapshots(context: SampleContext) -> list[tuple[Any, ...]]:
    """Return (site id, overlaps `context` in time, counted keys, reported keys) per other collector."""
    overlaps = Q(until__gt=context.time, time__lt=context.until)
    if context.ingest_id:
        # A dump may be older than the collector's last snapshot.
        time_range = (context.time - SAMPLE_TTL_INTERVALS * HOUR, context.until)
        samples = Sample.objects.filter(source=OuterRef("source"), time__range=time_range)
        overlaps |= Q(Exists(samples.filter(outcome=MEASURED, until__gt=context.time)))
    others = PoolSnapshot.objects.filter(ingest=None).exclude(source=context.source).order_by("source")
    return list(
        others.annotate(overlaps=overlaps).values_list(
            "pool__site", "overlaps", "counted_slot_keys", "reported_slot_keys"
        )
    )


def _supersede_dumps(time: int, keys: IntArray) -> None:
    """Expire each dump that shares a slot with `keys`. Skip it if an ingest holds the lock."""
    for dump in PoolSnapshot.objects.filter(ingest__isnull=False, time__lte=time, until__gt=time):
        if np.isin(np.frombuffer(dump.counted_slot_keys, np.int64), keys).any() and try_lock_series_kind(
            CapacitySeries.Kind.SNAPSHOTS
        ):
            batch, samples = SampleBatch(), select_dump_samples(dump.source, dump.ingest_id, dump.time)
            batch.truncate_samples(samples, max(time, dump.time + 1))
            batch.update_rollups()
            PoolSnapshot.objects.filter(source=dump.source).update(until=time)


def hash_slot_names(slots: SlotTable) -> IntArray:
    """Return a key per slot that is stable across snapshots. A dynamic slot has its parent's key."""
    return hash_names(slots.parent_name.values)[slots.parent_name.codes]


def _resolve_label_ids(labels: CategoricalColumn[str], resolve_ids: LabelResolver) -> IntArray:
    """Return each row's id. Unused labels are not passed to `resolve_ids`, which would create them."""
    used_codes, rows = np.unique(labels.codes, return_inverse=True)
    return np.array(resolve_ids([labels.values[code] for code in used_codes]), np.int64)[rows]


def _resolve_slot_projects(slots: SlotTable, time: int) -> IntArray:
    ids = np.full(len(slots.is_busy), TEST_JOBS_PROJECT_ID)
    is_contributing = slots.is_busy & ~find_test_job_slots(slots, time)
    ids[is_contributing] = _resolve_label_ids(slots.project[is_contributing], get_or_create_project_ids)
    return ids


def _count_platform_slots(slots: SlotTable) -> list[dict[str, Any]]:
    state_count = len(slots.state.values)
    pairs, rows = np.unique(slots.platform.codes * state_count + slots.state.codes, return_inverse=True)
    counts, cpus = np.bincount(rows), np.bincount(rows, np.nan_to_num(slots.size[:, CPUS]))
    return [
        {
            "platform": strip_control_characters(slots.platform.values[pair // state_count]) or "Unknown",
            "state": strip_control_characters(slots.state.values[pair % state_count]) or "Unknown",
            "slots": count,
            "cpus": total,
        }
        for pair, count, total in zip(pairs.tolist(), counts.tolist(), cpus.tolist(), strict=True)
    ]
