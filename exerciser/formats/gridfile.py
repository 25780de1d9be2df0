"""Read and write grid files: `resource, simultaneous jobs, category` rows, or named columns."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from exerciser.core.errors import GridexError
from exerciser.formats.streams.csv_rows import CsvRow, read_csv_rows

MAX_SITES = 10_000
DEFAULT_COLUMNS = ["resource", "simul", "category"]

_INTEGER_PATTERN = re.compile(r"\+?([0-9]{1,10})(?:[.,]00?)?")
_SCIENTIFIC_NUMBER_PATTERN = re.compile(r"[0-9](?:\.[0-9]{1,9})?E\+0?[0-9]")
TOTAL_ROW_PATTERN = re.compile(r"(?:grand |sub-?)?totals?:?|sum:?", re.IGNORECASE)
_GROUPED_NUMBER_PATTERN = re.compile(r"[0-9]{1,3}(?:[,' \xa0\u202f][0-9]{3}){1,3}")
_RESOURCE_PREFIX_PATTERN = re.compile(r"[\w-]+[.:]\w|(?:condor|batch|arc|pool|gt[25]) \S")
_BOOLEAN_LITERALS = dict.fromkeys(("yes", "y", "true", "1", "x"), True) | dict.fromkeys(
    ("no", "n", "false", "0"), False
)


def _parse_integer(cell: str) -> int:
    if _GROUPED_NUMBER_PATTERN.fullmatch(cell):
        return int(re.sub(r"\D", "", cell))
    if match := _INTEGER_PATTERN.fullmatch(cell):
        return int(match[1])
    if _SCIENTIFIC_NUMBER_PATTERN.fullmatch(cell) and float(cell).is_integer():
        return int(float(cell))
    raise ValueError("a whole number, 0 or more")


def _parse_boolean(cell: str) -> bool:
    if cell.lower() not in _BOOLEAN_LITERALS:
        raise ValueError("yes or no")
    return _BOOLEAN_LITERALS[cell.lower()]


def _parse_aliases(cell: str) -> list[str]:
    rows = csv.reader(cell.splitlines(), delimiter="|", skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


COLUMN_PARSERS: dict[str, Callable[[str], Any]] = {
    "resource": str,
    "simul": _parse_integer,
    "category": str,
    "name": str,
    "aliases": _parse_aliases,
    "institution": str,
    "description": str,
    **dict.fromkeys(("paused", "archived"), _parse_boolean),
    **dict.fromkeys(("access_point", "credential_file", "queue", "account", "probe"), str),
    **dict.fromkeys(("cpus", "memory_mb", "disk_mb", "gpus"), _parse_integer),
    **dict.fromkeys(("duration", "rest", "retry_interval", "run_limit", "wait_limit"), _parse_integer),
}
_COLUMNS_BY_HEADER = {
    **{column: column for column in COLUMN_PARSERS},
    **dict.fromkeys(("grid_resource", "ce", "host", "contact", "contact_string"), "resource"),
    **dict.fromkeys(("simultaneous", "simultaneous_jobs", "simul_jobs", "jobs", "count"), "simul"),
    **dict.fromkeys(("site", "site_name"), "name"),
    "alias": "aliases",
    "cores": "cpus",
    "memory": "memory_mb",
    "disk": "disk_mb",
}


@dataclass(frozen=True)
class GridFileEntry:
    line: int
    values: dict[str, Any]
    """Keyed by column name. An empty cell is None; a column missing from the file has no key."""


@dataclass
class GridFile:
    entries: list[GridFileEntry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_grid_file(data: bytes) -> GridFile:
    grid_file = GridFile()
    header: list[str] | None = None
    rows: list[CsvRow] = []
    for row in read_csv_rows(data, lambda cells: _is_header_row(cells) or _has_job_count(cells)):
        if _is_header_row(row.cells):
            if rows and _parse_header_row(row) != (header or DEFAULT_COLUMNS):
                raise GridexError(f"line {row.line}: this header differs from the columns above it")
            header = _parse_header_row(row)
            grid_file.notes += _describe_unknown_columns(row, header)
        elif rows and TOTAL_ROW_PATTERN.fullmatch(row.cells[0]):
            grid_file.notes.append(f"line {row.line}: skipped as a total")
        elif header or rows or _has_job_count(row.cells) or _RESOURCE_PREFIX_PATTERN.match(row.cells[0]):
            rows.append(row)
        else:
            grid_file.notes.append(f"line {row.line}: skipped as a title: {' '.join(row.cells)[:80]}")
        if len(rows) > MAX_SITES:
            raise GridexError(f"the file is over the limit of {MAX_SITES:,} sites")
    if not rows:
        raise GridexError(
            "the file lists no site; write one a line, as: resource, simultaneous jobs, category"
        )
    columns = header or DEFAULT_COLUMNS[: max(2, *(len(row.cells) for row in rows))]
    grid_file.entries = [_parse_entry(row, columns) for row in rows]
    return grid_file


def format_grid_file_row(values: dict[str, Any]) -> list[object]:
    """Return the cells for `values` in `COLUMN_PARSERS` order, in a form that parses back to them."""
    formatted = {"aliases": _format_aliases(values["aliases"])} | {
        column: "yes" if values[column] else "no"
        for column in COLUMN_PARSERS
        if COLUMN_PARSERS[column] is _parse_boolean
    }
    return [formatted.get(column, values[column]) for column in COLUMN_PARSERS]


def _format_aliases(names: Iterable[str]) -> str:
    cell = io.StringIO()
    csv.writer(cell, delimiter="|", lineterminator="").writerow(names)
    return cell.getvalue()


def _resolve_column_name(header: str) -> str:
    return _COLUMNS_BY_HEADER.get("_".join(re.findall("[a-z0-9]+", header.lower().removesuffix("(s)"))), "")


def _is_header_row(cells: list[str]) -> bool:
    columns = {_resolve_column_name(cell) for cell in cells} - {""}
    return len(columns) > 1 and not columns.isdisjoint(("resource", "name")) and not _has_job_count(cells)


def _has_job_count(cells: list[str]) -> bool:
    return len(cells) > 1 and bool(_INTEGER_PATTERN.fullmatch(cells[1].removeprefix("-")))


def _parse_header_row(header: CsvRow) -> list[str]:
    columns = [_resolve_column_name(cell) for cell in header.cells]
    # The Grid Exerciser's reports use the header "Site" for the resource.
    if "resource" not in columns and columns[:2] == ["name", "simul"] and header.cells[0].lower() == "site":
        columns[0] = "resource"
    for column in filter(None, columns):
        if columns.count(column) > 1:
            raise GridexError(f"line {header.line}: two columns give the {column}")
    return columns


def _describe_unknown_columns(header: CsvRow, columns: list[str]) -> list[str]:
    unknown_headers = (
        cell for cell, column in zip(header.cells, columns, strict=True) if cell and not column
    )
    return [f"line {header.line}: ignored the column {cell[:80]!r}" for cell in unknown_headers]


def _parse_entry(row: CsvRow, columns: list[str]) -> GridFileEntry:
    if len(row.cells) > len(columns):
        raise GridexError(
            f"line {row.line}: {len(row.cells)} fields where there should be {len(columns)}; "
            "put quotation marks around a field that holds the delimiter"
        )
    values: dict[str, Any] = {}
    for column, cell in zip_longest(columns, row.cells, fillvalue=""):
        try:
            if column:
                values[column] = COLUMN_PARSERS[column](cell) if cell else None
        except ValueError as error:
            raise GridexError(f"line {row.line}: {column} is {cell[:80]!r}, but must be {error}") from None
    if values.get("resource") and values.get("simul", 0) is None:
        raise GridexError(
            f"line {row.line}: no number of simultaneous jobs after {values['resource'][:80]!r}; "
            "separate the fields with commas"
        )
    return GridFileEntry(row.line, values)
