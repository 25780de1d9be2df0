"""Deliver queued alerts through Apprise. `Alert.sent` is set only after the receiver accepts it."""

import time

from django.db import transaction

from exerciser.core import db, periods
from exerciser.core.text import strip_control_characters
from exerciser.models.alerts import Alert, AlertTarget

INITIAL_RETRY_SECONDS = 5
MAX_RETRY_SECONDS = 5 * periods.MINUTE
DELIVERY_TIMEOUT = 20
# Limits each run, so that a long backlog cannot block the worker that samples pools.
MAX_SECONDS_PER_TARGET = 5


def send_notification(address: str, title: str, body: str, kind: str) -> str:
    """Send one notification. Return an error message, or an empty string on success."""
    from apprise import Apprise

    result = Apprise(address).notify(body, title, kind, body_format="text", timeout=DELIVERY_TIMEOUT)
    if result:
        return ""
    return (
        strip_control_characters(" ".join(entry.message for entry in result.logs()))[:500]
        or "It was not delivered."
    )


def send_test_alert(target: AlertTarget) -> str:
    return send_notification(
        target.address, "gridex: test alert", f"Alerts for {target.name} will arrive here.", "info"
    )


def deliver_pending_alerts() -> None:
    for target in AlertTarget.objects.filter(pk__in=Alert.objects.filter(sent=None).values("target")):
        deadline = time.monotonic() + MAX_SECONDS_PER_TARGET
        while _deliver_oldest_alert(target) and time.monotonic() < deadline:
            pass


@transaction.atomic
def _deliver_oldest_alert(target: AlertTarget) -> bool:
    """Send the oldest unsent alert of `target`, and return whether it was delivered.

    A failed delivery blocks later alerts, so a recovery alert never arrives before its failure alert.
    """
    if not db.try_advisory_lock(f"alerts to {target.pk}"):
        return False
    alert = Alert.objects.filter(target=target, sent=None).order_by("pk").first()
    if alert is None or alert.next_attempt_at > periods.get_current_timestamp():
        return False
    error = send_notification(target.address, alert.title, alert.body, alert.kind)
    now = periods.get_current_timestamp()
    Alert.objects.filter(pk=alert.pk).update(
        sent=None if error else now,
        error=error,
        attempt_count=alert.attempt_count + 1,
        next_attempt_at=now + min(INITIAL_RETRY_SECONDS * 2**alert.attempt_count, MAX_RETRY_SECONDS),
    )
    return not error
