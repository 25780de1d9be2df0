"""Detect workload traces and their layout. Separate from the readers to avoid importing NumPy."""

import csv
import re

from exerciser.core.errors import GridexError

GWF_FIELD_COUNT = 29
SWF_FIELD_COUNT = 18
_COMMON_COLUMN_INDEXES = {"id": 0, "submit": 1, "wait": 2, "run": 3, "cpus": 4, "status": 10, "group": 12}
GWF_COLUMN_INDEXES = _COMMON_COLUMN_INDEXES | {"cluster": 17, "vo": 27, "project": 28}
SWF_COLUMN_INDEXES = _COMMON_COLUMN_INDEXES | {"queue": 14, "cluster": 15}
OPTIONAL_COLUMNS = ("project", "vo", "group")
GWF_COLUMNS_BY_HEADER = {
    "JobID": "id",
    "SubmitTime": "submit",
    "WaitTime": "wait",
    "RunTime": "run",
    "NProc": "cpus",
    "NProcs": "cpus",
    "Status": "status",
    "GroupID": "group",
    "LastRunSiteID": "cluster",
    "VOID": "vo",
    "VirtualOrganizationID": "vo",
    "ProjectID": "project",
}
# Spreadsheets use the first three. None splits at any whitespace.
_SEPARATORS = ("\t", ";", ",", None)
NUMBER_PATTERN = re.compile(r"\s*[-\u2212(]?\d[\d.,' \xa0\u202f]{0,40}(?:[eE][-+]?\d{1,3})?[-)]?\s*")
_HEADER_PATTERN = re.compile(
    rb"(?:^|\r)\W{0,4}(?:Grid Workloads Format|(?:UnixStartTime|MaxJobs|MaxRecords):)", re.MULTILINE
)


def is_sqlite_database(head: bytes) -> bool:
    return head.startswith(b"SQLite format 3\0")


def is_workload_trace(head: bytes) -> bool:
    if is_sqlite_database(head) or _HEADER_PATTERN.search(head):
        return True
    lines = head.decode(errors="replace").splitlines()
    rows = [line for line in lines if line.strip() and extract_comment(line) is None]
    return any(map(detect_row_layout, rows[:10]))


def find_column_indexes(headers: list[str]) -> dict[str, int]:
    indexes_by_header = {re.sub("[^a-z]", "", header.lower()): index for index, header in enumerate(headers)}
    return {
        column: indexes_by_header[name.lower()]
        for name, column in GWF_COLUMNS_BY_HEADER.items()
        if name.lower() in indexes_by_header
    }


def resolve_gwf_column_indexes(headers: list[str]) -> dict[str, int]:
    """Return GWF column indexes, using standard ones for unknown headers unless columns were removed."""
    matched_indexes = find_column_indexes(headers)
    if len(headers) >= GWF_FIELD_COUNT or not {"submit", "run"} <= matched_indexes.keys():
        return GWF_COLUMN_INDEXES | matched_indexes
    if missing_columns := {
        column: name
        for name, column in GWF_COLUMNS_BY_HEADER.items()
        if column not in (*matched_indexes, *OPTIONAL_COLUMNS)
    }:
        raise GridexError(f"the trace has no column {', '.join(missing_columns.values())}")
    return matched_indexes


def resolve_swf_column_indexes(headers: list[str]) -> dict[str, int]:
    """Return SWF column indexes, shifted by any extra columns that `headers` has before the submit time."""
    matched_indexes = find_column_indexes(headers)
    shift = max(matched_indexes.get("submit", 0) - SWF_COLUMN_INDEXES["submit"], 0)
    return {column: index + shift for column, index in SWF_COLUMN_INDEXES.items()} | matched_indexes


def extract_comment(line: str) -> str | None:
    """Return a comment's text without spreadsheet quotes and empty cells, or None for other lines."""
    text = line.lstrip(' \t"\xa0')
    return " ".join(text.strip('#;," \t').split()) if text.startswith(("#", ";")) else None


def detect_row_layout(line: str) -> tuple[str | None, int] | None:
    """Return `(separator, field_count)` if `line` is a job row, otherwise None."""
    for separator in _SEPARATORS:
        cells = split_row(line, separator)
        # If `separator` occurs only in an extra column, the first cell holds all the standard ones.
        if len(cells) >= SWF_FIELD_COUNT and 0 < len(cells[0].split()) < SWF_FIELD_COUNT:
            # An empty wait, run time or processor count is unknown.
            numbers = [cells[1], *filter(None, cells[2:5])]
            if all(map(NUMBER_PATTERN.fullmatch, numbers)):
                return separator, len(cells)
    return None


def split_row(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return line.replace('"', "").split()
    try:
        return next(csv.reader([line.lstrip(" \t")], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []
