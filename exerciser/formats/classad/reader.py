"""Read ClassAds in the -long, -long:new, -json and -xml output formats of HTCondor's tools."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element

from exerciser.core.errors import GridexError
from exerciser.formats.classad.new_syntax import NEW_SYNTAX_PATTERN, iter_new_syntax_ads
from exerciser.formats.streams.limits import FORMAT_DETECTION_BYTES, SkippedRecords
from exerciser.formats.streams.records import (
    check_record_size,
    iter_json_objects,
    iter_numbered_lines,
    iter_xml_elements,
)


@dataclass(frozen=True)
class AdExpression:
    """A value other than a string, number or boolean literal, in ClassAd syntax."""

    text: str


AdValue = str | int | float | bool | AdExpression
ParsedAd = dict[str, AdValue]

_DETECTION_ATTRIBUTES = (
    rb"(?:MyType|Name|Machine|Cpus|Activity|Arch|CondorVersion|ClusterId|GlobalJobId|Requirements)"
)
_LONG_FORMAT_PATTERN = re.compile(
    rb"(?:^|\r)[ \t]*%s[ \t]*=" % _DETECTION_ATTRIBUTES, re.IGNORECASE | re.MULTILINE
)
_JSON_FORMAT_PATTERN = re.compile(rb'"%s"\s*:' % _DETECTION_ATTRIBUTES, re.IGNORECASE)
_XML_FORMAT_PATTERN = re.compile(rb"<a\s+n\s*=\s*.%s.\s*>" % _DETECTION_ATTRIBUTES, re.IGNORECASE)

_STRING_PATTERN = re.compile(r'"((?:\\"(?!$)|[^"])*+)"')
_LITERAL_BACKSLASH_PATTERN = re.compile(r'\\(?!")')
_INTEGER_PATTERN = re.compile(r"[-+]?[0-9]{1,18}")
_REAL_PATTERN = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]{1,2})?")
_PLAIN_NUMBER_PATTERN = re.compile(r" [0-9]{1,18}+(\.[0-9]++)?")
_WORD_PATTERN = re.compile(r"\w+")
_BOOLEAN_LITERALS = {"true": True, "false": False}


def is_classad_file(head: bytes) -> bool:
    patterns = (_LONG_FORMAT_PATTERN, NEW_SYNTAX_PATTERN, _JSON_FORMAT_PATTERN, _XML_FORMAT_PATTERN)
    return any(pattern.search(head) for pattern in patterns)


def is_long_format(head: bytes) -> bool:
    return not NEW_SYNTAX_PATTERN.search(head) and bool(
        _LONG_FORMAT_PATTERN.search(head)
        or not (_XML_FORMAT_PATTERN.search(head) or _JSON_FORMAT_PATTERN.search(head))
    )


def read_ads(
    stream: BinaryIO, skipped: SkippedRecords, projection: Collection[str] | None = None
) -> Iterator[tuple[int, ParsedAd]]:
    """Yield `(line_number, ad)` for each ad.

    `projection` lists lowercase attribute names. Other attributes are omitted, unless a projected
    expression may reference them.
    """
    ads, parse_value = _read_raw_ads(stream, skipped)
    for line, raw_ad in ads:
        try:
            ad = {
                name: parse_value(raw_ad[name])
                for name in raw_ad
                if projection is None or name.lower() in projection
            }
            if len(ad) < len(raw_ad):
                _add_referenced_attributes(ad, raw_ad, parse_value)
        except RecursionError:
            raise GridexError(f"line {line}: an ad is nested too deeply") from None
        yield line, ad


def _add_referenced_attributes(
    ad: ParsedAd, raw_ad: Mapping[str, Any], parse_value: Callable[[Any], AdValue]
) -> None:
    """Add to `ad` each attribute of `raw_ad` that its expressions name, directly or indirectly."""
    added = dict(ad)
    while text := " ".join(value.text for value in added.values() if isinstance(value, AdExpression)):
        words = set(_WORD_PATTERN.findall(text.lower()))
        # eval() can read attributes that it does not name.
        names = raw_ad if "eval" in words else [name for name in raw_ad if name.lower() in words]
        added = {name: parse_value(raw_ad[name]) for name in names if name not in ad}
        ad |= added


def _read_raw_ads(
    stream: BinaryIO, skipped: SkippedRecords
) -> tuple[Iterator[tuple[int, Mapping[str, Any]]], Callable[[Any], AdValue]]:
    """Return an iterator of ads with unparsed values, and the function that parses those values."""
    head = stream.read(FORMAT_DETECTION_BYTES)
    stream.seek(0)
    if NEW_SYNTAX_PATTERN.search(head):
        return iter_new_syntax_ads(stream), _parse_new_syntax_value
    if is_long_format(head):
        return _iter_long_format_ads(stream, skipped), parse_old_syntax_value
    if _XML_FORMAT_PATTERN.search(head):
        return (
            (line, _get_attribute_elements(ad))
            for line, ad in iter_xml_elements(stream, {"c"})
            if ad.tag == "c"
        ), _parse_xml_value
    return ((line, _filter_valid_attributes(ad)) for line, ad in iter_json_objects(stream)), _parse_json_value


def _format_ad_value(value: AdValue) -> str:
    return value.text if isinstance(value, AdExpression) else json.dumps(value, ensure_ascii=False)


def _iter_long_format_ads(stream: BinaryIO, skipped: SkippedRecords) -> Iterator[tuple[int, dict[str, str]]]:
    ad: dict[str, str] = {}
    first_line_number = size = 0
    for line_number, line in iter_numbered_lines(stream):
        name, equals, value = line.partition("=")
        name = name.strip()
        if equals and name.isidentifier():
            if not ad:
                first_line_number, size = line_number, 0
            elif name == "Name" and name in ad:
                raise GridexError(f"line {line_number}: an ad has two names; put an empty line between ads")
            ad[name] = value
            size += len(line)
            check_record_size(size, first_line_number)
        elif not name or name.startswith(("***", "-- ")):
            # An empty line, or a banner of condor_history or condor_q.
            if ad:
                yield first_line_number, ad
            ad = {}
        elif not name.startswith("#"):
            skipped.add("not an attribute", line_number, is_record=False)
    if ad:
        yield first_line_number, ad


def parse_old_syntax_value(text: str) -> AdValue:
    if match := _PLAIN_NUMBER_PATTERN.fullmatch(text):
        return float(text) if match[1] else int(text)
    # In -long output, the only escape sequence is the one for a double quote.
    if match := _STRING_PATTERN.fullmatch(text.strip()):
        return match[1].replace('\\"', '"')
    return _parse_text_value(_LITERAL_BACKSLASH_PATTERN.sub(r"\\\\", text) if "\\" in text else text)


def _parse_new_syntax_value(text: str) -> AdValue:
    # A string with escape sequences is left to the ClassAd library, as an expression.
    if "\\" not in text and (match := _STRING_PATTERN.fullmatch(text.strip())):
        return match[1]
    return _parse_text_value(text)


def _parse_text_value(text: str) -> AdValue:
    text = text.strip().replace("\xa0", " ")
    if _INTEGER_PATTERN.fullmatch(text):
        return int(text)
    if _REAL_PATTERN.fullmatch(text):
        return float(text)
    return _BOOLEAN_LITERALS.get(text.lower(), AdExpression(text))


def _parse_json_value(value: Any) -> AdValue:
    if isinstance(value, str):
        text = _replace_lone_surrogates(value)
        return AdExpression(text[6:-2]) if text.startswith("/Expr(") and text.endswith(")/") else text
    if isinstance(value, int | float):
        # The ClassAd library has no integer of over 64 bits.
        return value if abs(value) < 2**63 else AdExpression("error")
    if isinstance(value, list):
        return _build_list_expression([_parse_json_value(item) for item in value])
    if isinstance(value, dict):
        return _build_nested_ad_expression(
            {name: _parse_json_value(item) for name, item in _filter_valid_attributes(value).items()}
        )
    return AdExpression("undefined")


def _filter_valid_attributes(ad: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in ad.items() if name.isidentifier()}


def _replace_lone_surrogates(text: str) -> str:
    """Replace lone surrogates, which JSON can encode and which crash the ClassAd library."""
    return text.encode(errors="replace").decode()


def _get_attribute_elements(ad: Element) -> dict[str, Element]:
    return {attribute.get("n", ""): attribute[0] for attribute in ad if len(attribute)}


def _parse_xml_value(element: Element) -> AdValue:
    match element.tag:
        case "s":
            return element.text or ""
        case "i" | "r" | "e":
            return _parse_text_value(element.text or "")
        case "b":
            return element.get("v") in ("t", "true")
        case "l":
            return _build_list_expression([_parse_xml_value(item) for item in element])
        case "c":
            return _build_nested_ad_expression(
                {name: _parse_xml_value(item) for name, item in _get_attribute_elements(element).items()}
            )
    return AdExpression("error" if element.tag == "er" else "undefined")


def _build_list_expression(items: list[AdValue]) -> AdExpression:
    return AdExpression("{" + ", ".join(map(_format_ad_value, items)) + "}")


def _build_nested_ad_expression(ad: ParsedAd) -> AdExpression:
    return AdExpression(
        "[" + "; ".join(f"{name} = {_format_ad_value(value)}" for name, value in ad.items()) + "]"
    )
