"""Import a grid file atomically, and export the sites in the same format."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, count
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import transaction

from exerciser.core.errors import GridexError
from exerciser.formats.gridfile import COLUMN_PARSERS, GridFileEntry, format_grid_file_row
from exerciser.formats.resources import normalize_site_key, parse_resource
from exerciser.models.access_points import AccessPoint
from exerciser.models.sites import Institution, Site
from exerciser.registry.aliases import set_site_aliases
from exerciser.registry.history import DEFAULT_AUTHOR, Author, build_site_change, record_site_changes
from exerciser.sites.institutions import get_or_create_institution
from exerciser.sites.limits import enforce_total_simul_limit
from exerciser.sites.resolver import SiteResolver, get_or_create_category

_FIELDS = [column for column in COLUMN_PARSERS if column != "aliases"]
_RELATIONS = ["category", "institution", "access_point"]


@dataclass
class ImportedSite:
    line_number: int
    site: Site
    original: Site | None
    """The site before the import, or None if it is new."""
    changed_fields: list[str]
    """The fields that differ from their stored values."""
    merged_site_names: list[str] = field(default_factory=list)

    @property
    def is_new(self) -> bool:
        return self.original is None


@transaction.atomic
def import_sites(
    entries: list[GridFileEntry], dry_run: bool = False, author: Author = DEFAULT_AUTHOR
) -> list[ImportedSite]:
    """Create or update the sites in `entries`. Other sites and omitted columns are unchanged."""
    with enforce_total_simul_limit():
        importer = _SiteImporter()
        changes = []
        for entry in entries:
            with _prefix_errors_with_line(entry):
                changes.append(importer.apply_entry(entry))
        _save_site_changes(changes)
        record_site_changes(author, (build_site_change(change.original, change.site) for change in changes))
        _apply_aliases(entries, changes, author)
    transaction.set_rollback(dry_run)
    return changes


def export_sites() -> Iterator[list[object]]:
    yield list(COLUMN_PARSERS)
    sites = Site.objects.filter(simulated=False, from_trace=False).select_related(*_RELATIONS)
    for site in sites.prefetch_related("aliases"):
        values = {name: getattr(site, name) for name in _FIELDS}
        values |= {name: values[name] and values[name].name for name in _RELATIONS}
        yield format_grid_file_row(values | {"aliases": sorted(alias.name for alias in site.aliases.all())})


class _SiteImporter:
    """Caches all sites, so that the query count does not grow with the number of entries."""

    def __init__(self) -> None:
        self._sites_by_id = Site.objects.select_related(*_RELATIONS).prefetch_related("aliases").in_bulk()
        self._sites_by_name = {site.name.lower(): site for site in self._sites_by_id.values()}
        self._slugs = Site.load_used_slugs()
        self._resolver = SiteResolver()
        self._lookups = {
            "category": cache(get_or_create_category),
            "institution": cache(_get_institution),
            "access_point": cache(_get_access_point),
        }
        self._first_line_numbers: dict[str, int] = {}

    def apply_entry(self, entry: GridFileEntry) -> ImportedSite:
        site = self._find_existing_site(entry.values) or Site()
        original = copy(site)
        for name in entry.values.keys() & _FIELDS:
            setattr(site, name, self._resolve_field_value(site, name, entry.values[name]))
        site.clean_fields(exclude=["slug", *_RELATIONS])
        has_default_name = not site.name
        site.clean()
        if has_default_name and re.match(r"condor \S+@", site.resource):
            site.name = self._number_default_name(site)
        first_line = self._first_line_numbers.setdefault(site.slug or site.name.lower(), entry.line)
        if first_line != entry.line:
            raise GridexError(f"{site.name} is on line {first_line} already")
        if self._sites_by_name.setdefault(site.name.lower(), site) is not site:
            raise GridexError(f"another site is named {site.name}; give this one a unique name")
        if not site.slug:
            site.assign_unique_slug(self._slugs)
            self._first_line_numbers[site.slug] = entry.line
        changed_fields = [name for name in _FIELDS if getattr(site, name) != getattr(original, name)]
        return ImportedSite(entry.line, site, original if site.pk else None, changed_fields)

    def _number_default_name(self, site: Site) -> str:
        """Return a name that no other resource has. The schedds of one host share their default name."""
        names = chain([site.name], (f"{site.name} ({number})" for number in count(2)))
        return next(
            name for name in names if self._sites_by_name.get(name.lower(), site).resource == site.resource
        )

    def _find_existing_site(self, values: dict[str, Any]) -> Site | None:
        name, resource = values.get("name"), values.get("resource")
        if name and name.lower() in self._sites_by_name:
            return self._sites_by_name[name.lower()]
        if not resource:
            return None
        site = self._sites_by_id.get(
            self._resolver.find_site_id_by_resource(parse_resource(resource).target) or 0
        )
        if site is None or not site.resource:
            return site
        # A new name with an existing resource creates a second site, for example for another batch queue.
        return (
            site if not name and normalize_site_key(site.resource) == normalize_site_key(resource) else None
        )

    def _resolve_field_value(self, site: Site, name: str, value: Any) -> Any:
        if value is None:
            return site.name if name == "name" else Site._meta.get_field(name).get_default()  # type: ignore[union-attr]
        return self._lookups[name](value) if name in self._lookups else value


def _get_institution(name: str) -> Institution | None:
    try:
        return get_or_create_institution(name)
    except ValidationError as error:
        raise ValidationError({"institution": error.messages}) from None


def _get_access_point(name: str) -> AccessPoint:
    if (access_point := AccessPoint.objects.filter(name=name).first()) is None:
        raise GridexError(f"there is no access point {name!r}")
    return access_point


def _save_site_changes(changes: list[ImportedSite]) -> None:
    for change in changes:
        if change.changed_fields and not change.is_new:
            change.site.save(update_fields=change.changed_fields)
    Site.objects.bulk_create([change.site for change in changes if change.is_new], batch_size=1000)


def _apply_aliases(entries: list[GridFileEntry], changes: list[ImportedSite], author: Author) -> None:
    resolver = SiteResolver()
    for entry, change in zip(entries, changes, strict=True):
        if "aliases" not in entry.values:
            continue
        desired_aliases = entry.values["aliases"] or []
        current_aliases = [] if change.is_new else [alias.name for alias in change.site.aliases.all()]
        if {name.lower() for name in desired_aliases} != {name.lower() for name in current_aliases}:
            change.changed_fields.append("aliases")
            with _prefix_errors_with_line(entry):
                change.merged_site_names = set_site_aliases(change.site, desired_aliases, resolver, author)


@contextmanager
def _prefix_errors_with_line(entry: GridFileEntry) -> Iterator[None]:
    line_prefix = f"line {entry.line}: " if entry.line else ""
    try:
        yield
    except GridexError as error:
        raise GridexError(f"{line_prefix}{error}") from None
    except ValidationError as error:
        name, errors = next(iter(error.update_error_dict({}).items()))
        field_prefix = "" if name in (NON_FIELD_ERRORS, "resource") else f"{name}: "
        raise GridexError(f"{line_prefix}{field_prefix}{errors[0].messages[0]}") from None
