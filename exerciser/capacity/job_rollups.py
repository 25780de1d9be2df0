"""Compute quarter-hour rollups from the start and end times of jobs, by integration instead of sampling."""

from dataclasses import replace

import numpy as np

from exerciser.capacity.metrics import build_metric_rows
from exerciser.capacity.rollups import (
    CPU_SECONDS,
    PEAK_CPUS,
    PEAKS,
    PROJECT_SUMS,
    SECONDS,
    START,
    SUMS,
    Rollup,
    UsageIntervals,
    aggregate_project_usage,
    aggregate_totals,
)
from exerciser.core.arrays import IntArray, sum_by_group
from exerciser.core.metric_definitions import MEAN_METRICS, PEAK_METRICS, PROJECT_METRICS
from exerciser.core.periods import QUARTER_HOUR


def compute_job_rollup(jobs: UsageIntervals, covered: UsageIntervals, day_edges: IntArray) -> Rollup:
    """Return the rollup of `jobs`, which lie within the sorted, disjoint `covered` intervals.

    `covered.cpus` is Allocated, or NaN. Covered time without jobs is zero usage. A metric that no job of a
    day reports is null for that day.
    """
    idle_metrics = build_metric_rows(len(covered.start), cpus_allocated=covered.cpus, cpus_contributed=0)
    totals = aggregate_totals(covered.start, covered.end, idle_metrics, QUARTER_HOUR)
    combined = aggregate_project_usage(
        _sum_concurrent_jobs(replace(jobs, project=np.zeros_like(jobs.project))), QUARTER_HOUR
    )
    rows = np.searchsorted(totals[:, START] // QUARTER_HOUR, combined[:, START] // QUARTER_HOUR)
    cpus_index = MEAN_METRICS.index("cpus_contributed")
    totals[rows, SUMS.start + cpus_index] = combined[:, CPU_SECONDS]
    totals[rows, PEAKS.start + PEAK_METRICS.index("cpus_contributed")] = combined[:, PEAK_CPUS]
    day = np.searchsorted(day_edges, totals[:, START], "right")
    for name, sums in zip(PROJECT_METRICS, combined[:, PROJECT_SUMS].T, strict=True):
        index = MEAN_METRICS.index(name)
        is_day_reported = sum_by_group(day[rows], ~np.isnan(sums), len(day_edges) + 1) > 0
        totals[rows, SUMS.start + index] = np.nan_to_num(sums)
        totals[:, SECONDS.start + index] = totals[:, SECONDS.start + cpus_index] * is_day_reported[day]
    return Rollup(totals, aggregate_project_usage(_sum_concurrent_jobs(jobs), QUARTER_HOUR))


def _sum_concurrent_jobs(jobs: UsageIntervals) -> UsageIntervals:
    """Like `merge_overlaps`, but also for the amounts, so that long jobs are not split one by one."""
    if jobs.amounts is None:
        return jobs.merge_overlaps()
    time, project = np.concatenate([jobs.start, jobs.end]), np.tile(jobs.project, 2)
    order = np.lexsort((time, project))
    time, project = time[order], project[order]
    sign, job_index = np.where(order < len(jobs.start), 1, -1), order % max(len(jobs.start), 1)
    rows = np.flatnonzero((np.cumsum(sign) > 0)[:-1] & (time[:-1] < time[1:]))
    columns = [jobs.cpus, *jobs.amounts.T]
    sums = np.full((len(rows), 1 + len(PROJECT_METRICS)), np.nan)
    for index, column in enumerate(columns):
        values = column[job_index]
        is_reported = np.cumsum(sign * ~np.isnan(values))[rows] > 0
        # Rounding errors must not leave a remainder while only zeros are summed.
        is_positive = np.cumsum(sign * (values > 0))[rows] > 0
        running_sum = np.cumsum(sign * np.nan_to_num(values))[rows]
        sums[is_reported, index] = (running_sum * is_positive)[is_reported]
    return UsageIntervals(time[rows], time[rows + 1], project[rows], sums[:, 0], sums[:, 1:])
