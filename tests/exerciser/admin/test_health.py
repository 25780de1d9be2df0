from exerciser.models.alerts import Alert, AlertTarget
from exerciser.models.editors import EditorLimit
from exerciser.models.health import Downtime

DOWNTIMES_URL, TARGETS_URL = "/admin/exerciser/downtime/", "/admin/exerciser/alerttarget/"


def post_downtime(client, site, end="2026-03-02"):
    times = {"start_0": "2026-03-01", "start_1": "08:00", "end_0": end, "end_1": "08:00"}
    return client.post(f"{DOWNTIMES_URL}add/", {"site": site.pk, **times})


def test_limited_editor_manages_downtimes_of_permitted_sites_only(health_scenario, client, editor):
    permitted_site, other_site = health_scenario.create_site("mine"), health_scenario.create_site("other")
    EditorLimit.objects.create(user=editor).sites.add(permitted_site)
    post_downtime(client, permitted_site)
    post_downtime(client, other_site)
    assert [downtime.site for downtime in Downtime.objects.all()] == [permitted_site]
    other_downtime = health_scenario.create_downtime(other_site, 60, "Not for you")
    assert "Not for you" not in client.get(DOWNTIMES_URL).text
    client.post(f"{DOWNTIMES_URL}{other_downtime.pk}/delete/", {"post": "yes"})
    assert Downtime.objects.count() == 2


def test_downtime_must_end_after_start(health_scenario, client, editor):
    assert (
        "must come after the start"
        in post_downtime(client, health_scenario.create_site(), end="2026-02-27").text
    )


def test_editor_cannot_view_alerts_or_targets(client, editor):
    assert client.get(TARGETS_URL).status_code == client.get("/admin/exerciser/alert/").status_code == 403


def test_invalid_apprise_address_is_rejected(admin_client):
    response = admin_client.post(f"{TARGETS_URL}add/", {"name": "mail", "address": "someone@example.org"})
    assert "Apprise cannot use this address" in response.text


def test_test_alert_action_reports_delivery_result(admin_client, webhook_receiver):
    admin_client.post(f"{TARGETS_URL}add/", {"name": "hook", "address": webhook_receiver.address})
    action = {"action": "send_test_alert", "_selected_action": AlertTarget.objects.get().pk}
    assert "The test reached hook" in admin_client.post(TARGETS_URL, action, follow=True).text
    assert webhook_receiver.titles == ["gridex: test alert"]
    webhook_receiver.is_failing = True
    assert "The test did not reach hook" in admin_client.post(TARGETS_URL, action, follow=True).text


def test_alert_pages_show_delivery_error(admin_client):
    target = AlertTarget.objects.create(name="hook", address="json://127.0.0.1:9")
    alert = Alert.objects.create(target=target, title="Oh", created=1, attempt_count=2, error="Refused")
    for url in ("/admin/exerciser/alert/", f"/admin/exerciser/alert/{alert.pk}/change/"):
        assert "Attempt 2 failed: Refused" in admin_client.get(url).text


def test_deleting_target_deletes_its_alerts(admin_client):
    target = AlertTarget.objects.create(name="hook", address="json://127.0.0.1:9")
    Alert.objects.create(target=target, title="Oh", created=1, attempt_count=2, error="Refused")
    admin_client.post(f"{TARGETS_URL}{target.pk}/delete/", {"post": "yes"})
    assert not Alert.objects.exists()
