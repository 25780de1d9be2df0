"""Match Topology resources to stored links and sites. This module writes nothing."""

from collections import Counter
from dataclasses import dataclass, field

from exerciser.formats.resources import ResourceKind, normalize_site_key
from exerciser.formats.topology.records import CE_SERVICE, ResourceRecord
from exerciser.models.sites import Alias, Site
from exerciser.models.topology import TopologyResource


@dataclass
class ResourceMatch:
    record: ResourceRecord
    link: TopologyResource
    site_id: int | None
    """None if the site is yet to be added, or if an operator deleted it."""
    hosts: list[str]
    """The FQDN, and those of its aliases that no other resource has."""
    duplicate_ids: list[int] = field(default_factory=list)
    """Sites that were discovered under the resource's other names, and are to be merged into its site."""

    @property
    def keys(self) -> list[str]:
        return [normalize_site_key(name) for name in (self.record.name, *self.hosts, self.record.group.name)]


def match_links(
    records: dict[str, ResourceRecord], links: list[TopologyResource]
) -> dict[str, TopologyResource]:
    """Return the stored links by resource key. A renamed resource is recognized by its ID."""
    links_by_key = {normalize_site_key(link.name): link for link in links}
    unlisted = {link.registry_id: link for key, link in links_by_key.items() if key not in records}
    for key, record in records.items():
        if key not in links_by_key and record.registry_id and record.registry_id in unlisted:
            links_by_key[key] = unlisted.pop(record.registry_id)
    return {key: link for key, link in links_by_key.items() if key in records}


class SiteMatcher:
    def __init__(self, links: list[TopologyResource]) -> None:
        self._sites: dict[int, Site] = Site.objects.order_by("-pk").in_bulk()
        self._links_by_site_id = {link.site_id: link for link in links if link.site_id}
        self._claimed_ids = set(self._links_by_site_id)
        self._aliases = {normalize_site_key(alias.name): alias for alias in Alias.objects.all()}
        self._ids_by_name = {normalize_site_key(site.name): pk for pk, site in self._sites.items()}
        self._ids_by_name |= {key: alias.site_id for key, alias in self._aliases.items()}
        self._ids_by_host = {
            normalize_site_key(site.resource).partition(":")[0]: pk
            for pk, site in self._sites.items()
            if (resource := site.parsed_resource) and resource.kind in (ResourceKind.CE, ResourceKind.CONDOR)
        }
        self.outdated_alias_ids: list[int] = []
        """Group names that have become the name of another resource."""

    def match_resources(
        self, records: dict[str, ResourceRecord], links: dict[str, TopologyResource]
    ) -> list[ResourceMatch]:
        """Match `records`, which are all active, by name or alias, then by host, then by group."""
        host_counts = Counter(host for r in records.values() for host in {r.host, *r.host_aliases})
        matches = []
        for key, record in sorted(records.items(), key=lambda item: item[1].name):
            link = links.get(key) or TopologyResource()
            aliases = [host for host in record.host_aliases if host_counts[host] == 1 and host != record.host]
            hosts = list(filter(None, [record.host, *aliases]))
            matches.append(ResourceMatch(record, link, link.site_id or self._claim_by_name(key), hosts))
        # Of two resources on one host, a CE without a site has priority for the site of that host.
        for match in sorted(matches, key=lambda m: (m.record.service != CE_SERVICE, bool(m.site_id))):
            for host in match.hosts:
                self._claim_by_host(match, normalize_site_key(host))
        # `matches` is sorted by name, so a group's first resource gets its site, as in SiteResolver.
        for match in matches:
            site_id = self._ids_by_name.get(group_key := match.keys[-1])
            if (
                site_id
                and self._is_available(site_id, match, group_key)
                and (match.site_id or not match.link.pk)
            ):
                self._claim_duplicate(match, site_id, group_key)
        return matches

    def _claim_by_name(self, key: str) -> int | None:
        if (site_id := self._ids_by_name.get(key)) is None:
            return None
        link = self._links_by_site_id.get(site_id)
        if link and normalize_site_key(link.group_name) == key != normalize_site_key(
            self._sites[site_id].name
        ):
            self.outdated_alias_ids.append(self._aliases[key].pk)
            return None
        self._claimed_ids.add(site_id)
        return site_id

    def _claim_by_host(self, match: ResourceMatch, key: str) -> None:
        for site_id in (self._ids_by_host.get(key), self._ids_by_name.get(key)):
            if not (site_id and self._is_available(site_id, match, key)):
                continue
            if match.site_id and not self._sites[site_id].resource:
                self._claim_duplicate(match, site_id, key)
            elif not match.site_id or (
                not match.link.site_id and self._is_discovered(match.site_id, match.keys[0])
            ):
                # The site that an operator configured is kept, and the discovered one is merged into it.
                match.duplicate_ids += [match.site_id] if match.site_id else []
                match.site_id = site_id
                self._claimed_ids.add(site_id)

    def _is_available(self, site_id: int, match: ResourceMatch, key: str) -> bool:
        """A name that was synced before is not matched again, since an operator may have reassigned it."""
        is_known_key = match.link.site_id and key in match.link.synced_values.get("keys", [])
        return site_id not in self._claimed_ids and not is_known_key

    def _claim_duplicate(self, match: ResourceMatch, site_id: int, key: str) -> None:
        if self._is_discovered(site_id, key):
            match.duplicate_ids.append(site_id)
            self._claimed_ids.add(site_id)

    def _is_discovered(self, site_id: int, key: str) -> bool:
        site = self._sites[site_id]
        is_configured = (
            site.resource or site.simulated or site.from_trace or site_id in self._links_by_site_id
        )
        return not is_configured and normalize_site_key(site.name) == key
