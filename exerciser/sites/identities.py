"""The names that test jobs run under: local users, SSH logins, token subjects and certificate names."""

import getpass
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from django.conf import settings

from exerciser.core import db
from exerciser.formats.identities import parse_credential_identities
from exerciser.formats.streams.limits import MAX_RECORD_BYTES
from exerciser.models.identities import MAX_IDENTITY_LENGTH, Identity

_LOGIN_PATTERN = re.compile(r"\S+(?=@)|(?<=--rgahp-user )\S+")
_SOURCES_SQL = """
    SELECT ARRAY(SELECT name FROM exerciser_identity),
           ARRAY(SELECT resource FROM exerciser_site WHERE starts_with(resource, 'batch ')),
           ARRAY(SELECT DISTINCT credential_file FROM exerciser_site)
"""


def load_identities() -> frozenset[str]:
    stored, current = _load_stored_and_current_identities()
    return frozenset(stored | current)


def record_identities() -> None:
    """Store this machine's identities, for a dashboard on another machine and for after they change."""
    stored, current = _load_stored_and_current_identities()
    Identity.objects.bulk_create(
        [Identity(name=name) for name in sorted(current - stored)], ignore_conflicts=True
    )


def _load_stored_and_current_identities() -> tuple[set[str], set[str]]:
    [(stored, resources, credential_files)] = db.fetch_rows(_SOURCES_SQL)
    current = {login for resource in resources for login in _LOGIN_PATTERN.findall(resource)}
    # A container's user may have no name, and a credential may be readable only on its access point.
    with suppress(OSError):
        current.add(getpass.getuser())
    for path in map(Path, filter(None, {settings.GRIDEX_CREDENTIAL_FILE, *credential_files})):
        with suppress(OSError):
            if path.is_file():
                current |= _read_credential_identities(path, path.stat().st_mtime_ns)
    return set(stored), {name[:MAX_IDENTITY_LENGTH] for name in current}


@lru_cache(maxsize=4096)
def _read_credential_identities(path: Path, _cache_key: int) -> set[str]:
    with path.open("rb") as file:
        return parse_credential_identities(file.read(MAX_RECORD_BYTES))
