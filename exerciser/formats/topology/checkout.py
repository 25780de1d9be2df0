"""Read a checkout of the Topology repository. Names come from the paths."""

import unicodedata
from functools import cache
from pathlib import Path
from typing import Any

from exerciser.core.errors import GridexError
from exerciser.formats.topology.loaders import MAX_YAML_BYTES, load_yaml
from exerciser.formats.topology.records import (
    GroupRecord,
    ProgressTracker,
    Registry,
    clean_text,
    normalize_institution_id,
    parse_boolean,
    prefix_errors,
    require_mapping,
)

_DOWNTIME_SUFFIX = "_downtime.yaml"


def read_checkout(directory: Path, registry: Registry, report_progress: ProgressTracker) -> None:
    """Read `directory`, which is a checkout, or its `topology` or `projects` subdirectory."""
    directory = directory.resolve()
    topology_directory = directory if any(directory.glob("*/FACILITY.yaml")) else directory / "topology"
    projects_directory = directory if directory.name == "projects" else directory / "projects"
    site_paths = [
        path
        for facility in _list_entries(topology_directory)
        for site in _list_entries(facility)
        for path in _list_entries(site)
        if path.suffix == ".yaml" and path.name != "SITE.yaml"
    ]
    project_paths = [
        path for path in _list_entries(projects_directory) if path.suffix == ".yaml" and path.name[0] != "_"
    ]
    if not (site_paths or project_paths):
        raise GridexError("it has neither topology/FACILITY/SITE/GROUP.yaml nor projects/NAME.yaml files")
    get_institution_id = cache(_read_institution_id)
    for path in report_progress(site_paths, "Reading resource groups"):
        with prefix_errors(path.relative_to(directory)):
            if path.name.endswith(_DOWNTIME_SUFFIX):
                _read_downtimes(path, registry)
            else:
                _read_group(path, get_institution_id(path.parents[1]), registry)
    if site_paths:
        registry.downtimes_complete_since = 0
    for path in report_progress(project_paths, "Reading projects"):
        with prefix_errors(path.relative_to(directory)):
            registry.add_project(_decode_name(path.stem), require_mapping(_load_file(path), "it").get)


def _list_entries(directory: Path) -> list[Path]:
    """Unlike `glob`, raise if `directory` is unreadable, so that its resources do not count as removed."""
    entries = directory.iterdir() if directory.is_dir() else []
    return sorted(path for path in entries if not path.name.startswith("."))


def _decode_name(name: str) -> str:
    # macOS stores file names decomposed.
    return clean_text(unicodedata.normalize("NFC", name))


def _load_file(path: Path) -> Any:
    with path.open("rb") as file:
        return load_yaml(file.read(MAX_YAML_BYTES + 1))


def _read_institution_id(facility_directory: Path) -> str:
    path = facility_directory / "FACILITY.yaml"
    with prefix_errors(path.name):
        facility = _load_file(path) if path.exists() else None
        return normalize_institution_id(require_mapping(facility or {}, "it").get("InstitutionID"))


def _read_group(path: Path, institution_id: str, registry: Registry) -> None:
    values = require_mapping(_load_file(path), "it")
    group = GroupRecord(
        name=_decode_name(path.stem),
        facility=_decode_name(path.parents[1].name),
        institution_id=institution_id,
        topology_site=_decode_name(path.parent.name),
        support_center=clean_text(values.get("SupportCenter")),
        is_disabled=parse_boolean(values.get, "Disable", False),
    )
    for name, resource in require_mapping(values.get("Resources"), "Resources").items():
        get = require_mapping(resource, f"the resource {name}").get
        registry.add_resource(
            group, name, get, _list_values(get("Services")), _list_values(get("FQDNAliases"))
        )


def _read_downtimes(path: Path, registry: Registry) -> None:
    for downtime in _list_values(_load_file(path)):
        get = require_mapping(downtime, "a downtime").get
        registry.add_downtime(get, _list_values(get("Services")))


def _list_values(value: Any) -> list[Any]:
    """Return a list's items, a mapping's keys, or a scalar as the only item."""
    return list(value) if isinstance(value, list | dict) else [value] if value else []
