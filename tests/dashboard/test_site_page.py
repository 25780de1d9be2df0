import csv
import io
import re
from datetime import UTC, datetime
from html import unescape

import pytest

from dashboard.charts.catalog import CHARTS_BY_SLUG
from exerciser.core.periods import DAY, HOUR, get_current_timestamp
from exerciser.health.current import load_current_health
from tests.dashboard.seeding import (
    UNSAFE_TEXT,
    add_jobs,
    add_sample,
    create_site,
    create_site_with_all_charts,
    create_trace_site,
    extract_page_figures,
    extract_page_text,
)

pytestmark = pytest.mark.django_db


def download_csv(client, url):
    return list(csv.reader(io.StringIO(client.get(url).text)))


def test_page_shows_description_latest_sample_and_job_counts(client):
    create_site_with_all_charts()
    text = extract_page_text(client.get("/sites/example-ce/"))
    assert "Example University" in text and "A small cluster" in text
    assert "CPUs allocated 8 CPUs contributed 4 Utilisation 50% Running EPs 1 Projects 2" in text
    assert "Run Time 0 7 7 5 2 3.50" in text
    assert "2 Job failed" in text
    assert "stale" not in text


def test_page_shows_diagnosis_and_chart_descriptions(client):
    site = create_site_with_all_charts()
    text = unescape(extract_page_text(client.get("/sites/example-ce/")))
    assert load_current_health([site])[site.pk].diagnosis.summary in text
    assert all(chart.description in text for chart in CHARTS_BY_SLUG.values())


def test_old_sample_is_labelled_stale(client):
    add_sample(create_site("alpha"), get_current_timestamp() - DAY)
    assert "This data is stale" in extract_page_text(client.get("/sites/alpha/"))


def test_chart_csv_matches_chart_values(client):
    create_site_with_all_charts()
    figures = extract_page_figures(client.get("/sites/example-ce/"))["figures"]
    assert list(figures) == list(CHARTS_BY_SLUG)
    for slug, figure in figures.items():
        _, *rows = download_csv(client, f"/sites/example-ce/charts/{slug}.csv")
        chart_values = [value for line in figure["lines"] for value in line["values"] if value is not None]
        csv_values = [float(cell) for row in rows for cell in row[1:] if cell]
        assert max(csv_values) == pytest.approx(max(chart_values), abs=0.05), slug


def test_gap_is_exported_as_empty_cell(client):
    create_site_with_all_charts()
    header, *rows = download_csv(client, "/sites/example-ce/charts/cpus.csv")
    assert header == ["Time", "Allocated (to EPs) [CPUs]", "Contributed (used by jobs) [CPUs]"]
    assert {tuple(row[1:]) for row in rows} == {("8.0", "2.0"), ("", ""), ("8.0", "4.0")}


@pytest.mark.parametrize("name", ["projects", "charts/projects", "charts/cpus-by-project"])
def test_project_name_formula_is_escaped_in_csv(client, name):
    create_site_with_all_charts()
    cells = [cell for row in download_csv(client, f"/sites/example-ce/{name}.csv") for cell in row]
    assert any(cell.startswith(f"'{UNSAFE_TEXT}") for cell in cells)


def test_project_named_unused_is_distinct_from_unused_share(client):
    add_sample(create_site("alpha"), projects=["Unused"])
    rows = download_csv(client, "/sites/alpha/charts/projects.csv")[1:]
    assert [(name, round(float(share))) for name, share in rows] == [
        ("Unused (a project)", 25),
        ("Unused", 75),
    ]


def test_gpu_and_batch_charts_are_omitted_without_data(client):
    add_sample(create_site("alpha"))
    figures = extract_page_figures(client.get("/sites/alpha/"))["figures"]
    assert {"cpus", "memory", "disk", "bcus"} <= set(figures)
    assert not {"gpus", "whole-cluster", "grid-and-local", "jobs"} & set(figures)


def test_disk_chart_shows_excluded_ep_count(client):
    add_sample(create_site("alpha"), disk_gb=100_000)
    assert "Left out: up to 1 EP on a shared filesystem" in extract_page_text(client.get("/sites/alpha/"))


