"""Validate and set site aliases."""

from django.core.exceptions import ValidationError

from exerciser.core.db import try_advisory_lock
from exerciser.formats.resources import normalize_site_key
from exerciser.models.sites import Alias, Site
from exerciser.registry.history import Author, build_site_change, record_site_changes
from exerciser.registry.merge import merge_sites
from exerciser.sites.locks import INGEST_LOCK
from exerciser.sites.resolver import SiteResolver


def find_site_to_merge(site: Site, alias: str, resolver: SiteResolver) -> Site | None:
    """Validate `alias`, and return the auto-discovered site of that name, if any, to merge into `site`."""
    Alias._meta.get_field("name").run_validators(alias)
    existing_id = resolver.find_site_id(alias)
    existing_site = (
        Site.objects.filter(pk=existing_id).first() if existing_id not in (None, site.pk) else None
    )
    if existing_site and (
        existing_site.resource
        or existing_site.simulated
        or normalize_site_key(existing_site.name) != normalize_site_key(alias)
    ):
        raise ValidationError(
            f"{alias!r} already stands for the site {existing_site.name}. If they are one site, merge them."
        )
    # The caller already holds later locks, so the lock order forbids waiting for this one.
    if existing_site and not try_advisory_lock(INGEST_LOCK):
        raise ValidationError(
            f"The alias {alias!r} merges the site {existing_site.name}, which is not possible during an "
            "ingest. Try again when the ingest has ended."
        )
    return existing_site


def set_site_aliases(site: Site, names: list[str], resolver: SiteResolver, author: Author) -> list[str]:
    """Replace the aliases of `site`. Return the names of the discovered sites merged into it."""
    current_aliases = {alias.name.lower(): alias for alias in site.aliases.all()}
    desired_names = {name.lower(): name for name in names}
    for key in current_aliases.keys() - desired_names.keys():
        current_aliases[key].delete()
    merged_names = []
    for name in (name for key, name in desired_names.items() if key not in current_aliases):
        if discovered_site := find_site_to_merge(site, name, resolver):
            merged_names.append(discovered_site.name)
            merge_sites(discovered_site, site, author)
        Alias.objects.bulk_create([Alias(site=site, name=name)], ignore_conflicts=True)
        resolver.add_name(name, site.pk)
    if current_aliases.keys() != desired_names.keys():
        old_names = sorted(alias.name for alias in current_aliases.values())
        change = build_site_change(site, site, aliases=[old_names, sorted(desired_names.values())])
        record_site_changes(author, [change])
    return merged_names
