"""Map the clusters of an overlap group to sites, as if its traces were one file.

Jobs without a cluster belong to the group's only cluster or, if it has several, to a site of their own.
"""

from collections.abc import Collection

from exerciser.models.ingests import IngestSite
from exerciser.models.sites import Site
from exerciser.models.traces import Trace, TraceCluster

UNNAMED_CLUSTER = ""


def find_other_parts(header_key: str, has_header: bool, cluster_names: Collection[str]) -> list[Trace]:
    """Return the traces with the same header or, without a header, with a cluster name in common."""
    traces = Trace.objects.filter(header_key=header_key).select_related("category")
    if not has_header:
        # Partition numbers identify nothing.
        names = [name for name in cluster_names if name and not name.isdigit()]
        traces = traces.filter(clusters__name__in=names).distinct()
    return list(traces)


def load_cluster_sites(overlap_group_id: int) -> dict[str, int]:
    """Return the site id of each cluster name in the group."""
    clusters = TraceCluster.objects.filter(trace__overlap_group_id=overlap_group_id).order_by("pk")
    return dict(clusters.values_list("name", "site_id"))


def count_named_clusters(cluster_names: Collection[str]) -> int:
    return len(set(cluster_names) - {UNNAMED_CLUSTER})


def move_unnamed_jobs(overlap_group_id: int, site_id: int) -> None:
    """Assign the group's jobs without a cluster to `site_id`."""
    for cluster in TraceCluster.objects.filter(
        trace__overlap_group_id=overlap_group_id, name=UNNAMED_CLUSTER
    ).select_related("trace"):
        previous_site_id, ingest_id = cluster.site_id, cluster.trace.ingest_id
        cluster.site_id = site_id
        cluster.save(update_fields=["site"])
        if not cluster.trace.clusters.filter(site=previous_site_id).exists():
            IngestSite.objects.filter(ingest=ingest_id, site=previous_site_id).delete()
        if not IngestSite.objects.filter(ingest=ingest_id, site=site_id).exists():
            IngestSite.objects.create(ingest_id=ingest_id, site_id=site_id, is_discovered=False)


def regroup_after_undo(overlap_group_id: int, previous_sites: dict[str, int]) -> None:
    """If only one of several clusters remains, assign the jobs without a cluster to its site."""
    named_sites = [site_id for name, site_id in load_cluster_sites(overlap_group_id).items() if name]
    is_trace_site = Site.objects.filter(pk=previous_sites.get(UNNAMED_CLUSTER, 0), from_trace=True).exists()
    if is_trace_site and len(named_sites) == 1 < count_named_clusters(previous_sites):
        move_unnamed_jobs(overlap_group_id, named_sites[0])
