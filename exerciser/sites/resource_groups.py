"""Topology resource groups. A slot that names only its group counts for one of the group's sites."""

from django.db.models import Q

from exerciser.formats.resources import normalize_site_key
from exerciser.models.sites import Site
from exerciser.models.topology import TopologyResource


def load_group_site_ids() -> dict[str, int]:
    """Return, by group key, the site of the group's first resource by name. Active resources come first."""
    resources = TopologyResource.objects.exclude(site=None)
    rows = sorted(
        resources.values_list("status", "name", "group_name", "site"),
        key=lambda row: (row[0] != TopologyResource.Status.ACTIVE, row[1]),
    )
    return {normalize_site_key(group_name): site_id for _, _, group_name, site_id in reversed(rows)}


def find_group_capacity_site(group_name: str) -> Site | None:
    """Return the site with the capacity reported under `group_name`, if the group has several sites."""
    members = Site.objects.filter(topology_resources__group_name=group_name).distinct()
    if members.count() < 2:
        return None
    has_group_name = Q(aliases__name__iexact=group_name) | Q(name__iexact=group_name)
    return Site.objects.filter(has_group_name, capacity_series__isnull=False).first()
