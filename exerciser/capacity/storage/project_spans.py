"""Keep ProjectSpanUsage equal to the sums of ProjectDailyUsage."""

from collections.abc import Sequence

from exerciser.core.db import execute_sql, format_array_literal
from exerciser.core.metric_definitions import PROJECT_SUM_COLUMNS
from exerciser.core.periods import Period, ceil_timestamp, floor_timestamp
from exerciser.models.capacity import SPAN_SECONDS, CapacitySeries

_COLUMNS = ("cpu_seconds", *PROJECT_SUM_COLUMNS)
# The remainder in Postgres is negative before 1970.
_SPAN_START_SQL = f"day_start - mod(mod(day_start, {SPAN_SECONDS}) + {SPAN_SECONDS}, {SPAN_SECONDS})"
_SELECTION_SQL = (
    "series_id = ANY(%(series)s::int8[]) AND day_start >= %(since)s::int8 AND day_start < %(until)s::int8"
)


def update_project_spans(series_list: Sequence[CapacitySeries], period: Period) -> None:
    """Recompute the spans that contain a day that starts in `period`."""
    parameters = {
        "series": format_array_literal(series.pk for series in series_list),
        "since": floor_timestamp(period.since, SPAN_SECONDS),
        "until": ceil_timestamp(period.until, SPAN_SECONDS),
    }
    execute_sql(f"DELETE FROM exerciser_projectspanusage WHERE {_SELECTION_SQL}", parameters)
    execute_sql(
        f"""INSERT INTO exerciser_projectspanusage (series_id, day_start, project_id, {", ".join(_COLUMNS)})
            SELECT series_id, {_SPAN_START_SQL}, project_id, {", ".join(f"sum({name})" for name in _COLUMNS)}
            FROM exerciser_projectdailyusage WHERE {_SELECTION_SQL} GROUP BY 1, 2, 3""",
        parameters,
    )
