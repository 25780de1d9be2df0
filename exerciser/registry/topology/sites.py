"""Sync active CEs and Execution Endpoints as sites."""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from typing import Any

from django.forms import model_to_dict

from exerciser.core.errors import GridexError
from exerciser.formats.resources import ResourceKind, normalize_site_key, parse_resource
from exerciser.formats.topology.records import CE_SERVICE, ProgressTracker, Registry, ResourceRecord
from exerciser.models.sites import Alias, Site
from exerciser.models.topology import TopologyResource
from exerciser.registry.history import Author, build_site_change, record_site_changes
from exerciser.registry.merge import merge_sites
from exerciser.registry.topology.changes import TopologyChange, apply_registry_values, is_unedited
from exerciser.registry.topology.institutions import InstitutionIndex
from exerciser.registry.topology.matching import ResourceMatch, SiteMatcher, match_links
from exerciser.sites.locks import lock_sites_for_update
from exerciser.sites.resolver import SiteResolver

Status = TopologyResource.Status
_SITE_FIELDS = ["name", "institution", "resource"]
_LINK_FIELDS = ["name", "registry_id", "site", "status", "service", "group_name", "support_center", "path"]


def sync_sites(
    registry: Registry, author: Author, report_progress: ProgressTracker
) -> Iterator[TopologyChange]:
    if not registry.resources:
        return
    links = list(TopologyResource.objects.all())
    links_by_key = match_links(registry.resources, links)
    records = {
        key: record for key, record in registry.resources.items() if record.is_active and record.service
    }
    matcher = SiteMatcher(links)
    matches = matcher.match_resources(records, links_by_key)
    matches = [match for match in matches if match.site_id or not match.link.pk]
    merged_matches = [match for match in matches if match.duplicate_ids]
    lock_sites_for_update([pk for m in merged_matches for pk in (m.site_id, *m.duplicate_ids) if pk])
    Alias.objects.filter(pk__in=matcher.outdated_alias_ids).delete()
    new_site_ids = _create_missing_sites(matches)
    yield from _merge_duplicates(merged_matches, author)

    updater = _SiteUpdater(registry, matches, new_site_ids)
    yield from updater.sync_institutions()
    for match in report_progress(matches, "Updating sites"):
        yield from updater.update_site(match)
    updater.save_changes(author)

    statuses = {
        link.pk: Status.ACTIVE if key in records else Status.INACTIVE for key, link in links_by_key.items()
    }
    for link in links:
        if link.status != (status := statuses.get(link.pk, Status.REMOVED)):
            link.status = status
            link.save(update_fields=["status"])
            yield TopologyChange("updated", "site", link.name, f"marked as {status}")


def _create_missing_sites(matches: list[ResourceMatch]) -> set[int]:
    """Create sites without a resource, so that a merge into one takes no further lock."""
    new_matches = [match for match in matches if not match.site_id]
    sites = [Site(name=match.record.name) for match in new_matches]
    Site.assign_slugs(sites)
    for match, site in zip(new_matches, Site.objects.bulk_create(sites, batch_size=1000), strict=True):
        match.site_id = site.pk
        match.link.synced_values["name"] = site.name
    return {site.pk for site in sites}


def _merge_duplicates(matches: list[ResourceMatch], author: Author) -> Iterator[TopologyChange]:
    for match in matches:
        target = Site.objects.get(pk=match.site_id or 0)
        for source in Site.objects.filter(pk__in=match.duplicate_ids):
            Site.objects.filter(pk=target.pk, category=None).update(category=source.category_id)
            merge_sites(source, target, author)
            yield TopologyChange("merged", "site", source.name, f"into {target.name}")


