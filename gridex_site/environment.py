"""Parse environment variables. Errors name the variable, and an empty value counts as unset."""

import os
import re
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from exerciser.core.errors import GridexError

_BOOLEAN_VALUES = {
    "1": True,
    "true": True,
    "yes": True,
    "on": True,
    "0": False,
    "false": False,
    "no": False,
    "off": False,
}


def get_env_string(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def get_env_word(name: str, default: str) -> str:
    value = get_env_string(name, default)
    if not re.fullmatch(r"\w[\w.-]*", value, re.ASCII):
        raise _build_invalid_value_error(name, "a name of letters, digits, dots, hyphens and underscores")
    return value


def get_env_integer(name: str, default: int, minimum: int = 1) -> int:
    value = get_env_string(name, str(default))
    if not value.isdecimal() or int(value) < minimum:
        raise _build_invalid_value_error(name, f"a whole number, {minimum} or more")
    return int(value)


def get_env_boolean(name: str) -> bool:
    """Reject unknown values, so that a typo cannot disable a security setting."""
    value = get_env_string(name, "no").lower()
    if value not in _BOOLEAN_VALUES:
        raise _build_invalid_value_error(name, "true or false")
    return _BOOLEAN_VALUES[value]


def get_env_time_zone(name: str) -> str:
    try:
        return ZoneInfo(get_env_string(name, "UTC")).key
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise _build_invalid_value_error(name, "a time zone such as America/Chicago") from None


def get_env_base_url(name: str, default: str) -> str:
    value = get_env_string(name, default).rstrip("/").lower()
    if not re.fullmatch(r"https?://(?:[\w.-]+|\[[0-9a-f:]+\])(?::\d+)?", value):
        raise _build_invalid_value_error(name, "an address with no path, such as https://grid.example.org")
    return value


def get_env_service_url(name: str, *schemes: str) -> str:
    """Validate the URL's scheme. The error omits the value, which may contain a password."""
    if (value := get_env_string(name)) and value.partition("://")[0] not in schemes:
        raise GridexError(f"{name} must start with {' or '.join(f'{scheme}://' for scheme in schemes)}")
    return value


def _build_invalid_value_error(name: str, expected: str) -> GridexError:
    return GridexError(f"{name} is {get_env_string(name)!r}, but must be {expected}")
