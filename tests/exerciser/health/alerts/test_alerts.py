import pytest

from exerciser import heartbeats
from exerciser.core.periods import DAY, HOUR, MINUTE
from exerciser.health import maintenance
from exerciser.health.alerts import delivery
from exerciser.health.assessment import assess_site_health
from exerciser.models.alerts import Alert, AlertTarget
from exerciser.models.pools import Pool
from exerciser.models.sites import Category, Site
from exerciser.tasks.health import run_health_assessment, send_alerts

GRACE_SECONDS = 10 * MINUTE
FAILURE_TITLE, RECOVERY_TITLE = "gridex: alpha is Failing", "gridex: alpha has recovered"


@pytest.fixture
def target(health_scenario, webhook_receiver):
    return AlertTarget.objects.create(name="operators", address=webhook_receiver.address)


def advance_and_send_alerts(scenario, seconds):
    scenario.advance_time(seconds)
    send_alerts()


def simulate_outage(scenario, site, seconds):
    scenario.update_site_queue(site, down_since=scenario.now)
    scenario.record_failure(site, 1, "outage", "Grid resource is down")
    advance_and_send_alerts(scenario, 1)
    advance_and_send_alerts(scenario, seconds)


def simulate_recovery(scenario, site):
    scenario.update_site_queue(site, down_since=None)
    scenario.record_success(site, 3)
    advance_and_send_alerts(scenario, 1)


def test_outage_sends_one_failure_and_one_recovery_alert(health_scenario, target, webhook_receiver, settings):
    site = health_scenario.create_site()
    simulate_outage(health_scenario, site, GRACE_SECONDS)
    advance_and_send_alerts(health_scenario, 2 * HOUR)
    simulate_recovery(health_scenario, site)
    advance_and_send_alerts(health_scenario, 30)
    assert webhook_receiver.titles == [FAILURE_TITLE, RECOVERY_TITLE]
    assert [alert["type"] for alert in webhook_receiver.alerts] == ["failure", "success"]
    assert "Unreachable: " in webhook_receiver.alerts[0]["message"]
    assert webhook_receiver.alerts[0]["message"].endswith(f"{settings.GRIDEX_URL}/sites/alpha/")


def test_failure_within_grace_period_sends_no_alert(health_scenario, target, webhook_receiver):
    site = health_scenario.create_site()
    simulate_outage(health_scenario, site, GRACE_SECONDS - 10)
    simulate_recovery(health_scenario, site)
    assert webhook_receiver.alerts == []


def test_flapping_extends_grace_period(health_scenario, target):
    site = health_scenario.create_site()
    for _ in range(12):
        health_scenario.update_site_queue(site, down_since=health_scenario.now)
        health_scenario.advance_time(1)
        health_scenario.advance_time(25 * MINUTE)
        health_scenario.update_site_queue(site, down_since=None)
        health_scenario.record_success(site, 3)
        health_scenario.advance_time(1)
    assert Alert.objects.count() == 4
    simulate_outage(health_scenario, site, HOUR)
    assert Alert.objects.latest("pk").title == FAILURE_TITLE


def test_target_receives_only_alerts_in_its_scope(health_scenario, webhook_receiver):
    category = Category.objects.create(name="Tier 2")
    sites = [
        health_scenario.create_site("alpha"),
        health_scenario.create_site("beta", category=category),
        health_scenario.create_site("gamma"),
    ]
    AlertTarget.objects.create(name="site", address=f"{webhook_receiver.address}/1", site=sites[0])
    AlertTarget.objects.create(name="tier", address=f"{webhook_receiver.address}/2", category=category)
    health_scenario.update_site_queue(*sites, down_since=health_scenario.now)
    health_scenario.run_assessment()
    health_scenario.advance_time(GRACE_SECONDS)
    assert set(Alert.objects.values_list("target__name", "title")) == {
        ("site", FAILURE_TITLE),
        ("tier", "gridex: beta is Failing"),
    }


def test_targets_with_same_address_receive_one_alert(health_scenario, target, webhook_receiver):
    site = health_scenario.create_site()
    AlertTarget.objects.create(name="again", address=target.address, site=site)
    simulate_outage(health_scenario, site, GRACE_SECONDS)
    assert webhook_receiver.titles == [FAILURE_TITLE]


def test_muted_category_defers_alert_until_unmuted(health_scenario, target, webhook_receiver):
    simulate_outage(
        health_scenario,
        health_scenario.create_site(category=Category.objects.create(name="Known Bad", muted=True)),
        HOUR,
    )
    assert webhook_receiver.alerts == []
    Category.objects.update(muted=False)
    advance_and_send_alerts(health_scenario, 15)
    assert webhook_receiver.titles == [FAILURE_TITLE]


@pytest.mark.parametrize("is_muted", [False, True])
def test_category_target_gets_recovery_after_site_has_left(health_scenario, webhook_receiver, is_muted):
    category = Category.objects.create(name="Production")
    AlertTarget.objects.create(name="tier", address=webhook_receiver.address, category=category)
    site = health_scenario.create_site(category=category)
    simulate_outage(health_scenario, site, GRACE_SECONDS)
    Site.objects.update(category=Category.objects.create(name="Known Bad", muted=is_muted))
    simulate_recovery(health_scenario, site)
    advance_and_send_alerts(health_scenario, 30)
    assert webhook_receiver.titles == [FAILURE_TITLE, RECOVERY_TITLE]


