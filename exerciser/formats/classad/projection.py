"""Read a few attributes of many large ads. In -long text, the other lines are never parsed."""

import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import BinaryIO, NamedTuple

from exerciser.core.errors import GridexError
from exerciser.formats.classad.reader import (
    AdExpression,
    AdValue,
    ParsedAd,
    is_long_format,
    parse_old_syntax_value,
    read_ads,
)
from exerciser.formats.streams.limits import FORMAT_DETECTION_BYTES, SkippedRecords
from exerciser.formats.streams.records import check_record_size, iter_text_blocks

ExpressionEvaluator = Callable[[ParsedAd, Iterable[str]], dict[str, object]]

# An empty line, or a banner of condor_history or condor_q.
_SEPARATOR_PATTERN = re.compile(r"\n(?=[*\n \t-])[ \t]*+(\*\*\*.*|-- .*|)(?=\n)")
_UNDEFINED = AdExpression("undefined")


class ProjectedAd(NamedTuple):
    values: ParsedAd
    """By lowercase name."""
    long_text: str | None
    """The whole ad, unless `values` has the attributes that its expressions reference."""
    evaluate: ExpressionEvaluator

    def get_value(self, key: str) -> object:
        """Return the value of `key`, evaluated, or None if it is undefined."""
        if not isinstance(value := self.values.get(key), AdExpression):
            return value
        if value == _UNDEFINED:
            return None
        ad = _parse_long_ad(self.long_text, key) if self.long_text else self.values
        return self.evaluate(ad, [key]).get(key)


class _LineCache(dict[str, tuple[str, AdValue]]):
    """Maps a line to its lowercase name and its value. Most lines repeat from ad to ad."""

    def __missing__(self, line: str) -> tuple[str, AdValue]:
        if len(self) > 4096 or len(line) > 1024:
            self.clear()
        name, _, text = line.partition("=")
        self[line] = result = name.strip().lower(), parse_old_syntax_value(text)
        return result


def read_projected_ads(
    stream: BinaryIO,
    skipped: SkippedRecords,
    projection: Collection[str],
    identity_key: str,
    evaluate: ExpressionEvaluator,
) -> Iterator[tuple[int, ProjectedAd]]:
    """Yield `(line_number, ad)` for each ad. An expression is evaluated only when it is requested.

    `projection` has lowercase names. Two values of `identity_key` in one ad mean that a separator is missing.
    """
    head = stream.read(FORMAT_DETECTION_BYTES)
    stream.seek(0)
    if not is_long_format(head):
        for line, ad in read_ads(stream, skipped, frozenset(projection)):
            values = {name.lower(): value for name, value in ad.items()}
            yield line, ProjectedAd(values, None, evaluate)
        return
    find_lines, parse_line = _compile_attribute_pattern(projection).findall, _LineCache().__getitem__
    for line, text in _split_long_ads(stream, skipped):
        if not (values := dict(map(parse_line, lines := find_lines(text)))):
            continue
        if len(values) < len(lines) and any(
            key == identity_key and value != values[key] for key, value in map(parse_line, lines)
        ):
            raise GridexError(f"line {line}: two ads are joined; put an empty line between ads")
        yield line, ProjectedAd(values, text, evaluate)


def _parse_long_ad(text: str, key: str) -> ParsedAd:
    # MyType makes the format unambiguous.
    [(_, ad)] = read_ads(io.BytesIO(f"MyType = 0{text}".encode()), SkippedRecords(), [key])
    return ad


def _compile_attribute_pattern(names: Collection[str]) -> re.Pattern[str]:
    """Group the names by their initial, so that most lines are rejected at their first character."""
    branches = (
        f"[{initial}{initial.upper()}](?i:{'|'.join(name[1:] for name in group)})"
        for initial, group in groupby(sorted(names), itemgetter(0))
    )
    return re.compile(rf"\n[ \t]*+((?:{'|'.join(branches)})[ \t]*+=.*)", re.ASCII)


def _split_long_ads(stream: BinaryIO, skipped: SkippedRecords) -> Iterator[tuple[int, str]]:
    """Yield `(line_number, text)`, where each line of `text` follows a newline."""
    line, rest, has_banners = 1, "\n", False
    for block in iter_text_blocks(stream):
        *parts, rest = _SEPARATOR_PATTERN.split(rest + block)
        for text, separator in zip(parts[::2], parts[1::2], strict=True):
            check_record_size(len(text), line)
            if text:
                yield line, text
                has_banners = separator.startswith("***")
            line += text.count("\n") + 1
        check_record_size(len(rest), line)
    # The schedd may still be writing the ad after its last banner.
    if has_banners and rest.strip() and "\n***" not in rest:
        skipped.add("an incomplete ad", line, is_record=False)
    else:
        yield line, rest
