"""Read text traces in the Grid Workloads Format (GWF) and the Standard Workload Format (SWF)."""

from collections.abc import Iterator
from itertools import chain
from operator import itemgetter
from typing import BinaryIO

import numpy as np

from exerciser.core.errors import GridexError
from exerciser.formats.streams.limits import MAX_RECORD_BYTES, SkippedRecords
from exerciser.formats.streams.records import iter_line_blocks
from exerciser.formats.traces.cells import CellValues, TextNumberParser, parse_cell_name, parse_cell_number
from exerciser.formats.traces.checkpoints import merge_checkpointed_jobs
from exerciser.formats.traces.detection import (
    GWF_FIELD_COUNT,
    OPTIONAL_COLUMNS,
    SWF_FIELD_COUNT,
    detect_row_layout,
    extract_comment,
    find_column_indexes,
    resolve_gwf_column_indexes,
    resolve_swf_column_indexes,
    split_row,
)
from exerciser.formats.traces.header import parse_swf_header
from exerciser.formats.traces.jobs import (
    FLAG_INTERACTIVE,
    TraceColumns,
    TraceJobArray,
    TraceMetadata,
    build_job_array,
)

_STRING_COLUMNS = ("cluster", "project", "vo", "group", "queue")
_NUMERIC_COLUMN_TITLES = {
    "submit": "SubmitTime",
    "wait": "WaitTime",
    "run": "RunTime",
    "cpus": "NProcs",
    "status": "Status",
}
_LAYOUT_SAMPLE_ROWS = 100


def read_jobs(stream: BinaryIO, metadata: TraceMetadata, skipped: SkippedRecords) -> Iterator[TraceJobArray]:
    blocks = iter_line_blocks(stream)
    comments: list[str] = []
    header_line = ""
    for first_line_number, lines in blocks:
        for index, line in enumerate(lines):
            if extract_comment(line) is not None:
                comments.append(line)
            elif layout := detect_row_layout(line):
                field_count = _estimate_field_count(lines[index : index + _LAYOUT_SAMPLE_ROWS], layout[0])
                reader = _TextTraceReader(layout[0], field_count, comments, header_line, metadata, skipped)
                if not (reader.is_gwf or comments or header_line):
                    metadata.is_headerless_part = parse_cell_number(split_row(line, layout[0])[0]) > 1
                remaining_blocks = chain([(first_line_number + index, lines[index:])], blocks)
                yield from (
                    build_job_array(columns, metadata, skipped)
                    for columns in merge_checkpointed_jobs(reader.read_columns(remaining_blocks), skipped)
                )
                return
            elif "submit" in line.lower():
                header_line = line
            elif _has_content(line):
                skipped.add("not a job", first_line_number + index)
        if sum(map(len, comments)) > MAX_RECORD_BYTES:
            raise GridexError("the trace's header is over the limit of 1 MB")


def _estimate_field_count(lines: list[str], separator: str | None) -> int:
    """Return the smallest field count of a complete row. Extra columns can make any row longer."""
    layouts = filter(None, map(detect_row_layout, lines))
    counts = [count for row_separator, count in layouts if row_separator == separator]
    # Among rows of GWF's exact length, a shorter one is truncated.
    return GWF_FIELD_COUNT if 2 * counts.count(GWF_FIELD_COUNT) >= len(counts) else min(counts)


def _has_content(line: str) -> bool:
    return bool(line.strip(' \t,;"\x1a'))


