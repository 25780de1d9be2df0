"""Store and load samples, and compute rollups from their validity intervals."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from exerciser.capacity.rollups import Rollup, UsageIntervals, aggregate_project_usage, aggregate_totals
from exerciser.capacity.storage.encoding import (
    build_array_sql,
    count_elements,
    decode_arrays,
    decode_project_amounts,
    encode_array,
    encode_project_amounts,
)
from exerciser.core.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    concatenate_ranges,
    find_run_starts,
    replace_nan_with_none,
)
from exerciser.core.db import copy_rows, fetch_prepared
from exerciser.core.metric_definitions import SAMPLE_METRICS
from exerciser.core.periods import Period
from exerciser.models.capacity import CapacitySeries, Sample

SAMPLE_TTL_INTERVALS = 3
MISSING, FAILED, ABSENT, MEASURED = Sample.Outcome.values
METRICS_SQL = build_array_sql(
    "ARRAY[" + ", ".join(f"coalesce({name}, 'NaN')" for name in SAMPLE_METRICS) + "]"
)
_PROJECTS_SQL = f"{build_array_sql('project_ids')}, project_amounts"
_COLUMN_TYPES = {
    "series_id": "int8",
    "ingest_id": "int8",
    "source": "text",
    "time": "int8",
    "until": "int8",
    "outcome": "int2",
    "project_ids": "bytea",
    "project_amounts": "bytea",
    **dict.fromkeys(SAMPLE_METRICS, "float8"),
}
_SAMPLES_BETWEEN = (
    "SELECT * FROM exerciser_sample WHERE series_id = %s::int8 AND time > %s::int8 AND time < %s::int8"
)


class SampleRow(NamedTuple):
    series_id: int
    ingest_id: int | None
    source: str
    time: int
    until: int
    outcome: int
    metrics: FloatArray
    project_usage: FloatArray
    """Rows of project id, CPUs and PROJECT_METRICS."""


@dataclass(frozen=True)
class SampleTable:
    """Samples, sorted by source and time. Of several with equal source and time, the last one applies."""

    source: IntArray
    """The index of each sample's source, from 0."""
    time: IntArray
    until: IntArray
    outcome: IntArray
    metrics: FloatArray
    usage_sample_index: IntArray
    """For each row of `project_usage`, the index of its sample."""
    project_usage: FloatArray
    """Rows of project id, CPUs and PROJECT_METRICS."""

    def compute_rollup(self, period: Period, step: int) -> Rollup:
        """Return the rollup of the samples within `period`, in buckets of `step` seconds."""
        end, edges = self._compute_expiry_and_edges(period)
        metrics, is_gap = self._sum_metrics_at(edges[:-1], end)
        has_data = ~np.isnan(metrics).all(axis=1)
        project, cpus = self.project_usage[:, :2].T
        intervals = UsageIntervals(
            self.time[self.usage_sample_index],
            end[self.usage_sample_index],
            project.astype(np.int64),
            cpus,
            self.project_usage[:, 2:],
        )
        intervals = intervals.clip_to_period(period)
        if is_gap.any():
            intervals = intervals.exclude_gaps(edges[:-1][is_gap], edges[1:][is_gap])
        return Rollup(
            aggregate_totals(edges[:-1][has_data], edges[1:][has_data], metrics[has_data], step),
            aggregate_project_usage(intervals.merge_overlaps() if self.source.any() else intervals, step),
        )

    def find_reported_intervals(self, period: Period, metric: str) -> IntArray:
        """Return rows of the start and end of each interval in `period` in which `metric` is not null."""
        end, edges = self._compute_expiry_and_edges(period)
        values = self._sum_metrics_at(edges[:-1], end)[0][:, SAMPLE_METRICS.index(metric)]
        return np.column_stack([edges[:-1], edges[1:]])[~np.isnan(values)]

    def _compute_expiry_and_edges(self, period: Period) -> tuple[IntArray, IntArray]:
        """Return each sample's expiry, and the times in `period` at which any sample starts or expires."""
        end = self.until.copy()
        np.minimum(end[:-1], self.time[1:], out=end[:-1], where=self.source[:-1] == self.source[1:])
        return end, np.unique(np.clip(np.concatenate([self.time, end]), period.since, period.until))

    def _sum_metrics_at(self, times: IntArray, end: IntArray) -> tuple[FloatArray, BoolArray]:
        """Return the metrics at `times`, summed over sources, and a mask of the gaps that failures leave.

        `end` is each sample's expiry.
        """
        first = np.searchsorted(times, self.time)
        counts = np.maximum(np.searchsorted(times, end) - first, 0)
        time_index, row = concatenate_ranges(first, counts), np.repeat(np.arange(len(first)), counts)
        total = np.full((len(times), len(SAMPLE_METRICS)), np.nan)
        if self.source.any() and len(row):
            order = np.argsort(time_index, kind="stable")
            time_index, row = time_index[order], row[order]
            offsets = np.flatnonzero(find_run_starts(time_index[:, None]))
            metrics = self.metrics[row]
            is_null = np.isnan(metrics)
            metrics[is_null] = 0
            total[time_index[offsets]] = np.where(
                np.logical_and.reduceat(is_null, offsets), np.nan, np.add.reduceat(metrics, offsets)
            )
        else:
            total[time_index] = self.metrics[row]
        has_outcome = np.zeros((len(Sample.Outcome), len(times)), np.bool_)
        has_outcome[self.outcome[row], time_index] = True
        # ABSENT in one source does not imply zero while another source is FAILED.
        is_gap = has_outcome[MISSING] | has_outcome[FAILED] & ~has_outcome[MEASURED]
        total[is_gap] = np.nan
        return total, is_gap


