"""Map the site names in each file to site ids. A stored mapping changes only with a merge or deletion."""

from collections.abc import Iterable
from typing import NamedTuple

from exerciser.core import db
from exerciser.sites.resolver import UNASSIGNED_SITE_NAME, SiteResolver

_COLUMNS = {"source": "int8", "name": "text", "priority": "int8", "site_id": "int8"}


class _Mapping(NamedTuple):
    priority: int
    site_id: int | None
    """None if the site was deleted."""


class SiteMappings:
    def __init__(self, resolver: SiteResolver, default_name: str | None = None) -> None:
        self._resolver = resolver
        self._default_name = default_name or UNASSIGNED_SITE_NAME
        self.has_site_option = self._default_name != UNASSIGNED_SITE_NAME
        self._mappings_by_source: dict[int, dict[str, _Mapping]] = {}

    def add_new_sources(self, sources: Iterable[int]) -> None:
        self._mappings_by_source.update((source, {}) for source in sources)

    def load_sources(self, sources: Iterable[int]) -> None:
        if missing_sources := [source for source in sources if source not in self._mappings_by_source]:
            self.add_new_sources(missing_sources)
            for source, name, *fields in db.fetch_rows(
                f"SELECT {', '.join(_COLUMNS)} FROM exerciser_sitenamemapping"
                " WHERE source = ANY(%s::bigint[])",
                [db.format_array_literal(missing_sources)],
            ):
                self._mappings_by_source[source][name] = _Mapping(*fields)

    def add_names(self, source_name_pairs: Iterable[tuple[int, str]]) -> None:
        """Resolve and store the names that their sources do not map yet, creating sites as needed."""
        pairs = [
            pair
            for pair in dict.fromkeys(source_name_pairs)
            if pair[1] not in self._mappings_by_source[pair[0]]
        ]
        if not pairs:
            return
        names = list(dict.fromkeys(name for _, name in pairs))
        site_ids = self._resolver.get_or_create_site_ids([name or self._default_name for name in names])
        # A file that is read after a site's deletion outranks the files that lost the site.
        generations = dict(
            db.fetch_rows(
                "SELECT name, max(id) FROM exerciser_sitenamemapping WHERE site_id IS NULL GROUP BY name"
            )
        )
        mappings = {
            name: _Mapping(
                2 * generations.get(name, 0) + (self.has_site_option and not name),
                site_ids[name or self._default_name],
            )
            for name in names
        }
        for source, name in pairs:
            self._mappings_by_source[source][name] = mappings[name]
        db.copy_rows("exerciser_sitenamemapping", _COLUMNS, ((*pair, *mappings[pair[1]]) for pair in pairs))

    def find_site_id(self, name: str, sources: Iterable[int]) -> int | None:
        """Return the site of `name` in the mapping with the highest priority, or else the oldest one."""
        candidates = [
            (mapping.priority, -source, mapping.site_id)
            for source in sources
            if (mapping := self._mappings_by_source[source].get(name))
        ]
        return max(candidates, key=lambda candidate: candidate[:2])[2] if candidates else None

    def get_site_ids(self, source: int) -> set[int]:
        return {site_id for _, site_id in self._mappings_by_source[source].values() if site_id}
