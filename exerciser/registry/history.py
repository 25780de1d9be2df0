"""Record configuration changes to sites, with their author."""

from collections.abc import Iterable
from copy import copy
from typing import Any, NamedTuple

from django.contrib.auth.models import AbstractBaseUser, AnonymousUser
from django.db import transaction
from django.db.models import QuerySet

from exerciser.core import periods
from exerciser.models.site_history import SiteChange
from exerciser.models.sites import DEFAULT_CATEGORY, DESCRIPTIVE_FIELDS, TEST_FIELDS, Site
from exerciser.sites.locks import lock_sites_for_update

_RECORDED_FIELDS = ("name", "archived", *DESCRIPTIVE_FIELDS, *TEST_FIELDS)
_RELATIONS = ("category", "access_point")


class Author(NamedTuple):
    """Who made a change. `name` is a user name, a command, a token's name or a Topology source."""

    kind: SiteChange.AuthorKind = SiteChange.AuthorKind.COMMAND
    name: str = "gridex"

    @classmethod
    def from_command(cls, command: str) -> Author:
        return cls(SiteChange.AuthorKind.COMMAND, f"gridex {command}")

    @classmethod
    def from_user(cls, user: AbstractBaseUser | AnonymousUser) -> Author:
        return cls(SiteChange.AuthorKind.USER, user.get_username())


DEFAULT_AUTHOR = Author()


def record_site_changes(author: Author, changes: Iterable[SiteChange]) -> None:
    """Store `changes`, except those that change nothing. Call in the transaction that makes them."""
    now = periods.get_current_timestamp()
    rows = [change for change in changes if change.values or change.action != SiteChange.Action.CHANGED]
    for row in rows:
        row.time, row.author_kind, row.author_name = now, author.kind, author.name
    SiteChange.objects.bulk_create(rows, batch_size=1000)


def build_site_change(original: Site | None, site: Site, **extra_values: list[Any]) -> SiteChange:
    """Compare `site` with `original`, which is None for a new site. `extra_values` are `[old, new]` pairs."""
    old_values, new_values = _get_recorded_values(original or Site()), _get_recorded_values(site)
    values = {name: [old_values[name], new] for name, new in new_values.items() if new != old_values[name]}
    action = SiteChange.Action.CHANGED if original else SiteChange.Action.ADDED
    return SiteChange(site=site, site_name=site.name, action=action, values=values | extra_values)


@transaction.atomic
def update_sites(sites: QuerySet[Site], author: Author, **values: Any) -> int:
    """Set `values` on `sites` and record it. Return the number of sites that had other values."""
    outdated_sites = Site.objects.filter(pk__in=sites.values("pk")).exclude(**values).order_by("pk")
    locked_sites = list(
        outdated_sites.select_related("institution", *_RELATIONS).select_for_update(of=["self"], no_key=True)
    )
    changes = []
    for site in locked_sites:
        original = copy(site)
        for name, value in values.items():
            setattr(site, name, value)
        changes.append(build_site_change(original, site))
    Site.objects.filter(pk__in=[site.pk for site in locked_sites]).update(**values)
    record_site_changes(author, changes)
    return len(changes)


@transaction.atomic
def delete_sites(site_ids: list[int], author: Author) -> None:
    """Delete the sites with their data, and record it."""
    lock_sites_for_update(site_ids)
    sites = Site.objects.filter(pk__in=site_ids)
    changes = [SiteChange(site_name=site.name, action=SiteChange.Action.DELETED) for site in sites]
    sites.delete()
    record_site_changes(author, changes)


def _get_recorded_values(site: Site) -> dict[str, Any]:
    values = {name: getattr(site, name) for name in _RECORDED_FIELDS}
    values["institution"] = site.institution_name
    return values | {name: str(values[name] or DEFAULT_CATEGORY) for name in _RELATIONS}
