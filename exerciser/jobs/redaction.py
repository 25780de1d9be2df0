"""Remove private text from normalized failure messages. Pure functions; `MessageFilter` applies them."""

import re
from collections.abc import Collection
from functools import cache, lru_cache
from itertools import groupby

from exerciser.jobs.error_messages import normalize_error_message
from exerciser.jobs.known_phrases import CODE_PATTERNS, HOLD_CODE_NAMES, KNOWN_PHRASES

ELLIPSIS = "…"

_PLACEHOLDER = "<(?:host|path|user|time|token|certificate|id|n)>"
_PUNCTUATION = r"""[.,:;()'"|]{0,3}"""
_PUBLIC_WORD_PATTERN = re.compile(rf"{_PUNCTUATION}(?:{_PLACEHOLDER}{_PUNCTUATION})?")
# Arguments and policy expressions are removed whole, since they may contain allowed words and codes.
_USER_TEXT_PATTERN = re.compile(
    r"(?<=with arguments ).*(?=: \(errno)|(?<=with arguments )(?!.*: \(errno).*"
    r"|(?<=expression )'.*'(?= evaluated to)",
    re.DOTALL,
)


@cache
def _compile_allow_list() -> re.Pattern[str]:
    # Longest phrase first. Grouping by initial lets the engine skip most alternatives.
    phrases = sorted(map(str.lower, KNOWN_PHRASES), key=lambda phrase: (phrase[0], -len(phrase), phrase))
    groups = (
        f"{re.escape(initial)}(?:{'|'.join(re.escape(phrase[1:]) for phrase in group)})"
        for initial, group in groupby(phrases, lambda phrase: phrase[0])
    )
    alternatives = "|".join([*CODE_PATTERNS, *groups])
    return re.compile(rf"(?<![\w-])({alternatives})(?![\w-])", re.IGNORECASE | re.ASCII)


@lru_cache(maxsize=16384)
def redact_unknown_text(message: str) -> str:
    """Keep the known phrases, codes and placeholders of `message`, and replace the rest with ellipses."""
    parts = _compile_allow_list().split(_USER_TEXT_PATTERN.sub(ELLIPSIS, message))
    parts[::2] = map(_redact_words, parts[::2])
    return "".join(parts).strip()


def _redact_words(text: str) -> str:
    """Replace the range from the first to the last private word with one ellipsis."""
    private = [word for word in re.finditer(r"\S+", text) if not _PUBLIC_WORD_PATTERN.fullmatch(word[0])]
    if not private:
        return text
    start, end = private[0].start(), private[-1].end()
    prefix, suffix = "" if start else " ", "" if end < len(text) else " "
    return f"{text[:start]}{prefix}{ELLIPSIS}{suffix}{text[end:]}"


def describe_hold_code(hold_code: int | None) -> str:
    return f"Held ({HOLD_CODE_NAMES[hold_code]})" if hold_code in HOLD_CODE_NAMES else "Held"


def compile_identity_pattern(identities: Collection[str]) -> re.Pattern[str]:
    """Return a pattern for `redact_identities`. Normalization may have replaced part of an identity."""
    values = {value for identity in identities for value in (identity, normalize_error_message(identity))}
    names = sorted((value for value in values if re.sub(rf"{_PLACEHOLDER}|\W", "", value)), key=len)
    alternatives = "|".join(map(re.escape, reversed(names))) or "(?!)"
    return re.compile(rf"(?<![^\W\d_])(?:{alternatives})(?![^\W\d_])|({_PLACEHOLDER})", re.IGNORECASE)


@lru_cache(maxsize=16384)
def redact_identities(message: str, identity_pattern: re.Pattern[str]) -> str:
    return identity_pattern.sub(lambda match: match[1] or "<user>", message)
