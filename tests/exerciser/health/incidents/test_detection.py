"""Incidents of real sites, from health assessments to alerts and digests."""

from unittest.mock import Mock

import pytest

from exerciser.core.periods import DAY, HOUR, MINUTE, to_local_datetime
from exerciser.models.alerts import Alert, AlertTarget
from exerciser.models.health import Downtime
from exerciser.models.incidents import Incident
from exerciser.models.sites import Category, Site
from exerciser.registry.merge import merge_sites
from exerciser.sites.institutions import get_or_create_institution
from exerciser.tasks.health import send_alerts
from exerciser.tasks.incidents import run_incident_detection
from tests.dashboard.seeding import add_jobs

OUTAGE_TITLE = "4 sites Failing (Unreachable)"


@pytest.fixture
def sites(health_scenario):
    """Twelve sites with a week of history. The first four share an institution."""
    sites = [
        health_scenario.create_site(
            f"site-{index:02}", institution=get_or_create_institution(f"U{max(index, 3)}")
        )
        for index in range(12)
    ]
    advance_time(health_scenario, 1)
    advance_time(health_scenario, 7 * DAY)
    return sites


@pytest.fixture
def target(db):
    return AlertTarget.objects.create(name="operators", address="json://127.0.0.1:1")


def advance_time(scenario, seconds):
    scenario.advance_time(seconds)
    run_incident_detection()
    scenario.run_assessment()


def start_outage(scenario, sites):
    scenario.update_site_queue(*sites, down_since=scenario.now)
    advance_time(scenario, MINUTE)


def end_outage(scenario, sites):
    scenario.update_site_queue(*sites, down_since=None)
    for site in sites:
        scenario.record_success(site, 3)
    advance_time(scenario, MINUTE)


def get_incidents(client):
    return client.get("/api/v1/incidents?range=year").json()["incidents"]


def get_alert_titles(**filters):
    return [alert.title.removeprefix("gridex: ") for alert in Alert.objects.filter(**filters).order_by("pk")]


def test_institution_outage_is_one_incident_with_one_alert(health_scenario, sites, target, client):
    site_target = AlertTarget.objects.create(name="site", address="json://127.0.0.1:2", site=sites[0])
    for site in sites[:4]:
        start_outage(health_scenario, [site])
    advance_time(health_scenario, 15 * MINUTE)
    [incident] = get_incidents(client)
    assert (incident["title"], incident["until"], incident["origin"]) == (OUTAGE_TITLE, None, "site")
    assert incident["common_factors"] == {"institution": "U3"}
    end_outage(health_scenario, sites[:3])
    advance_time(health_scenario, 40 * DAY)
    assert get_incidents(client) == [incident]
    end_outage(health_scenario, sites[3:4])
    [ended] = get_incidents(client)
    assert ended["until"] and ended == {**incident, "until": ended["until"]}
    assert get_alert_titles(target=target) == [OUTAGE_TITLE, f"resolved: {OUTAGE_TITLE}"]
    assert get_alert_titles(target=site_target) == ["site-00 is Failing", "site-00 has recovered"]


def test_unrelated_failure_during_incident_has_own_alert(health_scenario, sites, target):
    start_outage(health_scenario, sites[:4])
    advance_time(health_scenario, 3 * HOUR)
    start_outage(health_scenario, sites[8:9])
    advance_time(health_scenario, HOUR)
    assert get_alert_titles() == [OUTAGE_TITLE, "site-08 is Failing"]


def test_muted_sites_send_no_incident_alert(health_scenario, sites, target):
    Site.objects.update(category=Category.objects.create(name="Known Bad", muted=True))
    start_outage(health_scenario, sites[:4])
    advance_time(health_scenario, HOUR)
    assert Incident.objects.get().site_count == 4 and not Alert.objects.exists()


def test_error_that_makes_sites_fail_is_one_incident(health_scenario, sites, target, client):
    for _ in range(4):
        for site in sites[5:10]:
            health_scenario.record_failure(site, 3, message="CVMFS is not mounted")
            add_jobs(site, failed=3, message="CVMFS is not mounted", end=health_scenario.now)
        advance_time(health_scenario, 10 * MINUTE)
    end_outage(health_scenario, sites[5:10])
    advance_time(health_scenario, 2 * HOUR)
    [incident] = get_incidents(client)
    assert incident["title"] == "“CVMFS is not mounted” at 5 sites" and incident["until"]
    assert get_alert_titles() == [incident["title"], f"resolved: {incident['title']}"]


