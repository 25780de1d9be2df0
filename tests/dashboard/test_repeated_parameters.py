import json
from io import StringIO

import pytest
from django.core.management import call_command

from tests.dashboard.seeding import create_ingest, create_site, extract_page_text

pytestmark = pytest.mark.django_db

SITE_NAMES = ("site-a", "site-b", "site-c")
FILTERS = [
    ("site=site-a&site=site-b", ["site-a", "site-b"]),
    ("site=site-a&site=SITE-A&site=", ["site-a"]),
    ("category=Campus&category=default", ["site-a", "site-c"]),
    ("site=site-a&site=site-b&category=Lab", ["site-b"]),
    ("site=site-a&category=Lab", []),
]


@pytest.fixture(autouse=True)
def sites():
    for name, category in zip(SITE_NAMES, ("Campus", "Lab", ""), strict=True):
        site = create_site(name, category, resource=f"{name}.example.org", simul=1, paused=name == "site-c")
        site.downtimes.create(start="2020-03-01T08:00Z", end="2020-03-02T08:00Z")


def find_site_names(text):
    return [name for name in SITE_NAMES if name in text]


def run_command(*arguments):
    output = StringIO()
    call_command(*arguments, stdout=output)
    return output.getvalue()


@pytest.mark.parametrize(("query", "expected"), FILTERS)
def test_repeated_filter_selects_all_values(client, query, expected):
    for path in ("/report.csv", "/api/v1/report", "/api/v1/sites"):
        assert find_site_names(client.get(f"{path}?{query}").text) == expected, path
    page = client.get(f"/report/?{query}").text
    assert [name for name in SITE_NAMES if f"/sites/{name}/" in page] == expected
    options = [f"--{parameter}" for parameter in query.split("&")]
    for command in (["report"], ["sites", "list"], ["downtimes", "list"]):
        assert find_site_names(run_command(*command, *options)) == expected, command


def test_site_list_selects_all_categories_and_states(client):
    response = client.get("/sites/?category=Campus&category=lab&health=Unknown&health=Failing")
    assert find_site_names(extract_page_text(response)) == ["site-a", "site-b"]
    assert response.text.count(" selected>") == 2 and 'name="category" multiple' in response.text


@pytest.mark.parametrize("path", ["/report/", "/report.csv", "/api/v1/report", "/api/v1/errors", "/checks/"])
def test_unknown_value_among_several_returns_404(client, path):
    assert client.get(f"{path}?site=missing&site=site-a").status_code == 404


@pytest.mark.parametrize(
    "url",
    [
        "/report/?range=day&range=week",
        "/report.csv?since=1d&since=2d",
        "/usage/?by=site&by=month",
        "/availability.csv?month=2027-01&month=2026-12",
        "/sites/site-a/jobs/?outcome=done&outcome=held",
        "/api/v1/where?cpus=1&cpus=2",
        "/api/v1/sites/site-a/capacity?range=day&range=week",
    ],
)
def test_repeated_single_valued_parameter_returns_400(client, url):
    name = url.rpartition("&")[2].partition("=")[0]
    response = client.get(url)
    assert response.status_code == 400 and f"{name}: this parameter takes one value" in response.text


def test_site_list_json_equals_api_response(admin_client):
    expected = admin_client.get("/api/v1/sites").json()
    assert json.loads(run_command("sites", "list", "--format=json")) == expected
    assert run_command("sites", "list", "--format=csv").splitlines()[0] == ",".join(expected["sites"][0])


@pytest.mark.parametrize("command", ["pools", "access_points", "ingests"])
def test_table_commands_print_json_and_csv(command):
    run_command("pools", "add", "127.0.0.1:9")
    create_ingest()
    [record] = json.loads(run_command(command, "list", "--format=json"))[command]
    header, _ = run_command(command, "list", "--format=csv").splitlines()
    assert header == ",".join(record)
