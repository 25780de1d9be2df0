import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from exerciser import heartbeats
from exerciser.core.periods import DAY, HOUR
from exerciser.health.assessment import assess_site_health
from exerciser.health.current import load_current_health
from exerciser.health.states import DiagnosisCause, HealthState
from exerciser.models.alerts import AlertTarget
from exerciser.models.health import SiteHealth, StateChange
from exerciser.models.matching import MatchResult, MatchStatus
from exerciser.models.sites import Site
from exerciser.sites.downtimes import load_active_downtimes


def assess_state_and_cause(scenario, site):
    health = scenario.assess_health(site)
    return health.state, health.diagnosis.cause


@pytest.mark.parametrize(
    ("kind", "message", "cause"),
    [
        ("exit", "Job exited with code 3", DiagnosisCause.JOBS_FAIL),
        ("hold", "HTCondor-CE held job due to no matching routes", DiagnosisCause.HELD),
        (
            "hold",
            "Error connecting to schedd <host>: AUTHENTICATE:1003:Failed",
            DiagnosisCause.AUTHENTICATION,
        ),
    ],
)
def test_most_frequent_error_determines_diagnosis(health_scenario, kind, message, cause):
    site = health_scenario.create_site()
    health_scenario.record_failure(site, 3, kind, message)
    health_scenario.record_failure(site, 1, "error", "Something rarer")
    diagnosis = health_scenario.assess_health(site).diagnosis
    assert diagnosis.cause == cause
    assert f"“{message}” was 3 of its 4 problems, and no recent test job succeeded; " in diagnosis.summary
    assert diagnosis.remedy


def test_unknown_error_is_quoted_without_remedy(health_scenario):
    site = health_scenario.create_site()
    health_scenario.record_failure(site, 1, "hold", "The moon is full")
    assert health_scenario.assess_health(site).diagnosis.summary == (
        "Jobs are held: “The moon is full” came up once, and no recent test job succeeded."
    )


def test_recent_errors_outrank_older_errors(health_scenario):
    site = health_scenario.create_site()
    health_scenario.record_failure(site, 50)
    health_scenario.record_failure(site, 6, "hold", "The moon is full")
    assert (
        "“The moon is full” was 6 of its 56 problems" in health_scenario.assess_health(site).diagnosis.summary
    )


def test_remedy_shows_recovery_progress(health_scenario):
    site = health_scenario.create_site()
    health_scenario.record_failure(site, 10)
    health_scenario.record_success(site, 2)
    assert health_scenario.assess_health(site).diagnosis.remedy.endswith("it has 2 so far")


def test_running_job_overrides_no_match_result(health_scenario):
    site = health_scenario.create_site(resource="pool ALPHA")
    MatchResult.objects.create(site=site, time=health_scenario.now, status=MatchStatus.NO_MATCH, analysis={})
    health_scenario.update_site_queue(site, idle_count=1, running_count=1)
    assert health_scenario.assess_health(site).state == HealthState.WAITING


@pytest.mark.parametrize(
    ("method_name", "state"), [("record_success", HealthState.GOOD), ("record_failure", HealthState.FAILING)]
)
def test_downtime_preserves_earlier_results(health_scenario, method_name, state):
    site = health_scenario.create_site()
    getattr(health_scenario, method_name)(site)
    health_scenario.advance_time(10)
    health_scenario.create_downtime(site, 60)
    assert load_current_health([site])[site.pk].state == HealthState.DOWNTIME
    health_scenario.run_assessment()
    health_scenario.advance_time(60)
    assert health_scenario.assess_health(site).state == state


def test_unknown_hold_message_uses_remedy_of_hold_code(health_scenario):
    site = health_scenario.create_site()
    health_scenario.record_failure(site, 1, "hold", "Too big for us", hold_code=34)
    assert "memory or disk" in health_scenario.assess_health(site).diagnosis.remedy


def test_down_site_is_unreachable_despite_recent_successes(health_scenario):
    site = health_scenario.create_site()
    health_scenario.record_success(site, 20)
    health_scenario.update_site_queue(site, idle_count=2, down_since=health_scenario.now - 300)
    assert assess_state_and_cause(health_scenario, site) == (HealthState.FAILING, DiagnosisCause.UNREACHABLE)
    assert "for 5 minutes" in health_scenario.assess_health(site).diagnosis.evidence


