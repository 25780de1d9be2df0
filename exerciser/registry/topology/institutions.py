"""Sync facilities as institutions."""

from collections.abc import Iterator

from exerciser.formats.resources import normalize_site_key
from exerciser.formats.topology.records import GroupRecord, normalize_institution_id
from exerciser.models.sites import Institution
from exerciser.registry.topology.changes import TopologyChange, apply_registry_values


class InstitutionIndex:
    """Finds a facility's institution by the synced name, then the current name, then the InstitutionID."""

    def __init__(self, groups: list[GroupRecord]) -> None:
        self._groups = {normalize_site_key(group.facility): group for group in groups if group.facility}
        stored = list(Institution.objects.select_for_update(no_key=True))
        self._by_name = {normalize_site_key(institution.name): institution for institution in stored}
        self._by_facility = self._by_name | {
            normalize_site_key(institution.synced_values["name"]): institution
            for institution in stored
            if institution.synced_values
        }
        # Facilities can share an ID, so it identifies only an institution that no facility matches by name.
        matched_ids = {self._by_facility[key].pk for key in self._groups.keys() & self._by_facility.keys()}
        by_id = {
            normalize_institution_id(row.registry_id): row
            for row in stored
            if row.registry_id and row.pk not in matched_ids
        }
        for key, group in self._groups.items():
            if key not in self._by_facility and group.institution_id in by_id:
                self._by_facility[key] = by_id.pop(group.institution_id)

    def find_institution(self, facility: str) -> Institution | None:
        return self._by_facility.get(normalize_site_key(facility))

    def sync_institutions(self, required_facilities: set[str]) -> Iterator[TopologyChange]:
        """Update the stored institutions, and add the missing ones of `required_facilities`."""
        required_keys = set(map(normalize_site_key, required_facilities))
        new_institutions, synced_ids = [], set()
        for key, group in sorted(self._groups.items()):
            values = {"name": group.facility}
            # Older XML has no InstitutionID.
            values |= {"registry_id": group.institution_id} if group.institution_id else {}
            if institution := self._by_facility.get(key):
                if institution.pk in synced_ids or values.items() <= institution.synced_values.items():
                    synced_ids.add(institution.pk)
                    continue
                synced_ids.add(institution.pk)
                if self._by_name.get(key, institution) is not institution:
                    del values["name"]
                descriptions = apply_registry_values(institution, institution.synced_values, values)
                institution.save()
                if descriptions:
                    yield TopologyChange("updated", "institution", institution.name, "; ".join(descriptions))
            elif key in required_keys:
                self._by_facility[key] = Institution(**values, synced_values=values)
                new_institutions.append(self._by_facility[key])
                yield TopologyChange("added", "institution", group.facility)
        Institution.objects.bulk_create(new_institutions, batch_size=1000)
