"""Parse the resource string that specifies where a site's jobs are submitted.

Every component must match a strict pattern, because a resource is inserted into a submit description and,
for batch systems, into a shell script.
"""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from exerciser.core.errors import GridexError

CE_PORT = 9619
BATCH_SYSTEMS = ("slurm", "pbs", "lsf", "sge", "condor")

_WORD = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"
_ADDRESS = rf"(?P<host>(?:{_WORD}|\[[0-9A-Fa-f:]+\]))(?::(?P<port>[0-9]{{1,5}}))?"
COLLECTOR_PATTERN = rf"{_ADDRESS}(?:\?sock={_WORD})?"
_SSH_OPTION = (
    rf"--rgahp-(?:(?:key|pass|glite) (?:/|~/)?[A-Za-z0-9_.][A-Za-z0-9_./-]*|user {_WORD}"
    r"|no(?:key|pass|login|batchmode))"
)
_SSH_LOGIN = rf"(?:{_WORD}@)?{_ADDRESS}(?: {_SSH_OPTION})*"


class ResourceKind(StrEnum):
    CE = "ce"
    CONDOR = "condor"
    BATCH = "batch"
    ARC = "arc"
    POOL = "pool"
    GLOBUS = "globus"


_PATTERNS_BY_KIND = {
    ResourceKind.CONDOR: rf"condor (?P<name>{_WORD}(?:@{_WORD})?) {COLLECTOR_PATTERN}",
    ResourceKind.BATCH: rf"batch (?P<system>{'|'.join(BATCH_SYSTEMS)})(?: {_SSH_LOGIN})?",
    ResourceKind.ARC: rf"arc (?:https?://)?{_ADDRESS}(?:/[A-Za-z0-9_./~-]*)?",
    ResourceKind.POOL: r"pool (?P<name>\w[\w .@+-]*)",
    ResourceKind.GLOBUS: rf"(?:gt[25] )?(?P<name>{_ADDRESS}/jobmanager(?:-{_WORD})?)",
    ResourceKind.CE: _ADDRESS,
}
_KEYWORDS = ("condor", "batch", "arc", "pool")


@dataclass(frozen=True)
class SiteResource:
    kind: ResourceKind
    text: str
    """The input, with whitespace normalized."""
    target: str
    """The identifier in logs and slot ads: grid resource, glidein resource name or Globus contact."""
    default_site_name: str

    @property
    def unsupported_reason(self) -> str:
        """The error message if HTCondor cannot submit to this resource, otherwise an empty string."""
        if self.kind != ResourceKind.GLOBUS:
            return ""
        host = re.split("[:/]", self.target)[0]
        return (
            "HTCondor can no longer submit to Globus gatekeepers. "
            f"If the site now runs an HTCondor-CE, enter its host name, such as {host}."
        )


# The submission loop parses every site's resource once per second.
@lru_cache(maxsize=16384)
def parse_resource(text: str) -> SiteResource:
    text = re.sub("[ \t\xa0]+", " ", text).strip()
    keyword, separator, arguments = text.partition(" ")
    if keyword.lower() in _KEYWORDS:
        text = (
            keyword.lower()
            + separator
            + (arguments.lower() if arguments.lower() in BATCH_SYSTEMS else arguments)
        )
    for kind, pattern in _PATTERNS_BY_KIND.items():
        if text not in _KEYWORDS and (match := re.fullmatch(pattern, text)):
            return _build_resource(kind, text, match.groupdict())
    raise GridexError(
        f"{text[:100]!r} is not a resource: write HOST[:PORT], condor SCHEDD COLLECTOR, "
        f"batch {'|'.join(BATCH_SYSTEMS)} [USER@HOST [--rgahp-OPTION...]], arc URL or pool NAME"
    )


def _build_resource(kind: ResourceKind, text: str, parts: dict[str, str]) -> SiteResource:
    host, port = parts.get("host"), int(parts.get("port") or CE_PORT)
    if not 0 < port < 65536:
        raise GridexError(f"{text!r} has the port {port}, which is not between 1 and 65535")
    match kind:
        case ResourceKind.CE:
            return SiteResource(kind, text, f"condor {host} {host}:{port}", text)
        case ResourceKind.POOL | ResourceKind.GLOBUS:
            return SiteResource(kind, text, parts["name"], parts["name"])
    # A personal schedd is named USER@HOST, and site names are public.
    return SiteResource(kind, text, text, parts.get("name", "").rpartition("@")[2] or host or text)


def normalize_site_key(name: str) -> str:
    """Return the canonical lookup key for a site's name, alias or resource."""
    try:
        # A single word is treated as a site name, not as a CE host.
        target = parse_resource(name).target if " " in name.strip() else name
    except GridexError:
        target = name
    # Match the unique index in Postgres, which lowercases U+0130 to a plain "i".
    key = " ".join(target.casefold().replace("i\u0307", "i").split())
    # An HTCondor-CE's key is its host, without the default port.
    return re.sub(r"^condor (\S+) \1(?=:\d+$)", r"\1", key).removesuffix(f":{CE_PORT}")
