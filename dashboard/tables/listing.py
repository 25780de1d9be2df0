"""Sorts and paginates the rows of any long table, by the `sort` and `page` query parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.core.paginator import Page, Paginator
from django.http import HttpRequest

from exerciser.core.errors import GridexError

PAGE_SIZE = 100
ALL_PAGES = "all"


@dataclass(frozen=True)
class Column[Row]:
    key: str
    label: str
    get_sort_value: Callable[[Row], Any] | None = None
    """None if the column is not sortable. Rows for which it returns None come last in both directions."""
    is_numeric: bool = True


class Heading(NamedTuple):
    label: str
    is_numeric: bool
    order: str
    """The value of the aria-sort attribute, or "" unless the rows are sorted by this column."""
    next_sort: str


@dataclass(frozen=True)
class TablePage[Row]:
    """The `table` variable of table_head.html and pager.html."""

    page: Page[Row]
    headings: list[Heading]
    sort: str

    @property
    def rows(self) -> Sequence[Row]:
        return list(self.page)

    @property
    def is_unpaginated(self) -> bool:
        return len(self.page) > PAGE_SIZE


def build_table_page[Row](
    request: HttpRequest, rows: Sequence[Row], columns: Sequence[Column[Row]], default_sort: str = ""
) -> TablePage[Row]:
    """Return the requested page. Ties, and all rows if there is no sort, keep the order of `rows`."""
    sort, page_number = request.GET.get("sort") or default_sort, request.GET.get("page")
    page_size = max(len(rows), 1) if page_number == ALL_PAGES else PAGE_SIZE
    page = Paginator(_sort_rows(rows, columns, sort) if sort else rows, page_size).get_page(page_number)
    return TablePage(page, [_build_heading(column, sort) for column in columns], sort)


def _sort_rows[Row](rows: Sequence[Row], columns: Sequence[Column[Row]], sort: str) -> list[Row]:
    getters = {column.key: column.get_sort_value for column in columns if column.get_sort_value}
    if (get_value := getters.get(sort.removeprefix("-"))) is None:
        raise GridexError(f"sort: {sort[:50]!r} is not one of {', '.join(getters)}")
    values = list(map(get_value, rows))
    indexes = [index for index, value in enumerate(values) if value is not None]
    indexes.sort(key=values.__getitem__, reverse=sort.startswith("-"))
    indexes += [index for index, value in enumerate(values) if value is None]
    return [rows[index] for index in indexes]


def _build_heading(column: Column[Any], sort: str) -> Heading:
    """The first click sorts a numeric column in descending order, and any other in ascending order."""
    ascending, descending = column.key, f"-{column.key}"
    order = {ascending: "ascending", descending: "descending"}.get(sort, "")
    is_next_descending = sort == ascending or (column.is_numeric and not order)
    next_sort = descending if is_next_descending else ascending
    return Heading(column.label, column.is_numeric, order, next_sort if column.get_sort_value else "")
