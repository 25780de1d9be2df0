"""Store and load a series' rollups, one day per row of the intraday, daily and project tables."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, Literal
from zoneinfo import ZoneInfo

import numpy as np

from exerciser.capacity.rollups import (
    PROJECT_SUMS,
    SECONDS,
    START,
    SUMS,
    TOTALS_DEFAULTS,
    USAGE_DEFAULTS,
    Rollup,
    bucket_by_edges,
    bucket_by_interval,
    filter_rows_by_period,
    regroup_project_usage,
    regroup_totals,
)
from exerciser.capacity.storage.encoding import (
    decode_blocks,
    encode_array,
    encode_block,
    encode_compressed_block,
)
from exerciser.capacity.storage.project_spans import update_project_spans
from exerciser.core.arrays import FloatArray, IntArray, replace_nan_with_none
from exerciser.core.db import copy_rows, execute_sql, fetch_prepared
from exerciser.core.metric_definitions import TREND_COLUMNS
from exerciser.core.periods import DAY, HOUR, Period
from exerciser.models.capacity import CapacitySeries

RollupResolution = Literal["quarters", "hours", "total"]
TREND_STEP = 6 * HOUR
TREND_ARRAYS = {
    f"trend_{name}": list(TOTALS_DEFAULTS).index(name) for name in ("bucket_start", *TREND_COLUMNS)
}
"""The array columns of DailyRollup, and the index of each in Rollup.totals."""
_ALL_TIME = Period(-(2**62), 2**62)
_KEY_TYPES = {"series_id": "int8", "day_start": "int8"}
_DAYS = "day_start >= %(since)s::int8 AND day_start < %(until)s::int8"
_BLOCK_COLUMNS = ("total", "hours", "quarters", "project_total", "project_quarters")


def compute_day_edges(period: Period, zone: ZoneInfo, stride: int = 1) -> IntArray:
    """Return the edges, `stride` days apart, of the days in `zone` that overlap `period`."""
    day = datetime.fromtimestamp(period.since, zone).replace(hour=0, minute=0, second=0, fold=0)
    edges, step = [int(day.timestamp())], timedelta(days=stride)
    while edges[-1] < period.until:
        day += step
        edges.append(int(day.timestamp()))
    return np.array(edges)


def expand_to_days(period: Period, zone: ZoneInfo) -> Period:
    first = compute_day_edges(Period(period.since, period.since), zone)
    last = compute_day_edges(Period(period.until - 1, period.until), zone)
    return Period(int(first[0]), int(last[-1]))


def load_series_rollups(
    series: CapacitySeries,
    period: Period,
    resolution: RollupResolution = "quarters",
    coarse_period: Period | None = None,
) -> Rollup:
    """Return the rollups in `period`: at `resolution` for days in `coarse_period`, else by quarter hour."""
    zone = ZoneInfo(series.zone)
    coarse_days = Period(0, 0)
    if coarse_period and resolution != "quarters":
        # The whole days inside `coarse_period`.
        coarse_days = Period(
            expand_to_days(Period(coarse_period.since - 1, coarse_period.since), zone).until,
            expand_to_days(Period(coarse_period.until, coarse_period.until + 1), zone).since,
        )
    rows = fetch_prepared(
        f"""SELECT CASE WHEN is_coarse THEN {resolution} ELSE quarters END,
                   CASE WHEN is_coarse THEN project_total ELSE coalesce(project_quarters, project_total) END
            FROM exerciser_intradayrollup,
            LATERAL (SELECT day_start >= %(first)s::int8 AND day_start < %(end)s::int8 AS is_coarse) AS flags
            WHERE series_id = %(series)s::int8 AND {_DAYS} ORDER BY day_start""",
        {"series": series.pk, "since": expand_to_days(period, zone).since, "until": period.until}
        | {"first": coarse_days.since, "end": coarse_days.until},
    )
    totals = decode_blocks((block for block, _ in rows), TOTALS_DEFAULTS)
    usage = decode_blocks((block for _, block in rows), USAGE_DEFAULTS)
    return Rollup(*(_select_sorted_rows(table, period) for table in (totals, usage)))


def delete_rollups(series: CapacitySeries) -> None:
    _delete_days([series], _ALL_TIME)
    update_project_spans([series], _ALL_TIME)


def _delete_days(series_list: Sequence[CapacitySeries], period: Period) -> None:
    """Delete the days that start in `period`."""
    days = f"series_id = ANY(%(series)s::int8[]) AND {_DAYS}"
    execute_sql(
        f"""WITH intraday AS (DELETE FROM exerciser_intradayrollup WHERE {days}),
                 daily AS (DELETE FROM exerciser_dailyrollup WHERE {days})
            DELETE FROM exerciser_projectdailyusage WHERE {days}""",
        {"series": [series.pk for series in series_list], "since": period.since, "until": period.until},
    )


def replace_rollups(series: CapacitySeries, period: Period, quarters: Rollup) -> None:
    """Replace the rollups in `period`, which consists of whole quarter hours, with `quarters`."""
    days = expand_to_days(period, ZoneInfo(series.zone))
    margins = [Period(days.since, period.since), Period(period.until, days.until)]
    quarters = Rollup.concatenate(
        [quarters, *(load_series_rollups(series, part) for part in margins if part.seconds)]
    )
    replace_shifted_rollups([series], days, quarters)


def compute_series_stride(days: Period) -> int:
    """Return the shift in time between consecutive series, which lets NumPy process them as one."""
    return (days.seconds // DAY + 2) * DAY


def replace_shifted_rollups(series_list: Sequence[CapacitySeries], days: Period, quarters: Rollup) -> None:
    """Replace the whole `days` of series in one time zone. Series `i` is `i` strides later in `quarters`."""
    _delete_days(series_list, days)
    insert_shifted_rollups(series_list, days, quarters)


def insert_shifted_rollups(series_list: Sequence[CapacitySeries], days: Period, quarters: Rollup) -> None:
    """Like `replace_shifted_rollups`, for days that are not stored yet. A series may be listed repeatedly."""
    if len(quarters.totals):
        _insert_rollups(series_list, days, quarters)
    update_project_spans(series_list, days)


def _insert_rollups(series_list: Sequence[CapacitySeries], period: Period, quarters: Rollup) -> None:
    stride = compute_series_stride(period)
    day_edges = compute_day_edges(period, ZoneInfo(series_list[0].zone))
    edges = (stride * np.arange(len(series_list))[:, None] + day_edges).ravel()

    def split_by_day(rows: FloatArray) -> list[FloatArray]:
        """Return the rows of each day that has totals, without the shift."""
        rows = rows[np.argsort(rows[:, START], kind="stable")]
        offsets = np.searchsorted(rows[:, START], daily[:, START]).tolist()
        rows[:, START] = (rows[:, START] - period.since) % stride + period.since
        return [rows[first:last] for first, last in pairwise([*offsets, len(rows)])]

    by_day = bucket_by_edges(edges)
    # An hour that spans midnight, as in a half-hour zone, has a row in each day.
    hours = regroup_totals(
        quarters.totals, lambda times: np.maximum(bucket_by_interval(HOUR)(times), by_day(times))
    )
    trend = regroup_totals(
        hours, lambda times: np.maximum(bucket_by_interval(TREND_STEP)(times), by_day(times))
    )
    daily = regroup_totals(trend, by_day)
    # A column that is null on all days is not written.
    has_usage = ~np.isnan(quarters.project_usage).all(axis=0)
    has_usage[: PROJECT_SUMS.start] = True
    usage_columns = np.array(list(USAGE_DEFAULTS))[has_usage].tolist()
    usage = filter_rows_by_period(quarters.project_usage[:, has_usage], Period(int(edges[0]), int(edges[-1])))
    usage = usage[np.isin(by_day(usage[:, START]), daily[:, START])]
    daily_usage = regroup_project_usage(usage, by_day)
    series_index, day_offset = np.divmod(daily[:, START].astype(np.int64) - period.since, stride)
    days = list(
        zip([series_list[index] for index in series_index], (period.since + day_offset).tolist(), strict=True)
    )
    copy_rows(
        "exerciser_projectdailyusage",
        _KEY_TYPES | dict.fromkeys(usage_columns[1:], "float8") | {"project_id": "int4"},
        (
            (series.pk, day, int(project), *values)
            for (series, day), rows in zip(days, split_by_day(daily_usage), strict=True)
            for _, project, *values in replace_nan_with_none(rows)
        ),
    )
    # A metric with no covered seconds is null.
    nullable = daily.copy()
    nullable[:, SUMS.start : SECONDS.stop][np.tile(daily[:, SECONDS] == 0, 2)] = np.nan
    is_reported = ~np.isnan(nullable).all(axis=0)
    columns = np.array(list(TOTALS_DEFAULTS))[is_reported].tolist()
    trends = split_by_day(trend[:, list(TREND_ARRAYS.values())])
    daily_rows = zip(days, replace_nan_with_none(nullable[:, is_reported]), trends, strict=True)
    copy_rows(
        "exerciser_dailyrollup",
        _KEY_TYPES | dict.fromkeys(columns[1:], "float8") | dict.fromkeys(TREND_ARRAYS, "bytea"),
        (
            (series.pk, day, *values[1:], *map(encode_array, day_trend.T))
            for (series, day), values, day_trend in daily_rows
        ),
    )
    # Daily usage is dated at noon, which keeps its date under most changes of time zone.
    daily_usage[:, START] += DAY // 2
    block_rows = [*(rows[:, is_reported] for rows in (daily, hours, quarters.totals)), daily_usage, usage]
    copy_rows(
        "exerciser_intradayrollup",
        _KEY_TYPES | dict.fromkeys(_BLOCK_COLUMNS, "bytea"),
        _encode_intraday_rows(days, columns, usage_columns, list(map(split_by_day, block_rows))),
    )


def _encode_intraday_rows(
    days: list[tuple[CapacitySeries, int]],
    columns: list[str],
    usage_columns: list[str],
    blocks: list[list[FloatArray]],
) -> Iterator[tuple[Any, ...]]:
    """`blocks` has each day's rows per _BLOCK_COLUMNS entry. Totals have `columns`."""
    for (series, day), total, hours, quarters, project_total, project_quarters in zip(
        days, *blocks, strict=True
    ):
        is_pruned = series.kind == CapacitySeries.Kind.LIVE and day < series.sampled_since
        # A year's chart reads 365 of each total, which would take too long to decompress.
        yield (
            series.pk,
            day,
            encode_block(total, columns),
            *(encode_compressed_block(rows, columns) for rows in (hours, quarters)),
            encode_block(project_total, usage_columns),
            None if is_pruned else encode_compressed_block(project_quarters, usage_columns),
        )


def _select_sorted_rows(rows: FloatArray, period: Period) -> FloatArray:
    """Return the rows that start in `period`, in order of time."""
    if (np.diff(rows[:, START]) < 0).any():
        rows = rows[np.argsort(rows[:, START], kind="stable")]
    return rows[slice(*np.searchsorted(rows[:, START], [period.since, period.until]))]