@pytest.mark.parametrize(
    ("match_status", "expected", "expected_after_one_day"),
    [
        (MatchStatus.NO_MATCH, (HealthState.FAILING, DiagnosisCause.NO_MATCH), HealthState.FAILING),
        (MatchStatus.NO_EPS, (HealthState.WAITING, DiagnosisCause.NO_EPS), HealthState.FAILING),
        (MatchStatus.FULL, (HealthState.WAITING, DiagnosisCause.QUEUED), HealthState.WAITING),
    ],
)
def test_match_result_determines_pool_site_health(
    health_scenario, match_status, expected, expected_after_one_day
):
    site = health_scenario.create_site(resource="pool ALPHA")
    health_scenario.update_site_queue(site, idle_count=2)
    MatchResult.objects.create(
        site=site, time=health_scenario.now, status=match_status, evidence="seen", remedy="try", analysis={}
    )
    assert assess_state_and_cause(health_scenario, site) == expected
    assert health_scenario.assess_health(site).diagnosis.summary.endswith("seen; try.")
    SiteHealth.objects.update(wait_seconds=DAY)
    assert health_scenario.assess_health(site).state == expected_after_one_day


def test_queued_cause_requires_received_job(health_scenario):
    site = health_scenario.create_site()
    health_scenario.update_site_queue(site, idle_count=1, oldest_idle_at=health_scenario.now)
    assert assess_state_and_cause(health_scenario, site) == (HealthState.WAITING, DiagnosisCause.NO_RESULTS)
    health_scenario.create_job(site, received=health_scenario.now)
    assert assess_state_and_cause(health_scenario, site) == (HealthState.WAITING, DiagnosisCause.QUEUED)


@pytest.mark.parametrize(("busy_cpus", "state"), [(98, HealthState.WAITING), (50, HealthState.FAILING)])
def test_showq_saturation_prevents_wait_timeout(health_scenario, tmp_path, busy_cpus, state):
    site = health_scenario.create_site()
    health_scenario.update_site_queue(site, idle_count=1)
    health_scenario.create_job(site, received=health_scenario.now)
    health_scenario.run_assessment()
    (tmp_path / "showq").write_text(
        "ACTIVE JOBS--------------------\nJOBNAME USERNAME STATE PROC REMAINING STARTTIME\n\n"
        f"     0 Active Jobs      {busy_cpus} of  100 Processors Active ({busy_cpus}.00%)\n"
    )
    call_command("ingest", str(tmp_path / "showq"), "--site", site.name)
    SiteHealth.objects.update(wait_seconds=DAY)
    health_scenario.advance_time(10)
    assert health_scenario.assess_health(site).state == state
    assert ("98 of the 100 CPUs" in health_scenario.assess_health(site).diagnosis.summary) == (
        state == HealthState.WAITING
    )


def test_imported_errors_are_ignored(health_scenario):
    site = health_scenario.create_site()
    health_scenario.record_success(site)
    health_scenario.record_failure(site, 5, source=7)
    assert health_scenario.assess_health(site).state == HealthState.GOOD


@pytest.mark.parametrize(("duration", "state"), [(600, HealthState.WAITING), (HOUR, HealthState.FAILING)])
def test_window_is_max_of_one_hour_and_three_durations(health_scenario, duration, state):
    site = health_scenario.create_site(duration=duration)
    health_scenario.update_site_queue(site, idle_count=1)
    health_scenario.record_failure(site)
    health_scenario.advance_time(2 * HOUR)
    assert health_scenario.assess_health(site).state == state


def test_three_successes_reset_window(health_scenario):
    site = health_scenario.create_site()
    health_scenario.record_failure(site, 10)
    assert health_scenario.assess_health(site).state == HealthState.FAILING
    health_scenario.record_success(site, 3)
    assert health_scenario.assess_health(site).state == HealthState.GOOD
    health_scenario.record_failure(site)
    assert health_scenario.assess_health(site).state == HealthState.DEGRADED