class _TextTraceReader:
    def __init__(
        self,
        separator: str | None,
        field_count: int,
        comments: list[str],
        header_line: str,
        metadata: TraceMetadata,
        skipped: SkippedRecords,
    ) -> None:
        self.separator, self.metadata, self.skipped = separator, metadata, skipped
        self.number_parser = TextNumberParser()
        comment_texts = [extract_comment(line) or "" for line in comments]
        metadata.comments = "\n".join(comment_texts)
        has_swf_header = any(line.lstrip(' \t"').startswith(";") and _has_content(line) for line in comments)
        headers = split_row(header_line, separator)
        self.is_gwf = is_gwf = (
            "Grid Workloads Format" in metadata.comments
            or "cluster" in find_column_indexes(headers)
            or (field_count >= GWF_FIELD_COUNT and not has_swf_header)
        )
        self.column_indexes = (
            resolve_gwf_column_indexes(headers) if is_gwf else resolve_swf_column_indexes(headers)
        )
        # A row with fewer fields than `field_count` is truncated.
        self.min_field_count = min(
            field_count,
            max(GWF_FIELD_COUNT if is_gwf else SWF_FIELD_COUNT, max(self.column_indexes.values()) + 1),
        )
        self.interactive_queues = set() if is_gwf else parse_swf_header(comment_texts, metadata)
        metadata.job_type_flags = FLAG_INTERACTIVE if self.interactive_queues else 0

    def read_columns(self, blocks: Iterator[tuple[int, list[str]]]) -> Iterator[TraceColumns]:
        for first_line_number, lines in blocks:
            cells = self._split_lines_vectorized(first_line_number, lines) or self._split_lines_sequentially(
                first_line_number, lines
            )
            if not cells:
                continue
            queues, flags = cells.pop("queue", ()), np.zeros(len(cells["id"]), np.uint8)
            if self.interactive_queues:
                flags[:] = [
                    FLAG_INTERACTIVE * (parse_cell_name(queue) in self.interactive_queues) for queue in queues
                ]
            empty_cells = [""] * len(flags)
            yield TraceColumns(**dict.fromkeys(OPTIONAL_COLUMNS, empty_cells) | cells, flags=flags)

    def _split_lines_vectorized(
        self, first_line_number: int, lines: list[str]
    ) -> dict[str, CellValues] | None:
        """Split 3x faster with NumPy. Return None unless all lines are complete rows of plain numbers."""
        if not all(lines) or lines[0].isspace() or '"' in "".join(lines):
            return None
        # Parsing as float would misread "1.800" until the file is known to use a decimal point.
        number_type = float if self.number_parser.decimal_separator == "." else int
        field_types = [
            (name, object if name in _STRING_COLUMNS else number_type) for name in self.column_indexes
        ] + [("last", "U1")]
        column_indexes = [*self.column_indexes.values(), self.min_field_count - 1]
        try:
            rows = np.loadtxt(
                lines, field_types, comments=None, delimiter=self.separator, usecols=column_indexes, ndmin=1
            )
        except ValueError:
            return None
        cells: dict[str, CellValues] = {name: rows[name] for name in self.column_indexes}
        return (
            cells | {"line": range(first_line_number, first_line_number + len(rows))}
            if len(rows) == len(lines)
            else None
        )

    def _split_lines_sequentially(
        self, first_line_number: int, lines: list[str]
    ) -> dict[str, CellValues] | None:
        rows, select_cells, padded_length = (
            [],
            itemgetter(*self.column_indexes.values()),
            max(self.min_field_count, *self.column_indexes.values()) + 1,
        )
        for line_number, line in enumerate(lines, first_line_number):
            cells = line.split(self.separator)
            if len(cells) < self.min_field_count or '"' in line or not cells[0].isdigit():
                cells = self._split_irregular_row(line_number, line)
            if cells:
                rows.append((line_number, *select_cells(cells + [""] * (padded_length - len(cells)))))
        if not rows:
            return None
        columns: dict[str, CellValues] = dict(
            zip(("line", *self.column_indexes), zip(*rows, strict=True), strict=True)
        )
        numbers = self.number_parser.parse_columns(
            {title: columns[name] for name, title in _NUMERIC_COLUMN_TITLES.items()}, columns["line"]
        )
        columns["id"] = self.number_parser.normalize_ids(columns["id"])
        return columns | {name: numbers[title] for name, title in _NUMERIC_COLUMN_TITLES.items()}

    def _split_irregular_row(self, line_number: int, line: str) -> list[str]:
        if not _has_content(line):
            return []
        if (comment := extract_comment(line)) is not None:
            if comment.startswith("UnixStartTime") and comment not in self.metadata.comments.split("\n"):
                raise GridexError(
                    f"line {line_number}: a second trace begins; put each trace in a separate file"
                )
            return []
        for separator in (self.separator, None):
            if len(cells := split_row(line, separator)) >= self.min_field_count:
                return cells
        self.skipped.add(f"fewer than {self.min_field_count} fields", line_number)
        return []
