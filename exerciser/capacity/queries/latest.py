"""Load each site's latest sample."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import NamedTuple

import numpy as np

from exerciser.capacity.metrics import TEST_JOBS_PROJECT_ID, build_chart_series, derive_mean_metrics
from exerciser.capacity.storage.encoding import decode_arrays
from exerciser.capacity.storage.samples import MEASURED, METRICS_SQL, MISSING
from exerciser.core.arrays import FloatArray, factorize_values, replace_nan_with_none, sum_reported_by_group
from exerciser.core.db import fetch_prepared, format_array_literal
from exerciser.core.metric_definitions import CONSUMPTION_METRICS, SAMPLE_METRICS, SLOT_METRICS

# Per series and source: the sample valid at the series' last non-FAILED one, and whether it is superseded.
_LATEST_SAMPLES_SQL = f"""
    SELECT site_id, sample.time, sample.until, {METRICS_SQL}, sample.project_ids, sample.outcome, EXISTS (
        SELECT FROM exerciser_sample later WHERE series_id = series.id AND later.time > newest.time
            AND later.time < %(end)s AND source = sample.source OFFSET 0)
    FROM exerciser_capacityseries series,
    LATERAL (SELECT time FROM exerciser_sample WHERE series_id = series.id AND outcome > 0 AND time < %(end)s
             ORDER BY time DESC LIMIT 1) newest,
    LATERAL (SELECT DISTINCT ON (source) * FROM exerciser_sample
             WHERE series_id = series.id AND time <= newest.time AND time > newest.time - max_sample_ttl
             ORDER BY source, time DESC, outcome DESC, id DESC) sample
    WHERE sample.outcome <> 0"""
# Per pool whose last good snapshot has expired: the sites that it listed then.
_FAILING_POOLS_SQL = f"""
    SELECT DISTINCT series.site_id, pool.name, snapshot.until
    FROM exerciser_pool pool JOIN exerciser_poolsnapshot snapshot ON pool_id = pool.id,
    LATERAL (SELECT max(time) AS time FROM exerciser_sample WHERE source = snapshot.source) newest,
    exerciser_sample sample JOIN exerciser_capacityseries series ON series.id = series_id
    WHERE snapshot.until < %s AND sample.source = snapshot.source AND sample.time = newest.time
        AND outcome IN ({MEASURED}, {MISSING})
    ORDER BY pool.name"""
_IS_SLOT_METRIC = np.isin(SAMPLE_METRICS, SLOT_METRICS + CONSUMPTION_METRICS)


class _SourceSample(NamedTuple):
    site_id: int
    time: int
    until: int
    metrics: bytes
    project_ids: list[int]
    outcome: int
    is_superseded: bool


@dataclass(frozen=True)
class LatestSample:
    time: int
    is_stale: bool
    project_count: int
    metrics: dict[str, float | None]
    failing_pools: list[str]
    """The names of the pools that listed the site in their last good sample, and have no current one."""


def load_latest_samples(site_ids: Sequence[int] | None, end: int) -> dict[int, LatestSample]:
    """Return the last sample before `end`, summed over sources, by site id. None selects all sites."""
    sql = _LATEST_SAMPLES_SQL + ("" if site_ids is None else " AND site_id = ANY(%(sites)s::int8[])")
    rows = list(
        starmap(
            _SourceSample, fetch_prepared(sql, {"sites": format_array_literal(site_ids or ()), "end": end})
        )
    )
    times: dict[int, int] = {}
    for row in rows:
        times[row.site_id] = max(row.time, times.get(row.site_id, row.time))
    rows = [row for row in rows if row.until > times[row.site_id]]
    failures_by_site = load_pool_failures(end)
    partial_ids = {row.site_id for row in rows if row.outcome == MISSING} | {
        site
        for site, failures in failures_by_site.items()
        if site in times and min(failures.values()) <= times[site]
    }
    current_ids = {row.site_id for row in rows if row.until >= end and not row.is_superseded}
    current_ids -= {*partial_ids, *failures_by_site}
    projects: defaultdict[int, set[int]] = defaultdict(set)
    for row in rows:
        if row.site_id not in partial_ids:
            projects[row.site_id].update(row.project_ids)
    site_indices, sites = factorize_values(row.site_id for row in rows)
    # Each site and metric is a group of one column, which is faster than a pass per metric.
    cells = np.add.outer(site_indices * len(SAMPLE_METRICS), np.arange(len(SAMPLE_METRICS))).ravel()
    values = decode_arrays(row.metrics for row in rows)[:, None]
    metrics = sum_reported_by_group(cells, values).reshape(-1, len(SAMPLE_METRICS))
    metrics[np.ix_([site in partial_ids for site in sites], _IS_SLOT_METRIC)] = np.nan
    return {
        site: LatestSample(
            times[site],
            site not in current_ids,
            len(projects[site]) - (TEST_JOBS_PROJECT_ID in projects[site]),
            site_metrics,
            list(failures_by_site.get(site, ())),
        )
        for site, site_metrics in zip(sites, build_metric_dicts(derive_mean_metrics(metrics)), strict=True)
    }


def load_pool_failures(end: int) -> dict[int, dict[str, int]]:
    """Return the time at which each pool that is still failing at `end` began to, by site id and name."""
    failures_by_site: dict[int, dict[str, int]] = {}
    for site_id, pool_name, failed_at in fetch_prepared(_FAILING_POOLS_SQL, [end]):
        failures_by_site.setdefault(site_id, {})[pool_name] = failed_at
    return failures_by_site


def build_metric_dicts(means: FloatArray) -> list[dict[str, float | None]]:
    series = build_chart_series(means)
    return [
        dict(zip(series, row, strict=True))
        for row in replace_nan_with_none(np.column_stack([*series.values()]))
    ]
