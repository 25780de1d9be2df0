import pytest
from django.conf import global_settings

from tests.upgrade.recording import RECORDING, parse_csv, run_command

SITE_IDS = RECORDING["site_ids"]


def test_users_log_in_with_stored_passwords(upgraded_database, client, settings):
    # The test settings allow only a fast hasher, and the backup has production hashes.
    settings.PASSWORD_HASHERS = global_settings.PASSWORD_HASHERS
    for username, admin_status in (("admin", 200), ("limited-editor", 200), ("reader", 302)):
        client.logout()
        response = client.post("/login/", {"username": username, "password": RECORDING["password"]})
        assert (response.status_code, client.get("/admin/").status_code) == (302, admin_status), username


@pytest.mark.parametrize(
    ("username", "expected_slugs"),
    [("editor", set(SITE_IDS)), ("limited-editor", {"alpha", "gamma"}), ("reader", set())],
)
def test_user_can_open_only_permitted_sites_in_admin(create_client, username, expected_slugs):
    client = create_client(username)
    statuses = {
        s: client.get(f"/admin/exerciser/site/{pk}/change/").status_code for s, pk in SITE_IDS.items()
    }
    assert {slug for slug, status in statuses.items() if status == 200} == expected_slugs


def test_limited_editor_pauses_only_permitted_sites(create_client):
    selection = {"action": "pause_sites", "_selected_action": [SITE_IDS["alpha"], SITE_IDS["beta"]]}
    create_client("limited-editor").post("/admin/exerciser/site/", selection)
    [columns] = parse_csv(run_command("sites", "export"))
    paused = dict(zip(columns["name"], columns["paused"], strict=True))
    assert paused["alpha"] == paused["paused"] != paused["beta"]


def test_limited_editor_sees_job_output_only_at_permitted_sites(create_client):
    client = create_client("limited-editor")
    assert "synthetic output" in client.get(RECORDING["job_urls"]["alpha done"]).text
    assert "synthetic output" not in client.get(RECORDING["job_urls"]["beta done"]).text
    assert "synthetic output" in create_client("editor").get(RECORDING["job_urls"]["beta done"]).text
