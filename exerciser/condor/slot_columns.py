"""Dictionary-encoded slot attributes, for NumPy operations. A row is an index into the list of slots."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, count, pairwise

import numpy as np
from numpy.typing import NDArray

from exerciser.core.arrays import BoolArray, IntArray
from exerciser.formats.classad.expressions import parse_numeric_literal

NO_ROWS: IntArray = np.empty(0, np.intp)


def concatenate_rows(parts: Iterable[IntArray]) -> IntArray:
    """The arrays in `parts` must be disjoint."""
    return np.concatenate([NO_ROWS, *parts])


def group_rows_by_keys(rows: IntArray, keys: Iterable[NDArray[np.int32]]) -> list[IntArray]:
    """Group `rows` by equal values of all `keys`. Each key array is aligned with `rows`."""
    varying_keys = [key for key in keys if len(rows) > 1 and (key != key[0]).any()]
    if not varying_keys:
        return [rows] if len(rows) else []
    order = np.lexsort(varying_keys)
    is_boundary = np.diff(np.array(varying_keys)[:, order]).any(axis=0)
    bounds = [0, *(np.flatnonzero(is_boundary) + 1).tolist(), len(rows)]
    rows = rows[order]
    return [rows[start:end] for start, end in pairwise(bounds)]


class SlotColumns:
    """Assigns a code to each distinct `name = expression` string. Code 0 means the attribute is absent."""

    def __init__(self, slots: Sequence[Sequence[str]]) -> None:
        self.slots = slots
        self.rows: IntArray = np.arange(len(slots))
        code_by_attribute: defaultdict[str, int] = defaultdict(count(1).__next__)
        self._codes = np.fromiter(map(code_by_attribute.__getitem__, chain.from_iterable(slots)), np.int32)
        self._row_of_code = np.repeat(self.rows, list(map(len, slots)))
        self.expression_texts = [""]
        codes_by_spelling: defaultdict[str, list[int]] = defaultdict(list)
        for attribute, code in code_by_attribute.items():
            name, _, text = attribute.partition(" = ")
            self.expression_texts.append(text)
            codes_by_spelling[name].append(code)
        self._codes_by_name: defaultdict[str, list[int]] = defaultdict(list)
        for name, codes in codes_by_spelling.items():
            self._codes_by_name[name.lower()] += codes
        self._columns: dict[str, NDArray[np.int32]] = {}

    def filter_present_attributes(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name.lower() in self._codes_by_name]

    def get_distinct_expressions(self, name: str) -> list[str]:

        return [self.expression_texts[code] for code in self._codes_by_name.get(name.lower(), ())]

    def get_codes(self, name: str) -> NDArray[np.int32]:
        key = name.lower()
        if key not in self._columns:
            column = self._columns[key] = np.zeros(len(self.rows), np.int32)
            if key in self._codes_by_name:
                is_selected = np.zeros(len(self.expression_texts), bool)
                is_selected[self._codes_by_name[key]] = True
                positions = np.flatnonzero(is_selected.take(self._codes))
                column[self._row_of_code[positions]] = self._codes[positions]
        return self._columns[key]

    def get_text(self, name: str, row: int) -> str:
        """Return the expression of attribute `name` in `row`, or "" if it is absent."""
        return self.expression_texts[int(self.get_codes(name)[row])]

    def mask_with_attribute(self, name: str) -> BoolArray:
        return np.greater(self.get_codes(name), 0)

    def mask_equal_to(self, name: str, text: str) -> BoolArray:
        codes = [
            code for code in self._codes_by_name.get(name.lower(), ()) if self.expression_texts[code] == text
        ]
        return np.isin(self.get_codes(name), codes)

    def get_numbers(self, name: str, rows: IntArray | slice = slice(None)) -> NDArray[np.float64]:
        """Return the values of attribute `name`, with NaN where it is absent or not a numeric literal."""
        return self._numbers_by_code.take(self.get_codes(name)[rows])

    def build_mask(self, parts: Iterable[IntArray]) -> BoolArray:
        mask = np.zeros(len(self.rows), bool)
        for rows in parts:
            mask[rows] = True
        return mask

    def group_by_attributes(self, names: Iterable[str], rows: IntArray) -> list[IntArray]:

        return group_rows_by_keys(
            rows, [self.get_codes(name)[rows] for name in self.filter_present_attributes(names)]
        )

    @cached_property
    def _numbers_by_code(self) -> NDArray[np.float64]:
        return np.array(list(map(parse_numeric_literal, self.expression_texts)), float)