def test_each_state_change_is_stored_once(health_scenario):
    site = health_scenario.create_site()
    for record_result in (
        health_scenario.record_success,
        health_scenario.record_success,
        lambda site: health_scenario.record_failure(site, 3, "hold", "No"),
        health_scenario.record_failure,
    ):
        record_result(site)
        health_scenario.run_assessment()
    good, failing = StateChange.objects.order_by("since")
    assert (good.state, good.until) == (HealthState.GOOD, failing.since)
    assert (failing.state, failing.cause, failing.until) == (HealthState.FAILING, DiagnosisCause.HELD, None)


def test_problems_during_downtime_are_excluded(health_scenario):
    site = health_scenario.create_site()
    health_scenario.create_downtime(site, 600, "New switches")
    health_scenario.record_failure(site, 4)
    assert set(load_active_downtimes(health_scenario.now)) == {site.pk}
    assert assess_state_and_cause(health_scenario, site) == (HealthState.DOWNTIME, DiagnosisCause.DOWNTIME)
    assert "New switches" in health_scenario.assess_health(site).diagnosis.summary
    health_scenario.advance_time(600)
    assert set(load_active_downtimes(health_scenario.now)) == set()
    health_scenario.record_success(site)
    assert health_scenario.assess_health(site).state == HealthState.GOOD


@pytest.mark.parametrize(
    ("fields", "expected_text"),
    [
        ({"simul": 0}, "Simul is 0"),
        ({"paused": True}, "paused"),
        ({"resource": "old.example.org/jobmanager-pbs"}, "enter its host name"),
    ],
)
def test_untested_site_is_immediately_unknown(health_scenario, fields, expected_text):
    site = health_scenario.create_site()
    health_scenario.record_success(site)
    health_scenario.run_assessment()
    Site.objects.update(**fields)
    health = load_current_health(Site.objects.all())[site.pk]
    assert health.state == HealthState.UNKNOWN
    assert expected_text in health.diagnosis.summary


@pytest.mark.parametrize("field", ["credential_error", "submit_error"])
def test_system_error_makes_site_unknown_without_exposing_path(health_scenario, field):
    site = health_scenario.create_site()
    health_scenario.record_failure(site)
    health_scenario.update_site_queue(site, **{field: "/etc/secret/token is missing"})
    assert assess_state_and_cause(health_scenario, site) == (HealthState.UNKNOWN, DiagnosisCause.SYSTEM_ERROR)
    assert "secret" not in health_scenario.assess_health(site).diagnosis.summary


def test_schedd_error_makes_sites_unknown(health_scenario):
    site = health_scenario.create_site()
    health_scenario.record_success(site)
    for _ in range(2):
        heartbeats.record_heartbeat(heartbeats.get_loop_heartbeat_name("default"), "no answer")
        health_scenario.now += 15
        assess_site_health()
    assert load_current_health([site])[site.pk].diagnosis.cause == DiagnosisCause.SYSTEM_ERROR


def test_stored_state_is_ignored_when_workers_stop(health_scenario):
    site = health_scenario.create_site()
    health_scenario.record_success(site)
    health_scenario.run_assessment()
    health_scenario.now += 120
    health = load_current_health([site])[site.pk]
    assert (health.state, health.diagnosis.cause) == (HealthState.UNKNOWN, DiagnosisCause.SYSTEM_ERROR)


def test_query_count_is_independent_of_site_count(health_scenario):
    def count_assessment_queries(names):
        for name in names:
            health_scenario.record_failure(health_scenario.create_site(f"bad-{name}"))
            health_scenario.update_site_queue(health_scenario.create_site(f"waiting-{name}"), idle_count=1)
        health_scenario.now += 1000
        heartbeats.record_heartbeat(heartbeats.WORKERS)
        with CaptureQueriesContext(connection) as captured:
            health_scenario.run_assessment()
            load_current_health(Site.objects.all())
        return len(captured)

    AlertTarget.objects.create(name="all", address="json://127.0.0.1:9")
    count_assessment_queries("a")
    assert count_assessment_queries("b") == count_assessment_queries(range(30))
