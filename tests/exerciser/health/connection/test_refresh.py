"""When checks run and what they change. A stub replaces the inspection, so no host is contacted."""

from unittest import mock

import pytest

from exerciser.condor.endpoint_inspection import ConnectionFailure, Observation
from exerciser.core.periods import DAY, HOUR
from exerciser.health.alerts.rules import queue_certificate_alerts
from exerciser.health.connection.refresh import ROUTINE_CHECK_INTERVAL, refresh_connection_checks
from exerciser.jobs.live.recorder import record_outages
from exerciser.models.alerts import Alert, AlertTarget
from exerciser.models.connections import ConnectionCheck
from exerciser.sites.installation import get_default_access_point
from tests.exerciser.submission.driver import get_site_report

PASSED = Observation("authorization", "")
CLOSED_PORT = Observation("TCP", ConnectionFailure.FAILED, "Connection refused")
NO_NETWORK = Observation("TCP", ConnectionFailure.NO_NETWORK)


def run_checks(observation=PASSED):
    """Return the hosts that were inspected."""
    with mock.patch("exerciser.health.connection.refresh.inspect_endpoint", return_value=observation) as stub:
        refresh_connection_checks(get_default_access_point())
    return [call.args[0].host for call in stub.call_args_list]


def record_outage(scenario, site):
    scenario.now += 1
    scenario.update_site_queue(site, down_since=scenario.now)
    record_outages({site.pk: 0}, scenario.now)
    scenario.now += 1


def test_only_tested_endpoints_are_contacted(health_scenario):
    health_scenario.create_site("tested")
    health_scenario.create_site("paused", paused=True)
    health_scenario.create_site("listed", simul=0)
    health_scenario.create_site("batch", resource="batch slurm me@login.example.org")
    health_scenario.create_downtime(health_scenario.create_site("closed"), HOUR)
    assert run_checks() == ["tested.example.org"]


def test_check_repeats_routinely_and_after_each_retry_interval_of_an_outage(health_scenario):
    site = health_scenario.create_site()
    assert run_checks() and not run_checks()
    health_scenario.now += ROUTINE_CHECK_INTERVAL
    assert run_checks()
    record_outage(health_scenario, site)
    assert run_checks(CLOSED_PORT) and not run_checks()
    health_scenario.now += site.retry_interval
    assert run_checks()


def test_failed_check_does_not_affect_site_whose_jobs_succeed(health_scenario):
    site = health_scenario.create_site()
    health_scenario.record_success(site)
    run_checks(NO_NETWORK)
    assert health_scenario.assess_health(site).state == "Good"


def test_rejected_credential_explains_jobs_that_cannot_be_removed(health_scenario):
    site = health_scenario.create_site()
    run_checks()
    health_scenario.record_failure(site, kind="overdue", message="Job ran past its time limit")
    health_scenario.update_site_queue(site, removing_count=1)
    run_checks(Observation("authentication", ConnectionFailure.REJECTED))
    assert health_scenario.assess_health(site).diagnosis.cause == "authentication"


def test_local_fault_retracts_only_errors_since_last_check_that_charged_site(health_scenario):
    site = health_scenario.create_site()
    record_outage(health_scenario, site)
    run_checks(CLOSED_PORT)
    health_scenario.now += site.retry_interval
    record_outage(health_scenario, site)
    assert get_site_report(site)[0].errors == 2
    run_checks(NO_NETWORK)
    assert (get_site_report(site)[0].errors, health_scenario.assess_health(site).state) == (1, "Unknown")


@pytest.mark.parametrize(
    ("days", "expected_kinds"), [(15, []), (13, [Alert.Kind.FAILURE, Alert.Kind.RECOVERY])]
)
def test_expiring_certificate_alerts_once_and_again_on_renewal(health_scenario, days, expected_kinds):
    health_scenario.create_site()
    AlertTarget.objects.create(name="operator", address="json://127.0.0.1/")
    run_checks()
    for remaining_days in (days, days, 90, 90):
        ConnectionCheck.objects.update(certificate_expires_at=health_scenario.now + remaining_days * DAY)
        queue_certificate_alerts()
    assert list(Alert.objects.order_by("pk").values_list("kind", flat=True)) == expected_kinds
