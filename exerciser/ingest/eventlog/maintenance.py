"""Site merge, undo and recount for the stored events of event logs."""

from collections import Counter

import numpy as np

from exerciser.ingest.eventlog.accounting import update_job_rollups
from exerciser.ingest.eventlog.fragments import format_fingerprint, hash_events
from exerciser.ingest.eventlog.outages import UNBOUNDED_TICK_RANGE, delete_status_events, recount_outages
from exerciser.ingest.eventlog.site_mapping import SiteMappings
from exerciser.ingest.eventlog.storage import fetch_id_ranges, iter_stored_fragments
from exerciser.models.ingests import EVENT_LOG_FORMAT, Ingest
from exerciser.models.jobs import (
    EVENT_LOG_SOURCE,
    FailureRecord,
    JobEventGroup,
    JobRollup,
    ResourceStatusEvents,
    SiteNameMapping,
)
from exerciser.sites.resolver import UNASSIGNED_SITE_NAME, SiteResolver


def merge_event_log_data(source_id: int, target_id: int) -> None:
    for model in (SiteNameMapping, ResourceStatusEvents):
        model._default_manager.filter(site=source_id).update(site=target_id)
    recount_outages({target_id: UNBOUNDED_TICK_RANGE})


def undo_job_ingest(ingest_id: int) -> None:
    """Delete an ingest's job data, and recount the jobs that it shares with other ingests."""
    if id_ranges := fetch_id_ranges(ingest_id):
        resolver = SiteResolver()
        recount_outdated_logs(resolver)
        mappings = SiteMappings(resolver)
        for stored in iter_stored_fragments(id_ranges):
            job_ids = stored.jobs.first_events.pack_job_ids()
            before = stored[np.isin(job_ids, job_ids[[ingest_id in sources for sources in stored.sources]])]
            update_job_rollups(mappings, before, before.remove_source(ingest_id))
        delete_status_events(ingest_id)
        for model in (JobEventGroup, SiteNameMapping):
            model._default_manager.filter(source=ingest_id).delete()
        # A delta and its reversal can be in buckets of different sizes, where compaction does not pair them.
        site_ids = mappings.get_site_ids(ingest_id)
        site_ids -= set(
            SiteNameMapping.objects.filter(site__in=site_ids).values_list("site", flat=True).distinct()
        )
        JobRollup.objects.filter(source=EVENT_LOG_SOURCE, site__in=site_ids).delete()
    for derived_model in (JobRollup, FailureRecord):
        derived_model._default_manager.filter(source=ingest_id).delete()


def recount_outdated_logs(resolver: SiteResolver, current_ingest_id: int = 0) -> None:
    """Rebuild the rollups of all logs if one has no fingerprint, which means that older rules counted it.

    The caller must hold the ingest lock.
    """
    ingests = Ingest.objects.filter(format=EVENT_LOG_FORMAT).exclude(pk=current_ingest_id)
    if not ingests.filter(fingerprint="").exists():
        return
    for model in (JobRollup, FailureRecord):
        model._default_manager.filter(source__in=ingests.values("pk")).delete()
    JobRollup.objects.filter(source=EVENT_LOG_SOURCE).delete()
    SiteNameMapping.objects.filter(name="", priority=0, site__isnull=False).exclude(
        site=resolver.find_site_id(UNASSIGNED_SITE_NAME) or 0
    ).update(priority=1)
    mappings = SiteMappings(resolver)
    hash_sums: Counter[int] = Counter()
    for stored in iter_stored_fragments(fetch_id_ranges()):
        mappings.load_sources({source for sources in stored.sources for source in sources})
        mappings.add_names(
            (source, name) for index, name in stored.list_site_names() for source in stored.sources[index]
        )
        update_job_rollups(mappings, stored[np.zeros(len(stored), bool)], stored)
        fragment_hashes = np.add.reduceat(hash_events(stored.jobs.table), stored.jobs.offsets).tolist()
        for sources, fragment_hash in zip(stored.sources, fragment_hashes, strict=True):
            for source in sources:
                hash_sums[source] += fragment_hash
    ResourceStatusEvents.objects.filter(is_outage_start=True).update(is_outage_start=False)
    site_ids = ResourceStatusEvents.objects.values_list("site", flat=True).distinct()
    recount_outages(dict.fromkeys(site_ids, UNBOUNDED_TICK_RANGE))
    Ingest.objects.bulk_update(
        [
            Ingest(pk=pk, fingerprint=format_fingerprint(hash_sums[pk]))
            for pk in ingests.values_list("pk", flat=True)
        ],
        ["fingerprint"],
        batch_size=1000,
    )
