"""Normalize a raw failure message for grouping in Error Details.

The parts that vary between occurrences are also the private ones, so one pass replaces both with
placeholders: first phrases identified by their context, then single tokens identified by their pattern.
"""

import re
from functools import lru_cache

from exerciser.core.text import strip_control_characters
from exerciser.formats.eventlog.events import normalize_event_text

MAX_MESSAGE_LENGTH = 1000

_WORD_CHARACTER = r"""[^\s"'`<>()\[\]{},;|]"""
_NAME_PATTERN = rf"""(?:"[^"]{{1,200}}"|'[^']{{1,200}}'|{_WORD_CHARACTER}*[\w$])"""
_STOP_WORD_PATTERN = (
    r"(?i:an?|and|are|as|at|auth\w+|but|by|can|cannot|cert\w*|could|creds?|credentials?|did|dir\w*|does|error"
    r"|exceeded|expired|failed|for|from|has|have|ids?|in|is|jobs?|limits?|logs?|map\w*|may|must|name|no|not|of|on"
    r"|or|policy|privs?|proxy|quota|request\w*|specified|the|this|to|token|unknown|was|with)(?![\w@-]|\.\w)"
)
_TIME_PATTERN = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d| ?[AP]M)?(?: (?:UTC|[A-Z]{2,3}T))?\b"
_MONTH_PATTERN = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DN_KEY = "(?:DC|CN|OU|O|C|L|ST|UID|emailAddress|Email)"
_DN_END = (
    r"""(?:[^"()<>;|,/]{0,200}?(?=$|["()<>;|,/]|'(?!\w)|[.:]$|: |(?<!\b\w)\. """
    r"| (?:is|was|has|not|to|in|for|from|with|at|on|does|could|expired|failed)\b))"
)

# A rule runs only if the text contains one of its hint substrings. Group 1 is preserved.
_PHRASE_PATTERNS = [
    (
        ["="],
        rf"""()(?:/{_DN_KEY}=(?:[^="<>;|]{{0,200}}/\w+=)*"""
        rf"""|\b{_DN_KEY} ?= ?(?:[^="<>;|]{{1,200}}, ?\w+ ?= ?)*)"""
        rf"{_DN_END}(?:/{_WORD_CHARACTER}*\w)?",
        "<certificate>",
    ),
    (
        ["bearer", "token", "passw", "secret", "key"],
        rf"(?i)(\bbearer (?!token)|(?:token|passw(?:or)?d|secret|key)(?: ?= ?|: (?=\S*\d))){_NAME_PATTERN}",
        "<token>",
    ),
    (
        ["<", "::", "]"],
        r"()(?:<(?:\[|[\w.-]+[:.]\w)[^<>\s]*>|\[[\da-fA-F]*:[\da-fA-F:.]+\](?::\d+)?)",
        "<host>",
    ),
    (
        ['"', "'"],
        r"""((?<!\w)["'])(?:[A-Za-z]:\\|~?/)[^"']{1,500}(?=["'])""",
        "<path>",
    ),
    (["\\"], rf"()(?:\b[A-Za-z]:|\\)\\(?:[^\\:]{{1,80}}\\)*(?:{_WORD_CHARACTER}*\w)?", "<path>"),
    (["file "], r"(\b(?:from|to) file )(?:/[^:]{1,500}(?=: \(errno)|[\w-]+(?=: ))", "<path>"),
    (
        [":"],
        rf"()\b(?:(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?"
        rf"(?:{_MONTH_PATTERN} \d\d?|\d\d? {_MONTH_PATTERN}),? "
        rf"(?:\d{{4}} )?"
        rf"{_TIME_PATTERN}(?: \d{{4}})?"
        rf"|(?:\d{{4}}-\d\d-\d\d[T ]|\d\d?/\d\d?(?:/\d{{2,4}})? ){_TIME_PATTERN})",
        "<time>",
    ),
    (
        ["user", "owner", "login", "principal", "subject", "identity", "account", "uid", "mapped"],
        r"(?i)(\b(?:user(?: ?name)?|owner|login|principal|subject|identity|account(?:inggroup)?"
        r"|acctgroupuser|uid|mapped (?:to|as))"
        rf"(?: ?(?:[=!]=|=[?!]=|[=:]) ?| )(?!{_STOP_WORD_PATTERN})(?!=)){_NAME_PATTERN}",
        "<user>",
    ),
    (
        [" point ", "from "],
        rf"(\b(?:access|execution) point |^Error from (?:\w+ on )?(?=\S+: )){_NAME_PATTERN}",
        "<host>",
    ),
    (
        ["host", "node", "machine"],
        r"(\b(?:host|hostname|node|machine) )"
        r"""(?:[\w-]+(?=:|$)|\w+-[\w-]+(?![\w@-]|[.:]\w)|'[\w.-]+'|"[\w.-]+")""",
        "<host>",
    ),
]
_PHRASE_RULES = [
    (hints, re.compile(pattern), rf"\1{placeholder}") for hints, pattern, placeholder in _PHRASE_PATTERNS
]

