"""Read Topology sources, and apply them in one transaction."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from django.db import transaction

from exerciser import heartbeats
from exerciser.core.db import try_advisory_lock
from exerciser.core.errors import GridexError
from exerciser.core.periods import get_current_timestamp
from exerciser.core.text import strip_control_characters
from exerciser.formats.topology.checkout import read_checkout
from exerciser.formats.topology.loaders import MAX_DOCUMENT_BYTES
from exerciser.formats.topology.records import ProgressTracker, Registry, prefix_errors
from exerciser.formats.topology.service import read_document, read_service
from exerciser.models.site_history import SiteChange
from exerciser.registry.history import Author
from exerciser.registry.topology.changes import TopologyChange
from exerciser.registry.topology.downtimes import sync_downtimes
from exerciser.registry.topology.projects import sync_projects
from exerciser.registry.topology.sites import sync_sites
from exerciser.sites.locks import INGEST_LOCK, lock_sites_for_update


class IngestLockUnavailableError(Exception):
    """Another transaction holds the ingest lock, and `is_blocking` is False."""


class SyncResult(NamedTuple):
    changes: list[TopologyChange]
    warnings: list[str]


def skip_progress(items: list[Any], description: str) -> Iterable[Any]:
    return items


def sync_topology(
    sources: Sequence[str],
    dry_run: bool = False,
    report_progress: ProgressTracker = skip_progress,
    is_blocking: bool = True,
) -> SyncResult:
    """Sync from checkouts, files and URLs. Unless `dry_run`, record the outcome for `gridex doctor`."""
    try:
        registry = read_sources(sources, report_progress)
        result = _apply_registry(registry, sources, dry_run, report_progress, is_blocking)
    except GridexError as error:
        if not dry_run:
            heartbeats.record_heartbeat(heartbeats.TOPOLOGY, str(error))
        raise
    if not dry_run:
        heartbeats.record_heartbeat(heartbeats.TOPOLOGY)
    return result


def read_sources(sources: Sequence[str], report_progress: ProgressTracker = skip_progress) -> Registry:
    registry, now = Registry(), get_current_timestamp()
    for source in sources:
        with prefix_errors(_describe_source(source)):
            if source.lower().startswith(("http://", "https://")):
                read_service(source, registry, now, report_progress)
            elif Path(source).is_dir():
                read_checkout(Path(source), registry, report_progress)
            else:
                with Path(source).open("rb") as file:
                    read_document(file.read(MAX_DOCUMENT_BYTES + 1), registry, now, report_progress)
    return registry


@transaction.atomic
def _apply_registry(
    registry: Registry,
    sources: Sequence[str],
    dry_run: bool,
    report_progress: ProgressTracker,
    is_blocking: bool,
) -> SyncResult:
    if not is_blocking and not try_advisory_lock(INGEST_LOCK):
        raise IngestLockUnavailableError
    # These locks exclude other syncs, and the ingests and samples that could add the same site or project.
    lock_sites_for_update([])
    author = Author(SiteChange.AuthorKind.TOPOLOGY, ", ".join(map(_describe_source, sources)))
    changes = [
        *sync_sites(registry, author, report_progress),
        *sync_projects(registry.projects),
        *sync_downtimes(registry, get_current_timestamp()),
    ]
    transaction.set_rollback(dry_run)
    return SyncResult(changes, registry.warnings)


def _describe_source(source: str) -> str:
    """Return `source` without a URL's user name and password."""
    return strip_control_characters(re.sub(r"(?<=://).*@", "", source))
