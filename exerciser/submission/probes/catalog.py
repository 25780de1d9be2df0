"""The only files that `Site.probe` and `Check.script` may name: those in GRIDEX_PROBE_DIR, and built-ins."""

import codecs
import os
import re
from pathlib import Path

from django.conf import settings

from exerciser.core.errors import GridexError
from exerciser.models.sites import validate_word

BUILTIN_PREFIX = "builtin:"
_BUILTIN_DIRECTORY = Path(__file__).with_name("builtin")


def list_builtin_scripts() -> list[str]:
    return sorted(BUILTIN_PREFIX + path.stem for path in _BUILTIN_DIRECTORY.glob("*.sh"))


def list_check_scripts() -> list[str]:
    return [*list_builtin_scripts(), *list_probe_names()]


def read_check_script(name: str) -> bytes:
    if name in list_builtin_scripts():
        return (_BUILTIN_DIRECTORY / f"{name.removeprefix(BUILTIN_PREFIX)}.sh").read_bytes()
    return read_probe_script(name)


def list_probe_names() -> list[str]:
    probe_directory: Path = settings.GRIDEX_PROBE_DIR
    if not probe_directory.is_dir():
        return []
    with os.scandir(probe_directory) as entries:
        # A symlink could point outside GRIDEX_PROBE_DIR.
        file_names = [entry.name for entry in entries if entry.is_file(follow_symlinks=False)]
    return sorted(name for name in file_names if re.match(validate_word.regex, name))


def read_probe_script(name: str) -> bytes:
    probe_directory: Path = settings.GRIDEX_PROBE_DIR
    if name not in list_probe_names():
        raise GridexError(f"the probe {name!r} is not a file in {probe_directory}")
    return _normalize_line_endings((probe_directory / name).read_bytes())


def _normalize_line_endings(content: bytes) -> bytes:
    """Strip a UTF-8 BOM and convert CRLF to LF. Either would fail the job and count as a site error."""
    text = content.removeprefix(codecs.BOM_UTF8)
    first_line = text.partition(b"\n")[0]
    has_crlf = first_line.endswith(b"\r") and b"\0" not in first_line
    return text.replace(b"\r\n", b"\n") if has_crlf else text
