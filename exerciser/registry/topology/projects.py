"""Sync each project's organization and field of science."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from exerciser.formats.topology.records import ProjectRecord
from exerciser.models.capacity import Project
from exerciser.models.sites import MAX_NAME_LENGTH
from exerciser.registry.topology.changes import TopologyChange, apply_registry_values


def sync_projects(records: dict[str, ProjectRecord]) -> Iterator[TopologyChange]:
    if not records:
        return
    projects = {project.name: project for project in Project.objects.select_for_update(no_key=True)}
    projects |= {name: Project(name=name) for name in records.keys() - projects.keys()}
    # A slot's ProjectName can differ in case from the registry's name.
    records_by_key = {name.casefold(): record for name, record in records.items()}
    organizations = _choose_organization_names(records, projects)
    ids_by_spelling = {
        record.organization.casefold(): record.institution_id
        for record in sorted(records.values())
        if record.organization and record.institution_id
    }
    outdated_projects = []
    for name, project in sorted(projects.items()):
        if not (record := records.get(name) or records_by_key.get(name.casefold())):
            continue
        institution_id = record.institution_id or ids_by_spelling.get(record.organization.casefold(), "")
        original_values = dict(project.synced_values)
        project.synced_values["institution_id"] = institution_id
        values = {
            "organization": organizations.get(institution_id, record.organization),
            "field_of_science": record.field_of_science,
        }
        descriptions = apply_registry_values(project, project.synced_values, values)
        if descriptions or not project.pk:
            yield TopologyChange(
                "updated" if project.pk else "added", "project", name, "; ".join(descriptions)
            )
        if project.synced_values != original_values:
            outdated_projects.append(project)
    Project.objects.bulk_create(
        outdated_projects,
        batch_size=1000,
        update_conflicts=True,
        unique_fields=["name"],
        update_fields=["organization", "field_of_science", "synced_values"],
    )


def _choose_organization_names(
    records: dict[str, ProjectRecord], projects: dict[str, Project]
) -> dict[str, str]:
    """Return one distinct name per InstitutionID: its most frequent spelling."""
    spellings_by_id: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for record in sorted(records.values()):
        if record.institution_id and record.organization:
            spellings_by_id[record.institution_id][record.organization] += 1
    # Projects that `records` omits keep their organization, so the others must use the same name.
    record_keys = {name.casefold() for name in records}
    names = {
        project.synced_values["institution_id"]: project.synced_values["organization"]
        for name, project in projects.items()
        if name.casefold() not in record_keys and project.synced_values.get("institution_id")
    }
    used_keys = {name.casefold() for name in names.values()}
    for institution_id, spellings in sorted(spellings_by_id.items(), key=lambda item: -item[1].total()):
        if institution_id not in names:
            [(name, _)] = spellings.most_common(1)
            if name.casefold() in used_keys:
                name = f"{name[:200]} ({institution_id.rpartition('/')[2]})"[:MAX_NAME_LENGTH]
            names[institution_id] = name
            used_keys.add(name.casefold())
    return names
