"""The shared period picker, and the names of downloads."""

import re
from datetime import date
from html import unescape
from urllib.parse import parse_qs

import pytest
from django.http import QueryDict
from django.test import override_settings
from hypothesis import given
from hypothesis import strategies as st

from dashboard.period_form import bind_period_form
from exerciser.core.periods import HOUR, is_day_start, parse_period
from tests.dashboard.seeding import create_site, extract_page_text

PICKER_URLS = ["/sites/alpha/", "/report/", "/sites/alpha/jobs/"]


@pytest.fixture
def site(db):
    return create_site("alpha")


@pytest.mark.parametrize("url", PICKER_URLS)
def test_custom_period_is_whole_days_including_the_last(client, site, url):
    query = "range=day&project=a&project=b&first_day=2025-12-10&start_time=&last_day=2025-12-30&end_time="
    response = client.get(f"{url}?{query}", follow=True)
    assert response.redirect_chain == [(f"{url}?project=a&project=b&since=2025-12-10&until=2025-12-31", 302)]
    assert "2025-12-10 00:00 to 2025-12-31 00:00 UTC (21 whole days)" in extract_page_text(response)
    assert 'name="last_day" value="2025-12-30"' in response.text
    assert 'name="end_time" value=""' in response.text
    assert 'name="project" value="a"' in response.text and 'name="project" value="b"' in response.text


def test_custom_times_are_exact(client, site):
    response = client.get("/report/?first_day=2025-12-10&start_time=06:25&last_day=2025-12-30&end_time=00:00")
    assert response.url == "/report/?since=2025-12-10T06:25:00&until=2025-12-30T00:00:00"


@given(
    st.lists(st.dates(date(2015, 1, 1), date(2030, 1, 1)), min_size=2, max_size=2).map(sorted),
    st.sampled_from(["UTC", "America/Chicago", "America/Santiago", "Asia/Kolkata"]),
)
def test_custom_days_round_trip(days, zone):
    with override_settings(TIME_ZONE=zone):
        form = bind_period_form(QueryDict("first_day={}&last_day={}".format(*days)))
        assert form.is_valid()
        query = parse_qs(form.build_query(QueryDict()))
        period = parse_period(query["since"][0], query["until"][0], None, "day")
        assert [period.first_day, period.last_day] == days
        assert is_day_start(period.since) and is_day_start(period.until)


@pytest.mark.parametrize(
    ("query", "field", "message"),
    [
        ("first_day=2025-12-30&last_day=2025-12-10", "last_day", "must not be before the first day"),
        ("first_day=2025-12-10&last_day=2025-12-10&start_time=9:00&end_time=8:00", "end_time", "after the"),
        ("first_day=soon&last_day=2025-12-10", "first_day", "valid date"),
        ("first_day=2025-12-10&last_day=9999-12-31", "last_day", "9998"),
    ],
)
def test_invalid_custom_period_shows_error_beside_field(client, site, query, field, message):
    page = client.get(f"/sites/alpha/?range=month&{query}").text
    assert message in re.search(f'<p id="{field}-error"[^>]*>([^<]*)', page)[1]
    assert f'aria-describedby="{field}-error"' in page
    assert 'custom-range" open' in page and 'aria-current="true">Month<' in page
    assert 'href="?range=day"' in page


def test_report_download_link_has_the_period_and_filters_of_the_page(client, site):
    page = client.get("/report/?site=alpha&range=day&until=2025-12-31").text
    query = parse_qs(unescape(re.search(r'href="/report.csv\?([^"]+)"', page)[1]))
    assert query == {
        "site": ["alpha"],
        "since": ["2025-12-30T00:00:00+00:00"],
        "until": ["2025-12-31T00:00:00+00:00"],
    }


def test_picker_offers_the_last_hour(client, site):
    query = unescape(re.search(r'href="([^"]+)">Hour<', client.get("/report/").text)[1])
    report = client.get(f"/api/v1/report{query}").json()
    assert parse_period(report["since"], report["until"], None, "day").seconds == HOUR


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("/report.csv?since=2025-12-10&until=2025-12-31", "report-2025-12-10-to-2025-12-30"),
        ("/availability.csv?month=2025-12", "availability-2025-12-01-to-2025-12-31"),
        ("/sites/alpha/projects.csv?range=day&until=2025-12-31", "alpha-projects-2025-12-30-to-2025-12-30"),
        (
            "/sites/alpha/charts/cpus.csv?since=2025-12-10T06:25&until=2025-12-30T18:00",
            "alpha-cpus-2025-12-10T0625-to-2025-12-30T1800",
        ),
    ],
)
def test_download_name_has_its_period(client, site, url, name):
    assert client.get(url)["Content-Disposition"] == f'attachment; filename="{name}.csv"'