def test_empty_page_shows_cause_and_next_step(client):
    site = create_site("alpha")
    assert "gridex pools add COLLECTOR --site alpha" in extract_page_text(client.get("/sites/alpha/"))
    add_sample(site, get_current_timestamp() - 30 * DAY)
    empty_response = client.get("/sites/alpha/")
    assert "Nothing was measured in this period" in extract_page_text(empty_response)
    assert download_csv(client, "/sites/alpha/charts/cpus.csv") == [["Time"]]
    period_query = unescape(re.search(r'history runs <a href="([^"]+)"', empty_response.text)[1])
    assert "cpus" in extract_page_figures(client.get(f"/sites/alpha/{period_query}"))["figures"]


def test_job_chart_is_clipped_for_new_site(client):
    add_jobs(create_site("alpha"), done=1, end=get_current_timestamp() - 60)
    first, *_, last = extract_page_figures(client.get("/sites/alpha/"))["axes"]["jobs"]
    assert last - first < 1000 * HOUR


def test_trace_page_defaults_to_trace_period_and_supported_charts(client):
    create_trace_site()
    response = client.get("/sites/orsay/")
    text = extract_page_text(response)
    assert "2005-11-19 00:00 to 2005-11-21 00:00" in text
    assert "CPU-hours contributed 20.0" in text
    assert "Thanks to the Old Grid team" in text
    assert "Reservations 1,234 Interactive jobs 56" in text and "Co-allocated" not in text
    assert set(extract_page_figures(response)["figures"]) == {
        "jobs",
        "cpus",
        "cpus-by-project",
        "groups-per-day",
    }


def test_trace_ranges_end_at_trace_end(client):
    create_trace_site()
    day_query = unescape(re.search(r'href="([^"]+)">Day<', client.get("/sites/orsay/").text)[1])
    response = client.get(f"/sites/orsay/{day_query}")
    assert "2005-11-20 00:00 to 2005-11-21 00:00" in extract_page_text(response)
    assert 'aria-current="true">Day<' in response.text


def test_edit_link_requires_permission(client, admin_client):
    link = f"/admin/exerciser/site/{create_site('alpha').pk}/change/"
    assert link in admin_client.get("/sites/alpha/").text
    assert link not in client.get("/sites/alpha/").text


def test_axis_is_local_and_monotonic_across_dst(client, settings):
    settings.TIME_ZONE = "America/Chicago"
    start = int(datetime(2026, 11, 1, 5, tzinfo=UTC).timestamp())
    add_sample(create_site("alpha"), start, interval=2 * HOUR)
    axis = extract_page_figures(client.get("/sites/alpha/?since=2026-11-01&until=2026-11-01T04:00"))["axes"][
        "series"
    ]
    assert [datetime.fromtimestamp(axis[end] / 1000, UTC).hour for end in (0, -1)] == [0, 4]
    assert axis == sorted(axis)


def test_adjacent_site_links_wrap_around_and_preserve_range(client):
    for name in ("alpha", "Beta", "gamma"):
        create_site(name)
    create_site("archived", archived=True)
    page = client.get("/sites/alpha/?range=month").text
    assert 'rel="prev" href="/sites/gamma/?range=month"' in page
    assert 'rel="next" href="/sites/beta/?range=month"' in page


def test_globus_site_shows_unsupported_reason(client):
    create_site("old", resource="gate.example.org/jobmanager-pbs", simul=5)
    for url in ("/sites/old/", "/sites/"):
        assert "HTCondor can no longer submit to Globus" in extract_page_text(client.get(url))


@pytest.mark.parametrize("url", ["/sites/", "/sites/alpha/", "/report/"])
def test_simulated_sites_and_sandbox_are_labelled(client, settings, url):
    assert "sandbox" not in extract_page_text(client.get("/sites/"))
    add_jobs(create_site("alpha", simulated=True), done=1)
    settings.GRIDEX_SANDBOX = True
    text = extract_page_text(client.get(url))
    assert "alpha simulated" in text and "gridex sandbox" in text
