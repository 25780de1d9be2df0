"""The usage pages, their downloads and the contribution report."""

import csv
import html
import io
import json
import re

import pytest
from django.core.management import call_command

from dashboard.api.usage import Usage
from dashboard.formatting import build_period_query
from exerciser.core.periods import DAY, HOUR, Period, get_current_timestamp, parse_timestamp
from exerciser.health.states import DiagnosisCause, HealthState
from exerciser.models.capacity import Project
from exerciser.models.health import StateChange
from exerciser.models.sites import Institution
from tests.dashboard.seeding import (
    UNSAFE_TEXT,
    add_sample,
    create_site,
    create_trace_site,
    extract_page_figures,
    extract_page_text,
)
from tests.exerciser.ingest.test_job_history import START, build_job, format_long

pytestmark = pytest.mark.django_db

SINCE, UNTIL = "2025-01-31T10:20:00", "2025-02-02T04:50:00"
PERIOD_QUERY = f"since={SINCE}&until={UNTIL}"
PAGE_URLS = [
    "/usage/",
    "/institutions/",
    "/institutions/north/",
    "/institutions/north/report/",
    "/projects/",
    "/projects/physics/",
    "/sites/alpha/report/",
]
DATA_URLS = ["/usage/hours.csv", "/projects/physics/charts/cpus.csv", "/api/v1/usage"]


@pytest.fixture
def sites():
    """In the period of 42.5 hours, North contributes 6 CPUs for 255 CPU-hours, and South 2 CPUs."""
    start = parse_timestamp(SINCE, "")
    sites = []
    for name, institution, projects in (
        ("alpha", "North", ("Physics", "Biology")),
        ("beta", "North", ("Physics",)),
        ("gamma", "South", ("Biology",)),
    ):
        sites.append(create_site(name, institution=institution))
        add_sample(sites[-1], start - 2 * DAY, projects[:1], interval=DAY)
        add_sample(sites[-1], start, projects, interval=DAY)
    Project.objects.filter(name="Physics").update(organization="Lab", field_of_science="Cosmology")
    return sites


def run_usage_command(*arguments):
    output = io.StringIO()
    call_command("usage", *arguments, stdout=output)
    return output.getvalue()


def find_link(response, text):
    return html.unescape(re.search(rf'href="([^"]*)"[^>]*>{text}</a>', response.text)[1])


def test_page_csv_command_api_and_report_agree(client, sites):
    arguments = ("--by=project,month", "--institution=North", f"--since={SINCE}", f"--until={UNTIL}")
    data = client.get(f"/api/v1/usage?by=project,month&institution=north&{PERIOD_QUERY}").json()
    assert Usage.model_validate(data).totals.cpu_hours_contributed == pytest.approx(255)
    assert json.loads(run_usage_command(*arguments, "--format=json")) == data
    page = client.get(f"/institutions/north/?by=project,month&{PERIOD_QUERY}")
    download = client.get(find_link(page, "Download CSV")).text
    assert download.splitlines() == run_usage_command(*arguments, "--format=csv").splitlines()
    expected = [(row["project"], row["month"], row["cpu_hours_contributed"]) for row in data["rows"]]
    assert len(expected) == 4
    assert expected == [
        (row["project"], row["month"], float(row["cpu_hours_contributed"]))
        for row in csv.DictReader(io.StringIO(download))
    ]
    for text in (extract_page_text(page), " ".join(run_usage_command(*arguments).split())):
        assert all(f"{project} {month} {hours:.2f}" in text for project, month, hours in expected)
        assert "Total 255.00" in text
    report = extract_page_text(client.get(find_link(page, "Contribution report")))
    for text in (
        "CPU-hours contributed 255.00",
        "January 2025 82.00",
        "February 2025 173.00",
        "Physics 170.00",
    ):
        assert text in report


def test_report_has_availability_coverage_and_cluster_share(client, sites):
    since, until = parse_timestamp(SINCE, ""), parse_timestamp(UNTIL, "")
    Institution.objects.update(cluster_cpus=60)
    untested_site = create_site("without samples", institution="North")
    for site, state in ((sites[0], HealthState.GOOD), (untested_site, HealthState.FAILING)):
        StateChange.objects.create(
            site=site, state=state, cause=DiagnosisCause.NONE, since=since, until=until
        )
    text = extract_page_text(client.get(f"/institutions/north/report/?{PERIOD_QUERY}"))
    assert "Availability 50.0% known for 66.7% of the period Period measured 66.7%" in text
    assert "Projects served 2 Organizations served 1 Fields of science served 1" in text
    assert "Share of the cluster 10.0% of 60 CPUs" in text
    text = extract_page_text(client.get(f"/sites/alpha/report/?{PERIOD_QUERY}"))
    assert "Availability 100.0%" in text and "Share of the cluster 6.7%" in text


