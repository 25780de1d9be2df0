import json
from base64 import b64encode
from io import StringIO

import pytest
from django.contrib.auth.models import Permission, User
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.test import Client

from exerciser.core.errors import GridexError
from exerciser.models.api_tokens import ApiToken
from exerciser.models.editors import EditorLimit
from exerciser.models.health import Downtime
from exerciser.models.site_history import SiteChange
from exerciser.models.sites import Category, Institution, Site
from tests.dashboard.seeding import create_site
from tests.exerciser.admin.forms import extract_text, get_admin_url, read_form_data

pytestmark = pytest.mark.django_db

DOWNTIME = {
    "site": "own", "since": "2027-03-01T08:00:00+00:00", "until": "2027-03-02T08:00:00+00:00",
    "scheduled": False, "reason": "Power",
}  # fmt: skip


def run_command(*arguments):
    output = StringIO()
    call_command(*arguments, stdout=output)
    return output.getvalue()


def create_token_client(*arguments):
    [secret] = run_command("tokens", "add", *arguments).splitlines()
    return Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {secret}"})


def send_request(client, method, path, body=None, **options):
    return client.generic(method, f"/api/v1/{path}", json.dumps(body), "application/json", **options)


def get_write_statuses(client, site, **options):
    downtime = site.downtimes.create(start="2020-01-01T00:00Z", end="2020-01-02T00:00Z")
    requests = [
        ("PUT", f"sites/{site.slug}", {"paused": True}),
        ("POST", "downtimes", DOWNTIME | {"site": site.name}),
        ("DELETE", f"downtimes/{downtime.pk}"),
    ]
    return [send_request(client, *request, **options).status_code for request in requests]


@pytest.fixture
def permitted_site():
    return create_site("own", "Campus")


@pytest.fixture
def token_client(admin_user):
    return create_token_client("deploy")


@pytest.fixture
def limited_client(editor, permitted_site):
    EditorLimit.objects.create(user=editor).sites.add(permitted_site)
    return create_token_client("limited", "--user", "editor")


def test_token_is_stored_hashed_and_can_be_revoked(admin_user, permitted_site):
    secret = run_command("tokens", "add", "deploy").strip()
    client = Client(headers={"Authorization": f"Bearer {secret}"})
    assert get_write_statuses(client, permitted_site) == [200, 201, 204]
    assert secret[-20:] not in str(list(ApiToken.objects.values())) + run_command("tokens", "list")
    [entry] = json.loads(run_command("tokens", "list", "--format=json"))["tokens"]
    assert (entry["name"], entry["user"]) == ("deploy", "admin") and entry["last_used"]
    with pytest.raises(ValidationError, match="exists already"):
        run_command("tokens", "add", "Deploy")
    run_command("tokens", "revoke", "deploy")
    assert get_write_statuses(client, permitted_site) == [401] * 3
    with pytest.raises(GridexError, match="there is no token"):
        run_command("tokens", "revoke", "deploy")


@pytest.mark.parametrize("header", ["", "Bearer wrong", f"Basic {b64encode(b'admin:password').decode()}"])
def test_session_and_password_do_not_authorize_writes(admin_client, permitted_site, header):
    assert get_write_statuses(admin_client, permitted_site, headers={"Authorization": header}) == [401] * 3


def test_token_follows_its_user(token_client, permitted_site):
    User.objects.update(is_superuser=False)
    assert get_write_statuses(token_client, permitted_site) == [403] * 3
    User.objects.update(is_superuser=True, is_active=False)
    assert get_write_statuses(token_client, permitted_site) == [401] * 3


def test_token_reads_under_require_login_but_not_the_admin(token_client, settings):
    settings.GRIDEX_REQUIRE_LOGIN = True
    paths = ("/api/v1/sites", "/metrics", "/report.csv", "/admin/")
    assert [token_client.get(path).status_code for path in paths] == [200, 200, 200, 302]
    assert token_client.get(paths[0], headers={"Authorization": "Bearer wrong"}).status_code == 401


def test_put_creates_and_repeating_it_changes_nothing(token_client):
    body = {
        "resource": "ce.example.org", "simul": 3, "category": "Campus", "institution": "Example University",
        "aliases": ["B-CE", "A-CE"], "cpus": 4, "paused": True, "access_point": None,
    }  # fmt: skip
    assert send_request(token_client, "PUT", "sites/Alpha", body).status_code == 201
    change_count = SiteChange.objects.count()
    response = send_request(token_client, "PUT", "sites/Alpha", body)
    assert (response.status_code, response.json()) == (200, {"slug": "alpha", "name": "Alpha", "changed": []})
    assert SiteChange.objects.count() == change_count

    response = send_request(token_client, "PUT", "sites/alpha", {"simul": 5, "cpus": None, "name": None})
    assert response.json()["changed"] == ["simul", "cpus"]
    site = Site.objects.get()
    assert (site.simul, site.cpus, site.paused, site.category_name) == (5, 1, True, "Campus")
    assert site.aliases.count() == 2 and site.institution_name == "Example University"
    change = site.changes.first()
    assert (change.author_kind, change.author_name) == ("token", "deploy")
    assert change.values == {"simul": [3, 5], "cpus": [4, 1]}


