"""Create the category of a trace and the sites of its clusters."""

import re
from collections.abc import Iterator
from itertools import chain, count
from pathlib import PurePath

from exerciser.core.text import strip_control_characters
from exerciser.formats.traces.cells import MAX_NAME_LENGTH
from exerciser.formats.traces.jobs import TraceMetadata
from exerciser.ingest.types import IngestOptions
from exerciser.jobs.redaction import compile_identity_pattern, redact_identities
from exerciser.models.sites import DEFAULT_CATEGORY, Alias, Category, Site
from exerciser.sites.identities import load_identities
from exerciser.sites.resolver import UNASSIGNED_SITE_NAME

GRID5000 = "Grid'5000"
_GRID5000_ACKNOWLEDGEMENT = (
    "Published work must credit the Grid'5000 team (Franck Cappello) "
    "and the OAR team (Olivier Richard and Nicolas Capit)."
)
_ARCHIVE_ACKNOWLEDGEMENT = "The trace is from the Grid Workloads Archive, which asks to be cited."
_MAX_TITLE_LENGTH = 90


def derive_trace_title(metadata: TraceMetadata, file_name: str) -> str:
    titles = (
        GRID5000 if _is_grid5000(metadata) else "",
        metadata.installation,
        metadata.computer,
        _derive_public_stem(file_name),
        "Trace",
    )
    return next(filter(None, map(strip_control_characters, titles)))[:_MAX_TITLE_LENGTH].strip()


def _derive_public_stem(file_name: str) -> str:
    """Return the file's stem without known user names, since a trace's title is public."""
    stem = re.sub(r"(\.\w+)?(\.(gz|bz2|xz))?$", "", PurePath(file_name.replace(":", "/")).name, count=1)
    users = {*load_identities(), *re.findall(r"(?:^|[/:])(?:home|Users)/([^/]+)/", file_name)}
    return re.sub(r"[-_. ]*<user>", "", redact_identities(stem, compile_identity_pattern(users))).lstrip(
        "-_. "
    )


def build_acknowledgement(metadata: TraceMetadata) -> str:
    if _is_grid5000(metadata):
        return f"{_GRID5000_ACKNOWLEDGEMENT} {_ARCHIVE_ACKNOWLEDGEMENT}"
    if metadata.acknowledgement:
        credit = strip_control_characters(metadata.acknowledgement).rstrip(".")
        return f"Whoever uses this trace is asked to acknowledge {credit}."
    return _ARCHIVE_ACKNOWLEDGEMENT if "Grid Workloads Archive" in metadata.comments else ""


def _is_grid5000(metadata: TraceMetadata) -> bool:
    # The Grid'5000 database has no header; only its anonymized cluster names identify it.
    return "grid5000_" in metadata.comments or any(
        re.fullmatch(r"G1/site\d+(/c\d+)?", name) for name in metadata.clusters.codes
    )


def create_trace_category(title: str) -> Category:
    existing_names = {
        name.lower() for name in (DEFAULT_CATEGORY, *Category.objects.values_list("name", flat=True))
    }
    return Category.objects.create(
        name=next(name for name in _iter_name_candidates(title) if name.lower() not in existing_names)
    )


def derive_site_name(metadata: TraceMetadata, cluster: str, is_only_cluster: bool, title: str) -> str:
    label = metadata.partitions.get(cluster) or (
        f"{title} partition {cluster}" if cluster.isdigit() else cluster
    )
    if is_only_cluster:
        return metadata.computer or (title if not cluster or cluster.isdigit() else label)
    return label or f"{UNASSIGNED_SITE_NAME} ({title})"


def create_trace_site(name: str, category: Category, options: IngestOptions) -> int:
    """Always create a site: an equal name in another trace or the live grid may be a different cluster."""
    name = strip_control_characters(name)[:MAX_NAME_LENGTH]
    candidates = chain([name], _iter_name_candidates(f"{name} ({category.name})"))
    unused_name = next(candidate for candidate in candidates if options.sites.find_site_id(candidate) is None)
    return options.sites.get_or_create_site_id(unused_name, category=category, from_trace=True)


def rename_trace_site(site_id: int, derived_name: str, new_name: str, options: IngestOptions) -> None:
    """Rename the site, unless its name is not `derived_name` or `new_name` is in use."""
    new_name = strip_control_characters(new_name)[:MAX_NAME_LENGTH]
    sites = Site.objects.filter(pk=site_id, name=derived_name, from_trace=True)
    if options.sites.find_site_id(new_name) is None and sites.update(name=new_name):
        Alias.objects.filter(site=site_id, name=derived_name).update(name=new_name)
        options.sites.reload()


def _iter_name_candidates(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name} {number}" for number in count(2))
