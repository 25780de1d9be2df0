"""Keep each site's history series equal to its counted jobs, less its sampled time.

Writers hold the lock of the SNAPSHOTS kind, since imported samples and history depend on each other.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched, pairwise
from zoneinfo import ZoneInfo

import numpy as np

from exerciser.capacity.job_rollups import compute_job_rollup
from exerciser.capacity.rollups import Rollup, UsageIntervals
from exerciser.capacity.storage.coverage import SAMPLED_KINDS, load_sampled_intervals, merge_intervals
from exerciser.capacity.storage.days import (
    compute_day_edges,
    compute_series_stride,
    expand_to_days,
    replace_shifted_rollups,
)
from exerciser.capacity.storage.series import build_job_series, save_job_series, try_lock_series_kind
from exerciser.core.arrays import FloatArray, IntArray, concatenate_ranges
from exerciser.core.db import fetch_prepared, fetch_rows
from exerciser.core.metric_definitions import PROJECT_METRICS
from exerciser.core.periods import DAY, QUARTER_HOUR, Period
from exerciser.models.capacity import CapacitySeries

HISTORY = CapacitySeries.Kind.HISTORY
# These bound the memory used for rollups.
_DAYS_PER_WINDOW = 16
_SERIES_DAYS_PER_CHUNK = 200
_MAX_JOBS_PER_CHUNK = 60_000
_MAX_PROJECT_QUARTERS_PER_CHUNK = 200_000
_JOB_COLUMNS = ("position", "since", "until", "project_id", "cpus", "gpus", "memory", "cpus_consumed")
_JOBS_SQL = f"""
    SELECT coalesce(string_agg({" || ".join(f"float8send({name})" for name in _JOB_COLUMNS)}, ''), '') FROM (
        SELECT position - 1 AS position, job.*
        FROM unnest(%s::int8[]) WITH ORDINALITY AS selected (id, position),
        LATERAL (SELECT * FROM exerciser_jobhistoryinterval WHERE site_id = selected.id
                 AND until > %s::int8 AND since < %s::int8 AND is_counted OFFSET 0) job
        LIMIT %s::int8) jobs"""


def update_history_series(periods: Mapping[int, Period | None]) -> None:
    """Create, resize or delete the series of each site id, whose jobs changed in its period or anywhere."""
    stored = CapacitySeries.objects.filter(kind=HISTORY, site__in=periods)
    series_by_site = {series.site_id: series for series in stored}
    rows = fetch_rows(
        """SELECT site_id, min(since), max(until), bool_or(gpus > 0) FROM exerciser_jobhistoryinterval
           WHERE site_id = ANY(%s::int8[]) AND is_counted GROUP BY site_id""",
        [list(periods)],
    )
    stored.exclude(site__in=[row[0] for row in rows]).delete()
    changes = []
    for site_id, since, until, has_gpus in rows:
        series = series_by_site.get(site_id) or build_job_series(site_id, HISTORY, Period(since, until))
        period = periods[site_id] or Period(since, until)
        times = [period.since, period.until - 1]
        # The first and last day are covered only within the bounds.
        times += [series.since, since] if series.since != since else []
        times += [series.until - 1, until - 1] if series.until != until else []
        series.since, series.until, series.has_gpus = since, until, has_gpus
        changes.append((series, Period(min(times), max(times) + 1)))
    save_job_series([series for series, _ in changes])
    _rebuild_periods(changes)


def exclude_sampled_time(periods: Mapping[int, Period]) -> None:
    """Update the history of each site id whose samples changed in its period. Never waits for an ingest."""
    if not periods:
        return
    overlapping = CapacitySeries.objects.filter(
        kind=HISTORY,
        site__in=periods,
        until__gt=min(period.since for period in periods.values()),
        since__lt=max(period.until for period in periods.values()),
    )
    if overlapping.exists() and try_lock_series_kind(CapacitySeries.Kind.SNAPSHOTS):
        _rebuild_periods([(series, periods[series.site_id]) for series in overlapping])


def _rebuild_periods(changes: Sequence[tuple[CapacitySeries, Period]]) -> None:
    groups: defaultdict[tuple[str, int], list[tuple[CapacitySeries, Period]]] = defaultdict(list)
    window = _DAYS_PER_WINDOW * DAY
    for series, period in changes:
        for index in range(period.since // window, (period.until - 1) // window + 1):
            part = Period(max(period.since, index * window), min(period.until, (index + 1) * window))
            groups[series.zone, index].append((series, part))
    for (zone, _), members in groups.items():
        period = Period(min(part.since for _, part in members), max(part.until for _, part in members))
        days = expand_to_days(period, ZoneInfo(zone))
        for chunk in batched(members, _SERIES_DAYS_PER_CHUNK * DAY // days.seconds, strict=False):
            _rebuild_days([series for series, _ in chunk], days)


def _rebuild_days(series_list: Sequence[CapacitySeries], days: Period) -> None:
    """Replace the rollups of whole `days`, in halves while the jobs would take too much memory."""
    edges = compute_day_edges(days, ZoneInfo(series_list[0].zone))
    jobs = _load_jobs(series_list, days, _MAX_JOBS_PER_CHUNK + 1)
    if not _is_too_large(jobs, days):
        parts = [_compute_rollup(series_list, jobs, days, edges)]
    elif half := len(series_list) // 2:
        _rebuild_days(series_list[:half], days)
        return _rebuild_days(series_list[half:], days)
    elif len(edges) > 2:
        middle = int(edges[len(edges) // 2])
        _rebuild_days(series_list, Period(days.since, middle))
        return _rebuild_days(series_list, Period(middle, days.until))
    else:
        parts = list(_compute_dense_day(series_list, days, edges))
    return replace_shifted_rollups(series_list, days, Rollup.concatenate(parts))


def _is_too_large(jobs: FloatArray, days: Period) -> bool:
    position, since, until, project = jobs[:, :4].T
    job_quarters = (np.minimum(until, days.until) - np.maximum(since, days.since)).sum() / QUARTER_HOUR
    project_quarters = len(np.unique(position * 2**32 + project)) * days.seconds / QUARTER_HOUR
    return len(jobs) > _MAX_JOBS_PER_CHUNK or min(job_quarters, project_quarters) > (
        _MAX_PROJECT_QUARTERS_PER_CHUNK
    )


def _compute_dense_day(
    series_list: Sequence[CapacitySeries], day: Period, edges: IntArray
) -> Iterator[Rollup]:
    for since, until in pairwise(range(day.since, day.until + 1, QUARTER_HOUR)):
        quarter = Period(since, until)
        yield _compute_rollup(series_list, _load_jobs(series_list, quarter, None), quarter, edges, True)


def _load_jobs(series_list: Sequence[CapacitySeries], period: Period, limit: int | None) -> FloatArray:
    """Return rows of _JOB_COLUMNS, where `position` is an index of `series_list`."""
    site_ids = [series.site_id for series in series_list]
    [(data,)] = fetch_prepared(_JOBS_SQL, [site_ids, period.since, period.until, limit])
    return np.frombuffer(data, ">f8").reshape(-1, len(_JOB_COLUMNS)).astype(np.float64)


def _compute_rollup(
    series_list: Sequence[CapacitySeries],
    rows: FloatArray,
    period: Period,
    edges: IntArray,
    has_jobs_elsewhere: bool = False,
) -> Rollup:
    """Return the shifted rollup of `period`, in the days between `edges`. A day without jobs is a gap."""
    if not len(rows) and not has_jobs_elsewhere:
        return Rollup.concatenate([])
    shifts = compute_series_stride(Period(int(edges[0]), int(edges[-1]))) * np.arange(len(series_list))
    position, since, until, project = rows[:, :4].astype(np.int64).T
    cpus, gpus, memory, consumed = rows[:, 4:].T
    amounts = {"gpus_contributed": gpus, "memory_contributed": memory, "cpus_consumed": consumed}
    amounts["cpus_measured"] = np.where(np.isnan(consumed), np.nan, cpus)
    jobs = UsageIntervals(
        np.maximum(since, period.since) + shifts[position],
        np.minimum(until, period.until) + shifts[position],
        project,
        cpus,
        np.column_stack([amounts.get(name, np.full(len(rows), np.nan)) for name in PROJECT_METRICS]),
    )
    all_edges = (shifts[:, None] + edges).ravel()
    first_day = np.searchsorted(all_edges, jobs.start, "right") - 1
    day = np.unique(concatenate_ranges(first_day, np.searchsorted(all_edges, jobs.end) - first_day))
    day = np.zeros(1, np.int64) if has_jobs_elsewhere else day
    bounds = np.clip([(series.since, series.until) for series in series_list], period.since, period.until)
    first, last = (bounds + shifts[:, None])[day // len(edges)].T
    start = np.maximum(all_edges[day], first)
    end = np.maximum(np.minimum(all_edges[day + 1], last), start)
    covered = UsageIntervals(start, end, day, np.full(len(day), np.nan))
    sampled = _load_shifted_sampled_intervals(series_list, shifts, period).T
    return compute_job_rollup(jobs.exclude_gaps(*sampled), covered.exclude_gaps(*sampled), all_edges)


def _load_shifted_sampled_intervals(
    series_list: Sequence[CapacitySeries], shifts: IntArray, period: Period
) -> IntArray:
    shift_by_site = dict(zip((series.site_id for series in series_list), shifts.tolist(), strict=True))
    sampled_series = CapacitySeries.objects.filter(
        site__in=shift_by_site, kind__in=SAMPLED_KINDS, since__lt=period.until, until__gt=period.since
    )
    return merge_intervals(
        load_sampled_intervals(series, period) + shift_by_site[series.site_id] for series in sampled_series
    )