@pytest.mark.parametrize(
    ("body", "expected_detail"),
    [
        ({"simul": 1}, "needs a resource"),
        ({"resource": "ce.example.org", "simul": 101}, "simul: Simul 101 is over the limit"),
        ({"resource": "ce.example.org", "simul": 11}, "GRIDEX_MAX_TOTAL_SIMUL"),
        ({"simul": True}, "simul: "),
        ({"simull": 1}, "simull: "),
        ({"probe": "missing.sh"}, "probe: "),
        ({"queue": "a; b"}, "queue: "),
        ({"name": "OWN"}, "exists already"),
        ({"access_point": "missing"}, "access_point: there is no"),
        ({"institution": "a\0b"}, "institution: "),
        ({"aliases": ["a\nb"]}, "aliases: "),
        ({"description": "\ud800"}, "Cannot parse"),
    ],
)
def test_invalid_put_changes_nothing(token_client, permitted_site, settings, body, expected_detail):
    settings.GRIDEX_MAX_TOTAL_SIMUL = 10
    response = send_request(token_client, "PUT", "sites/new", {"category": "New"} | body)
    assert response.status_code == 400 and expected_detail in response.json()["detail"]
    assert (Site.objects.count(), Category.objects.count(), SiteChange.objects.count()) == (1, 1, 0)


def test_put_rejects_the_slug_of_a_merged_site(token_client, permitted_site):
    permitted_site.redirects.create(slug="old")
    assert "merged into 'own'" in send_request(token_client, "PUT", "sites/old", {}).json()["detail"]


def test_limited_editor_cannot_change_another_site(limited_client, permitted_site, admin_user):
    other_site = create_site("other")
    limited_client.force_login(admin_user)
    assert get_write_statuses(limited_client, other_site) == [403] * 3
    assert send_request(limited_client, "PUT", "sites/new", {}).status_code == 403
    assert not SiteChange.objects.exists() and not Site.objects.filter(paused=True).exists()
    assert get_write_statuses(limited_client, permitted_site) == [200, 201, 204]


@pytest.mark.parametrize("body", [{"simul": 0}, {"aliases": ["x"]}, {"category": "New", "institution": "U"}])
def test_limited_editor_has_only_the_admin_form_permissions(limited_client, body):
    assert send_request(limited_client, "PUT", "sites/own", body).status_code == 403
    assert (Category.objects.count(), Institution.objects.count()) == (1, 0)


def test_alias_cannot_merge_a_site_outside_the_editor_limit(limited_client, editor, token_client):
    editor.user_permissions.add(Permission.objects.get(codename="change_site"))
    create_site("other")
    response = send_request(limited_client, "PUT", "sites/own", {"aliases": ["other"]})
    assert "outside your editor limit" in response.json()["detail"] and Site.objects.count() == 2
    response = send_request(token_client, "PUT", "sites/own", {"aliases": ["other"]})
    assert response.json()["changed"] == ["aliases"] and Site.objects.count() == 1


def test_downtime_writes_are_idempotent_and_recorded(token_client, admin_client, permitted_site):
    [entry, repeated_entry] = [send_request(token_client, "POST", "downtimes", DOWNTIME).json() for _ in "12"]
    assert entry == repeated_entry == DOWNTIME | {"id": Downtime.objects.get().pk}
    listing = Client().get("/api/v1/downtimes?site=own").json()
    assert listing == {"downtimes": [entry]} == json.loads(run_command("downtimes", "list", "--format=json"))
    response = send_request(token_client, "POST", "downtimes", DOWNTIME | {"until": "2020-01-01"})
    assert response.json() == {"detail": "until: The end must come after the start."}
    statuses = [token_client.delete(f"/api/v1/downtimes/{entry['id']}").status_code for _ in "12"]
    assert statuses == [204, 404]
    history = extract_text(admin_client.get(get_admin_url(permitted_site, "history")))
    assert history.count("deploy (API token)") == 2 and "Removed a downtime, unscheduled" in history


def test_admin_downtime_edits_are_recorded(admin_client, permitted_site):
    downtime = permitted_site.downtimes.create(start="2020-01-01T00:00Z", end="2020-01-02T00:00Z")
    url = get_admin_url(downtime)
    for changes in ({}, {"reason": "Power"}):
        admin_client.post(url, read_form_data(admin_client.get(url)) | changes)
    admin_client.post(get_admin_url(downtime, "delete"), {"post": "yes"})
    assert [change.note.split()[0] for change in permitted_site.changes.all()] == [
        "Removed",
        "Added",
        "Removed",
    ]


def test_admin_shows_a_new_token_once_and_revokes_it(admin_client, admin_user, permitted_site):
    response = admin_client.post("/admin/exerciser/apitoken/add/", {"name": "deploy", "user": admin_user.pk})
    secret, token = extract_text(response, "#secret"), ApiToken.objects.get()
    client = Client(headers={"Authorization": f"Bearer {secret}"})
    assert get_write_statuses(client, permitted_site) == [200, 201, 204]
    assert secret not in admin_client.get(get_admin_url(token)).text
    admin_client.post(get_admin_url(token, "delete"), {"post": "yes"})
    assert get_write_statuses(client, permitted_site) == [401] * 3


def test_staff_user_cannot_create_a_token_of_another_user(client, editor, admin_user):
    editor.user_permissions.add(Permission.objects.get(codename="add_apitoken"))
    for user in (admin_user, editor):
        client.post("/admin/exerciser/apitoken/add/", {"name": user.username, "user": user.pk})
    assert ApiToken.objects.get().user == editor
