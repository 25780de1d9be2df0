"""Sanitize untrusted text and format counts."""

import re

_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "'")


def strip_control_characters(text: str) -> str:
    """Replace each run of control characters with a space, for output to a terminal or Postgres."""
    return _CONTROL_CHARACTERS.sub(" ", text).strip()


def escape_csv_formula(value: object) -> object:
    """Prefix `value` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_PREFIXES) else value


def format_count(count: int, plural: str) -> str:
    return f"{count:,} {plural.removesuffix('s') if count == 1 else plural}"
