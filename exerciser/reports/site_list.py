"""The list of sites with their health, for the API and `gridex sites list`."""

from collections.abc import Iterable
from typing import Any

from exerciser.health.current import load_current_health
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.sites import Site

SITE_KEYS = (
    *("slug", "name", "category", "simul", "health", "cause", "diagnosis"),
    *("institution", "archived", "simulated"),
)


def serialize_sites(sites: Iterable[Site], message_filter: MessageFilter) -> list[dict[str, Any]]:
    sites = list(sites)
    health = load_current_health(sites, message_filter)
    return [
        {
            "slug": site.slug,
            "name": site.name,
            "category": site.category_name,
            "simul": site.simul,
            "health": health[site.pk].state,
            "cause": health[site.pk].diagnosis.cause,
            "diagnosis": health[site.pk].diagnosis.summary,
            "institution": site.institution_name,
            "archived": site.archived,
            "simulated": site.simulated,
        }
        for site in sites
    ]
