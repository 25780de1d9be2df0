import pytest

from dashboard.views.default_site import DEFAULT_SITE_COOKIE
from exerciser.registry.merge import merge_sites
from tests.dashboard.seeding import create_site

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def merge_twice(db):
    first, second, kept = (create_site(name) for name in ("Old CE", "Interim CE", "Kept CE"))
    merge_sites(first, second)
    merge_sites(second, kept)


@pytest.mark.parametrize(
    "url",
    [
        "/sites/{}/?range=day",
        "/sites/{}/jobs/",
        "/sites/{}/projects.csv",
        "/api/v1/sites/{}/capacity?since=1d",
    ],
)
def test_url_of_merged_site_redirects(client, url):
    for slug in ("old-ce", "interim-ce"):
        response = client.get(url.format(slug), follow=True)
        assert (response.redirect_chain, response.status_code) == ([(url.format("kept-ce"), 301)], 200)


def test_post_to_merged_site_keeps_its_method(client):
    response = client.post("/sites/old-ce/default", {"answer": "yes"})
    assert (response.status_code, response.url) == (308, "/sites/kept-ce/default")


def test_default_site_follows_merge(client):
    client.cookies[DEFAULT_SITE_COOKIE] = "old-ce"
    assert client.get("/").url == "/sites/kept-ce/"


def test_site_filter_accepts_merged_slug(client):
    assert [row["site"] for row in client.get("/api/v1/report?site=old-ce").json()["sites"]] == ["Kept CE"]


@pytest.mark.parametrize("url", ["/sites/unknown/", "/sites/kept-ce/jobs/1/", "/sites/old-ce%00/"])
def test_other_missing_pages_are_not_redirected(client, url):
    assert client.get(url).status_code == 404
