"""Import of project organizations from CSV files."""

from io import BytesIO

import pytest

from exerciser.core.errors import GridexError
from exerciser.models.capacity import Project
from exerciser.registry.organizations import plan_organization_import, set_organizations

pytestmark = pytest.mark.django_db
ORGANIZATIONS = {"Genes": "Université de Test, Nord", "stars": "Example Lab"}


def import_organizations(file):
    plan = plan_organization_import(file)
    return len(set_organizations(plan.new | plan.changed))


def load_organizations():
    return dict(Project.objects.values_list("name", "organization"))


@pytest.mark.parametrize(
    "data",
    [
        'Genes,"Université de Test, Nord"\nstars,Example Lab\n'.encode(),
        "Ours\r\n\r\nProject;Organisation\r\ngenes;Université de Test, Nord\r\nstars;Example Lab".encode(
            "cp1252"
        ),
        "PI\tInstitution\tProjectName\nx\tUniversité de Test, Nord\tGenes\ny\tExample Lab\tstars\n".encode(
            "utf-16"
        ),
    ],
)
def test_csv_import_accepts_common_encodings_and_delimiters(data):
    Project.objects.create(name="Genes", organization="old")
    assert import_organizations(BytesIO(data)) == 2
    assert load_organizations() == ORGANIZATIONS


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "names no project"),
        (b"a,North\nb,North, South\n", "line 2 has more than two columns"),
        (b"a,North\na,South\n", "line 2: a was given another organization"),
        (b"project,organization\na,North\n,South\n", "line 3: the project's name is missing"),
    ],
)
def test_ambiguous_csv_changes_nothing(data, message):
    with pytest.raises(GridexError, match=message):
        import_organizations(BytesIO(data))
    assert not load_organizations()


def test_first_row_that_resembles_header_is_imported():
    import_organizations(BytesIO(b"project1,org1\nproject2,org2\n"))
    assert load_organizations() == {"project1": "org1", "project2": "org2"}


def test_swapped_columns_require_header():
    Project.objects.create(name="p")
    with pytest.raises(GridexError, match="project's column first"):
        import_organizations(BytesIO(b"North,p\n"))
    import_organizations(BytesIO("```\nOrganization name,Projects\nFar\u00a0North,p\n```\n".encode()))
    assert load_organizations() == {"p": "Far North"}


@pytest.mark.parametrize("header", ["Project ID,Home", "Research Group,Affiliation", "Code,Institution"])
def test_unknown_header_is_rejected(header):
    with pytest.raises(GridexError, match="line 1 seems to be a header"):
        import_organizations(BytesIO(f"{header}\na,North\n".encode()))


@pytest.mark.parametrize("header", ["", "project,organization\n"])
def test_swapped_columns_with_new_projects_are_rejected(header):
    Project.objects.create(name="Genes")
    with pytest.raises(GridexError, match="columns seem swapped"):
        import_organizations(BytesIO(f"{header}North,genes\nSouth,stars\n".encode()))


@pytest.mark.parametrize("row", ["Total,1", "Grand total:", "TOTAL,,", ",Total"])
def test_total_row_is_skipped(row):
    import_organizations(BytesIO(f"project,organization\na,North\n{row}\n".encode()))
    assert load_organizations() == {"a": "North"}
