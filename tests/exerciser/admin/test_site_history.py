"""Every way of changing a site appears on its History page, with the author."""

from importlib import import_module

import pytest
from django.apps import apps
from django.contrib.admin.models import CHANGE, LogEntry
from django.core.management import call_command

from exerciser.models.access_points import AccessPoint
from exerciser.models.site_history import SiteChange
from exerciser.models.sites import Category, Site
from tests.exerciser.admin.forms import extract_text, get_admin_url, read_form_data
from tests.exerciser.admin.test_sites import post_action, submit_change_list

pytestmark = pytest.mark.django_db


@pytest.fixture
def site():
    return Site.objects.create(name="a", resource="a.example", simul=1)


def assert_history_contains(client, site, *expected_lines):
    text = extract_text(client.get(get_admin_url(site, "history")))
    assert [line for line in expected_lines if line not in text] == [], text


def test_admin_changes_are_recorded(admin_client, site):
    category, other_site = Category.objects.create(name="New"), Site.objects.create(name="b")
    for action in ("pause_sites", "pause_sites", "resume_sites", "archive_sites"):
        post_action(admin_client, action, [site])
    post_action(admin_client, "set_simul", [site], apply="", simul=5)
    submit_change_list(admin_client, [site], simul=6)
    post_action(admin_client, "set_category", [site], apply="", category=category.pk)
    admin_client.post(get_admin_url(category, "delete"), {"post": "yes"})
    url = get_admin_url(site)
    admin_client.post(url, read_form_data(admin_client.get(url)) | {"aliases": "A-CE", "cpus": 2})
    post_action(admin_client, "merge_selected_sites", [site, other_site], apply="", target=other_site.pk)
    expected_changes = [
        *("Paused: no → yes", "Paused: yes → no", "Archived: no → yes", "Simul: 1 → 5", "Simul: 5 → 6"),
        *("Category: Default → New", "Category: New → Default", "Aliases: (empty) → A-CE", "Cores: 1 → 2"),
    ]
    expected_lines = [f"admin (User) As a: {change}" for change in expected_changes]
    assert_history_contains(admin_client, other_site, "admin (User) Merged a into b", *expected_lines)
    assert SiteChange.objects.count() == len(expected_changes) + 1


def test_commands_are_recorded(admin_client, site, tmp_path):
    AccessPoint.objects.create(name="second")
    grid_file = tmp_path / "grid.txt"
    grid_file.write_text("a.example, 4\n")
    call_command("sites", "import", grid_file, "--dry-run")
    assert not SiteChange.objects.exists()
    call_command("sites", "import", grid_file)
    call_command("sites", "pause", "a")
    call_command("access_points", "assign", "second", "a")
    call_command("sites", "add", "b.example", "2")
    call_command("sites", "merge", "b.example", "a")
    assert_history_contains(
        admin_client,
        site,
        "gridex sites import (Command) Simul: 1 → 4",
        "gridex sites pause (Command) Paused: no → yes",
        "gridex access_points assign (Command) Access point: Default → second",
        "gridex sites add (Command) As b.example: Added",
        "gridex sites merge (Command) Merged b.example into a",
    )


def test_deletion_is_recorded(admin_client, site):
    admin_client.post(get_admin_url(site, "delete"), {"post": "yes"})
    assert SiteChange.objects.values_list("site_name", "action", "author_name").get() == (
        "a",
        "deleted",
        "admin",
    )


def test_editor_does_not_see_credential_path(admin_client, client, editor, site):
    url = get_admin_url(site)
    admin_client.post(url, read_form_data(admin_client.get(url)) | {"credential_file": "/private/token"})
    assert_history_contains(admin_client, site, "/private/token")
    text = client.get(get_admin_url(site, "history")).text
    assert "Credential file changed" in text and "/private/token" not in text


def test_migration_copies_admin_log(admin_client, admin_user, site):
    LogEntry.objects.log_actions(admin_user.pk, [site], CHANGE, [{"changed": {"fields": ["Simul"]}}])
    import_module("exerciser.migrations.0005_site_history").copy_admin_log(apps, None)
    assert_history_contains(admin_client, site, "admin (User) Changed Simul")
