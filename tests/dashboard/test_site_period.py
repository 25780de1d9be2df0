"""The site page, its downloads and its print view use one period."""

import csv
import io
import re
from html import unescape

import pytest
import time_machine

from exerciser.capacity.queries.site import get_site_capacity
from exerciser.core.periods import DAY, HOUR, Period, format_iso_timestamp, get_current_timestamp
from exerciser.reports.status_summary import build_status_report
from exerciser.reports.stored_period import widen_period
from exerciser.simulation.generator import simulate_sites
from tests.dashboard.seeding import add_sample, create_site, extract_page_figures, extract_page_text

pytestmark = pytest.mark.django_db


def download_linked_csv(client, page, name):
    response = client.get(unescape(re.search(rf'href="([^"]+/{name}\.csv[^"]*)"', page.text)[1]))
    return response["Content-Disposition"], list(csv.DictReader(io.StringIO(response.text)))


def test_page_and_downloads_share_one_widened_period(client):
    [site] = simulate_sites(1, 20)
    today = get_current_timestamp() // DAY * DAY
    requested = Period(today - 18 * DAY + 6 * HOUR + 1500, today - 2 * DAY)
    since, until = (format_iso_timestamp(edge)[:16] for edge in (requested.since, requested.until))
    page = client.get(site.get_absolute_url(), {"since": since, "until": until})
    text = extract_page_text(page)
    assert f"{since[:10]} 00:00 to {until[:10]} 00:00" in text and "the period is widened" in text

    file_name, [totals] = download_linked_csv(client, page, "totals")
    _, projects = download_linked_csv(client, page, f"{site.slug}/projects")
    _, days = download_linked_csv(client, page, "allocated-per-day")
    contributed = float(totals["CPU-hours contributed"])
    assert f"totals-{since[:10]}-to-{format_iso_timestamp(requested.until - 1)[:10]}.csv" in file_name
    assert f"CPU-hours contributed {contributed:,.0f}" in text
    assert f"Total contributed {contributed:,.2f}" in text
    assert " ".join(f"{int(totals[name]):,}" for name in ("Submit", "Rec'd", "Done", "Errors")) in text
    column = "CPU-hours contributed (without test jobs)"
    assert sum(float(row[column]) for row in projects) == pytest.approx(contributed)
    assert sum(float(row["CPU [CPU-hours]"]) for row in days) == pytest.approx(
        float(totals["CPU-hours allocated"])
    )

    test_job_hours = float(totals["Test job CPU-hours (not contributed)"])
    assert test_job_hours > 0
    assert sum(float(row["CPU-hours"]) for row in projects) == pytest.approx(contributed + test_job_hours)
    assert f"Test jobs (not in the total) {test_job_hours:,.2f}" in text
    assert f"test jobs used another {test_job_hours:,.2f} CPU-hours" in text

    for offset in range(1234, 20 * DAY, 3 * DAY + 4321):
        requested = Period(today - offset - 5000, today - offset)
        period = widen_period(requested, [site.pk])
        data = get_site_capacity(site.pk, period)
        assert period.since <= requested.since and period.until >= requested.until
        assert data["since"] == data["projects_since"] == format_iso_timestamp(period.since)
        assert data["until"] == data["projects_until"] == format_iso_timestamp(period.until)
        assert build_status_report(period, [site.pk]).period == period


def test_download_of_named_range_keeps_the_period_of_the_page(client):
    add_sample(create_site("alpha"))
    page = client.get("/sites/alpha/?range=hour")
    with time_machine.travel(get_current_timestamp() + DAY):
        _, [totals] = download_linked_csv(client, page, "totals")
    assert f"CPU-hours contributed {float(totals['CPU-hours contributed']):.2f}" in extract_page_text(page)


def test_project_named_test_jobs_is_a_contribution(client):
    add_sample(create_site("alpha"), projects=["Test jobs", "gridex"])
    page = client.get("/sites/alpha/")
    _, projects = download_linked_csv(client, page, "alpha/projects")
    assert sorted(row["CPU-hours contributed (without test jobs)"] == "0" for row in projects) == [
        False,
        True,
    ]
    assert len(extract_page_figures(page)["figures"]["cpus-by-project"]["lines"]) == 2


def test_daily_charts_start_on_the_day_of_the_first_sample(client):
    add_sample(create_site("alpha"), get_current_timestamp() - 3 * DAY)
    content = extract_page_figures(client.get("/sites/alpha/?range=year"))
    day_edges = content["axes"]["daily"]
    assert day_edges[0] <= content["axes"]["series"][0] < day_edges[1]
    values = content["figures"]["allocated-per-day"]["lines"][0]["values"]
    assert values[0] > 0 and len(values) == len(day_edges) - 1
