"""Combines chart definitions with data, and serializes the result as JSON or CSV rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np
import orjson
from django.utils.safestring import SafeString
from numpy.typing import NDArray

from dashboard.charts.catalog import ChartDefinition, ChartLine
from dashboard.charts.data import UNUSED_LABEL, ChartTable
from dashboard.formatting import format_percent
from exerciser.core.arrays import FloatArray
from exerciser.core.periods import format_iso_timestamp, to_local_datetime

DISPLAY_DECIMALS = 2
PROJECT_COLOURS = [*(f"series-{index}" for index in range(1, 9)), "others"]
MAX_SHARE_BARS = len(PROJECT_COLOURS)


@dataclass(frozen=True)
class ChartFigure:
    chart: ChartDefinition
    table: ChartTable
    lines: list[tuple[ChartLine, FloatArray]]
    """The lines with at least one value. Empty if the site has no data for the chart."""
    note: str = ""

    @cached_property
    def has_plot(self) -> bool:
        """False without a non-zero value, in which case the card is one line of text."""
        return any(np.nanmax(values) > 0 for _, values in self.lines)

    @property
    def unit(self) -> str:
        return self.chart.unit or self.table.unit


def build_figure(chart: ChartDefinition, tables: Mapping[str, ChartTable], note: str = "") -> ChartFigure:
    table = tables[chart.table_name]
    lines = chart.lines or [
        ChartLine(name, name, colour, "layer") for name, colour in zip(table.columns, cycle(PROJECT_COLOURS))
    ]
    line_values = [(line, np.asarray(table.columns.get(line.column, ()), dtype=float)) for line in lines]
    return ChartFigure(
        chart,
        table,
        [(line, values) for line, values in line_values if not np.isnan(values).all()],
        note or table.note,
    )


def build_figure_csv_rows(figure: ChartFigure) -> list[Sequence[Any]]:
    unit, edges = figure.unit, figure.table.edges
    if edges is None:
        return [["Project", unit], *([line.label, float(values[0])] for line, values in figure.lines)]
    times = [
        to_local_datetime(edge).date().isoformat() if figure.table.is_daily else format_iso_timestamp(edge)
        for edge in edges[:-1]
    ]
    columns = [np.where(np.isnan(values), "", values.astype(object)) for _, values in figure.lines]
    labels = [f"{line.label} [{line.right_axis_unit or unit}]" for line, _ in figure.lines]
    return [["Date" if figure.table.is_daily else "Time", *labels], *zip(times, *columns, strict=True)]


def serialize_figures(figures: Iterable[ChartFigure]) -> SafeString:
    """Return the JSON input of charts.js, escaped for use inside a <script> element."""
    visible_figures = [figure for figure in figures if figure.lines]
    tables = {figure.chart.table_name: figure.table for figure in visible_figures}
    content = {
        "axes": {
            name: _to_wall_clock_ms(table.edges[table.first_row :])
            for name, table in tables.items()
            if table.edges
        },
        "figures": {figure.chart.slug: _build_figure_payload(figure) for figure in visible_figures},
    }
    return SafeString(
        orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY).decode().replace("<", r"\u003c")
    )


def _to_wall_clock_ms(edges: Sequence[int]) -> NDArray[np.int64]:
    """Convert `edges` to local time, as plotly has no time zones. Stays monotonic when DST ends."""
    offsets = [to_local_datetime(edge).utcoffset() for edge in edges]
    return np.maximum.accumulate(np.add(edges, np.array(offsets, "timedelta64[s]").astype(np.int64))) * 1000


def _build_figure_payload(figure: ChartFigure) -> dict[str, Any]:
    lines = figure.lines if figure.table.edges else _build_share_bars(figure.lines)
    return {
        "axis": figure.chart.table_name,
        "daily": figure.table.is_daily,
        "unit": figure.unit,
        "lines": [
            {
                "label": line.label,
                "colour": line.colour,
                "style": line.style,
                "unit": line.right_axis_unit or figure.unit,
                "right_axis": bool(line.right_axis_unit),
                "values": values[figure.table.first_row :].round(DISPLAY_DECIMALS),
                "text": None if figure.table.edges else format_percent(values[0] / 100),
            }
            for line, values in lines
        ],
    }


def _build_share_bars(lines: list[tuple[ChartLine, FloatArray]]) -> list[tuple[ChartLine, FloatArray]]:
    *projects, (_, unused) = lines
    shares = [(line.label, values) for line, values in projects]
    if len(shares) > MAX_SHARE_BARS:
        remainder = shares[MAX_SHARE_BARS - 1 :]
        shares[MAX_SHARE_BARS - 1 :] = [
            (f"{len(remainder):,} others", np.sum([values for _, values in remainder], axis=0))
        ]
    bars = [
        (ChartLine(label, label, colour), values)
        for (label, values), colour in zip(shares, PROJECT_COLOURS, strict=False)
    ]
    return [*bars, (ChartLine(UNUSED_LABEL, UNUSED_LABEL, "unused"), unused)]
