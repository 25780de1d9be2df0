"""The network endpoint of a CE, and the stages that a test job passes through to get there and back."""

import re
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from exerciser.formats.resources import ResourceKind, SiteResource

ENDPOINT_KINDS = (ResourceKind.CE, ResourceKind.CONDOR, ResourceKind.ARC)
_ADDRESS_PATTERN = re.compile(
    r"(?:(?P<scheme>https?)://)?(?P<authority>(?P<host>\[.*\]|[^:/?]+)(?::(?P<port>\d+))?)(?P<path>.*)"
)
_COLLECTOR_PORT = 9618
_ARC_REST_PATH = "/arex/rest/1.0"


class Stage(StrEnum):
    DNS = "DNS"
    TCP = "TCP"
    TLS = "TLS"
    AUTHENTICATION = "authentication"
    AUTHORIZATION = "authorization"
    SUBMISSION = "submission"
    ROUTING = "routing"
    RUN = "run"
    OUTPUT = "output"


class Endpoint(NamedTuple):
    host: str
    port: int
    schedd_name: str = ""
    collector: str = ""
    """The collector's address as HTCondor receives it. Empty for ARC."""
    url: str = ""
    """The URL of ARC's REST interface. Empty for HTCondor."""

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


# The submission loop needs every site's endpoint once per second.
@lru_cache(maxsize=16384)
def get_endpoint(resource: SiteResource | None) -> Endpoint | None:
    """Return None for a pool or a batch system, which is not reached through a network service."""
    if resource is None or resource.kind not in ENDPOINT_KINDS:
        return None
    *_, name, address = resource.target.split()
    match = _ADDRESS_PATTERN.fullmatch(address)
    assert match, "parse_resource has validated the address"
    host = match["host"].strip("[]").lower()
    if resource.kind != ResourceKind.ARC:
        return Endpoint(host, int(match["port"] or _COLLECTOR_PORT), name, address)
    scheme = match["scheme"] or "https"
    # Sites publish the URL of the service, /arex, but HTCondor completes only an empty path.
    path = re.sub(r"(?:^|/arex(?:/rest)?)$", _ARC_REST_PATH, match["path"].rstrip("/"))
    url = f"{scheme}://{match['authority']}{path}"
    return Endpoint(host, int(match["port"] or (443 if scheme == "https" else 80)), url=url)


def format_grid_resource(resource: SiteResource) -> str:
    """Return the value of the submit command grid_resource."""
    endpoint = get_endpoint(resource)
    return f"arc {endpoint.url}" if endpoint and endpoint.url else resource.target
