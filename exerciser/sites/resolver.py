"""Resolve names, aliases and resources to sites. All data sources use this module."""

from collections.abc import Collection
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Count, Max

from exerciser.core.errors import GridexError
from exerciser.core.text import strip_control_characters
from exerciser.formats.resource_names import derive_public_site_name
from exerciser.formats.resources import normalize_site_key
from exerciser.models.sites import DEFAULT_CATEGORY, MAX_NAME_LENGTH, Alias, Category, Site
from exerciser.sites.resource_groups import load_group_site_ids

UNASSIGNED_SITE_NAME = "Unassigned"


class SiteResolver:
    """An in-memory index of site names. Create one per sample, reconciliation pass or file."""

    def __init__(self) -> None:
        self.reload()

    def __len__(self) -> int:
        return len(self._site_ids)

    def reload(self) -> None:
        sites = list(Site.objects.order_by("-pk").values_list("pk", "name", "resource"))
        self._known_ids = {pk for pk, _, _ in sites}
        # Later entries take precedence: alias over resource, and resource over name.
        names = [
            *((pk, name) for pk, name, _ in sites),
            *((pk, resource) for pk, _, resource in sites if resource),
            *Alias.objects.values_list("site_id", "name"),
        ]
        self._site_ids = {normalize_site_key(name): pk for pk, name in names}

    def reload_if_stale(self) -> None:
        """Reload if another process has added, merged or deleted a site."""
        stored = Site.objects.aggregate(count=Count("pk"), last=Max("pk", default=0))
        if (stored["count"], stored["last"]) != (len(self._known_ids), max(self._known_ids, default=0)):
            self.reload()

    def find_site_id(self, name: str) -> int | None:
        return self._site_ids.get(normalize_site_key(_sanitize_site_name(name)))

    def find_site_id_by_resource(self, resource: str) -> int | None:
        """Like `find_site_id`, but also find the site that an event log with `resource` created."""
        return self.find_site_id(resource) or self.find_site_id(derive_public_site_name(resource))

    def add_name(self, name: str, site_id: int) -> None:
        self._site_ids[normalize_site_key(name)] = site_id
        self._known_ids.add(site_id)

    def get_or_create_site_id(self, name: str, **fields: Any) -> int:
        """Return the id of the site with this name, alias or resource, or create one with `fields`."""
        return self.find_site_id(name) or self.get_or_create_site_ids([name], **fields)[name]

    def get_or_create_site_ids(self, names: Collection[str], **fields: Any) -> dict[str, int]:
        if not fields.get("from_trace"):
            self._add_group_aliases(names)
        # Site names are public. A trace's names are not grid resources, and must stay distinct.
        public_names = {
            name: name
            if fields.get("from_trace") or self.find_site_id(name)
            else derive_public_site_name(name)
            for name in names
        }
        try:
            self._create_missing_sites(public_names.values(), fields)
        except IntegrityError:
            # A concurrent worker created one of these sites, or a site with the same slug.
            self.reload()
            self._create_missing_sites(public_names.values(), fields)
        return {
            name: self._site_ids[normalize_site_key(_sanitize_site_name(public_name))]
            for name, public_name in public_names.items()
        }

    def _add_group_aliases(self, names: Collection[str]) -> None:
        """Make each unknown name of a Topology resource group an alias of one of the group's sites."""
        unknown_names = sorted(_sanitize_site_name(name) for name in names if not self.find_site_id(name))
        group_site_ids = load_group_site_ids() if unknown_names else {}
        for name in unknown_names:
            if site_id := group_site_ids.get(normalize_site_key(name)):
                Alias.objects.bulk_create([Alias(site_id=site_id, name=name)], ignore_conflicts=True)
                self.add_name(name, site_id)

    def _create_missing_sites(self, names: Collection[str], fields: dict[str, Any]) -> None:
        names_by_key = {
            normalize_site_key(name): name
            for name in map(_sanitize_site_name, names)
            if self.find_site_id(name) is None
        }
        # A consistent insert order prevents deadlocks between concurrent workers.
        if not (sites := [Site(name=names_by_key[key], **fields) for key in sorted(names_by_key)]):
            return
        Site.assign_slugs(sites)
        with transaction.atomic():
            Site.objects.bulk_create(sites)
            # The alias keeps the source's name resolvable after the site is renamed.
            Alias.objects.bulk_create(Alias(site=site, name=site.name) for site in sites)
        for site in sites:
            self.add_name(site.name, site.pk)


def _sanitize_site_name(name: str) -> str:
    return strip_control_characters(name)[:MAX_NAME_LENGTH].strip() or UNASSIGNED_SITE_NAME


def find_site(name: str) -> Site | None:
    """Look up `name` as a site name, then as a slug, then as an alias, resource or merged site's slug."""
    sites = Site.objects.select_related("category")
    name = strip_control_characters(name)
    return (
        sites.filter(name__iexact=name).first()
        or sites.filter(slug=name).first()
        or sites.filter(pk=SiteResolver().find_site_id_by_resource(name) or 0).first()
        or sites.filter(redirects__slug=name).first()
    )


def get_site(name: str) -> Site:
    if (site := find_site(name)) is None:
        raise GridexError(f"there is no site {name!r}; `gridex sites list` shows them")
    return site


def get_or_create_category(name: str) -> Category | None:
    """Get or create the category `name`, ignoring case. Return None for the default category."""
    name = " ".join(name.split())
    if name.casefold() in ("", DEFAULT_CATEGORY.casefold()):
        return None
    if (category := Category.objects.filter(name__iexact=name).first()) is None:
        category = Category(name=name)
        category.full_clean()
        category.save()
    return category
