"""Delete the data that an ingest added."""

from collections.abc import Collection

from django.db import transaction
from django.db.models import Count, Exists, OuterRef, Q

from exerciser.capacity import maintenance as capacity
from exerciser.ingest.eventlog.maintenance import undo_job_ingest
from exerciser.ingest.traces.clusters import load_cluster_sites, regroup_after_undo
from exerciser.ingest.traces.overlap_groups import rebuild_overlap_group
from exerciser.models.ingests import Ingest, IngestSite
from exerciser.models.jobs import JobRollup
from exerciser.models.site_history import SiteChange
from exerciser.models.sites import TEST_FIELDS, Alias, Category, Site
from exerciser.models.traces import Trace
from exerciser.sites.locks import acquire_ingest_lock, lock_sites_for_update


@transaction.atomic
def undo_ingest(ingest: Ingest) -> int:
    """Delete `ingest`, its data, and the sites and category only it used. Return the deleted site count."""
    acquire_ingest_lock()
    site_ids = list(ingest.site_links.values_list("site_id", flat=True))
    discovered_links = ingest.site_links.filter(Q(is_discovered=True) | Q(site__from_trace=True))
    discovered_ids = list(discovered_links.values_list("site_id", flat=True))
    # Pass `is_discovered` on, so that undoing the last ingest with data for the site deletes it.
    IngestSite.objects.filter(site_id__in=discovered_ids).update(is_discovered=True)
    trace = Trace.objects.filter(ingest=ingest).first()
    cluster_sites = load_cluster_sites(trace.overlap_group_id) if trace else {}
    undo_job_ingest(ingest.pk)
    capacity.undo_capacity_ingest(ingest.pk)
    Ingest.objects.filter(pk=ingest.pk).delete()
    if trace:
        regroup_after_undo(trace.overlap_group_id, cluster_sites)
        rebuild_overlap_group(trace.overlap_group_id)
        discovered_ids += Site.objects.filter(pk__in=cluster_sites.values(), from_trace=True).values_list(
            "pk", flat=True
        )
    deleted_site_count = _delete_unused_sites(discovered_ids, trace.category_id if trace else None)
    if trace:
        Site.objects.filter(pk__in=site_ids, trace_clusters=None).update(acknowledgement="")
        Category.objects.filter(
            pk=trace.category_id or 0, sites=None, traces=None, alert_targets=None, check_rules=None
        ).delete()
    return deleted_site_count


def _delete_unused_sites(site_ids: Collection[int], trace_category_id: int | None) -> int:
    """Delete the `site_ids` that have no data and no operator configuration. Return their count."""
    # Edits made in 0.1.0 have no SiteChange, so the fields are also compared with their initial values.
    default_site = Site()
    default_values = {
        name: getattr(default_site, name) for name in ("archived", "institution", "description", *TEST_FIELDS)
    }
    has_initial_name = Exists(Alias.objects.filter(site=OuterRef("pk"), name=OuterRef("name")))
    has_trace_category = Q(category=trace_category_id) if trace_category_id else Q()
    unused_sites = (
        Site.objects.filter(has_initial_name, pk__in=site_ids, **default_values)
        .filter(Q(from_trace=False, category=None) | Q(has_trace_category, from_trace=True))
        .exclude(changes__action=SiteChange.Action.CHANGED)
        .filter(ingest_links=None, capacity_series=None, pools=None)
        .filter(alert_targets=None, downtimes=None, editor_limits=None, topology_resources=None)
        .filter(check_rules=None, load_tests=None)
        .exclude(pk__in=JobRollup.objects.filter(site_id__in=site_ids).values("site_id"))
        .annotate(alias_count=Count("aliases"))
        .filter(alias_count__lte=1)
    )
    if not (candidate_ids := list(unused_sites.values_list("pk", flat=True))):
        return 0
    lock_sites_for_update(candidate_ids)
    # Query again, since a site may have received live data before the lock was granted.
    unused_ids = list(unused_sites.values_list("pk", flat=True))
    Site.objects.filter(pk__in=unused_ids).delete()
    return len(unused_ids)