def test_overview_has_changes_chart_and_links(client, sites):
    page = client.get(f"/usage/?{PERIOD_QUERY}")
    text = extract_page_text(page)
    assert "Change +33.3% from the previous period" in text
    assert "alpha 170.00 50.0% +100.0%" in text and "gamma 85.00 25.0% +0.0%" in text
    allocated, contributed = extract_page_figures(page)["figures"]["cpus"]["lines"]
    assert (set(allocated["values"]), set(contributed["values"])) == ({24}, {8})
    for name, expected in (("alpha", 170), ("South", 85), ("Physics", 170), ("Cosmology", 170)):
        assert f"CPU-hours contributed {expected}.00" in extract_page_text(client.get(find_link(page, name)))


def test_site_page_totals_hours_by_organization_and_field(client, sites):
    page = client.get(f"/sites/alpha/?{PERIOD_QUERY}")
    text = extract_page_text(page)
    assert find_link(page, "Physics").startswith("/projects/physics/?since=")
    assert "Lab 85.00 50.0%" in text and "Cosmology 85.00 50.0%" in text


def test_trace_category_defaults_to_its_period_and_has_its_acknowledgement(client):
    create_trace_site()
    page = client.get("/usage/?category=Old+Grid")
    assert "Thanks to the Old Grid team" in page.text
    assert "CPU-hours contributed 20.00" in extract_page_text(client.get(find_link(page, "Atlas")))


def test_simulated_hours_are_labelled_or_excluded(client):
    add_sample(create_site("alpha", institution="North", simulated=True), get_current_timestamp() - HOUR)
    for url in PAGE_URLS:
        assert "Simulated data." in extract_page_text(client.get(url))
    assert "alpha (simulated)" in run_usage_command()
    add_sample(create_site("beta"))
    text = extract_page_text(client.get("/usage/"))
    assert "Left out: 1 simulated site." in text and "alpha" not in text


def test_names_are_escaped(client, sites):
    Institution.objects.filter(name="North").update(name=UNSAFE_TEXT)
    Project.objects.filter(name="Physics").update(
        name=UNSAFE_TEXT, organization=UNSAFE_TEXT, field_of_science=UNSAFE_TEXT
    )
    for url in (*PAGE_URLS, "/sites/alpha/"):
        page = client.get(f"{url}?{PERIOD_QUERY}").text
        assert "&lt;b&gt;" in page and "<b>" not in page
    assert "'=1+1" in client.get(f"/usage/hours.csv?by=project&{PERIOD_QUERY}").text


@pytest.mark.parametrize(
    "query", ["since=0001-01-01&until=9999-12-31&by=day", "since=2090-01-01&until=2090-01-02", "since=1s"]
)
def test_extreme_or_empty_period_returns_200(client, sites, query):
    for url in (*PAGE_URLS, *DATA_URLS):
        assert client.get(f"{url}?{query}").status_code == 200


@pytest.mark.parametrize(
    ("query", "status"), [("by=user", 400), ("since=soon", 400), ("site=none", 404), ("field=%00x", 404)]
)
def test_invalid_parameter_is_named(client, query, status):
    for url in ("/usage/", "/usage/hours.csv", "/api/v1/usage"):
        assert client.get(f"{url}?{query}").status_code == status
    assert client.get(f"/api/v1/usage?{query}").json()["detail"].startswith(query.partition("=")[0])


def test_hours_from_job_history_are_stated_and_not_compared_with_allocated(client, tmp_path):
    add_sample(create_site("alpha", institution="North"), START)
    (tmp_path / "history").write_text(format_long([build_job(seconds=5 * HOUR, site="alpha", RequestCpus=2)]))
    call_command("ingest", tmp_path / "history")
    query = f"?{build_period_query(Period(START, START + 10 * HOUR))}"
    page, report = (
        extract_page_text(client.get(url + query)) for url in ("/usage/", "/institutions/north/report/")
    )
    for text in (page, report):
        assert "CPU-hours contributed 10.00" in text and "4.00 of the CPU-hours come from job history" in text
    assert "CPU-hours allocated 24.00 25% used" in page
    assert "Period measured 30.0% and 20.0% from job history" in report


@pytest.mark.parametrize("path", ["/usage/", "/projects/physics/"])
def test_chart_marks_points_with_a_gap_at_one_site_as_partial(client, path):
    start = parse_timestamp("2025-03-03", "")
    for name, hours in (("alpha", range(4)), ("beta", (0, 2)), ("late", (3,))):
        site = create_site(name)
        for hour in hours:
            add_sample(site, start + hour * HOUR, interval=HOUR // 3)
    query = "?since=2025-03-03T00:00&until=2025-03-03T04:00"
    figures = extract_page_figures(client.get(path + query))["figures"]
    line = figures["cpus"]["lines"][-1]
    assert (line["label"], line["values"]) == ("Partial: sites not measured", ([None] * 4 + [1] * 4) * 2)
    assert "gpus" not in figures
    assert "Partial" in client.get(f"{path}charts/cpus.csv{query}").text
    assert "Partial" not in client.get(f"{path}charts/cpus.csv{query}&site=alpha").text
