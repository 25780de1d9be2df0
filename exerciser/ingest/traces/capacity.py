"""Store capacity rollups from a trace's jobs, for many sites at a time."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from exerciser.capacity.job_rollups import compute_job_rollup
from exerciser.capacity.rollups import UsageIntervals
from exerciser.capacity.storage.days import compute_day_edges, compute_series_stride, insert_shifted_rollups
from exerciser.capacity.storage.series import build_job_series, save_job_series
from exerciser.core.errors import GridexError
from exerciser.core.periods import DAY, Period, format_iso_timestamp, get_time_zone
from exerciser.models.capacity import CapacitySeries
from exerciser.sites.projects import get_or_create_project_ids

MAX_YEARS = 50
DAYS_PER_BATCH = 32
# These bound the memory used for rollups.
_DAYS_PER_FLUSH = 128
_JOBS_PER_FLUSH = 10_000


class TraceCapacityWriter:
    """Call `flush` after the last `add_jobs`."""

    def __init__(self, ingest_id: int, project_names: Sequence[str]) -> None:
        self._ingest_id, self._project_names = ingest_id, project_names
        self._series_by_site: dict[int, CapacitySeries] = {}
        self._unsaved_series: dict[int, CapacitySeries] = {}
        self._batches: list[tuple[CapacitySeries, Period, float | None, UsageIntervals]] = []
        self._day_count = self._job_count = 0

    def add_jobs(self, site_id: int, period: Period, jobs: UsageIntervals, allocated: float | None) -> None:
        """Add all of a site's jobs in `period`, whose projects index `project_names`.

        A site's periods must meet at midnight. Time without running jobs counts as zero usage, but a batch
        of `DAYS_PER_BATCH` days without any is a gap.
        """
        if period.seconds > MAX_YEARS * 365 * DAY:
            raise GridexError(
                f"a trace may span {MAX_YEARS} years, "
                f"not {format_iso_timestamp(period.since)} to {format_iso_timestamp(period.until)}"
            )
        if period.seconds <= 0:
            return
        if (series := self._series_by_site.get(site_id)) is None:
            series = build_job_series(site_id, CapacitySeries.Kind.TRACE, period, self._ingest_id)
        series.since, series.until = min(series.since, period.since), max(series.until, period.until)
        self._series_by_site[site_id] = self._unsaved_series[site_id] = series
        for since, until in pairwise(compute_day_edges(period, get_time_zone(), DAYS_PER_BATCH).tolist()):
            batch_period = Period(max(since, period.since), min(until, period.until))
            running_jobs = jobs.clip_to_period(batch_period)
            if len(running_jobs.start):
                self._batches.append((series, batch_period, allocated, running_jobs))
                self._day_count += batch_period.seconds // DAY + 1
                self._job_count += len(running_jobs.start)
            if self._day_count >= _DAYS_PER_FLUSH or self._job_count >= _JOBS_PER_FLUSH:
                self.flush()

    def flush(self) -> None:
        save_job_series(list(self._unsaved_series.values()))
        if self._batches:
            self._write_batches()
        self._unsaved_series, self._batches, self._day_count, self._job_count = {}, [], 0, 0

    def _write_batches(self) -> None:
        series_list, periods, allocated, batches = zip(*self._batches, strict=True)
        since, until = np.array([(period.since, period.until) for period in periods]).T
        edges = compute_day_edges(Period(int(since.min()), int(until.max())), get_time_zone())
        days = Period(int(edges[0]), int(edges[-1]))
        shifts = compute_series_stride(days) * np.arange(len(batches))
        codes, rows = np.unique(np.concatenate([jobs.project for jobs in batches]), return_inverse=True)
        project_ids = get_or_create_project_ids([self._project_names[code] for code in codes])
        job_shifts = np.repeat(shifts, [len(jobs.start) for jobs in batches])
        shifted_jobs = UsageIntervals(
            np.concatenate([jobs.start for jobs in batches]) + job_shifts,
            np.concatenate([jobs.end for jobs in batches]) + job_shifts,
            np.array(project_ids, np.int64)[rows],
            np.concatenate([jobs.cpus for jobs in batches]),
        )
        covered = UsageIntervals(since + shifts, until + shifts, shifts, np.array(allocated, np.float64))
        rollup = compute_job_rollup(shifted_jobs, covered, (shifts[:, None] + edges).ravel())
        insert_shifted_rollups(series_list, days, rollup)
