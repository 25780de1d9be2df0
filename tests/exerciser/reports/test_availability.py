import csv
from io import StringIO

import pytest
from django.core.management import call_command
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from dashboard.views.health import BAR_WIDTH, build_health_timeline
from exerciser.core.errors import GridexError
from exerciser.core.periods import DAY, HOUR, Period
from exerciser.health.states import DiagnosisCause, HealthState
from exerciser.models.health import StateChange
from exerciser.models.sites import Site
from exerciser.registry.merge import merge_sites
from exerciser.reports.availability import (
    StateInterval,
    compute_uptime,
    load_state_intervals,
    load_uptime_by_site,
)
from tests.exerciser.health.scenario import START_TIMESTAMP


def create_state_changes(site, start, *state_durations):
    """Store consecutive state intervals from `start`, given as (state, seconds) pairs."""
    changes = []
    for state, seconds in state_durations:
        changes.append(
            StateChange(site=site, state=state, cause=DiagnosisCause.NONE, since=start, until=start + seconds)
        )
        start += seconds
    StateChange.objects.bulk_create(changes)


@pytest.fixture
def site(health_scenario):
    """A site with 10 hours in March: 6 up, and 1 each of Failing, Downtime, Waiting and Unknown."""
    site = health_scenario.create_site("=alpha <b>", resource="alpha.example.org")
    state_durations = [
        (HealthState.GOOD, 6),
        (HealthState.DEGRADED, 1),
        (HealthState.FAILING, 1),
        (HealthState.DOWNTIME, 1),
        (HealthState.WAITING, 1),
    ]
    create_state_changes(
        site, START_TIMESTAMP - HOUR, *((state, hours * HOUR) for state, hours in state_durations)
    )
    health_scenario.now = START_TIMESTAMP + 7 * HOUR
    health_scenario.create_downtime(site, HOUR)
    health_scenario.now = START_TIMESTAMP + 10 * HOUR
    return site


@given(st.lists(st.sampled_from(HealthState), min_size=1, max_size=50))
def test_uptime_fractions_match_per_second_count(states):
    intervals = [
        StateInterval(state, DiagnosisCause.NONE, "", second, second + 1)
        for second, state in enumerate(states)
    ]
    uptime = compute_uptime(intervals, Period(0, len(states)))
    known_states = [state for state in states if state not in (HealthState.UNKNOWN, HealthState.WAITING)]
    scheduled_states = [state for state in known_states if state != HealthState.DOWNTIME]
    up_seconds = states.count(HealthState.GOOD) + states.count(HealthState.DEGRADED)
    assert uptime.availability == (up_seconds / len(known_states) if known_states else None)
    assert uptime.reliability == (up_seconds / len(scheduled_states) if scheduled_states else None)
    assert uptime.known_fraction == len(known_states) / len(states)
    assert [uptime.get_seconds_in_state(state) for state in HealthState] == [
        states.count(state) for state in HealthState
    ]


def test_assessment_gap_is_unknown(health_scenario):
    site = health_scenario.create_site()
    health_scenario.record_success(site)
    health_scenario.run_assessment()
    health_scenario.advance_time(100)
    health_scenario.now += 1000
    period = Period(START_TIMESTAMP, START_TIMESTAMP + DAY)
    assert load_uptime_by_site(period)[site.pk].known_seconds == 100
    health_scenario.run_assessment()
    health_scenario.advance_time(50)
    assert [(interval.state, interval.seconds) for interval in load_state_intervals(site.pk, period)] == [
        (HealthState.GOOD, 100),
        (HealthState.UNKNOWN, 1000),
        (HealthState.GOOD, 50),
    ]


def test_availability_is_consistent_across_pages_csv_and_command(site, client):
    page = client.get("/availability/").text
    assert "=alpha &lt;b&gt;" in page
    assert all(percentage in page for percentage in ("75.0%", "85.7%", "80.0%"))
    (row,) = csv.DictReader(StringIO(client.get("/availability.csv?month=2026-03").text))
    assert row["site"] == "'=alpha <b>"
    assert [float(row[key]) for key in ("availability", "reliability", "known_share")] == [6 / 8, 6 / 7, 0.8]
    assert (row["good_hours"], row["unknown_hours"]) == ("5.0", "1.0")
    page = client.get(f"{site.get_absolute_url()}?since=2026-03-01").text
    assert all(percentage in page for percentage in ("75.0%", "85.7%", "80.0%"))
    call_command("diagnose", site.slug, stdout=(output := StringIO()))
    assert "availability 77.8%, reliability 87.5%" in output.getvalue()


