"""Options, results and helpers shared by the format loaders."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from zoneinfo import ZoneInfo

from exerciser.core.periods import QUARTER_HOUR, Period, get_current_timestamp
from exerciser.core.text import format_count
from exerciser.formats.streams.limits import SkippedRecords
from exerciser.models.ingests import Ingest, IngestSite
from exerciser.sites.resolver import SiteResolver


@dataclass(frozen=True)
class IngestOptions:
    zone: ZoneInfo
    """Applies to timestamps without a time zone."""
    site_name: str | None = None
    year: int | None = None
    sample_time: int | None = None
    sample_interval: int = QUARTER_HOUR
    pool_name: str = ""
    started_at: int = field(default_factory=get_current_timestamp)
    """The time of showq output without one. It precedes any wait for another ingest."""
    sites: SiteResolver = field(default_factory=SiteResolver)
    """Shared by all files of a command, because loading it takes longer than parsing a small file."""


@dataclass
class IngestSummary:
    record_counts: Counter[str] = field(default_factory=Counter)
    """Counts by plural noun, such as "events"."""
    skipped: SkippedRecords = field(default_factory=SkippedRecords)
    notes: list[str] = field(default_factory=list)
    site_ids: set[int] = field(default_factory=set)
    linked_site_ids: set[int] = field(default_factory=set)
    """The sites that the file names, if other files can move its records to different `site_ids`."""
    period: Period | None = None
    is_new: bool = True
    """False if the file repeats an ingest; nothing is then stored."""

    @property
    def contents(self) -> str:
        counts = [format_count(count, noun) for noun, count in self.record_counts.items()]
        return ", ".join(counts) + (
            f" at {format_count(len(self.site_ids), 'sites')}" if self.site_ids else ""
        )


def compute_fingerprint(contents: Iterable[object]) -> str:
    """Return a hash of the `repr` of each of `contents`."""
    digest = hashlib.sha256()
    for part in contents:
        digest.update(f"{part!r}\n".encode())
    return digest.hexdigest()


def is_new_snapshot(ingest: Ingest, fingerprint: str, site_ids: Collection[int]) -> bool:
    """Set `ingest.fingerprint`, and return whether no ingest with it still has all of `site_ids`."""
    ingest.fingerprint = fingerprint
    links = IngestSite.objects.filter(ingest__fingerprint=fingerprint).values_list("site", flat=True)
    return not set(site_ids) <= set(links)
