import io
import json
import re

import pytest
from django.core.management import call_command

from exerciser.core.periods import DAY, HOUR, get_current_timestamp
from exerciser.models.jobs import LIVE_SOURCE, FailureRecord
from exerciser.models.sites import Category
from tests.dashboard.seeding import UNSAFE_TEXT, add_jobs, create_site, create_trace_site, extract_page_text

pytestmark = pytest.mark.django_db


def run_report_command(*arguments):
    output = io.StringIO()
    call_command("report", *arguments, stdout=output)
    return output.getvalue()


def test_sites_are_grouped_in_category_order(client):
    add_jobs(create_site("alpha", "Late"), done=1200, failed=1)
    create_site("beta")
    create_site("gamma", "Early")
    Category.objects.filter(name="Early").update(order=-1)
    assert (
        "Early gamma 0 0 0 0 0 0.00 Default beta 0 0 0 0 0 0.00 Late alpha 0 1,201 1,201 1,200 1 600.50 "
        "Total 0 1,201 1,201 1,200 1 600.50"
    ) in extract_page_text(client.get("/report/?empty=yes"))


def test_untested_sites_without_counts_are_hidden_on_page_only(client):
    create_site("from-dump")
    create_site("tested", resource="ce.example.org", simul=1)
    add_jobs(create_site("logged"), done=1)
    text = extract_page_text(client.get("/report/"))
    assert "from-dump" not in text and "tested 1 0" in text and "logged 0 1" in text
    assert "1 untested site has nothing to count" in text
    for url in ("/report/?empty=yes", "/report/?site=from-dump", "/report.csv", "/api/v1/report"):
        assert "from-dump" in client.get(url).text


@pytest.mark.parametrize("query", ["", "site=alpha", "category=Default"])
def test_report_links_to_period_of_ingested_log(client, tmp_path, query):
    create_trace_site()
    (tmp_path / "job.log").write_text(
        "000 (1.0.0) 2021-03-04 10:05:00 Job submitted from host: <127.0.0.1:9618>\n...\n"
    )
    call_command("ingest", str(tmp_path / "job.log"), "--site", "alpha", stdout=io.StringIO())
    link = re.search(
        r'href="([^"]+)">Show 2021-03-04 10:00 to 2021-03-04 10:15', client.get(f"/report/?{query}").text
    )
    assert query in link[1]
    text = extract_page_text(client.get(f"/report/{link[1].replace('&amp;', '&')}"))
    assert "alpha 0 1 0 0 0 0.00" in text and "ingested logs" not in text


def test_range_parameter_selects_period(client):
    add_jobs(create_site("alpha"), failed=1, end=get_current_timestamp() - 3 * DAY)
    assert "No errors in this period" in extract_page_text(client.get("/report/"))
    assert "1 Job failed" in extract_page_text(client.get("/report/?range=week"))


def test_api_and_csv_match_command_output(client):
    add_jobs(create_site("alpha"), done=2, failed=1, message=UNSAFE_TEXT)
    since, until = "2020-01-01", "2090-01-01"
    query, options = {"since": since, "until": until}, ("--since", since, "--until", until, "--format")
    assert client.get("/api/v1/report", query).json() == json.loads(run_report_command(*options, "json"))
    csv_text = client.get("/report.csv", query).text
    assert csv_text.splitlines() == run_report_command(*options, "csv").splitlines()
    assert "'=1+1" in csv_text


@pytest.mark.parametrize(("site_count", "is_folded"), [(10, False), (11, True)])
def test_errors_of_many_sites_are_summarized_and_folded(client, site_count, is_folded):
    for index in range(site_count):
        add_jobs(create_site(f"site-{index}"), failed=2, message="Disk is full")
    response = client.get("/report/")
    assert ("22 11 Disk is full" in extract_page_text(response)) == is_folded
    assert ("<summary>Errors by site" in response.text) == is_folded
    assert response.text.count('<tbody id="errors-site-') == site_count


def test_truncated_error_list_preserves_total(client):
    site = create_site("alpha")
    for index in range(20):
        add_jobs(site, failed=2, message=f"Error {chr(ord('a') + index)}")
    page = client.get("/sites/alpha/").text
    assert sum(map(int, re.findall(r'<tr><td class="num">(\d+)</td>', page))) == 40
    details_url = re.search(r'href="([^"]+)">12 rarer messages', page)[1].replace("&amp;", "&")
    assert "Error t" in extract_page_text(client.get(details_url))


@pytest.mark.parametrize("url", ["/report/", "/sites/alpha/"])
def test_raw_examples_are_hidden_from_anonymous_users(client, admin_client, url):
    site = create_site("alpha")
    add_jobs(site, failed=1)
    raw_message = "failed in /home/someone"
    FailureRecord.objects.create(
        site=site,
        source=LIVE_SOURCE,
        time=get_current_timestamp() - HOUR,
        kind="exit",
        message="Job failed",
        raw_message=raw_message,
    )
    assert raw_message in admin_client.get(url).text
    assert raw_message not in client.get(url).text


def test_trace_report_defaults_to_trace_period(client):
    create_trace_site()
    create_site("modern")
    assert '<a href="?category=Old%20Grid">' in client.get("/report/").text
    text = extract_page_text(client.get("/report/?category=old+grid"))
    assert "Orsay 0 1 1 1 0 0.50" in text and "modern" not in text
    assert "Thanks to the Old Grid team" in text and "Reservations 1,234" in text
    assert "Orsay" not in extract_page_text(client.get("/report/?category=old+grid&range=day"))
