"""Store the events of one or more files, and update the rollups."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from exerciser.core import db
from exerciser.core.arrays import IntArray
from exerciser.ingest.eventlog.accounting import update_job_rollups
from exerciser.ingest.eventlog.fragments import Fragments
from exerciser.ingest.eventlog.job_table import JobEventTable
from exerciser.ingest.eventlog.outages import ResourceStatusWriter
from exerciser.ingest.eventlog.site_mapping import SiteMappings
from exerciser.ingest.eventlog.storage import (
    compute_block_ids,
    compute_id_ranges,
    iter_stored_fragments,
    save_fragments,
)
from exerciser.ingest.types import IngestOptions, IngestSummary

# An ingest does not stand for a repeat if it lost a site, or if it lacks the site option of the repeat.
_ORIGINALS_SQL = """
    SELECT fingerprint, ARRAY(SELECT site_id FROM exerciser_ingestsite WHERE ingest_id = ingest.id)
    FROM exerciser_ingest ingest WHERE fingerprint = ANY(%s::text[]) AND NOT EXISTS (
        SELECT FROM exerciser_sitenamemapping
        WHERE source = ingest.id AND (site_id IS NULL OR (%s AND name = '' AND priority %% 2 = 0)) OFFSET 0
    )
"""


class EventWriter:
    def __init__(self, sources: Collection[int], options: IngestOptions) -> None:
        self.mappings = SiteMappings(options.sites, options.site_name)
        self.mappings.add_new_sources(sources)
        self.status_writer = ResourceStatusWriter(self.mappings)
        self._counted_site_ids: defaultdict[int, set[int]] = defaultdict(set)

    def find_originals(self, fingerprints: Collection[str]) -> dict[str, list[int]]:
        """Return the site ids of the ingests that files with `fingerprints` would repeat, by fingerprint."""
        return dict(
            db.fetch_rows(_ORIGINALS_SQL, [f"{{{','.join(fingerprints)}}}", self.mappings.has_site_option])
        )

    def save_jobs(self, jobs: JobEventTable, sources: IntArray) -> None:
        added = Fragments(jobs, [(source,) for source in sources.tolist()])
        self.mappings.add_names((added.sources[index][0], name) for index, name in added.list_site_names())
        first_events = jobs.first_events
        job_ids, blocks = first_events.pack_job_ids(), compute_block_ids(first_events)
        is_pending = np.ones(len(jobs), bool)
        for stored in iter_stored_fragments(compute_id_ranges(first_events)):
            stored_events = stored.jobs.first_events
            is_in_page = np.isin(blocks, compute_block_ids(stored_events))
            is_pending &= ~is_in_page
            self._count_fragments(stored[np.isin(stored_events.pack_job_ids(), job_ids)], added[is_in_page])
        if is_pending.any():
            self._count_fragments(added[np.zeros(len(jobs), bool)], added[is_pending])
        save_fragments(jobs, sources)

    def _count_fragments(self, stored: Fragments, added: Fragments) -> None:
        site_ids_by_source = update_job_rollups(self.mappings, stored, Fragments.concatenate([stored, added]))
        for source, site_ids in site_ids_by_source.items():
            self._counted_site_ids[source] |= site_ids

    def add_sites_to_summary(self, source: int, summary: IngestSummary) -> None:
        summary.linked_site_ids = self.mappings.get_site_ids(source)
        summary.site_ids = self._counted_site_ids.get(source) or summary.linked_site_ids
