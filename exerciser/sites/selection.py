"""The `site` and `category` filters of pages, downloads, the API and commands."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import QuerySet

from exerciser.core.errors import GridexError
from exerciser.core.text import strip_control_characters
from exerciser.models.sites import DEFAULT_CATEGORY, Category, Site
from exerciser.sites.resolver import find_site


@dataclass(frozen=True)
class SiteSelection:
    sites: list[Site]
    """Empty if there is no filter."""
    site_names: list[str]
    category_names: list[str]

    @property
    def site_ids(self) -> set[int] | None:
        """None if there is no filter, which selects every site."""
        return {site.pk for site in self.sites} if self.site_names or self.category_names else None

    def filter_queryset(self, sites: QuerySet[Site]) -> QuerySet[Site]:
        return sites if self.site_ids is None else sites.filter(pk__in=self.site_ids)

    @property
    def title(self) -> str:
        return ", ".join((*self.site_names, *self.category_names))


def select_sites(site_names: Iterable[str], category_names: Iterable[str]) -> SiteSelection:
    """Select the sites that match any value of each filter. Empty values are ignored."""
    named_sites = list(dict.fromkeys(map(_get_named_site, dict.fromkeys(filter(None, site_names)))))
    categories = list(dict.fromkeys(filter(None, map(strip_control_characters, category_names))))
    category_sites = dict.fromkeys(site for name in categories for site in _list_category_sites(name))
    sites = [site for site in named_sites or category_sites if site in category_sites or not categories]
    return SiteSelection(sites, [site.name for site in named_sites], categories)


def _get_named_site(name: str) -> Site:
    if (site := find_site(name)) is None:
        raise GridexError(f"site: there is no site {name!r}")
    return site


def _list_category_sites(name: str) -> Iterable[Site]:
    if name.casefold() == DEFAULT_CATEGORY.casefold():
        return Site.objects.filter(category=None)
    if (category := Category.objects.filter(name__iexact=name).first()) is None:
        raise GridexError(f"category: there is no category {name!r}")
    return category.sites.all()
