import pytest

from exerciser import heartbeats
from exerciser.core.periods import DAY
from exerciser.health.system_errors import load_system_errors
from exerciser.heartbeats import SAMPLER, STARTED, WORKERS, get_loop_heartbeat_name, record_heartbeat
from exerciser.models.access_points import AccessPoint
from exerciser.models.pools import Pool


def list_failed_components():
    return [error.component for error in load_system_errors()]


def test_unused_components_report_no_error(health_scenario):
    health_scenario.create_site(simul=0)
    record_heartbeat(STARTED)
    record_heartbeat(get_loop_heartbeat_name("default"), "no HTCondor here")
    health_scenario.now += DAY
    assert list_failed_components() == []


def test_errors_are_suppressed_during_startup_grace_period(health_scenario):
    health_scenario.create_site()
    health_scenario.run_assessment()
    health_scenario.now += DAY
    record_heartbeat(STARTED)
    assert list_failed_components() == []
    health_scenario.now += heartbeats.STARTUP_GRACE_SECONDS + 1
    assert list_failed_components() == [WORKERS]


def test_workers_that_never_ran_are_reported(health_scenario):
    health_scenario.create_site()
    record_heartbeat(STARTED)
    health_scenario.now += 120
    assert list_failed_components() == [WORKERS]


def test_stale_sampler_is_reported_until_next_heartbeat(health_scenario):
    Pool.objects.create(name="pool", collector="127.0.0.1:9")
    record_heartbeat(SAMPLER)
    health_scenario.advance_time(120)
    assert list_failed_components() == [SAMPLER]
    record_heartbeat(SAMPLER)
    assert list_failed_components() == []


def test_schedd_error_is_reported_after_grace_period(health_scenario):
    health_scenario.create_site()
    health_scenario.run_assessment()
    record_heartbeat(get_loop_heartbeat_name("default"), "cannot read /var/lib/condor/address")
    assert list_failed_components() == []
    health_scenario.now += 20
    record_heartbeat(get_loop_heartbeat_name("default"), "cannot read /var/lib/condor/address")
    (error,) = load_system_errors()
    assert error.message == "The schedd of the access point default does not answer."


def test_access_point_timeout_starts_at_site_assignment(health_scenario):
    record_heartbeat(STARTED)
    health_scenario.advance_time(DAY)
    health_scenario.create_site(access_point=AccessPoint.objects.create(name="east"))
    assert list_failed_components() == []
    health_scenario.run_assessment()
    assert list_failed_components() == []
    health_scenario.advance_time(120)
    assert list_failed_components() == [get_loop_heartbeat_name("east")]


@pytest.mark.parametrize(
    ("field", "component"), [("credential_error", "credential"), ("submit_error", "submission")]
)
def test_error_shared_by_sites_is_reported_once_until_resolved(health_scenario, field, component):
    sites = [health_scenario.create_site(name) for name in "abc"]
    health_scenario.update_site_queue(*sites, **{field: "broken"})
    health_scenario.run_assessment()
    assert list_failed_components() == [component]
    health_scenario.update_site_queue(*sites, **{field: ""})
    health_scenario.run_assessment()
    assert list_failed_components() == []


@pytest.mark.parametrize("url", ["/sites/", "/sites/alpha/", "/report/", "/availability/"])
def test_page_shows_stopped_workers(health_scenario, client, url):
    health_scenario.create_site()
    health_scenario.run_assessment()
    assert "The workers have stopped" not in client.get(url).text
    health_scenario.now += 120
    assert "The workers have stopped" in client.get(url).text
