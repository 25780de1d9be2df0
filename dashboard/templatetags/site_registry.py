from typing import Any

from django import template

from exerciser.core.periods import get_current_timestamp, to_local_datetime
from exerciser.models.sites import Site
from exerciser.sites.resource_groups import find_group_capacity_site

register = template.Library()


@register.inclusion_tag("dashboard/site/registry.html")
def render_site_registry(site: Site) -> dict[str, Any]:
    """Render the site's Topology entries, and its current and coming downtimes."""
    now = to_local_datetime(get_current_timestamp())
    return {
        "site": site,
        "now": now,
        "entries": [
            (resource, find_group_capacity_site(resource.group_name))
            for resource in site.topology_resources.all()
        ],
        "downtimes": site.downtimes.filter(end__gt=now).order_by("start"),
    }
