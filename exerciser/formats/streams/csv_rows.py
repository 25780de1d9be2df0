"""Read a small CSV file as saved by a text editor or a spreadsheet."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from exerciser.core.errors import GridexError
from exerciser.core.text import FORMULA_PREFIXES
from exerciser.formats.streams.decoding import UNKNOWN_ENCODING, decode_bytes
from exerciser.formats.streams.limits import MAX_RECORD_BYTES

MAX_FILE_BYTES = 32 * 2**20
DELIMITERS = ",;\t|"
_DELIMITER_SAMPLE_CHARACTERS = 2**16

csv.field_size_limit(MAX_RECORD_BYTES)


class CsvRow(NamedTuple):
    line: int
    cells: list[str]
    """Stripped of whitespace, with trailing empty cells removed."""


def read_csv_rows(data: bytes, is_valid_row: Callable[[list[str]], bool]) -> Iterator[CsvRow]:
    """Return the data rows, split at the delimiter for which `is_valid_row` accepts the most lines."""
    if len(data) > MAX_FILE_BYTES:
        raise GridexError(f"the file is over the limit of {MAX_FILE_BYTES // 2**20} MB")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise GridexError("this is a workbook or an archive; save the sheet as CSV")
    text, encoding, _ = decode_bytes(data)
    if encoding == UNKNOWN_ENCODING:
        raise GridexError("this is not text; save it as UTF-8")

    def count_valid_rows(delimiter: str) -> int:
        sample_lines = text[:_DELIMITER_SAMPLE_CHARACTERS].splitlines()
        return sum(is_valid_row(_parse_csv_row([line], delimiter)) for line in sample_lines)

    return _iter_data_rows(text, max(DELIMITERS, key=count_valid_rows))


def _parse_csv_row(lines: Iterable[str], delimiter: str) -> list[str]:
    """Parse one row, consuming several `lines` if a quoted cell contains newlines."""
    return _normalize_cells(next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True)))


def _iter_data_rows(text: str, delimiter: str) -> Iterator[CsvRow]:
    lines = enumerate(io.StringIO(text, newline=None), 1)
    for line_number, line in lines:
        if line.lstrip().startswith("#") or line.lower().startswith("sep="):
            continue
        cells = _parse_csv_row(_iter_row_lines(line_number, line, lines), delimiter)
        # A row without alphanumerics is blank, a horizontal rule or a Markdown code fence.
        if any(map(str.isalnum, "".join(cells))) and not cells[0].startswith("#"):
            yield CsvRow(line_number, cells)


def _iter_row_lines(
    line_number: int, first_line: str, remaining_lines: Iterator[tuple[int, str]]
) -> Iterator[str]:
    size = 0
    for line in chain([first_line], (line for _, line in remaining_lines)):
        size += len(line)
        if size > MAX_RECORD_BYTES:
            raise GridexError(f"line {line_number}: the row is over the limit of 1 MB")
        yield line
    raise GridexError(f"line {line_number}: a quotation mark is never closed")


def _normalize_cells(raw_cells: list[str]) -> list[str]:
    # Fixed-width exports pad with NULs, which Postgres cannot store.
    cells = [_unescape_formula_prefix(cell.replace("\0", " ").strip()) for cell in raw_cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _unescape_formula_prefix(cell: str) -> str:
    """Remove the apostrophe that CSV exports prepend to a cell that starts like a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_PREFIXES) else cell