def test_site_that_fails_beyond_error_incident_gets_own_incident_and_alert(
    health_scenario, sites, target, client
):
    for site in sites[5:10]:
        health_scenario.record_failure(site, 3, message="CVMFS is not mounted")
        add_jobs(site, failed=3, message="CVMFS is not mounted", end=health_scenario.now)
    advance_time(health_scenario, MINUTE)
    advance_time(health_scenario, 15 * MINUTE)
    end_outage(health_scenario, sites[6:10])
    incidents = {item["title"]: item["until"] for item in get_incidents(client)}
    title = "“CVMFS is not mounted” at 5 sites"
    assert incidents.pop(title) and incidents == {"site-05 Failing (Jobs run and fail)": None}
    assert get_alert_titles() == [title, f"resolved: {title}", "site-05 is Failing"]


def test_error_at_two_sites_is_no_incident(health_scenario, sites):
    for site in sites[:2]:
        add_jobs(site, failed=50, end=health_scenario.now)
    advance_time(health_scenario, MINUTE)
    assert not Incident.objects.exists()


def test_expired_credential_is_attributed_to_gridex_without_its_path(health_scenario, sites, client):
    Site.objects.filter(pk__in=[site.pk for site in sites[6:9]]).update(credential_file="/home/ann/token")
    health_scenario.update_site_queue(*sites[6:9], credential_error="/home/ann/token has expired")
    advance_time(health_scenario, MINUTE)
    [incident] = get_incidents(client)
    assert (incident["origin"], list(incident["common_factors"])) == ("gridex", ["credential"])
    assert "/home/ann" not in str(incident) + client.get("/incidents/").text


@pytest.mark.parametrize("site_count", [1, 4])
def test_downtime_declared_afterwards_removes_incident(health_scenario, sites, site_count):
    start = to_local_datetime(health_scenario.now)
    start_outage(health_scenario, sites[:site_count])
    end_outage(health_scenario, sites[:site_count])
    end = to_local_datetime(health_scenario.now)
    advance_time(health_scenario, 3 * DAY)
    assert Incident.objects.count() == 1
    Downtime.objects.bulk_create(Downtime(site=site, start=start, end=end) for site in sites[:site_count])
    advance_time(health_scenario, DAY)
    assert not Incident.objects.exists()


def test_merge_keeps_incident(health_scenario, sites, client):
    start_outage(health_scenario, sites[:4])
    merge_sites(sites[0], sites[1])
    advance_time(health_scenario, MINUTE)
    assert [item["sites"] for item in get_incidents(client)] == [["site-01", "site-02", "site-03"]]


@pytest.mark.parametrize(("digest", "expected_count"), [("daily", 8), ("weekly", 2)])
def test_digest_is_sent_once_per_period(health_scenario, sites, webhook_receiver, digest, expected_count):
    AlertTarget.objects.create(
        name="manager", address=webhook_receiver.address, digest=digest, is_digest_only=True
    )
    start_outage(health_scenario, sites[:4])
    add_jobs(sites[5], failed=2, message="Disk is full", end=health_scenario.now)
    advance_time(health_scenario, HOUR)
    end_outage(health_scenario, sites[:4])
    for _ in range(7):
        advance_time(health_scenario, DAY)
        send_alerts()
    assert [alert["type"] for alert in webhook_receiver.alerts] == ["info"] * expected_count
    [alert] = [alert for alert in webhook_receiver.alerts if alert["title"].endswith(": 1 incident")]
    assert f"{OUTAGE_TITLE}. Institution: U3" in alert["message"]
    assert "2 at 1 site: Disk is full" in alert["message"]


@pytest.mark.parametrize(
    ("source_until", "target_until", "expected_until"),
    [(40, 30, 40), (30, 40, 40), (None, 30, None), (30, None, None)],
)
def test_merge_combines_incident_intervals(db, source_until, target_until, expected_until):
    source_site, target_site = (Site.objects.create(name=name) for name in ("source", "target"))
    incident = Incident.objects.create(kind="failing", site_count=2, since=10, until=expected_until)
    incident.members.create(site=source_site, since=10, until=source_until)
    incident.members.create(site=target_site, since=20, until=target_until)
    merge_sites(source_site, target_site)
    assert list(incident.members.values_list("since", "until")) == [(10, expected_until)]


def test_digest_is_queued_when_detection_raises(health_scenario, sites, monkeypatch):
    AlertTarget.objects.create(
        name="manager", address="json://127.0.0.1:1", digest="daily", is_digest_only=True
    )
    monkeypatch.setattr("exerciser.tasks.incidents.detect_incidents", Mock(side_effect=RuntimeError))
    with pytest.raises(RuntimeError):
        run_incident_detection()
    assert Alert.objects.count() == 1
