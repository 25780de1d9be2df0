"""Reassign ingested data when sites are merged."""

from exerciser.ingest.eventlog.maintenance import merge_event_log_data
from exerciser.ingest.traces.overlap_groups import rebuild_overlap_group
from exerciser.models.ingests import IngestSite
from exerciser.models.traces import Trace, TraceCluster, TraceStatistics


def merge_site_data(source_id: int, target_id: int) -> None:
    merge_event_log_data(source_id, target_id)
    source_group_ids, target_group_ids = (
        set(Trace.objects.filter(clusters__site=site_id).values_list("overlap_group_id", flat=True))
        for site_id in (source_id, target_id)
    )
    TraceCluster.objects.filter(site_id=source_id).update(site_id=target_id)
    TraceStatistics.objects.filter(site_id=source_id).update(site_id=target_id)
    IngestSite.objects.filter(site_id=source_id).update(site_id=target_id, is_discovered=False)
    for overlap_group_id in source_group_ids & target_group_ids:
        rebuild_overlap_group(overlap_group_id)