# The first pattern that matches the whole token applies. An empty placeholder preserves the token.
_TOKEN_PATTERNS = [
    (r"eyJ[\w.=-]{5,}", "<token>"),
    (r"(?i:and/or|i/o|n/a|tcp/ip|input/output|read/write|account/partition|user/group|http/[\d.]+"
     r"|e\.g|i\.e|x\.?509|ipv[46]|sha-?\d+|md5"
     r"|utf-?8|base64|x86_64|s3|gt[245]|krb5|(?:my|target)\.\w+|oauth2|\w+(?:::[a-z_]\w*)+(?<!::[a-f]))", ""),
    (r"[A-Z_]{3,}:-?\d+|0x[\da-fA-F]{1,8}", ""),
    (rf"\d{{4}}-\d\d-\d\d|\d\d?/\d\d?/\d{{2,4}}|(?:\d+[+-])?{_TIME_PATTERN}|(?:\d+[dhms]){{2,}}", "<time>"),
    (r".*[/\\].*|~.+", "<path>"),
    (r".*@.*|(?:slot|vm|backfill)\d[\d_]*|localhost(?::\d+)?|\d+(?:\.\d+){3}(?::\d+)?"
     r"|[\da-fA-F]*(?::[\da-fA-F]*){2,}", "<host>"),
    (r"[#~+-]?\d[\d.]*(?:[eE][+-]?\d+)?(?i:[kmgt]i?b?|b|ms|[smhd%])?", "<n>"),
    (r".*\.(?:txt|out|err|log|sh|py|dat|csv|json|xml|root|tar|t?gz|zip|sif|exe|pem|so|h5|sub|in)"
     r"|_condor_std\w+", "<path>"),
    (r"(?:[\w#-]+\.)+[\w#-]+(?::\d+)?|[a-z][\w-]*:\d+", "<host>"),
    (r"(?=.*\d.*\d).{20,}|(?=.*\d)[\da-fA-F-]{8,}|0x\w+", "<id>"),
    (r"[a-z][\w-]*\d[\w-]*|[A-Z-]+\d\d+", "<host>"),
]  # fmt: skip
_TOKEN_RULES = [(re.compile(pattern), placeholder) for pattern, placeholder in _TOKEN_PATTERNS]

_ERROR_CODE_PATTERN = (
    r"(?i:\w*(?:errno|err|error|code|status|signal)|exit(?:ed)?(?: with)?|return(?:ed| value)?"
    r"|rc|reason|result|response|http(?:/[\d.]+)?)[ =:(#]{1,4}-?\d{1,10}(?:,\d{1,10})?(?!\w|[.:]\d)"
)
_CANDIDATE_TOKEN_PATTERN = re.compile(
    rf"(?<!{_WORD_CHARACTER})(?:({_ERROR_CODE_PATTERN})|\d{{1,3}}(?:,\d{{3}})+(?:\.\d+)?|localhost\b(?!{_WORD_CHARACTER}\w)"
    rf"|(?=[A-Za-z]*+[^A-Za-z\s]){_WORD_CHARACTER}+)"
)
_QUANTITY_PATTERN = re.compile(
    r"<n> ?(?:(?i:[kmgt]i?b|(?:kilo|mega|giga)?bytes?)|(?:second|minute|hour|day)s?)\b"
)
_LOCATION_PATTERN = re.compile(r" (?:/|<[0-9]|slot[0-9_]+@)[\w./@-]*(?::[0-9]+(?=[?>]))?")
_CHECK_PREFIX_PATTERN = re.compile(r"Check [a-z][\w-]{0,39} is critical: ")
ANSI_COLOR_PATTERN = re.compile(r"\x1b\[[0-9;]*m")
_DIGITS_PATTERN = re.compile(r"[0-9]+")
_REPEATED_PLACEHOLDER_PATTERN = re.compile(r"(<\w+>)(?:,? \1)+")


def normalize_error_message(raw_message: str) -> str:
    # A check name such as "el9" would be taken for a host.
    if prefix := _CHECK_PREFIX_PATTERN.match(raw_message):
        return prefix[0] + _normalize_message(raw_message[prefix.end() :])
    return _normalize_message(raw_message)


def _normalize_message(raw_message: str) -> str:
    # Zero the digits in slots, paths and addresses, which are replaced anyway, to raise the cache hit rate.
    text = " " + ANSI_COLOR_PATTERN.sub("", normalize_event_text(raw_message))
    return _normalize_text(_LOCATION_PATTERN.sub(lambda match: _DIGITS_PATTERN.sub("0", match[0]), text))


@lru_cache(maxsize=4096)
def _normalize_text(raw_message: str) -> str:
    text = strip_control_characters(raw_message)
    lowercase_text = text.lower()
    for hints, pattern, replacement in _PHRASE_RULES:
        if any(hint in lowercase_text for hint in hints):
            text = pattern.sub(replacement, text)
    text = _CANDIDATE_TOKEN_PATTERN.sub(
        lambda token: token[1] or _normalize_token(token[0].replace(",", "")), text
    )
    text = _REPEATED_PLACEHOLDER_PATTERN.sub(r"\1", _QUANTITY_PATTERN.sub("<n>", text))
    return text if len(text) <= MAX_MESSAGE_LENGTH else f"{text[: MAX_MESSAGE_LENGTH - 1]}…"


@lru_cache(maxsize=16384)
def _normalize_token(token: str) -> str:
    label, value, punctuation = _split_token(token)
    if re.fullmatch(_ERROR_CODE_PATTERN, label + value):
        return token
    placeholder = next((placeholder for pattern, placeholder in _TOKEN_RULES if pattern.fullmatch(value)), "")
    return label + (placeholder or value) + punctuation


def _split_token(token: str) -> tuple[str, str, str]:
    """Split `token` into `(label, value, punctuation)`, as in `AUTHENTICATE:1003:name=value.`"""
    value = token.rstrip(".:!?")
    label = re.match(r"(?:[A-Z_]{3,}:-?\d+:)*(?:-{0,2}[A-Za-z_]+=(?=[^=]))?", value)
    start = label.end() if label else 0
    return value[:start], value[start:], token[len(value) :]
