"""Read the intraday blocks of many series in batches, each of which NumPy processes as one table."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import batched

import numpy as np

from exerciser.capacity.queries.windows import (
    IN_WINDOW_SQL,
    WINDOWS_SQL,
    Window,
    build_window_parameters,
    get_day_period,
)
from exerciser.capacity.storage.encoding import decode_block_slice
from exerciser.core.arrays import FloatArray, IntArray
from exerciser.core.db import fetch_prepared, format_array_literal
from exerciser.core.periods import Period
from exerciser.models.capacity import CapacitySeries

BATCH_BLOCK_COUNT = 32
_HAS_PROJECT_SQL = """EXISTS (SELECT FROM exerciser_projectdailyusage WHERE series_id = intraday.series_id
    AND day_start = intraday.day_start AND project_id = ANY(%(projects)s::int4[]) OFFSET 0)"""

IndexedRows = tuple[IntArray, FloatArray]
"""The series index of each row, and the rows."""


def load_window_blocks(
    series_list: Sequence[CapacitySeries],
    windows: list[Window],
    block_sql: str,
    defaults: Mapping[str, float],
    project_ids: Collection[int] | None = None,
) -> Iterator[IndexedRows]:
    """Yield the rows in `windows`, with the columns of `defaults`. Days without `project_ids` are skipped."""
    if not windows:
        return
    days = [
        Window(index, Period(get_day_period(period.since, series_list[index].zone).since, period.until))
        for index, period in windows
    ]
    blocks = fetch_prepared(
        f"""SELECT index, block FROM {WINDOWS_SQL},
            LATERAL (SELECT {block_sql} AS block FROM exerciser_intradayrollup intraday
                     WHERE {IN_WINDOW_SQL} AND {"true" if project_ids is None else _HAS_PROJECT_SQL}
                     OFFSET 0) AS day""",
        build_window_parameters(series_list, days, range(len(days)))
        | {"projects": format_array_literal(project_ids or ())},
    )
    for batch in batched(blocks, BATCH_BLOCK_COUNT, strict=False):
        tables = [decode_block_slice(block, defaults, windows[index].period) for index, block in batch]
        series_indices = [windows[index].series_index for index, _ in batch]
        yield (
            np.repeat(series_indices, [table.shape[1] for table in tables]),
            np.concatenate(tables, axis=1).T,
        )
