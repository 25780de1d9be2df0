"""Import the organizations and fields of science of projects from a CSV file."""

import re
from collections.abc import Container
from dataclasses import dataclass, field
from typing import IO

from exerciser.core.errors import GridexError
from exerciser.core.text import strip_control_characters
from exerciser.formats.gridfile import TOTAL_ROW_PATTERN
from exerciser.formats.streams.csv_rows import MAX_FILE_BYTES, CsvRow, read_csv_rows
from exerciser.models.capacity import Project, ProjectDailyUsage, Sample
from exerciser.models.job_history import JobHistoryInterval
from exerciser.models.sites import MAX_NAME_LENGTH

MAX_ROWS = 100_000
_PROJECT_TITLES = ("project", "group", "name")
_ORGANIZATION_TITLES = ("organization", "organisation", "org", "institution", "university")
_TITLES_BY_FIELD = {
    "name": _PROJECT_TITLES,
    "organization": _ORGANIZATION_TITLES,
    "field_of_science": ("fieldofscience", "field", "discipline"),
}

ProjectValues = dict[str, str]
"""The values of the fields that a file has columns for."""


@dataclass
class OrganizationImport:
    """The changes that a file would make. Each dictionary is keyed by project name."""

    stored: dict[str, ProjectValues]
    fields: list[str] = field(default_factory=list)
    new: dict[str, ProjectValues] = field(default_factory=dict)
    changed: dict[str, ProjectValues] = field(default_factory=dict)
    unchanged_count: int = 0
    notes: list[str] = field(default_factory=list)


def plan_organization_import(file: IO[bytes]) -> OrganizationImport:
    """Compare `file` with the stored projects, without saving anything."""
    plan = OrganizationImport({row["name"]: row for row in Project.objects.values(*_TITLES_BY_FIELD)})
    names_by_key = {name.casefold(): name for name in plan.stored}
    rows = list(read_csv_rows(file.read(MAX_FILE_BYTES + 1), lambda cells: len(cells) > 1))
    rows, columns = _find_header(rows) or _find_headerless_rows(rows, names_by_key, plan.notes)
    if len(rows) > MAX_ROWS:
        raise GridexError(f"the file is over the limit of {MAX_ROWS:,} rows")
    plan.fields = [name for name in columns if name != "name"]
    values_by_name: dict[str, ProjectValues] = {}
    for row in rows:
        name, values = _parse_row(row, columns)
        is_total = TOTAL_ROW_PATTERN.fullmatch(name or row.cells[0] or "".join(values.values()))
        if is_total and name.casefold() not in names_by_key:
            plan.notes.append(f"line {row.line}: skipped as a total")
            continue
        if not name:
            raise GridexError(f"line {row.line}: the project's name is missing")
        name = name if name in plan.stored else names_by_key.get(name.casefold(), name)
        if values_by_name.setdefault(name, values) != values:
            raise GridexError(f"line {row.line}: {name} was given another organization or field above")
    if not values_by_name:
        raise GridexError("the file names no project: write one a line, as project,organization")
    for name, values in values_by_name.items():
        if values.items() <= plan.stored.get(name, {}).items():
            plan.unchanged_count += 1
        else:
            (plan.changed if name in plan.stored else plan.new)[name] = values
    swapped_count = sum(
        values.get("organization", "").casefold() in names_by_key for values in plan.new.values()
    )
    if swapped_count > len(values_by_name) - len(plan.new):
        raise GridexError(
            "the columns seem swapped, since the organization column names more known projects than the "
            "project column: put the project's column first, or add a header row that matches the columns"
        )
    return plan


def set_organizations(values_by_name: dict[str, ProjectValues]) -> list[Project]:
    """Set the values, which all have the same fields, of each named project. Create missing projects."""
    return Project.objects.bulk_create(
        [Project(name=name, **values_by_name[name]) for name in sorted(values_by_name)],
        update_conflicts=True,
        unique_fields=["name"],
        update_fields=list(next(iter(values_by_name.values()), [])),
    )


def find_used_project_ids(project_ids: list[int]) -> set[int]:
    """Return those of `project_ids` that a rollup, sample or job history record refers to."""
    usage = ProjectDailyUsage.objects.filter(project__in=project_ids)
    used_ids = set(usage.values_list("project", flat=True).distinct())
    # A record that is superseded or covered by samples has no rollup, but an undo can make it count.
    records = JobHistoryInterval.objects.filter(project__in=set(project_ids) - used_ids)
    used_ids.update(records.values_list("project", flat=True).distinct())
    samples = Sample.objects.filter(project_ids__overlap=list(set(project_ids) - used_ids))
    return used_ids.union(*samples.values_list("project_ids", flat=True).distinct()) & set(project_ids)


def _parse_row(row: CsvRow, columns: dict[str, int]) -> tuple[str, ProjectValues]:
    cells = {
        name: strip_control_characters(row.cells[column]) if column < len(row.cells) else ""
        for name, column in columns.items()
    }
    if max(map(len, cells.values())) > MAX_NAME_LENGTH:
        raise GridexError(f"line {row.line}: a name is over the limit of {MAX_NAME_LENGTH} characters")
    return cells.pop("name"), {name: " ".join(text.split()) for name, text in cells.items()}


def _normalize_header(cell: str) -> str:
    """Normalize a header, so that "Project name" and "PROJECTS" both become "project"."""
    word = "".join(filter(str.isalnum, cell.lower())).removesuffix("s")
    return word.removesuffix("name") or word


def _find_header(rows: list[CsvRow]) -> tuple[list[CsvRow], dict[str, int]] | None:
    """Return the data rows, and the column index by field: the project's name and at least one other."""
    for index, row in enumerate(rows[:10]):
        titles = [_normalize_header(cell) for cell in row.cells]
        columns = {
            name: indexes[0]
            for name, accepted_titles in _TITLES_BY_FIELD.items()
            if (indexes := [titles.index(title) for title in accepted_titles if title in titles])
        }
        if "name" in columns and len(columns) > 1:
            return rows[index + 1 :], columns
    return None


def _find_headerless_rows(
    rows: list[CsvRow], project_keys: Container[str], notes: list[str]
) -> tuple[list[CsvRow], dict[str, int]]:
    for row in rows:
        if len(row.cells) > 2:
            raise GridexError(
                f"line {row.line} has more than two columns: quote a name that has a comma, "
                "or add a header row with the titles project and organization"
            )
    # Without a header row, leading single-cell rows are a title.
    first_index = next((index for index, row in enumerate(rows) if len(row.cells) == 2), len(rows))
    if first_index < len(rows):
        line, cells = rows[first_index]
        if cells[0].casefold() not in project_keys:
            if _resembles_header(cells):
                raise GridexError(
                    f"line {line} seems to be a header with the unknown titles {cells[0]!r} and "
                    f"{cells[1]!r}: start the file with a row of the titles project and organization"
                )
            notes.append(f"the file has no known header, so {cells[0]!r} on line {line} is read as a project")
    return rows[first_index:], {"name": 0, "organization": 1}


def _resembles_header(cells: list[str]) -> bool:
    # "University" is a title only on its own, since many organizations have the word in their name.
    titles = {_normalize_header(cell) for cell in cells}
    words = {_normalize_header(word) for word in re.findall(r"\w+", cells[0])}
    return bool(titles & {*_PROJECT_TITLES, *_ORGANIZATION_TITLES} or words & {*_PROJECT_TITLES})
