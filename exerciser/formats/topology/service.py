"""Read the XML and JSON documents of the Topology service, from files or from its URL."""

import time
from xml.etree.ElementTree import Element

import requests

from exerciser.core.errors import GridexError
from exerciser.formats.topology.loaders import MAX_DOCUMENT_BYTES, decode_document, load_json, load_xml
from exerciser.formats.topology.records import (
    GroupRecord,
    ProgressTracker,
    Registry,
    clean_text,
    normalize_institution_id,
    parse_boolean,
    prefix_errors,
    require_text,
)

READ_TIMEOUT = 60
DOWNLOAD_TIMEOUT = 180
_ROOT_TAGS_BY_PATH = {
    "rgsummary/xml": "ResourceSummary",
    "rgdowntime/xml?downtime_attrs_showpast=all": "Downtimes",
    "miscproject/xml": "Projects",
}


def read_service(base_url: str, registry: Registry, now: int, report_progress: ProgressTracker) -> None:
    for path, root_tag in report_progress(list(_ROOT_TAGS_BY_PATH.items()), "Downloading"):
        with prefix_errors(path):
            data = _download_document(f"{base_url.rstrip('/')}/{path}")
            read_document(data, registry, now, report_progress, root_tag)
    if registry.downtimes_complete_since < now:
        # The service listed past downtimes, so it honored the request for all of them.
        registry.downtimes_complete_since = 0


def read_document(
    data: bytes, registry: Registry, now: int, report_progress: ProgressTracker, expected_tag: str = ""
) -> None:
    if not (text := decode_document(data, MAX_DOCUMENT_BYTES).lstrip()):
        raise GridexError("it is empty")
    if text[0] == "{" and not expected_tag:
        _read_json_projects(text, registry)
        return
    if text[0] != "<":
        raise GridexError("it is not Topology's XML or JSON; for YAML, give the checkout's directory")
    root = load_xml(text)
    match root.tag if expected_tag in ("", root.tag) else None:
        case "ResourceSummary":
            _require_elements(root, "ResourceGroup/Resources/Resource")
            for group in report_progress(root.findall("ResourceGroup"), "Reading resource groups"):
                _read_group(group, registry)
        case "Downtimes":
            _read_downtimes(root, registry, now)
        case "Projects":
            for project in _require_elements(root, "Project"):
                registry.add_project(project.findtext("Name"), project.findtext)
        case _:
            expected = expected_tag or " or ".join(_ROOT_TAGS_BY_PATH.values())
            raise GridexError(f"its root element is {root.tag[:100]!r}, not {expected}")


def _download_document(url: str) -> bytes:
    """Stop reading past MAX_DOCUMENT_BYTES. Errors omit `url`, which can contain a password."""
    deadline, body = time.monotonic() + DOWNLOAD_TIMEOUT, bytearray()
    try:
        with requests.get(url, stream=True, timeout=READ_TIMEOUT) as response:
            if response.status_code != 200:
                raise GridexError(f"the response has HTTP status {response.status_code}")
            for chunk in response.iter_content(2**16):
                body += chunk
                if len(body) > MAX_DOCUMENT_BYTES:
                    break
                if time.monotonic() > deadline:
                    raise GridexError(f"the download took over {DOWNLOAD_TIMEOUT} seconds")
    except requests.exceptions.ChunkedEncodingError:
        raise GridexError("the response is truncated") from None
    except requests.RequestException as error:
        raise GridexError(f"the request failed ({type(error).__name__})") from None
    return bytes(body)


def _require_elements(root: Element, path: str) -> list[Element]:
    if not (elements := root.findall(path)):
        raise GridexError(f"it is empty: {root.tag} has no {path}")
    return elements


def _list_texts(element: Element, path: str) -> list[str | None]:
    return [child.text for child in element.iterfind(path)]


def _read_group(element: Element, registry: Registry) -> None:
    get = element.findtext
    group = GroupRecord(
        name=require_text(get("GroupName"), "a GroupName"),
        facility=clean_text(get("Facility/Name")),
        institution_id=normalize_institution_id(get("Facility/InstitutionID")),
        topology_site=clean_text(get("Site/Name")),
        support_center=clean_text(get("SupportCenter/Name")) or clean_text(get("SupportCenter")),
        is_disabled=parse_boolean(get, "Disable", False),
    )
    for resource in element.iterfind("Resources/Resource"):
        services, aliases = (
            _list_texts(resource, path) for path in ("Services/Service/Name", "FQDNAliases/*")
        )
        registry.add_resource(group, resource.findtext("Name"), resource.findtext, services, aliases)


def _read_downtimes(root: Element, registry: Registry, now: int) -> None:
    """A document lists past downtimes for an unstated number of days: at least back to its oldest one."""
    complete_since = now
    for section in _require_elements(root, "*"):
        for element in section.iterfind("Downtime"):
            record = registry.add_downtime(element.findtext, _list_texts(element, "Services/Service/Name"))
            if record and section.tag == "PastDowntimes":
                complete_since = min(complete_since, record.end)
    registry.downtimes_complete_since = min(registry.downtimes_complete_since, complete_since)


def _read_json_projects(text: str, registry: Registry) -> None:
    if not (projects := load_json(text)):
        raise GridexError("it is empty: it has no projects")
    for name, values in projects.items():
        if not isinstance(values, dict) or not values.keys() & {"Organization", "FieldOfScience"}:
            raise GridexError(f"it is not the JSON of /miscproject/json: {name[:100]!r} is not a project")
        registry.add_project(name, values.get)
