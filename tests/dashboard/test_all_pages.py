"""Behaviour common to all pages: error responses, the system error banner, escaping and query counts."""

import gzip
from compression import zstd

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.charts.plotly_js import load_plotly_bundle
from exerciser import heartbeats
from exerciser.core.periods import HOUR, get_current_timestamp
from exerciser.models.heartbeats import Heartbeat
from exerciser.sites.institutions import get_or_create_institution
from tests.dashboard.seeding import UNSAFE_TEXT, add_jobs, add_sample, create_site, extract_page_text

pytestmark = pytest.mark.django_db

PAGE_URLS = ["/sites/", "/sites/alpha/", "/report/"]
OTHER_LIST_URLS = [
    "/api/v1/sites",
    "/where/",
    "/api/v1/where",
    "/availability/",
    "/usage/?range=year",
    "/pools/",
    "/sites/alpha/jobs/",
]
DATA_URLS = ["/report.csv", "/sites/alpha/charts/cpus.csv", "/api/v1/report", "/api/v1/sites/alpha/capacity"]


@pytest.fixture(autouse=True)
def site():
    return create_site("alpha", resource="ce.example.org", simul=1)


@pytest.mark.parametrize("url", [*PAGE_URLS[1:], *DATA_URLS])
@pytest.mark.parametrize(
    ("query", "parameter"),
    [
        ("range=decade", "range"),
        ("since=soon", "since"),
        ("until=%00", "until"),
        ("since=1h&until=2h", "since"),
    ],
)
def test_invalid_range_returns_400_naming_the_parameter(client, url, query, parameter):
    response = client.get(f"{url}?{query}")
    assert response.status_code == 400
    assert f"{parameter}: " in response.text


@pytest.mark.parametrize("url", [*PAGE_URLS, *DATA_URLS])
@pytest.mark.parametrize(
    "query", ["since=0001-01-01&until=9999-12-31", "since=2090-01-01&until=2090-01-02", "since=1s"]
)
def test_extreme_range_returns_200(client, site, url, query):
    add_sample(site)
    add_jobs(site, done=1)
    assert client.get(f"{url}?{query}").status_code == 200


@pytest.mark.parametrize(
    "url",
    ["/sites/beta/", "/sites/alpha/charts/none.csv", "/report/?site=beta", "/report/?category=none"],
)
def test_unknown_resource_returns_404_page(client, url):
    response = client.get(url)
    assert response.status_code == 404
    assert "There is nothing at this address" in response.text


def test_unhandled_exception_returns_500_page(client, monkeypatch):
    monkeypatch.setattr("dashboard.views.sites.load_site_rows", None)
    client.raise_request_exception = False
    response = client.get("/sites/")
    assert response.status_code == 500
    assert "gridex could not make this page" in response.text


@pytest.mark.parametrize("url", [*PAGE_URLS, "/where/", "/availability/", "/pools/", "/sites/alpha/jobs/"])
def test_stopped_workers_banner_appears_on_every_page(client, url):
    heartbeats.record_heartbeat(heartbeats.WORKERS)
    assert "The workers have stopped" not in extract_page_text(client.get(url))
    Heartbeat.objects.update(recorded_at=get_current_timestamp() - HOUR)
    assert "The workers have stopped" in extract_page_text(client.get(url))


@pytest.mark.parametrize("url", PAGE_URLS)
def test_site_text_is_escaped(client, site, url):
    site.institution = get_or_create_institution(UNSAFE_TEXT)
    site.name = site.description = site.acknowledgement = UNSAFE_TEXT
    site.save()
    create_site("beta", UNSAFE_TEXT)
    add_sample(site, projects=[UNSAFE_TEXT])
    add_jobs(site, failed=1, message=UNSAFE_TEXT)
    page = client.get(url).text
    assert "&lt;b&gt;" in page and "<b>" not in page


@pytest.mark.parametrize("url", [*PAGE_URLS, *DATA_URLS, *OTHER_LIST_URLS])
def test_query_count_is_independent_of_site_count(admin_client, site, url):
    def add_sites(names):
        for new_site in [
            create_site(name, f"Category {name}", resource=f"pool {name}", simul=1) for name in names
        ]:
            add_sample(new_site, projects=[new_site.name])
            add_jobs(new_site, done=1, failed=1, message=f"Error at {new_site.name}")

    def count_queries():
        with CaptureQueriesContext(connection) as captured:
            assert admin_client.get(url).status_code == 200
        return len(captured)

    add_sample(site)
    add_sites(["b"])
    baseline_count = count_queries()
    add_sites("cdefg")
    assert count_queries() == baseline_count <= 40


def test_healthz_runs_one_query(client, django_assert_num_queries):
    with django_assert_num_queries(1):
        assert client.get("/healthz").status_code == 200


def test_plotly_is_served_compressed_and_immutable(client):
    expected = load_plotly_bundle().source_path.read_bytes()
    response = client.get(load_plotly_bundle().url, headers={"Accept-Encoding": "gzip"})
    assert gzip.decompress(response.getvalue()) == expected
    assert "immutable" in response["Cache-Control"]
    assert client.get(load_plotly_bundle().url).getvalue() == expected
    assert "immutable" not in client.head("/static/dashboard/js/plot.js")["Cache-Control"]


@pytest.mark.parametrize(
    ("accept_encoding", "encoding", "codec"), [("gzip", "gzip", gzip), ("gzip, zstd", "zstd", zstd)]
)
def test_responses_are_compressed(client, accept_encoding, encoding, codec):
    for url in ("/api/v1/openapi.json", "/sites/"):
        response = client.get(url, headers={"Accept-Encoding": accept_encoding})
        assert response["Content-Encoding"] == encoding
        assert codec.decompress(response.content) == client.get(url).content
        assert "accept-encoding" in response["Vary"].lower()
        assert int(response["Content-Length"]) == len(response.content)


@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
def test_compressed_page_with_csrf_token_has_random_padding(client, encoding):
    responses = [client.get("/login/", headers={"Accept-Encoding": encoding}) for _ in range(10)]
    assert all(response["Content-Encoding"] == encoding for response in responses)
    assert all("csrftoken" in response.cookies for response in responses)
    assert len({len(response["X-Noise"]) for response in responses}) > 1
