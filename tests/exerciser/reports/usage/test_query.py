"""The usage query, checked against the site page's totals and against known amounts."""

import random
from collections import Counter
from itertools import combinations

import pytest
import time_machine
from django.core.management import call_command

from exerciser.capacity.maintenance import prune_expired_rows
from exerciser.capacity.queries.site import get_site_capacity
from exerciser.core.errors import GridexError
from exerciser.core.metric_definitions import HOUR_METRICS
from exerciser.core.periods import DAY, HOUR, Period, get_current_timestamp, parse_timestamp
from exerciser.models.capacity import Project, ProjectDailyUsage
from exerciser.models.ingests import Ingest
from exerciser.models.sites import Site
from exerciser.reports.usage.query import UsageQuery
from exerciser.reports.usage.scope import KEYS, PROJECT_KEYS, UsageScope, parse_keys
from exerciser.simulation.generator import simulate_sites
from tests.dashboard.seeding import TRACE_PERIOD, add_sample, create_site, create_trace_site
from tests.exerciser.capacity.support import START_TIMESTAMP
from tests.exerciser.ingest.test_job_history import START, build_job, format_long

pytestmark = pytest.mark.django_db

FIRST_DAY = Period(START_TIMESTAMP, START_TIMESTAMP + DAY)
SITE_PAGE_TOTALS = (
    "cpu_hours_allocated",
    "cpu_hours_contributed",
    "memory_gb_hours_allocated",
    "cpu_hours_consumed",
    "gpu_hours_contributed",
    "cpu_hours_from_history",
)
GROUPINGS = [*combinations(KEYS, 1), *combinations(KEYS, 2), KEYS]


def query_usage(period=FIRST_DAY, **filters):
    return UsageQuery(UsageScope(filters), period)


def get_hours_by_key(query, key, name="cpu_hours_contributed"):
    return {row[key]: row[name] for row in query.group_by(key)}


def sum_column(rows, name):
    return sum(row[name] or 0 for row in rows)


@pytest.mark.parametrize("zone", ["America/Chicago", "Asia/Kolkata"])
def test_every_grouping_equals_the_sum_of_the_site_pages(settings, tmp_path, zone):
    """The data has a change of month and of DST, pruned and retained samples, dumps and job history."""
    settings.TIME_ZONE, settings.GRIDEX_SANDBOX = zone, True
    now, generator = parse_timestamp("2025-03-17T15:07:11", ""), random.Random(zone)
    with time_machine.travel(now, tick=False):
        sites = [*simulate_sites(3, 19), create_site("alpha", "Campus", "Example University")]
        for site in sites[2:]:
            for timestamp in sorted(generator.sample(range(now - 19 * DAY, now), 4)):
                add_sample(site, timestamp, projects=("Physics", "Unknown"), gpus=1, interval=5 * HOUR)
        jobs = [
            build_job(
                number,
                generator.randrange(now - 20 * DAY, now - DAY) - START,
                20_000,
                site.name,
                ProjectName="Physics",
            )
            for number, site in enumerate(sites[2:] * 10)
        ]
        (tmp_path / "history").write_text(format_long(jobs))
        call_command("ingest", tmp_path / "history")
        prune_expired_rows(now)
        periods = [
            Period(now - 30 * DAY, now + DAY),
            Period(now - HOUR, now + 1),
            Period(now - 4000, now - 3900),
        ]
        periods += [Period(*sorted(generator.sample(range(now - 19 * DAY, now), 2))) for _ in range(6)]
        for period in periods:
            query = query_usage(period)
            pages = [get_site_capacity(site.pk, query.period) for site in sites]
            assert query.totals["cpu_hours_contributed"] > 0
            for name in SITE_PAGE_TOTALS:
                assert (query.totals[name] or 0) == pytest.approx(
                    sum_column([page["totals"] for page in pages], name)
                )
            expected_projects = Counter()
            for page in pages:
                expected_projects.update(
                    {row["name"]: row["cpu_hours"] for row in page["projects"] if not row["is_test_jobs"]}
                )
            assert get_hours_by_key(query, "project") == pytest.approx(expected_projects)
            for keys in GROUPINGS:
                rows = query.group_by(*keys)
                assert len({tuple(map(row.get, keys)) for row in rows}) == len(rows)
                for name in HOUR_METRICS:
                    if name.endswith(("allocated", "stranded")) and set(keys) & set(PROJECT_KEYS):
                        assert all(row[name] is None for row in rows)
                    else:
                        expected = pytest.approx(query.totals[name] or 0, rel=1e-6)
                        assert sum_column(rows, name) == expected, (period, keys, name)
            project, expected = expected_projects.most_common(1)[0]
            for chart_query, expected_hours in (
                (query, query.totals["cpu_hours_contributed"]),
                (query_usage(period, project=[project]), expected),
            ):
                assert chart_query.totals["cpu_hours_contributed"] == pytest.approx(expected_hours)
                edges, _, means = chart_query.compute_mean_series()
                assert len(edges) == len(means["cpus_contributed"]) + 1