class _SiteUpdater:
    """Collects the changes to sites, links and aliases, and writes them in bulk."""

    def __init__(self, registry: Registry, matches: list[ResourceMatch], new_site_ids: set[int]) -> None:
        self._warnings, self._matches, self._new_site_ids = registry.warnings, matches, new_site_ids
        sites = Site.objects.filter(pk__in=[match.site_id or 0 for match in matches]).order_by("pk")
        sites = sites.select_related("category", "institution", "access_point")
        self._sites: dict[Any, Site] = {s.pk: s for s in sites.select_for_update(of=["self"], no_key=True)}
        self._originals = {pk: copy(site) for pk, site in self._sites.items()}
        self._institutions = InstitutionIndex([match.record.group for match in matches])
        self._resolver = SiteResolver()
        self._name_keys = set(map(normalize_site_key, Site.objects.values_list("name", flat=True)))
        self._aliases: list[Alias] = []
        self._outdated_links: list[TopologyResource] = []

    def sync_institutions(self) -> Iterator[TopologyChange]:
        return self._institutions.sync_institutions(
            {match.record.group.facility for match in self._matches if self._has_unedited_institution(match)}
        )

    def update_site(self, match: ResourceMatch) -> Iterator[TopologyChange]:
        site, link, record = self._sites[match.site_id], match.link, match.record
        original_link, original_values = model_to_dict(link, _LINK_FIELDS), dict(link.synced_values)
        descriptions = self._update_institution(match, site)
        values = {}
        if resource := self._get_resource(record):
            values["resource"] = resource
        if match.keys[0] not in self._name_keys or match.keys[0] == normalize_site_key(site.name):
            values["name"] = record.name
        descriptions += apply_registry_values(site, link.synced_values, values)
        descriptions += self._add_aliases(match, site)
        descriptions += _update_link(link, record, site)
        if (model_to_dict(link, _LINK_FIELDS), link.synced_values) != (original_link, original_values):
            self._outdated_links.append(link)
        if descriptions:
            action = (
                "added" if site.pk in self._new_site_ids else "updated" if original_link["site"] else "joined"
            )
            yield TopologyChange(action, "site", site.name, "; ".join(descriptions))

    def save_changes(self, author: Author) -> None:
        changes = {
            site: build_site_change(None if pk in self._new_site_ids else self._originals[pk], site)
            for pk, site in self._sites.items()
        }
        changed_sites = [site for site, change in changes.items() if change.values]
        Site.objects.bulk_update(changed_sites, _SITE_FIELDS, batch_size=200)
        record_site_changes(author, changes.values())
        Alias.objects.bulk_create(self._aliases, batch_size=1000, ignore_conflicts=True)
        TopologyResource.objects.bulk_create(
            self._outdated_links,
            batch_size=1000,
            update_conflicts=True,
            unique_fields=["id"],
            update_fields=[*_LINK_FIELDS, "synced_values"],
        )

    def _has_unedited_institution(self, match: ResourceMatch) -> bool:
        return is_unedited(self._sites[match.site_id].institution_id, match.link.synced_values, "institution")

    def _update_institution(self, match: ResourceMatch, site: Site) -> list[str]:
        if not (institution := self._institutions.find_institution(match.record.group.facility)):
            return []
        is_outdated = site.institution_id != institution.pk and self._has_unedited_institution(match)
        match.link.synced_values["institution"] = institution.pk
        if not is_outdated:
            return []
        site.institution = institution
        return [f"institution: {institution.name}"]

    def _get_resource(self, record: ResourceRecord) -> str:
        if record.service != CE_SERVICE:
            return ""
        with suppress(GridexError):
            if parse_resource(record.host).kind == ResourceKind.CE:
                return record.host
        self._warnings.append(f"{record.name} gets no resource: its FQDN {record.host!r} is not a host name")
        return ""

    def _add_aliases(self, match: ResourceMatch, site: Site) -> list[str]:
        """Add each name once, so that an alias that an operator has removed does not return."""
        known_keys = match.link.synced_values.get("keys", []) if match.link.site_id else []
        match.link.synced_values["keys"] = match.keys
        is_other_resource = normalize_site_key(site.resource) != normalize_site_key(match.record.host)
        hosts = match.hosts[0 if is_other_resource else 1 :] if match.record.service == CE_SERVICE else []
        # The resource's name is an alias even if it is the site's name, so that it resolves after a rename.
        names = [match.record.name, *(host for host in hosts if self._resolver.find_site_id(host) is None)]
        names = [name for name in names if normalize_site_key(name) not in known_keys]
        self._aliases += [Alias(site=site, name=name) for name in names]
        return [f"alias: {name}" for name in names if name != site.name]


def _update_link(link: TopologyResource, record: ResourceRecord, site: Site) -> list[str]:
    group = record.group
    values = {"service": record.service, "group_name": group.name, "support_center": group.support_center}
    descriptions = [
        f"{field.replace('_', ' ')}: {value}"
        for field, value in values.items()
        if getattr(link, field) != value
    ]
    path = f"{group.facility}/{group.topology_site}/{group.name}.yaml"
    for field, value in (
        values | {"name": record.name, "registry_id": record.registry_id, "path": path}
    ).items():
        setattr(link, field, value)
    link.site = site
    return descriptions
