import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from exerciser.models.capacity import Project
from exerciser.simulation.generator import simulate_sites
from tests.exerciser.admin.forms import extract_text, get_admin_url, read_form_data
from tests.exerciser.registry.test_organizations import load_organizations

pytestmark = pytest.mark.django_db

IMPORT_URL = "/admin/exerciser/project/import/"


def upload_csv(client, text):
    return client.post(IMPORT_URL, {"file": SimpleUploadedFile("projects.csv", text.encode())})


def test_import_is_previewed_then_applied_with_history(admin_client):
    project = Project.objects.create(name="a", organization="Old")
    # The UTF-8 bytes of this name are also valid Windows-1252.
    name = "大学" * 8
    preview = upload_csv(admin_client, f"project,organization\na,North\nb,{name}\nTotal,2\n")
    for text in ("a Old North", f"b {name}", "Line 4: skipped as a total"):
        assert text in extract_text(preview)
    assert load_organizations() == {"a": "Old"}
    admin_client.post(IMPORT_URL, read_form_data(preview))
    assert load_organizations() == {"a": "North", "b": name}
    assert "from projects.csv" in admin_client.get(get_admin_url(project, "history")).text


def test_import_can_omit_new_projects(admin_client):
    Project.objects.create(name="a")
    preview = upload_csv(admin_client, "Kennung,Heimat\na,North\n")
    assert "'Kennung' on line 1 is read as a project" in extract_text(preview)
    admin_client.post(IMPORT_URL, read_form_data(preview) | {"existing_only": "yes"})
    assert load_organizations() == {"a": "North"}


def test_replaced_preview_is_not_applied(admin_client):
    preview = upload_csv(admin_client, "a,North\n")
    upload_csv(admin_client, "b,South\n")
    assert "Upload the file again" in admin_client.post(IMPORT_URL, read_form_data(preview), follow=True).text
    assert not load_organizations()


def test_invalid_file_is_reported(admin_client):
    assert IMPORT_URL in admin_client.get("/admin/exerciser/project/").text
    assert "more than two columns" in upload_csv(admin_client, "a,b,c\n").text


def test_editor_cannot_import(client, editor):
    assert upload_csv(client, "a,North\n").status_code == 403


def test_only_projects_without_usage_can_be_deleted(admin_client):
    simulate_sites(site_count=1, day_count=1)
    used_project = Project.objects.exclude(daily_usage=None).first()
    unused_project = Project.objects.create(name="Total")
    response = admin_client.post(get_admin_url(used_project, "delete"), {"post": "yes"})
    assert "The recorded usage of" in response.text
    admin_client.post(get_admin_url(unused_project, "delete"), {"post": "yes"})
    assert list(Project.objects.filter(pk__in=[used_project.pk, unused_project.pk])) == [used_project]
