"""Merge two series into one, as if their slots had always belonged to one site."""

import numpy as np

from exerciser.capacity.rollups import (
    PEAKS,
    SECONDS,
    START,
    SUMS,
    Rollup,
    bucket_by_interval,
    regroup_project_usage,
)
from exerciser.capacity.storage.days import delete_rollups, load_series_rollups, replace_rollups
from exerciser.capacity.storage.samples import MISSING, SampleRow, insert_samples, load_sample_rows
from exerciser.capacity.storage.series import advance_rollups, get_rollup_period
from exerciser.core.arrays import FloatArray, add_ignoring_nan, sum_reported_by_group
from exerciser.core.metric_definitions import LIMITED_METRICS, PEAK_METRICS
from exerciser.core.periods import QUARTER_HOUR, Period, floor_timestamp, get_current_timestamp
from exerciser.models.capacity import CapacitySeries


def merge_series(source: CapacitySeries, target: CapacitySeries) -> None:
    """Merge `source` into `target`: exactly where both have samples, and by quarter hour before that."""
    now = get_current_timestamp()
    sampled_since = max(source.sampled_since, target.sampled_since)
    parts = []
    for series in (source, target):
        advance_rollups(series, now)
        if series.since < sampled_since:
            parts.append(load_series_rollups(series, Period(get_rollup_period(series).since, sampled_since)))
    _merge_samples(source, target)
    target.since, target.until = min(source.since, target.since), max(source.until, target.until)
    target.max_sample_ttl = max(source.max_sample_ttl, target.max_sample_ttl)
    target.has_gpus |= source.has_gpus
    target.sampled_since, target.rolled_until = (
        sampled_since,
        max(sampled_since, floor_timestamp(target.since)),
    )
    target.save()
    source.delete()
    delete_rollups(target)
    pruned_rollup = Rollup.concatenate(parts)
    replace_rollups(
        target,
        get_rollup_period(target),
        Rollup(
            _sum_concurrent_totals(pruned_rollup.totals),
            regroup_project_usage(pruned_rollup.project_usage, bucket_by_interval(1), np.add),
        ),
    )
    advance_rollups(target, now)


def _sum_concurrent_totals(totals: FloatArray) -> FloatArray:
    """Sum the rows of each quarter hour, which cover the same seconds, not consecutive ones."""
    starts, bucket_index = np.unique(bucket_by_interval(QUARTER_HOUR)(totals[:, START]), return_inverse=True)
    merged = np.full((len(starts), totals.shape[1]), np.nan)
    np.fmax.at(merged, bucket_index, totals)
    merged[:, START] = starts
    additive_peaks = [
        PEAKS.start + index for index, name in enumerate(PEAK_METRICS) if name not in LIMITED_METRICS
    ]
    for column in (*range(SUMS.start, SECONDS.start), *additive_peaks):
        sums = np.bincount(bucket_index, np.nan_to_num(totals[:, column]))
        merged[:, column] = np.where(np.isnan(merged[:, column]), np.nan, sums)
    return merged


def _merge_samples(source: CapacitySeries, target: CapacitySeries) -> None:
    """Move the samples of `source` to `target`, and sum each pair that comes from one snapshot."""
    target_samples, source_samples = _group_samples_by_snapshot(target), _group_samples_by_snapshot(source)
    for snapshot_key in target_samples.keys() & source_samples.keys():
        target_samples[snapshot_key] = [
            _add_samples(target_samples[snapshot_key][-1], source_samples.pop(snapshot_key)[-1])
        ]
    target.samples.all().delete()
    insert_samples(
        row._replace(series_id=target.pk)
        for rows in (target_samples | source_samples).values()
        for row in rows
    )


def _group_samples_by_snapshot(series: CapacitySeries) -> dict[tuple[str, int], list[SampleRow]]:
    samples_by_snapshot: dict[tuple[str, int], list[SampleRow]] = {}
    for row in load_sample_rows(series):
        samples_by_snapshot.setdefault((row.source, row.time), []).append(row)
    return samples_by_snapshot


def _add_samples(first: SampleRow, second: SampleRow) -> SampleRow:
    usage = np.concatenate([first.project_usage, second.project_usage])
    projects, project_index = np.unique(usage[:, 0], return_inverse=True)
    return max(first, second, key=lambda sample: (sample.outcome == MISSING, sample.outcome))._replace(
        metrics=add_ignoring_nan(first.metrics, second.metrics),
        project_usage=np.column_stack([projects, sum_reported_by_group(project_index, usage[:, 1:])]),
    )
