"""Parse the `; Key: value` header of an SWF file."""

import re

from exerciser.formats.traces.cells import parse_cell_name, parse_cell_number
from exerciser.formats.traces.jobs import MAX_PROCESSORS, MAX_SUBMIT_TIMESTAMP, TraceMetadata

_HEADER_FIELD_PATTERN = re.compile(r"(\w+) ?: ?(?!//)(.*)")
_GROUPED_INTEGER_PATTERN = re.compile(r"[1-9]\d{0,2}([.,' ])\d{3}(?:\1\d{3})*(?!\d)")


def parse_swf_header(comments: list[str], metadata: TraceMetadata) -> set[str]:
    """Populate `metadata` from the header `comments`, and return the interactive queue numbers."""
    fields = _parse_header_fields(comments)
    first_values = {name: values[0] for name, values in fields.items()}
    metadata.computer, metadata.installation = (
        first_values.get("computer", ""),
        first_values.get("installation", ""),
    )
    metadata.acknowledgement = " ".join(fields.get("acknowledge", [])).strip()
    metadata.start_time = _parse_bounded_int(first_values.get("unixstarttime", ""), MAX_SUBMIT_TIMESTAMP)
    metadata.max_cpus = _parse_bounded_int(first_values.get("maxprocs", ""), MAX_PROCESSORS) or None
    metadata.partitions = _parse_numbered_names(fields.get("partition", []))
    queues = _parse_numbered_names(fields.get("queue", []))
    return {number for number, name in queues.items() if name.lower().startswith("interactive")}


def _parse_header_fields(comments: list[str]) -> dict[str, list[str]]:
    """Return the values by lowercase key. A value continues until the next key or empty comment."""
    fields: dict[str, list[str]] = {}
    values: list[str] = []
    for comment in comments:
        if match := _HEADER_FIELD_PATTERN.fullmatch(comment):
            values = fields.setdefault(match[1].lower(), [])
            values.append(match[2].strip(',;" '))
        elif comment and values:
            values.append(comment)
        else:
            values = []
    return fields


def _parse_bounded_int(text: str, max_value: int) -> int:
    """Parse the leading number of `text`. Return 0 if it is invalid or outside 0 to `max_value`."""
    if match := _GROUPED_INTEGER_PATTERN.match(text):
        text = re.sub(r"\D", "", match[0])
    number = parse_cell_number(re.split(r"[ #(]", text)[0], decimal_separator=".")
    return int(number) if 0 <= number <= max_value else 0


def _parse_numbered_names(values: list[str]) -> dict[str, str]:
    matches = (re.match(r"(\d+)\b[ :,;]*(.*)", value) for value in values)
    return {parse_cell_name(match[1]): match[2] for match in matches if match}
