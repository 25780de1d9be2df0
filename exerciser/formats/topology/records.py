"""The records that gridex reads from OSG Topology. They have no field for a contact or PI."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from exerciser.core.errors import GridexError
from exerciser.core.text import strip_control_characters
from exerciser.formats.resources import normalize_site_key

CE_SERVICE = "CE"
MAX_TEXT_LENGTH = 255
_SITE_SERVICES = (CE_SERVICE, "Execution Endpoint")
_STOPPING_SEVERITIES = ("outage", "severe")

FieldGetter = Callable[[str], Any]
"""Returns a field by name: `dict.get` for YAML and JSON, `Element.findtext` for XML."""
ProgressTracker = Callable[[list[Any], str], Iterable[Any]]
"""Iterates over a list, and shows the progress under a description."""


class GroupRecord(NamedTuple):
    name: str
    facility: str
    institution_id: str
    topology_site: str
    support_center: str
    is_disabled: bool


class ResourceRecord(NamedTuple):
    name: str
    registry_id: str
    group: GroupRecord
    service: str
    """The service that makes the resource a site, or an empty string."""
    is_active: bool
    host: str
    host_aliases: list[str]


class DowntimeRecord(NamedTuple):
    resource_name: str
    start: int
    end: int
    is_unscheduled: bool
    stopped_services: list[str]
    description: str


class ProjectRecord(NamedTuple):
    organization: str
    institution_id: str
    field_of_science: str


@dataclass
class Registry:
    """The union of the sources of one sync. A later source overrides an earlier one."""

    resources: dict[str, ResourceRecord] = field(default_factory=dict)
    """By site key. Empty if no source lists resources."""
    projects: dict[str, ProjectRecord] = field(default_factory=dict)
    downtimes: dict[str, DowntimeRecord | None] = field(default_factory=dict)
    """By ID. None stands for an invalid entry, which must not count as withdrawn."""
    downtimes_complete_since: float = float("inf")
    """The sources list every downtime that ends at or after this timestamp."""
    warnings: list[str] = field(default_factory=list)

    def add_resource(
        self, group: GroupRecord, name: Any, get: FieldGetter, services: Iterable[Any], aliases: Iterable[Any]
    ) -> None:
        service_names = set(map(clean_text, services))
        record = ResourceRecord(
            name=require_text(name, "a resource's name"),
            registry_id=clean_text(get("ID")),
            group=group,
            service=next((service for service in _SITE_SERVICES if service in service_names), ""),
            is_active=parse_boolean(get, "Active", True)
            and not (parse_boolean(get, "Disable", False) or group.is_disabled),
            host=_clean_host(get("FQDN")),
            host_aliases=list(filter(None, map(_clean_host, aliases))),
        )
        key = normalize_site_key(record.name)
        if (other := self.resources.get(key)) and (other.name, other.group.name) != (record.name, group.name):
            record = max(other, record, key=lambda r: (r.is_active and bool(r.service), r.name, r.group.name))
            self.warnings.append(f"two resources are named {record.name}; using that of {record.group.name}")
        self.resources[key] = record

    def add_downtime(self, get: FieldGetter, services: Iterable[Any]) -> DowntimeRecord | None:
        resource_name = clean_text(get("ResourceName"))
        if not (downtime_id := clean_text(get("ID"))):
            self.warnings.append(f"skipped a downtime of {resource_name}: it has no ID")
            return None
        self.downtimes[downtime_id] = None
        try:
            start, end = (parse_topology_time(clean_text(get(name))) for name in ("StartTime", "EndTime"))
        except GridexError as error:
            self.warnings.append(f"skipped downtime {downtime_id} of {resource_name}: {error}")
            return None
        is_stopping = clean_text(get("Severity")).lower() in _STOPPING_SEVERITIES and start < end
        self.downtimes[downtime_id] = record = DowntimeRecord(
            resource_name,
            start,
            end,
            is_unscheduled=clean_text(get("Class")).upper() == "UNSCHEDULED",
            stopped_services=list(map(clean_text, services)) if is_stopping else [],
            description=clean_text(get("Description")),
        )
        return record

    def add_project(self, name: Any, get: FieldGetter) -> None:
        self.projects[require_text(name, "a project's name")] = ProjectRecord(
            clean_text(get("Organization")),
            normalize_institution_id(get("InstitutionID")),
            clean_text(get("FieldOfScience")),
        )


def clean_text(value: Any) -> str:
    """Return a scalar as one line. Null, a collection and Topology's placeholder give an empty string."""
    text = " ".join(strip_control_characters(str(value)).split()) if isinstance(value, str | int) else ""
    return "" if text == "(Information not available)" else text[:MAX_TEXT_LENGTH].rstrip()


def require_text(value: Any, description: str) -> str:
    if not (text := clean_text(value)):
        raise GridexError(f"{description} is missing")
    return text


def require_mapping(value: Any, description: str) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise GridexError(f"{description} is empty or is not a mapping")
    return value


def parse_boolean(get: FieldGetter, name: str, default: bool) -> bool:
    text = clean_text(get(name)).lower()
    if text not in ("", "true", "yes", "on", "false", "no", "off"):
        raise GridexError(f"{name} is {text!r}, which is neither true nor false")
    return text in ("true", "yes", "on") if text else default


def normalize_institution_id(value: Any) -> str:
    """Return the ID as a URL. Slot ads write it as `osg-htc.org_iid_X`."""
    return re.sub(r"^osg-htc\.org_iid_", "https://osg-htc.org/iid/", clean_text(value)).rstrip("/")


def parse_topology_time(text: str) -> int:
    """Parse `Oct 13, 2025 12:00 -0700`. The default zone is UTC."""
    # The XML has a 24-hour clock, so its AM or PM is redundant.
    normalized_text = re.sub(r" [AP]M\b| (?:UTC|GMT)$", "", text)
    for zone_suffix in ("", " +0000"):
        with suppress(ValueError, OverflowError):
            parsed = datetime.strptime(normalized_text + zone_suffix, "%b %d, %Y %H:%M %z")
            if 1970 <= parsed.year < 9999:
                return int(parsed.timestamp())
    raise GridexError(f"{text!r} is not a time such as 'Oct 13, 2025 12:00 -0700'")


@contextmanager
def prefix_errors(source: object) -> Iterator[None]:
    try:
        yield
    except GridexError as error:
        raise GridexError(f"{source}: {error}") from None
    except OSError as error:
        raise GridexError(f"{source}: {error.strerror}") from None


def _clean_host(value: Any) -> str:
    return clean_text(value).lower().rstrip(".")
