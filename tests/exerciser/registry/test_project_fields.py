from io import BytesIO

import pytest

from exerciser.models.capacity import Project
from exerciser.sites.projects import get_or_create_project_ids
from tests.exerciser.registry.test_organizations import import_organizations

pytestmark = pytest.mark.django_db


def test_import_sets_only_the_fields_that_have_columns():
    import_organizations(
        BytesIO(b"Project,Organization,Field of Science\na,North,Physics\nb,South,Biology\n")
    )
    import_organizations(BytesIO(b"field,project\nAstronomy,a\n"))
    import_organizations(BytesIO(b"b,West\n"))
    rows = Project.objects.values_list("organization", "field_of_science")
    assert list(rows) == [("North", "Astronomy"), ("West", "Biology")]


def test_similar_names_get_distinct_stable_slugs():
    get_or_create_project_ids(["a.b"])
    get_or_create_project_ids(["A.B", "a.b", "大学"])
    assert dict(Project.objects.values_list("name", "slug")) == {
        "a.b": "a-b",
        "A.B": "a-b-2",
        "大学": "project",
    }
