from dashboard.views.health import build_health_timeline
from exerciser.core.periods import Period
from exerciser.health.states import HealthState
from tests.exerciser.health.scenario import START_TIMESTAMP


def test_outage_reason_does_not_describe_only_first_assessment(health_scenario):
    site = health_scenario.create_site()
    health_scenario.record_failure(site, kind="outage", message="Grid resource is down")
    health_scenario.run_assessment()
    health_scenario.update_site_queue(site, down_since=health_scenario.now)
    health_scenario.advance_time(24 * 60)
    [change] = build_health_timeline(site, Period(START_TIMESTAMP, health_scenario.now)).changes
    assert (change.state, change.seconds) == (HealthState.FAILING, 24 * 60)
    assert change.evidence == "it could not be contacted, during or shortly before this time"