def test_downtime_suppresses_alerts(health_scenario, target, webhook_receiver):
    site = health_scenario.create_site()
    health_scenario.create_downtime(site, HOUR)
    simulate_outage(health_scenario, site, HOUR - 60)
    health_scenario.update_site_queue(site, down_since=None, idle_count=1)
    advance_and_send_alerts(health_scenario, 120)
    advance_and_send_alerts(health_scenario, GRACE_SECONDS)
    assert webhook_receiver.alerts == []


def test_alerts_are_retried_in_order_after_receiver_outage(health_scenario, target, webhook_receiver):
    site = health_scenario.create_site()
    webhook_receiver.is_failing = True
    simulate_outage(health_scenario, site, GRACE_SECONDS)
    simulate_recovery(health_scenario, site)
    assert "503" in Alert.objects.earliest("pk").error
    maintenance.prune_expired_rows(health_scenario.now + 100 * DAY)
    webhook_receiver.is_failing = False
    advance_and_send_alerts(health_scenario, delivery.MAX_RETRY_SECONDS)
    assert webhook_receiver.titles == [FAILURE_TITLE, RECOVERY_TITLE]
    maintenance.prune_expired_rows(health_scenario.now + 100 * DAY)
    assert not Alert.objects.exists()


def test_unreachable_receiver_does_not_block_other_targets(health_scenario, webhook_receiver):
    AlertTarget.objects.create(name="a dead one", address="json://127.0.0.1:9")
    AlertTarget.objects.create(name="a live one", address=webhook_receiver.address)
    simulate_outage(health_scenario, health_scenario.create_site(), GRACE_SECONDS)
    assert webhook_receiver.titles == [FAILURE_TITLE]


def test_alert_is_retried_after_crash_during_delivery(health_scenario, target, webhook_receiver, monkeypatch):
    def raise_system_exit(*args):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(delivery, "send_notification", raise_system_exit)
        simulate_outage(health_scenario, health_scenario.create_site(), GRACE_SECONDS)
    send_alerts()
    assert webhook_receiver.titles == [FAILURE_TITLE]


def test_correlated_outage_sends_one_network_alert(health_scenario, target, webhook_receiver):
    sites = [health_scenario.create_site(f"site-{index}") for index in range(12)]
    for site in sites:
        health_scenario.update_site_queue(site, idle_count=1, down_since=health_scenario.now)
        health_scenario.record_failure(site, 1, "outage", "Grid resource is down")
        health_scenario.advance_time(20)
    advance_and_send_alerts(health_scenario, HOUR)
    health_scenario.record_failure(sites[0], 1, "outage", "Grid resource is down")
    for site in sites:
        health_scenario.update_site_queue(site, down_since=None)
        advance_and_send_alerts(health_scenario, 100)
    advance_and_send_alerts(health_scenario, GRACE_SECONDS)
    assert webhook_receiver.titles == [
        "gridex: over half of the sites became unreachable together",
        "gridex: resolved: over half of the sites became unreachable together",
    ]


def test_stopped_workers_send_one_alert(health_scenario, target, webhook_receiver):
    health_scenario.create_site("alpha"), health_scenario.create_site("beta")
    health_scenario.run_assessment()
    for _ in range(2):
        health_scenario.now += GRACE_SECONDS
        send_alerts()
    assert [alert["type"] for alert in webhook_receiver.alerts] == ["failure"]
    assert "workers have stopped" in webhook_receiver.titles[0]


def test_stale_components_send_no_alert_when_workers_resume(health_scenario, target, webhook_receiver):
    health_scenario.create_site()
    health_scenario.run_assessment()
    health_scenario.now += HOUR
    send_alerts()
    assess_site_health()
    send_alerts()
    assert [alert["type"] for alert in webhook_receiver.alerts] == ["failure", "success"]


def test_main_worker_reports_stopped_slow_worker(health_scenario, target, webhook_receiver, monkeypatch):
    monkeypatch.setattr(
        send_alerts, "apply_async", lambda queue, expires: queue == "gridex" and send_alerts()
    )
    Pool.objects.create(name="pool", collector="127.0.0.1:9")
    heartbeats.record_heartbeat(heartbeats.SAMPLER)
    health_scenario.advance_time(GRACE_SECONDS)
    run_health_assessment()
    assert webhook_receiver.titles == ["gridex: the sampler has stopped, so capacity is not being recorded"]


def test_restart_does_not_repeat_alert(health_scenario, target, webhook_receiver):
    site = health_scenario.create_site()
    simulate_outage(health_scenario, site, GRACE_SECONDS)
    health_scenario.now += DAY
    heartbeats.record_heartbeat(heartbeats.STARTED)
    send_alerts()
    health_scenario.run_assessment()
    advance_and_send_alerts(health_scenario, HOUR)
    assert webhook_receiver.titles == [FAILURE_TITLE]