def test_period_that_cuts_a_day_is_exact():
    add_sample(create_site("alpha"), START_TIMESTAMP - HOUR, interval=DAY)
    query = query_usage(Period(START_TIMESTAMP - 100, START_TIMESTAMP + DAY + 1000))
    expected = {"2025-03-02": 2 * 100 / HOUR, "2025-03-03": 48, "2025-03-04": 2 * 1000 / HOUR}
    assert get_hours_by_key(query, "day") == pytest.approx(expected)
    edges, _, means = query.compute_mean_series()
    assert edges[1] - edges[0] == 900 and means["cpus_allocated"] == pytest.approx(8)


def test_long_period_follows_an_ingest_and_its_undo():
    """The period contains whole spans of ProjectSpanUsage."""
    site, period = create_site("alpha"), Period(START_TIMESTAMP - 40 * DAY, START_TIMESTAMP + 40 * DAY)
    for day in (0, 2):
        add_sample(site, START_TIMESTAMP + day * DAY)
    assert get_hours_by_key(query_usage(period), "project") == {"Physics": 12}
    call_command("ingests", "undo", Ingest.objects.first().pk)
    assert get_hours_by_key(query_usage(period), "project") == {"Physics": 6}


def test_filters_select_any_value_of_every_key():
    for name, institution in (("alpha", "North"), ("beta", "North"), ("gamma", "")):
        add_sample(create_site(name, institution=institution), START_TIMESTAMP, projects=("A", "B", "C"))
    Project.objects.filter(name="A").update(organization="Lab", field_of_science="Physics")
    Project.objects.filter(name="B").update(organization="LAB")
    assert get_hours_by_key(query_usage(), "organization") == {"Lab": 36, "Unknown": 18}
    assert get_hours_by_key(query_usage(), "institution") == {"North": 36, "Unknown": 18}
    query = query_usage(site=["alpha", "gamma"], institution=["north"], organization=["lab"])
    assert get_hours_by_key(query, "site") == {"alpha": 12}
    assert query.totals["cpu_hours_allocated"] is None
    assert get_hours_by_key(query_usage(field=["Unknown"], category=["default"]), "project") == {
        "B": 18,
        "C": 18,
    }


def test_hours_without_a_project_count_as_unknown():
    add_sample(create_site("alpha"), START_TIMESTAMP)
    ProjectDailyUsage.objects.update(memory_contributed_sum=None)
    name = "memory_gb_hours_contributed"
    assert get_hours_by_key(query_usage(), "project", name) == {"Physics": None, "Unknown": 12}
    assert query_usage(project=["Unknown"]).totals[name] == 12


def test_trace_counts_only_if_its_site_or_category_is_requested():
    create_trace_site()
    assert query_usage(TRACE_PERIOD).group_by("site") == []
    for filters in ({"site": ["Orsay"]}, {"category": ["Old Grid"]}):
        assert get_hours_by_key(query_usage(TRACE_PERIOD, **filters), "project") == {"Atlas": 20}


def test_simulated_hours_are_excluded_from_real_totals_unless_named():
    add_sample(create_site("simulated", simulated=True), START_TIMESTAMP)
    assert query_usage().totals["simulated"]
    add_sample(create_site("real"), START_TIMESTAMP)
    query = query_usage()
    assert get_hours_by_key(query, "site", "simulated") == {"real": False}
    assert query.scope.excluded_simulated_count == 1
    query = query_usage(site=Site.objects.values_list("name", flat=True))
    assert get_hours_by_key(query, "site", "simulated") == {"real": False, "simulated": True}
    assert get_hours_by_key(query, "project", "simulated") == {"Physics": True}


def test_previous_period_needs_data_from_its_start():
    now = get_current_timestamp()
    add_sample(create_site("alpha"), now - 3 * HOUR)
    assert query_usage(Period(now - HOUR, now)).previous.period == Period(now - 2 * HOUR, now - HOUR)
    assert query_usage(Period(now - 2 * HOUR, now)).previous is None


def test_row_limit_is_enforced(monkeypatch):
    add_sample(create_site("alpha"), START_TIMESTAMP, projects=("A", "B"))
    monkeypatch.setattr("exerciser.capacity.queries.hours.MAX_ROWS", 1)
    with pytest.raises(GridexError, match="by: the result has over 1 rows"):
        query_usage().group_by("project")


def test_keys_ignore_case_spaces_and_repeats():
    assert parse_keys("Project, month,project") == ("project", "month")
