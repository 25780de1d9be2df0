"""Parse names and numbers in trace cells, including locale formats written by spreadsheets."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exerciser.core.errors import GridexError
from exerciser.core.text import strip_control_characters
from exerciser.formats.traces.detection import NUMBER_PATTERN

UNKNOWN_VALUE = -1
MAX_NAME_LENGTH = 140

CellValues = Sequence[Any] | NDArray[Any]

_NEGATIVE_NUMBER_PATTERN = re.compile(r"\u2212(\d.*)|\((\d.*)\)|(\d.*)-")
_THOUSANDS_SEPARATOR_PATTERN = re.compile(r"(?<=\d)[' \xa0\u202f](?=\d{3}(?!\d))")
_GROUPED_NUMBER_PATTERNS = {
    separator: re.compile(rf"-?[1-9]\d{{0,2}}(?:[{separator}]\d{{3}})+(?:[^{separator}\d]\d+)?")
    for separator in ".,"
}
# Unambiguous numbers: "2,5", "3600,000", "0,125", "-1,000" and "1.234.567" all imply a decimal comma.
_DECIMAL_SEPARATOR_PATTERNS = {
    decimal: re.compile(
        rf"[{decimal}](?:(?!\d{{3}}(?!\d))|(?<=\d{{4}}.)|(?<=(?<!\d)0.)|(?<=-1.)000)|[{thousands}]\d{{3}}[.,]"
    )
    for decimal, thousands in (",.", ".,")
}
_AMBIGUOUS_NUMBER_PATTERN = re.compile(r"\s*-?[1-9]\d{0,2}[.,]\d{3}\s*")


def parse_cell_name(cell: Any) -> str:
    """Return the normalized name, or an empty string for an unknown value."""
    name = "" if cell is None else re.sub(r"^(\W?\d+)[.,]0+$", r"\1", strip_control_characters(str(cell)))
    return "" if _normalize_negative_sign(name) == str(UNKNOWN_VALUE) else name[:MAX_NAME_LENGTH]


def parse_cell_number(cell: Any, decimal_separator: str = "") -> float:
    """Return the number, or NaN if `cell` is invalid or, like "1,234", needs a `decimal_separator`."""
    text = _THOUSANDS_SEPARATOR_PATTERN.sub("", _normalize_negative_sign(str(cell).strip())) or str(
        UNKNOWN_VALUE
    )
    if decimal_separator := decimal_separator or _detect_decimal_separator([text]):
        thousands_separator = "," if decimal_separator == "." else "."
        if _GROUPED_NUMBER_PATTERNS[thousands_separator].fullmatch(text):
            text = text.replace(thousands_separator, "")
        text = text.replace(decimal_separator, ".")
    try:
        return float(text)
    except ValueError:
        return math.nan


def parse_numeric_columns(*columns: CellValues) -> NDArray[np.float64]:
    """Return one array row per column, using one decimal separator for all `columns`."""
    try:
        return np.array(columns, np.float64)
    except TypeError, ValueError:
        unique_cells = set(chain(*columns))
        separator = _detect_decimal_separator(
            cell for cell in unique_cells if isinstance(cell, str) and NUMBER_PATTERN.fullmatch(cell)
        )
        numbers = {
            cell: parse_cell_number(cell, separator if isinstance(cell, str) else "") for cell in unique_cells
        }
        return np.array([[numbers[cell] for cell in cells] for cells in columns], np.float64)


class TextNumberParser:
    """Parses the numeric columns of a text file, block by block, with one decimal separator."""

    def __init__(self) -> None:
        self.decimal_separator = ""

    def parse_columns(self, columns: dict[str, CellValues], lines: CellValues) -> dict[str, CellValues]:
        """Return `columns` as numbers. Raise GridexError if "1.800" or "1,800" can be read in two ways."""
        unique_cells = set(chain(*columns.values()))
        punctuated_cells = [
            cell for cell in unique_cells if ("." in cell or "," in cell) and NUMBER_PATTERN.fullmatch(cell)
        ]
        self.decimal_separator = _detect_decimal_separator(punctuated_cells) or self.decimal_separator
        ambiguous_cells = set(filter(_AMBIGUOUS_NUMBER_PATTERN.fullmatch, punctuated_cells))
        if ambiguous_cells and not self.decimal_separator:
            title, line, cell = next(
                (title, line, cell.strip())
                for title, cells in columns.items()
                for line, cell in zip(lines, cells, strict=True)
                if cell in ambiguous_cells
            )
            raise GridexError(
                f"line {line}: the column {title} is ambiguous, since {cell[-4]!r} in {cell} can be a "
                "thousands separator or a decimal separator; save the file without thousands separators"
            )
        if self.decimal_separator != ",":
            with suppress(ValueError):
                return dict(zip(columns, np.array(list(columns.values()), np.float64), strict=True))
        numbers = {cell: parse_cell_number(cell, self.decimal_separator) for cell in unique_cells}
        return {title: np.array([numbers[cell] for cell in cells]) for title, cells in columns.items()}

    def normalize_ids(self, cells: CellValues) -> CellValues:
        """Remove thousands separators from job ids, which need not be numbers."""
        if not self.decimal_separator:
            return cells
        separator = "," if self.decimal_separator == "." else "."
        pattern = _GROUPED_NUMBER_PATTERNS[separator]
        return [cell.replace(separator, "") if pattern.fullmatch(cell) else cell for cell in cells]


def _detect_decimal_separator(numbers: Iterable[str]) -> str:
    """Return "," or ".", or an empty string if `numbers` are ambiguous."""
    text = "\n".join(numbers)
    separators = [
        separator for separator, pattern in _DECIMAL_SEPARATOR_PATTERNS.items() if pattern.search(text)
    ]
    return separators[0] if len(separators) == 1 else ""


def _normalize_negative_sign(text: str) -> str:
    match = _NEGATIVE_NUMBER_PATTERN.fullmatch(text)
    return f"-{match[match.lastindex or 0]}" if match else text
