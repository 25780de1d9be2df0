"""Compute a site's usage by project: the table, the stacked chart and the groups served."""

from typing import Any

import numpy as np

from exerciser.capacity.metrics import TEST_JOBS_PROJECT_ID
from exerciser.capacity.queries.buckets import BucketedTotals
from exerciser.capacity.rollups import CPU_SECONDS, PEAK_CPUS, PROJECT, PROJECT_SUMS, START
from exerciser.core.arrays import (
    FloatArray,
    IntArray,
    divide_or_nan,
    replace_nan_with_none,
    sum_by_group,
    sum_reported_by_group,
)
from exerciser.core.db import fetch_prepared, format_array_literal
from exerciser.core.metric_definitions import HOUR_METRICS, PROJECT_METRICS, compute_efficiencies
from exerciser.core.periods import HOUR

MAX_STACKED_PROJECTS = 8
_HOUR_NAMES = {metric: name.removesuffix("_contributed") for name, metric in HOUR_METRICS.items()}


class ProjectShares:
    """The projects in rows of `Rollup.project_usage`, ranked by descending CPU-hours."""

    def __init__(self, usage: FloatArray, sampled_row_count: int | None = None) -> None:
        """Rows after the first `sampled_row_count` are from job history, and are no share of Allocated."""
        project = usage[:, PROJECT].astype(np.int64)
        self._cpu_seconds, self._peaks = usage[:, CPU_SECONDS].copy(), usage[:, PEAK_CPUS]
        sums = sum_by_group(project, self._cpu_seconds)
        self._ids = np.argsort(-sums, kind="stable")[: np.count_nonzero(sums)]
        self._cpu_hours = sums[self._ids] / HOUR
        self._sampled_hours = self._cpu_hours
        if sampled_row_count is not None and sampled_row_count < len(usage):
            sampled = slice(sampled_row_count)
            self._sampled_hours = (
                sum_by_group(project[sampled], self._cpu_seconds[sampled], len(sums))[self._ids] / HOUR
            )
        rank = np.zeros(len(sums), np.int64)
        rank[self._ids] = np.arange(len(self._ids))
        self._ranks = rank[project]
        self._hours = sum_reported_by_group(project, usage[:, PROJECT_SUMS])[self._ids] / HOUR
        # Run-length encode the timestamps, so that each bucket is looked up once.
        run_offsets = np.flatnonzero(np.diff(usage[:, START], prepend=-np.inf, append=np.inf) != 0)
        self._times, self._run_lengths = usage[run_offsets[:-1], START], np.diff(run_offsets)
        rows = fetch_prepared(
            "SELECT id, name, organization FROM exerciser_project WHERE id = ANY(%s::int4[])",
            [format_array_literal(self._ids.tolist())],
        )
        labels_by_id = {TEST_JOBS_PROJECT_ID: ("Test jobs", "")} | {
            pk: (name, organization) for pk, name, organization in rows
        }
        self._names = [labels_by_id[pk][0] for pk in self._ids.tolist()]
        self._organizations = [labels_by_id[pk][1] for pk in self._ids.tolist()]

    def build_table(self, period_totals: BucketedTotals) -> list[dict[str, Any]]:
        """Return one row per project. `period_totals` has the project period as a single bucket."""
        peaks = np.zeros(len(self._ids))
        np.maximum.at(peaks, self._ranks, self._peaks)
        columns = {
            "name": self._names,
            "organization": self._organizations,
            "cpu_hours": self._cpu_hours.tolist(),
            "percent": replace_nan_with_none(
                divide_or_nan(
                    100 * self._sampled_hours, period_totals.compute_resource_hours("cpus_allocated")
                )
            ),
            "mean_cpus": replace_nan_with_none(
                divide_or_nan(HOUR * self._cpu_hours, period_totals.get_covered_seconds("cpus_contributed"))
            ),
            "peak_cpus": peaks.tolist(),
            "is_test_jobs": (self._ids == TEST_JOBS_PROJECT_ID).tolist(),
        }
        hour_names = (_HOUR_NAMES[metric] for metric in PROJECT_METRICS)
        columns |= dict(zip(hour_names, replace_nan_with_none(self._hours.T), strict=True))
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        return [row | compute_efficiencies(row) for row in rows]

    def compute_unused(self, period_totals: BucketedTotals) -> dict[str, float] | None:
        allocated = period_totals.compute_resource_hours("cpus_allocated").item()
        if not allocated > 0:
            return None
        unused_hours = max(allocated - float(self._sampled_hours.sum()), 0.0)
        return {"cpu_hours": unused_hours, "percent": 100 * unused_hours / allocated}

    def build_stacked_series(self, buckets: BucketedTotals) -> list[dict[str, Any]]:
        names = self._names
        if len(names) > MAX_STACKED_PROJECTS + 1:
            names = [*names[:MAX_STACKED_PROJECTS], "Other projects"]
        sums = self._sum_cpu_seconds(np.minimum(self._ranks, len(names) - 1), len(names), buckets.edges)
        means = divide_or_nan(sums, buckets.get_covered_seconds("cpus_contributed"))
        return [{"name": name, "cpus": cpus} for name, cpus in zip(names, means, strict=True)]

    def count_groups_served(self, days: BucketedTotals) -> dict[str, list[int | None]]:
        """Return the number of distinct projects and organizations per day."""
        is_project_active = self._sum_cpu_seconds(self._ranks, len(self._ids), days.edges).T > 0
        folded_names = [name.casefold() for name in self._organizations]
        names, organization = np.unique(np.array(folded_names, str), return_inverse=True)
        is_organization_active = np.zeros((len(is_project_active), len(names)), np.bool_)
        day, rank = np.nonzero(is_project_active)
        is_organization_active[day, organization[rank]] = True
        is_covered = days.get_covered_seconds("cpus_contributed") > 0
        counts = {
            "projects": is_project_active[:, self._ids != TEST_JOBS_PROJECT_ID],
            "organizations": is_organization_active[:, names != ""],
        }
        return {
            key: np.where(is_covered, rows.sum(axis=1), np.array(None)).tolist()
            for key, rows in counts.items()
        }

    def _sum_cpu_seconds(self, group: IntArray, group_count: int, edges: IntArray) -> FloatArray:
        """Return CPU-seconds, indexed by group and by bucket between `edges`."""
        # An extra bucket at each end collects the rows outside `edges`.
        bucket_count = len(edges) + 1
        bucket = np.repeat(np.searchsorted(edges, self._times, "right"), self._run_lengths)
        sums = sum_by_group(group * bucket_count + bucket, self._cpu_seconds, group_count * bucket_count)
        return sums.reshape(group_count, bucket_count)[:, 1:-1]