def load_samples(series: CapacitySeries, *periods: Period, with_projects: bool = True) -> SampleTable:
    """Return the samples of `series` that can be valid in any of `periods`."""
    projects = _PROJECTS_SQL if with_projects else "''::bytea, ''::bytea"
    rows = fetch_prepared(
        f"""SELECT source, time, until, outcome, {METRICS_SQL}, {projects}
            FROM ({" UNION ALL ".join([_SAMPLES_BETWEEN] * len(periods))}) AS sample
            ORDER BY source COLLATE "C", time, outcome, id""",
        [
            value
            for period in periods
            for value in (series.pk, period.since - series.max_sample_ttl, period.until)
        ],
    )
    return _build_sample_table(rows)


def load_shifted_samples(
    series_ids: list[int], period: Period, stride: int, is_rolled_only: bool = True
) -> SampleTable:
    """Return several series as one: the samples of `series_ids[i]` are `i * stride` seconds later.

    Each sample is clipped to `period` and, if `is_rolled_only`, to its series' `rolled_until`.
    """
    ends = "sample.until, rolled_until" if is_rolled_only else "sample.until"
    rows = fetch_prepared(
        f"""SELECT shift || ' ' || source, greatest(time, %(since)s::int8) + shift,
                   greatest(least({ends}, %(until)s::int8), %(since)s::int8) + shift,
                   outcome, {METRICS_SQL}, {_PROJECTS_SQL}
            FROM unnest(%(ids)s::int8[]) WITH ORDINALITY AS selected (id, position)
            JOIN exerciser_capacityseries series USING (id),
            LATERAL (SELECT (position - 1) * %(stride)s::int8 AS shift) AS shifts,
            LATERAL (SELECT * FROM exerciser_sample WHERE series_id = series.id AND time < %(until)s::int8
                     AND time > %(since)s::int8 - max_sample_ttl OFFSET 0) AS sample
            ORDER BY position, source COLLATE "C", time, outcome, sample.id""",
        {"ids": series_ids, "since": period.since, "until": period.until, "stride": stride},
    )
    return _build_sample_table(rows)


def _build_sample_table(rows: list[tuple[Any, ...]]) -> SampleTable:
    source, time, until, outcome, metrics, ids, amounts = zip(*rows, strict=True) if rows else [()] * 7
    project_counts = count_elements(ids)
    return SampleTable(
        source=np.cumsum(
            [name != previous for previous, name in pairwise(source[:1] + source)], dtype=np.int64
        ),
        time=np.array(time, np.int64),
        until=np.array(until, np.int64),
        outcome=np.array(outcome, np.int64),
        metrics=decode_arrays(metrics).reshape(-1, len(SAMPLE_METRICS)),
        usage_sample_index=np.repeat(np.arange(len(rows)), project_counts),
        project_usage=np.column_stack([decode_arrays(ids), decode_project_amounts(amounts, project_counts)]),
    )


def load_sample_rows(series: CapacitySeries) -> Iterator[SampleRow]:
    """Yield all samples of `series`, in order of time and then of precedence."""
    samples = series.samples.order_by("time", "outcome", "pk")
    for row in samples.values_list(*_COLUMN_TYPES, named=True):
        metrics = np.array([getattr(row, name) for name in SAMPLE_METRICS], np.float64)
        amounts = decode_project_amounts([row.project_amounts], np.array([len(row.project_ids)]))
        projects = np.column_stack([row.project_ids, amounts])
        yield SampleRow(
            row.series_id, row.ingest_id, row.source, row.time, row.until, row.outcome, metrics, projects
        )


def insert_samples(rows: Iterable[SampleRow]) -> None:
    encoded_rows = (
        (
            *keys,
            encode_array(projects[:, 0], as_integers=True),
            encode_project_amounts(projects[:, 1:]),
            *replace_nan_with_none(metrics),
        )
        for *keys, metrics, projects in rows
    )
    copy_rows("exerciser_sample", _COLUMN_TYPES, encoded_rows)
