from base64 import b64encode
from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.contrib.auth.models import User
from django.db.models import F

pytestmark = pytest.mark.django_db

OTHER_IP, ADMIN_IP = "192.0.2.7", "198.51.100.9"


def post_login(client, password, **request):
    return client.post("/admin/login/", {"username": "admin", "password": password}, **request).status_code


def test_lockout_applies_only_to_the_failing_ip(client, admin_user):
    assert [post_login(client, "guess", REMOTE_ADDR=OTHER_IP) for _ in range(6)] == [200] * 4 + [429] * 2
    assert post_login(client, "password", REMOTE_ADDR=OTHER_IP) == 429
    assert post_login(client, "password", REMOTE_ADDR=ADMIN_IP) == 302


def test_lockout_expires_after_cooloff_time(client, admin_user):
    for _ in range(5):
        post_login(client, "guess")
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=6))
    assert post_login(client, "password") == 302


def test_lockout_uses_last_forwarded_for_entry_behind_proxy(client, admin_user):
    for _ in range(5):
        post_login(client, "guess", headers={"X-Forwarded-For": f"{ADMIN_IP}, {OTHER_IP}"})
    assert post_login(client, "password", headers={"X-Forwarded-For": OTHER_IP}) == 429
    assert post_login(client, "password", headers={"X-Forwarded-For": ADMIN_IP}) == 302


def test_lockout_ignores_forwarded_for_from_direct_client(client, admin_user):
    for number in range(5):
        status = post_login(
            client, "guess", REMOTE_ADDR=OTHER_IP, headers={"X-Forwarded-For": f"192.0.2.{number}"}
        )
    assert status == 429


@pytest.fixture
def login_required(settings):
    settings.GRIDEX_REQUIRE_LOGIN = True
    User.objects.create_user("reader", password="a long phrase")


def test_require_login_redirects_anonymous_page_requests(client, login_required):
    assert client.get("/sites/").url == "/login/?next=/sites/"


@pytest.mark.parametrize(("path", "expected"), [("/api/v1/sites", 401), ("/metrics", 401), ("/healthz", 200)])
def test_require_login_protects_endpoints_except_healthz(client, login_required, path, expected):
    assert client.get(path).status_code == expected


@pytest.mark.parametrize(
    ("credentials", "expected"), [(b"reader:a long phrase", 200), (b"reader:no", 401), (b"\xff\0", 401)]
)
def test_basic_auth_accepts_only_valid_credentials(client, login_required, credentials, expected):
    headers = {"Authorization": f"Basic {b64encode(credentials).decode()}"}
    assert client.get("/metrics", headers=headers).status_code == expected


def test_non_staff_user_can_read_pages_but_not_admin(client, login_required):
    client.post("/login/", {"username": "reader", "password": "a long phrase"})
    assert client.get("/sites/").status_code == 200
    assert client.get("/admin/").status_code == 302