def test_month_boundaries_use_configured_time_zone(site, client, settings):
    settings.TIME_ZONE = "America/Chicago"
    (row,) = csv.DictReader(StringIO(client.get("/availability.csv?month=2026-02").text))
    assert (row["good_hours"], row["degraded_hours"], row["failing_hours"]) == ("6.0", "1.0", "0.0")


@pytest.mark.parametrize(
    ("month", "status"), [("2026-13", 400), ("soon", 400), ("2999-12", 200), ("1000-1", 200)]
)
def test_month_parameter_is_validated(site, client, month, status):
    response = client.get("/availability/", {"month": month})
    assert response.status_code == status
    assert ("month: " in response.text) == (status == 400)


def test_bounded_timeline_shows_short_failure(health_scenario):
    site = health_scenario.create_site()
    create_state_changes(
        site,
        START_TIMESTAMP,
        *[(HealthState.GOOD, 60), (HealthState.WAITING, 60)] * 2000,
        (HealthState.FAILING, 1),
        (HealthState.GOOD, DAY),
    )
    health_scenario.now += 10 * DAY
    segments = build_health_timeline(site, Period(START_TIMESTAMP, health_scenario.now)).segments
    assert len(segments) <= BAR_WIDTH
    assert [segment.width for segment in segments if segment.interval.state == HealthState.FAILING] == [1]


def test_merged_history_fills_only_unknown_intervals(health_scenario):
    source, target = health_scenario.create_site("source"), health_scenario.create_site("target")
    create_state_changes(source, START_TIMESTAMP, (HealthState.FAILING, 100))
    create_state_changes(target, START_TIMESTAMP + 20, (HealthState.GOOD, 30), (HealthState.UNKNOWN, 100))
    health_scenario.create_downtime(source, 10)
    merge_sites(source, target)
    assert load_uptime_by_site(Period(START_TIMESTAMP, START_TIMESTAMP + DAY))[
        target.pk
    ].seconds_by_state == {HealthState.GOOD: 30, HealthState.FAILING: 70}
    assert target.downtimes.count() == 1


def fetch_metric_samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in families
        for sample in family.samples
    }


def test_metrics_expose_only_public_health_queue_and_lag_values(health_scenario, client):
    site = health_scenario.create_site()
    health_scenario.update_site_queue(site, idle_count=2, hold_reason="/home/someone/secret")
    health_scenario.run_assessment()
    health_scenario.now += 7
    samples = fetch_metric_samples(client)
    assert samples["gridex_site_health", "Waiting", "alpha"] == 1
    assert samples["gridex_site_health", "Good", "alpha"] == 0
    assert samples["gridex_site_queued_jobs", "alpha", "idle"] == 2
    assert samples["gridex_lag_seconds", "workers"] == 7
    assert ("gridex_site_cpus_allocated", "alpha") not in samples
    assert "secret" not in client.get("/metrics").text


@pytest.mark.parametrize("url", ["/metrics", "/availability/", "/availability.csv"])
def test_query_count_is_independent_of_site_count(
    health_scenario, client, django_assert_max_num_queries, url
):
    for index in range(30):
        health_scenario.record_success(health_scenario.create_site(f"site-{index}"))
    health_scenario.run_assessment()
    with django_assert_max_num_queries(20):
        assert "site-29" in client.get(url).text


def test_diagnose_lists_errors_of_imported_site(db, tmp_path):
    (tmp_path / "log").write_text(
        "012 (001.000.000) 2025-05-01 10:00:00 Job was held.\n"
        "\tGlobus error 73: the job manager failed to open stdout\n\tCode 2 Subcode 73\n...\n"
    )
    call_command("ingest", str(tmp_path / "log"), "--site", "old")
    call_command("diagnose", Site.objects.get().name, stdout=(output := StringIO()))
    assert "old: Unknown\nNot tested" in output.getvalue()
    assert "To try: the site could not move the job's files" in output.getvalue()


@pytest.mark.parametrize(
    ("arguments", "expected_message"), [(["nowhere"], "no site"), (["--job-ad", "x"], "go together")]
)
def test_diagnose_rejects_invalid_arguments(db, arguments, expected_message):
    with pytest.raises(GridexError, match=expected_message):
        call_command("diagnose", *arguments)
