"""Renders table rows from the partials in rows.html, escaping every value.

A template loop over 200 sites would add about 7 ms per table. So each partial is rendered once per
combination of non-empty fields, to a format string, and each row then costs one `format_map` call.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from html import escape
from itertools import compress
from typing import Any

from django.template.loader import render_to_string
from django.utils.safestring import SafeString


def render_rows(rows: Iterable[Mapping[str, Any]], partial_name: str) -> SafeString:
    """Each value is a string, or a list of nested rows for the partial that is named by its key."""
    return SafeString("".join([_render_row(row, partial_name) for row in rows]))


def _render_row(row: Mapping[str, Any], partial_name: str) -> str:
    values = {
        key: value
        if isinstance(value, SafeString)
        else escape(value)
        if isinstance(value, str)
        else render_rows(value, key)
        for key, value in compress(row.items(), row.values())
    }
    return _compile_partial(partial_name, *values).format_map(values)


@cache
def _compile_partial(partial_name: str, *keys: str) -> str:
    return render_to_string(f"dashboard/rows.html#{partial_name}", {key: f"{{{key}}}" for key in keys})
