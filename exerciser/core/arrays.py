"""NumPy array types and generic array operations."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

BoolArray = NDArray[np.bool_]
FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]


def factorize_values[Item: Hashable](items: Iterable[Item]) -> tuple[IntArray, list[Item]]:
    """Return `(codes, unique_values)`, where `unique_values[codes[i]] == items[i]`, in first-seen order."""
    codes: defaultdict[Item, int] = defaultdict(count().__next__)
    return np.fromiter(map(codes.__getitem__, items), np.int64), list(codes)


def factorize_small_integers(values: IntArray) -> tuple[IntArray, IntArray]:
    """Like `factorize_values`, in ascending order, in time proportional to the largest of `values`."""
    is_present = np.bincount(values) > 0
    return (np.cumsum(is_present) - 1)[values], np.flatnonzero(is_present)


def find_run_starts(rows: NDArray[np.integer]) -> BoolArray:
    """Return a mask of the rows that differ from the previous row."""
    is_start = np.ones(len(rows), bool)
    is_start[1:] = (rows[1:] != rows[:-1]).any(axis=1)
    return is_start


def concatenate_ranges(starts: IntArray, sizes: IntArray) -> IntArray:
    """Return the concatenation of `range(start, start + size)` for each start and size."""
    return np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())


def sum_by_group(group_ids: IntArray, values: FloatArray | BoolArray, group_count: int = 0) -> FloatArray:
    """Return the sum of `values` for each group id from 0, for at least `group_count` groups."""
    return np.bincount(group_ids, values, group_count).astype(np.float64, copy=False)


def sum_reported_by_group(group_ids: IntArray, values: FloatArray, group_count: int = 0) -> FloatArray:
    """Return the sum of each column of `values` by group, which is NaN only where all its terms are."""
    row_counts = np.bincount(group_ids, minlength=group_count)
    sums = np.full((len(row_counts), values.shape[1]), np.nan)
    for index, column in enumerate(values.T):
        null_rows = np.flatnonzero(np.isnan(column))
        if len(null_rows) < len(column):
            terms, term_counts = column, row_counts
            if len(null_rows):
                term_counts = row_counts - np.bincount(group_ids[null_rows], minlength=len(sums))
                terms = column.copy()
                terms[null_rows] = 0
            np.copyto(sums[:, index], np.bincount(group_ids, terms, len(sums)), where=term_counts > 0)
    return sums


def add_ignoring_nan(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the element-wise sum, which is NaN only where both operands are."""
    return np.where(np.isnan(first), second, np.where(np.isnan(second), first, first + second))


def divide_or_nan(dividend: FloatArray, divisor: FloatArray) -> FloatArray:
    quotient: FloatArray = np.divide(
        dividend, divisor, out=np.full(dividend.shape, np.nan), where=divisor > 0
    )
    return quotient


def replace_nan_with_none(values: FloatArray) -> Any:
    """Return nested lists of Python floats, with None for NaN."""
    return np.where(np.isnan(values), np.array(None), values).tolist()
