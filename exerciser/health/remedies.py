"""Look up remedies in remedies.toml. An unlisted error has no remedy."""

import re
import tomllib
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path


@dataclass(frozen=True)
class KnownError:
    remedy: str
    match: str = ""
    hold_codes: list[int] = field(default_factory=list)
    cause: str = ""
    stage: str = ""


@cache
def load_known_errors() -> list[KnownError]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    return [KnownError(**entry) for entry in table["error"]]


@lru_cache(maxsize=4096)
def find_known_error(message: str, hold_code: int | None = None) -> KnownError | None:
    """Match `message` first, then `hold_code`, which covers many causes and varies between versions."""
    errors = load_known_errors()
    message_matches = (
        error for error in errors if error.match and re.search(error.match, message, re.IGNORECASE)
    )
    code_matches = (error for error in errors if hold_code in error.hold_codes)
    return next(message_matches, None) or next(code_matches, None)


def is_connection_error(message: str) -> bool:
    """Return whether `message` says that a site was unreachable or rejected the credential."""
    known_error = find_known_error(message) if message else None
    return known_error is not None and bool(known_error.cause)


def find_remedy(message: str, hold_code: int | None = None) -> str:
    known_error = find_known_error(message, hold_code)
    return known_error.remedy if known_error else ""
