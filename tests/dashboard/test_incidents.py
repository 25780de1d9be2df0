import csv
import io
import json

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from exerciser.core.periods import DAY, HOUR, format_iso_timestamp, get_current_timestamp, to_local_datetime
from exerciser.health.incidents.detection import detect_incidents
from exerciser.models.health import Downtime, StateChange
from exerciser.models.identities import Identity
from exerciser.models.sites import Site
from exerciser.registry.history import Author, update_sites
from tests.dashboard.seeding import UNSAFE_TEXT, add_jobs, create_site, extract_page_text

pytestmark = pytest.mark.django_db

URLS = ["/incidents/", *(f"/incidents/?show={name}" for name in ("incidents", "errors", "changes"))]
API_URLS = ["/api/v1/incidents", "/api/v1/errors"]


def create_failing_site(name, message="Job failed"):
    site, since = create_site(name), get_current_timestamp() - 2 * HOUR
    StateChange.objects.create(
        site=site, state="Failing", cause="held", evidence=f"“{message}” came up once", since=since
    )
    add_jobs(site, failed=1, message=message)
    detect_incidents()
    return site


def run_command(*arguments):
    output = io.StringIO()
    call_command(*arguments, stdout=output)
    return output.getvalue()


def test_errors_are_grouped_with_exact_times_and_trend(client):
    alpha, beta = create_site("alpha"), create_site("beta")
    since = get_current_timestamp() // DAY * DAY - 3 * DAY + 100
    for site, offset in ((alpha, -1), (alpha, 2000), (beta, 2001), (beta, DAY - 1), (beta, DAY)):
        add_jobs(site, failed=1, message="Disk is full", end=since + offset)
    add_jobs(alpha, failed=9, message="Node rebooted", end=since)
    query = {"since": format_iso_timestamp(since), "until": format_iso_timestamp(since + DAY)}
    first, second = client.get("/api/v1/errors", query).json()["errors"]
    assert first == {
        "message": "Disk is full", "count": 3, "sites": ["alpha", "beta"], "previous_count": 1,
        "simulated": False,
        "first_seen": format_iso_timestamp(since + 2000), "last_seen": format_iso_timestamp(since + DAY - 1),
    }  # fmt: skip
    assert second["first_seen"] == second["last_seen"] == query["since"]
    text = extract_page_text(client.get("/incidents/", query))
    assert "3 Up from 1" in text and "9 New" in text


def test_error_from_log_has_exact_time_and_is_redacted(client, tmp_path):
    (tmp_path / "job.log").write_text(
        "000 (1.0.0) 2021-03-04 10:05:00 Job submitted from host: <127.0.0.1:9618>\n...\n"
        "012 (1.0.0) 2021-03-04 10:07:09 Job was held.\n\tsecret reason\n\tCode 3 Subcode 0\n...\n"
    )
    run_command("ingest", str(tmp_path / "job.log"), "--site", "alpha")
    [error] = client.get("/api/v1/errors?since=2021-01-01&until=2022-01-01").json()["errors"]
    assert error["first_seen"].startswith("2021-03-04T10:07:09") and "secret" not in error["message"]


@pytest.mark.parametrize("url", ["/incidents/", *API_URLS])
def test_identities_are_hidden_from_visitors(client, admin_client, url):
    Identity.objects.create(name="annsmith")
    create_failing_site("alpha", "No account for annsmith")
    assert "annsmith" in admin_client.get(url).text
    assert "No account for" in client.get(url).text and "annsmith" not in client.get(url).text


def test_feed_has_all_change_kinds_and_hides_values_from_visitors(client, admin_client):
    site, now = create_failing_site("alpha"), get_current_timestamp()
    Downtime.objects.create(
        site=site, start=to_local_datetime(now - HOUR), end=to_local_datetime(now + HOUR), reason="Upgrade"
    )
    update_sites(
        Site.objects.all(), Author(name="operator"), account="private-account", credential_file="/secret"
    )
    text = extract_page_text(client.get("/incidents/?show=changes"))
    assert (
        text.index("Account changed") < text.index("downtime started: Upgrade") < text.index("Jobs are held")
    )
    assert not any(word in text for word in ("private-account", "operator", "/secret", "downtime ended"))
    assert "private-account" in admin_client.get("/incidents/").text


def test_command_output_matches_api(admin_client):
    create_failing_site("=alpha")
    assert json.loads(run_command("incidents", "--format", "json")) == admin_client.get(API_URLS[0]).json()
    [row] = csv.DictReader(io.StringIO(run_command("incidents", "--format", "csv")))
    assert (row["sites"], row["until"]) == ("'=alpha", "")
    assert "2 hours, ongoing" in run_command("incidents")
    assert "No incidents" in run_command("incidents", "--until", "1d")


@pytest.mark.parametrize("url", [URLS[0], *API_URLS])
def test_repeated_site_filter_selects_all_values(client, url):
    for name in ("alpha", "beta", "gamma"):
        create_failing_site(name)
    text = client.get(f"{url}?site=alpha&site=gamma").text
    assert "alpha" in text and "gamma" in text and "beta" not in text
    assert client.get(f"{url}?site=delta").status_code == 404


@pytest.mark.parametrize("url", [URLS[0], *API_URLS])
@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("since=0001-01-01&until=9999-12-31", 200),
        ("since=2090-01-01&until=2090-01-02", 200),
        ("since=1s", 200),
        ("since=soon", 400),
    ],
)
def test_extreme_and_invalid_periods(client, url, query, status):
    create_failing_site("alpha")
    assert client.get(f"{url}?{query}").status_code == status


@pytest.mark.parametrize("url", URLS)
def test_text_is_escaped(admin_client, url):
    create_failing_site(f"{UNSAFE_TEXT}{{0}}", UNSAFE_TEXT)
    page = admin_client.get(url).text
    assert "&lt;b&gt;" in page and "<b>" not in page


def test_query_count_is_independent_of_site_count(client):
    counts = []
    for names in ("a", "bcde"):
        for name in names:
            create_failing_site(name, f"Error {name}")
        with CaptureQueriesContext(connection) as captured:
            client.get("/incidents/")
        counts.append(len(captured))
    assert counts[0] == counts[1]
