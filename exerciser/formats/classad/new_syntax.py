"""Split `-long:new` output, `{ [ name = value; ... ], ... }`, into ads with unparsed values."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from exerciser.core.errors import GridexError
from exerciser.formats.streams.records import check_record_size, iter_numbered_lines

NEW_SYNTAX_PATTERN = re.compile(rb"\A(?:\s|(?:#|//|-- )[^\r\n]*+)*+(?:\{\s*+)?\[\s*+\w++\s*+=")
_TOKEN_PATTERN = re.compile(r""""(?:\\.|[^"\\])*+"?|'(?:\\.|[^'\\])*+'?|[\[\];]|[^"'\[\];]++""")


def iter_new_syntax_ads(stream: BinaryIO) -> Iterator[tuple[int, dict[str, str]]]:
    ad: dict[str, str] = {}
    tokens: list[str] = []
    depth = first_line_number = size = 0
    for line_number, line in iter_numbered_lines(stream):
        if line.lstrip().startswith(("#", "//", "-- ")) and not tokens:
            continue
        for token in _TOKEN_PATTERN.findall(f"{line} "):
            if not depth:
                if token == "[":
                    ad, depth, first_line_number, size = {}, 1, line_number, 0
            elif depth == 1 and token in (";", "]"):
                ad |= _parse_assignment("".join(tokens))
                tokens.clear()
                if token == "]":
                    depth = 0
                    yield first_line_number, ad
            elif tokens or not token.isspace():
                depth += (token == "[") - (token == "]")
                tokens.append(token)
                size += len(token)
                check_record_size(size, first_line_number)
    if depth:
        raise GridexError(f"line {first_line_number}: the ad is cut off")


def _parse_assignment(text: str) -> dict[str, str]:
    name, equals, value = text.partition("=")
    return {name.strip(): value} if equals and name.strip().isidentifier() else {}
