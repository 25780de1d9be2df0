import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dashboard.charts.sparkline import render_sparkline
from exerciser.core.periods import DAY, get_current_timestamp
from tests.dashboard.seeding import add_jobs, add_sample, create_site, extract_page_text


@pytest.fixture
def sample_sites(db):
    add_sample(create_site("alpha", "Campus", institution="North College"), projects=["a"])
    add_sample(create_site("Beta", institution="South College"), projects=["a", "b", "c"])
    add_sample(create_site("stale", "Campus"), get_current_timestamp() - DAY)
    add_jobs(create_site("busy"), done=1200, failed=3)
    create_site("gone", archived=True)


def get_listed_slugs(client, query=""):
    return re.findall(r'<th scope="row"><a href="/sites/([^/]+)/"', client.get(f"/sites/?{query}").text)


@pytest.mark.parametrize(
    ("query", "expected_slugs"),
    [
        ("", ["beta", "busy", "alpha", "stale"]),
        ("sort=name", ["alpha", "beta", "busy", "stale"]),
        ("sort=-contributed", ["beta", "alpha", "busy", "stale"]),
        ("sort=contributed", ["alpha", "beta", "busy", "stale"]),
        ("sort=-errors", ["busy", "alpha", "beta", "stale"]),
        ("q=college+NORTH", ["alpha"]),
        ("category=campus", ["alpha", "stale"]),
        ("category=Default", ["beta", "busy"]),
        ("health=Good", []),
        ("archived=yes", ["gone"]),
    ],
)
def test_query_parameters_filter_and_sort_rows(client, sample_sites, query, expected_slugs):
    assert get_listed_slugs(client, query) == expected_slugs


def test_totals_exclude_stale_samples(client, sample_sites):
    text = extract_page_text(client.get("/sites/"))
    assert "Sites 4 CPUs allocated now 16 CPUs contributed now 8 50% used Running EPs 2" in text
    assert "Done in 24 hours 1,200 Errors in 24 hours 3" in text


@pytest.mark.parametrize(("query", "site_count"), [("q=alpha", 1), ("category=Campus", 2)])
def test_totals_and_badges_follow_filters(client, sample_sites, query, site_count):
    text = extract_page_text(client.get(f"/sites/?{query}"))
    assert f"Matching sites {site_count} CPUs allocated now 8 CPUs contributed now 2 25% used" in text
    assert "Done in 24 hours 0 " in text and f"Unknown {site_count} " in text


def test_health_filter_keeps_badges_of_other_states(client, sample_sites):
    text = extract_page_text(client.get("/sites/?health=Good"))
    assert "Matching sites 0 " in text and "Good 0 Unknown 4 No site fits" in text


def test_site_without_trend_shows_last_sample_date(client, db):
    add_sample(create_site("old"), 1700049600)
    assert "Last sample 2023-11-15" in extract_page_text(client.get("/sites/"))


def test_empty_list_shows_add_command(client, db):
    assert "gridex sites add" in extract_page_text(client.get("/sites/"))


@given(st.lists(st.none() | st.floats(1, 1e6), min_size=1, max_size=28))
def test_sparkline_splits_at_each_gap(values):
    segments = "".join(" " if value is None else "x" for value in values).split()
    paths = re.findall(r' d="([^"]*)"', render_sparkline(values, values))
    for path in paths:
        assert [run.count("h1") for run in path.split("M")[1:]] == [len(segment) for segment in segments]
    assert len(paths) == (2 if segments else 0)
