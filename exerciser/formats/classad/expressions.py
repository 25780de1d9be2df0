"""Analyze ClassAd expressions as text, because the bindings do not expose the syntax tree.

Input is always the ClassAd library's canonical form, so it has no comments and its brackets are balanced.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_STRING = r'"(?:[^"\\]|\\.)*"'
_QUOTED_NAME = r"'(?:[^'\\]|\\.)*'"
_NUMBER = r"[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?"
_NAME = rf"(?:(?P<scope>my|self|target|other)\.)?(?P<name>[a-z_]\w*|{_QUOTED_NAME})"
_KEYWORDS = {"true", "false", "undefined", "error", "is", "isnt", "currenttime"}

_LITERAL = re.compile(rf"{_STRING}|-?{_NUMBER}|true|false|undefined|error", re.I)
_PUNCTUATION = re.compile(rf"{_STRING}|{_QUOTED_NAME}|=\?=|\?:|&&|\|\||[][(){{}}?:,]")
_TERM = re.compile(rf"{_STRING}|{_NUMBER}|\.\w+|\w+\(|{_NAME}", re.I)
_BOOLEAN_REFERENCE = re.compile(rf"{_NAME}(?: (?:==|=\?=|is) true)?", re.I)
_OPERAND = rf"(?:-?{_NUMBER}|time\(\)|(?:(?:my|target)\.)?[a-z_]\w*)"
_COMPARISON = re.compile(rf"({_OPERAND}) [<>]=? ({_OPERAND})", re.I)
# Longer numbers could lose digits as floats.
_NUMERIC_LITERAL = re.compile(r"-?[0-9]{1,15}(?:\.[0-9]+)?(?:e[+-]?[0-9]{1,2})?", re.I)
_CANONICAL_SYNTAX = re.compile(rf"{_STRING}|(?P<real>\b[0-9]\.[0-9]{{15}}E[+-][0-9]+)| is | isnt ")
_OCTAL = re.compile(r"\\\\|(?P<bytes>(?:\\[23][0-7]{2})+)")
_OPERATOR_ALIASES = {" is ": " =?= ", " isnt ": " =!= "}
_CURRENT_TIME = re.compile(rf"{_STRING}|(?P<current_time>\btime\(\s*\)|(?<![\w.])CurrentTime\b)", re.I)

_cache_results = lru_cache(maxsize=8192)


class AttributeReference(NamedTuple):
    name: str
    is_my_scope: bool | None
    """True for MY, False for TARGET, and None if unscoped, which searches MY first."""


def is_literal(text: str) -> bool:
    return _LITERAL.fullmatch(text) is not None


def parse_numeric_literal(text: str | None) -> float | None:
    """Return the value of `text` if it is a numeric literal, otherwise None."""
    is_number = text and ((text.isdecimal() and len(text) <= 15) or _NUMERIC_LITERAL.fullmatch(text))
    return float(text) if text and is_number else None


def parse_comparison_operands(text: str) -> tuple[str, ...]:
    """Return both operands if `text` is a single <, <=, > or >= comparison, otherwise `()`."""
    match = _COMPARISON.fullmatch(text)
    return match.groups() if match else ()


@_cache_results
def find_references(text: str) -> tuple[AttributeReference, ...]:
    return tuple(dict.fromkeys(filter(None, map(_build_reference, _TERM.finditer(text)))))


@_cache_results
def parse_sole_reference(text: str) -> AttributeReference | None:
    """Return the reference if `text` is one attribute, optionally compared with true."""
    match = _BOOLEAN_REFERENCE.fullmatch(text)
    return match and _build_reference(match)


def has_dynamic_references(text: str) -> bool:
    """Return whether `text` calls eval(), which can read attributes that it does not name."""
    return "eval(" in text.lower()


@_cache_results
def split_conjuncts(text: str) -> tuple[str, ...]:
    """Return the unique operands of the top-level && operators, flattening parentheses."""
    terms: dict[str, None] = {}
    stack = [text]
    while stack:
        part = _strip_parentheses(stack.pop())
        delimiters = list(_scan_top_level_delimiters(part))
        if delimiters and all(delimiter[0] == "&&" for delimiter in delimiters):
            stack += reversed(_split_at_delimiters(part, delimiters))
        else:
            terms[part] = None
    return tuple(terms)


@_cache_results
def split_logical_terms(text: str) -> tuple[str, ...]:
    """Return the leaf operands of &&, || and conditionals, which determine the value of `text`."""
    terms = []
    stack = [text]
    while stack:
        part = _strip_parentheses(stack.pop())
        if delimiters := list(_scan_top_level_delimiters(part)):
            stack += _split_at_delimiters(part, delimiters)
        else:
            terms.append(part)
    return tuple(terms)


@_cache_results
def split_conditional(text: str) -> tuple[str, ...]:
    """Return `(condition, if_true, if_false)` if `text` is a conditional, otherwise `()`."""
    if text.lower().startswith("ifthenelse(") and _is_parenthesized(call := text[len("ifthenelse") :]):
        parts = _split_at_delimiters(
            call[1:-1], _filter_delimiters(list(_scan_top_level_delimiters(call[1:-1])), ",")
        )
        return tuple(parts) if len(parts) == 3 else ()
    delimiters = _filter_delimiters(list(_scan_top_level_delimiters(text)), "?", ":")
    nesting_depth = 0
    for delimiter in delimiters:
        nesting_depth += 1 if delimiter[0] == "?" else -1
        if not nesting_depth:
            return tuple(_split_at_delimiters(text, [delimiters[0], delimiter]))
    return ()


def redact_string_literals(text: str) -> str:
    return re.sub(_STRING, '"…"', text)


def prettify_expression(text: str) -> str:
    """Rewrite canonical syntax for display: 3.000000000000000E-01 as 0.3, `is` as =?=, octal as é."""
    text = _OCTAL.sub(lambda match: _decode_octal_escapes(match[0]) if match["bytes"] else match[0], text)
    return _CANONICAL_SYNTAX.sub(
        lambda match: repr(float(match[0])) if match["real"] else _OPERATOR_ALIASES.get(match[0], match[0]),
        text,
    )


def substitute_current_time(text: str, timestamp: int) -> str:
    return _CURRENT_TIME.sub(lambda match: str(timestamp) if match["current_time"] else match[0], text)


def _decode_octal_escapes(octal: str) -> str:
    return bytes(int(digits, 8) for digits in octal.split("\\")[1:]).decode(errors="replace")


def _build_reference(match: re.Match[str]) -> AttributeReference | None:
    name, scope = match["name"], match["scope"]
    if not name or name.lower() in _KEYWORDS:
        return None
    return AttributeReference(name, scope.lower() in ("my", "self") if scope else None)


def _scan_delimiters(text: str) -> Iterator[tuple[int, re.Match[str]]]:
    """Yield `(depth_after, match)` for closing brackets, commas, && and lower-precedence operators."""
    depth = 0
    for delimiter in _PUNCTUATION.finditer(text):
        if delimiter[0] in "([{":
            depth += 1
        elif delimiter[0][0] not in "\"'" and delimiter[0] not in ("=?=", "?:"):
            depth -= delimiter[0] in ")]}"
            yield depth, delimiter


def _scan_top_level_delimiters(text: str) -> Iterator[re.Match[str]]:
    return (
        delimiter for depth, delimiter in _scan_delimiters(text) if not depth and delimiter[0] not in ")]}"
    )


def _filter_delimiters(delimiters: list[re.Match[str]], *operators: str) -> list[re.Match[str]]:
    return [delimiter for delimiter in delimiters if delimiter[0] in operators]


def _is_parenthesized(text: str) -> bool:
    ends = (delimiter.end() for depth, delimiter in _scan_delimiters(text) if not depth)
    return text.startswith("(") and next(ends) == len(text)


def _strip_parentheses(text: str) -> str:
    while _is_parenthesized(text):
        text = text[1:-1].strip()
    return text


def _split_at_delimiters(text: str, delimiters: list[re.Match[str]]) -> list[str]:
    starts = [0, *(delimiter.end() for delimiter in delimiters)]
    ends = [*(delimiter.start() for delimiter in delimiters), len(text)]
    return [text[start:end].strip() for start, end in zip(starts, ends, strict=True)]
