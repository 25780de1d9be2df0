import pytest

from dashboard.views.default_site import DEFAULT_SITE_COOKIE, PROMPT_DISMISSED_COOKIE
from tests.dashboard.seeding import create_site, extract_page_text

pytestmark = pytest.mark.django_db

PROMPT_TEXT = "Make this your default CE?"


@pytest.fixture
def site():
    return create_site("alpha")


def post_choice(client, choice, slug="alpha", **headers):
    return client.post(f"/sites/{slug}/default", {"answer": choice}, headers=headers)


def test_pages_set_no_cookie_before_opt_in(client, site):
    for url in ("/", "/sites/", "/sites/alpha/", "/report/", "/api/v1/docs", "/api/v1/sites", "/nowhere"):
        assert not client.get(url, headers={"Sec-Fetch-Dest": "document"}).cookies, url


def test_default_site_can_be_changed_and_cleared(client, site):
    create_site("beta")
    post_choice(client, "yes")
    assert "Make this my default CE" in extract_page_text(client.get("/sites/beta/"))
    post_choice(client, "yes", "beta")
    assert client.get("/").url == "/sites/beta/"
    assert client.get("/sites/").status_code == 200
    post_choice(client, "clear", "beta")
    assert client.get("/").url == "/sites/"


def test_declining_sets_no_cookie(client, site):
    assert not post_choice(client, "no").cookies


def test_prompt_dismissal_persists_after_clearing_the_default(client, site):
    for choice in ("stop", "yes", "clear"):
        post_choice(client, choice)
    assert PROMPT_TEXT not in extract_page_text(client.get("/sites/alpha/"))


def test_page_visit_renews_preference_cookie(client, site):
    post_choice(client, "stop")
    renewed_cookies = client.get("/sites/alpha/", headers={"Sec-Fetch-Dest": "document"}).cookies
    assert list(renewed_cookies) == [PROMPT_DISMISSED_COOKIE]


@pytest.mark.parametrize("slug", ["deleted", r'"\000"', "../admin", "é"])
def test_cookie_with_unknown_slug_is_ignored(client, site, slug):
    headers = {"Cookie": f"{DEFAULT_SITE_COOKIE}={slug}", "Sec-Fetch-Dest": "document"}
    assert client.get("/", headers=headers).url == "/sites/"
    assert PROMPT_TEXT in extract_page_text(client.get("/sites/alpha/", headers=headers))


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "null"},
    ],
)
def test_cross_origin_post_is_rejected(client, site, headers):
    response = post_choice(client, "yes", **headers)
    assert (response.status_code, dict(response.cookies)) == (403, {})


def test_get_request_is_rejected(client, site):
    assert client.get("/sites/alpha/default?answer=yes").status_code == 405


def test_redirect_preserves_range(client, site):
    headers = {"Origin": "http://testserver"}
    response = client.post("/sites/alpha/default?range=year", {"answer": "yes"}, headers=headers)
    assert response.url == "/sites/alpha/?range=year"
