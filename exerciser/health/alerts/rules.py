"""Determine which alerts are due, and queue them for delivery.

The rules are level-triggered: they compare the current state with each target's open alerts, so a crash or
a repeated run neither loses nor duplicates an alert.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.urls import reverse

from exerciser import heartbeats
from exerciser.core import db, periods
from exerciser.health.alerts.incidents import INCIDENT_SUBJECT_PREFIX, load_open_incidents
from exerciser.health.connection.reporting import describe_certificate_expiry, load_connection_checks
from exerciser.health.states import UP_STATES, HealthState, HealthStatus
from exerciser.health.system_errors import find_system_errors
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.alerts import Alert, AlertTarget
from exerciser.models.sites import Site

_TITLE_PREFIX = "gridex: "


def get_site_alert_subject(site_id: int) -> str:
    return f"site:{site_id}"


class AlertTracker:
    """Open failure alerts, and new alerts to be saved, by target and subject."""

    def __init__(self, now: int) -> None:
        db.acquire_advisory_lock("alerts")
        self.now = now
        self.open_alerts: dict[tuple[int, str], tuple[int, str]] = {}
        self._recent_failure_counts: Counter[tuple[int, str]] = Counter()
        self._pending_alerts: list[Alert] = []
        self._closed_alert_ids: list[int] = []
        failures = Alert.objects.filter(
            Q(is_awaiting_recovery=True) | Q(created__gt=now - periods.DAY), kind=Alert.Kind.FAILURE
        )
        for pk, target_id, subject, title, is_open in failures.values_list(
            "pk", "target", "subject", "title", "is_awaiting_recovery"
        ):
            self._recent_failure_counts[target_id, subject] += 1
            if is_open:
                self.open_alerts[target_id, subject] = pk, title

    def is_due(self, target: AlertTarget, subject: str, since: int) -> bool:
        """Return whether a failure that began at `since` needs an alert.

        To dampen flapping, each failure alert that is open or from the last 24 hours doubles the grace
        period.
        """
        key = (target.pk, subject)
        failure_count = self._recent_failure_counts[key]
        grace_seconds = max(settings.GRIDEX_ALERT_GRACE, 1 if failure_count else 0) * 2**failure_count
        return key not in self.open_alerts and self.now - since >= grace_seconds

    def close_alert(self, target: AlertTarget, subject: str) -> str:
        """Close the open failure alert for `subject` and return its title, or an empty string if none."""
        if (target.pk, subject) not in self.open_alerts:
            return ""
        pk, title = self.open_alerts.pop((target.pk, subject))
        self._closed_alert_ids.append(pk)
        return title.removeprefix(_TITLE_PREFIX)

    def add_alert(
        self, target: AlertTarget, subject: str, kind: Alert.Kind, title: str, text: str, path: str
    ) -> None:
        body = f"{text}\n{settings.GRIDEX_URL}{path}"
        alert = Alert(target=target, subject=subject, kind=kind, title=_TITLE_PREFIX + title, body=body)
        alert.created, alert.is_awaiting_recovery = self.now, kind == Alert.Kind.FAILURE
        self._pending_alerts.append(alert)

    def save(self) -> None:
        Alert.objects.filter(pk__in=self._closed_alert_ids).update(is_awaiting_recovery=False)
        Alert.objects.bulk_create(self._pending_alerts)


def _deduplicate_targets(targets: Iterable[AlertTarget]) -> Iterable[AlertTarget]:
    """Keep the oldest target per address, so that adding one with a wider scope repeats no alert."""
    return {target.address: target for target in sorted(targets, key=lambda target: -target.pk)}.values()


def _select_targets_in_scope(targets: Iterable[AlertTarget], site: Site) -> Iterable[AlertTarget]:
    return _deduplicate_targets(
        target for target in targets if target.covers_site(site) and not target.is_digest_only
    )


def _close_alerts(tracker: AlertTracker, targets: list[AlertTarget], subject: str) -> Iterable[AlertTarget]:
    """Close the open alerts for `subject` and return their targets, even those now out of scope."""
    return _deduplicate_targets(target for target in targets if tracker.close_alert(target, subject))


def queue_site_alerts(health: Mapping[Site, HealthStatus], now: int) -> None:
    """Queue site failure and recovery alerts. Call in the transaction that stores `health`."""
    targets = list(AlertTarget.objects.all())
    tracker = AlertTracker(now)
    covered_keys = _queue_incident_alerts(tracker, targets, health) if targets else set()
    for site, status in health.items():
        subject = get_site_alert_subject(site.pk)
        if status.state in UP_STATES:
            for target in _close_alerts(tracker, targets, subject):
                _queue_site_alert(tracker, target, site, status, Alert.Kind.RECOVERY)
        elif status.state == HealthState.FAILING and not _is_muted(site):
            for target in _select_targets_in_scope(targets, site):
                if (target.pk, site.pk) not in covered_keys and tracker.is_due(
                    target, subject, status.since or now
                ):
                    _queue_site_alert(tracker, target, site, status, Alert.Kind.FAILURE)
    tracker.save()


def _is_muted(site: Site) -> bool:
    return site.category is not None and site.category.muted


def _queue_incident_alerts(
    tracker: AlertTracker, targets: list[AlertTarget], health: Mapping[Site, HealthStatus]
) -> set[tuple[int, int]]:
    """Queue the alerts of incidents at several sites. Return the `(target id, site id)` pairs they cover."""
    incidents, path = load_open_incidents(), reverse("incidents")
    sites_by_id = {site.pk: site for site in health if not _is_muted(site)}
    covered_keys: set[tuple[int, int]] = set()
    for incident in incidents:
        sites_by_target = defaultdict(list)
        for site_id in incident.affected_site_ids & sites_by_id.keys():
            for target in _select_targets_in_scope(targets, sites_by_id[site_id]):
                sites_by_target[target].append(sites_by_id[site_id])
        for target, sites in sites_by_target.items():
            # A target with one affected site gets that site's alert, which has its diagnosis.
            if len(sites) > 1 or (target.pk, incident.subject) in tracker.open_alerts:
                covered_keys.update((target.pk, site.pk) for site in sites)
                if tracker.is_due(target, incident.subject, incident.summary.incident.since):
                    title, text = incident.summary.title, incident.format_alert_text(sites)
                    tracker.add_alert(target, incident.subject, Alert.Kind.FAILURE, title, text, path)
    ended_subjects = {name for _, name in tracker.open_alerts if name.startswith(INCIDENT_SUBJECT_PREFIX)}
    for subject in sorted(ended_subjects - {incident.subject for incident in incidents}):
        for target in targets:
            if title := tracker.close_alert(target, subject):
                text = f"The incident is over as of {periods.format_iso_timestamp(tracker.now)}."
                tracker.add_alert(target, subject, Alert.Kind.RECOVERY, f"resolved: {title}", text, path)
    return covered_keys


def _queue_site_alert(
    tracker: AlertTracker, target: AlertTarget, site: Site, health: HealthStatus, kind: Alert.Kind
) -> None:
    title = f"{site.name} {'is Failing' if kind == Alert.Kind.FAILURE else 'has recovered'}"
    summary = MessageFilter().filter_quotation(site.pk, health.diagnosis.summary)
    text = f"{health.state} since {periods.format_iso_timestamp(health.since or tracker.now)}. {summary}"
    tracker.add_alert(target, get_site_alert_subject(site.pk), kind, title, text, site.get_absolute_url())


@transaction.atomic
def queue_certificate_alerts() -> None:
    """Alert once when a tested site's host certificate is about to expire, and once when it is renewed."""
    if not (targets := list(AlertTarget.objects.all())):
        return
    tracker = AlertTracker(periods.get_current_timestamp())
    sites = Site.objects.filter_enabled().exclude(category__muted=True).in_bulk()
    for site_id, check in load_connection_checks(sites.values()).items():
        site, subject = sites[site_id], f"certificate:{site_id}"
        warning, path = describe_certificate_expiry(check, tracker.now), site.get_absolute_url()
        for target in _select_targets_in_scope(targets, site):
            if warning and (target.pk, subject) not in tracker.open_alerts:
                title = f"{site.name} needs a new host certificate"
                tracker.add_alert(
                    target, subject, Alert.Kind.FAILURE, title, f"{site.name}: {warning}.", path
                )
        if not warning and check.certificate_expires_at:
            for target in _close_alerts(tracker, targets, subject):
                title = f"{site.name} has a new host certificate"
                text = f"It expires at {periods.format_iso_timestamp(check.certificate_expires_at)}."
                tracker.add_alert(target, subject, Alert.Kind.RECOVERY, title, text, path)
    tracker.save()


@transaction.atomic
def queue_system_error_alerts() -> None:
    """Queue one alert per system error for each target that has no `site` or `category`."""
    snapshot = heartbeats.HeartbeatSnapshot(periods.get_current_timestamp())
    targets = _deduplicate_targets(AlertTarget.objects.filter(site=None, category=None, is_digest_only=False))
    if snapshot.is_starting or not targets:
        return
    errors = {f"fault:{error.component}": error for error in find_system_errors(snapshot)}
    tracker, path = AlertTracker(snapshot.now), reverse("sites")
    # While the workers' heartbeat is stale, the state of the other components is unknown.
    are_workers_stopped = f"fault:{heartbeats.WORKERS}" in errors
    resolved_subjects = (
        set()
        if are_workers_stopped
        else {name for _, name in tracker.open_alerts if name.startswith("fault:")} - set(errors)
    )
    # After the workers resume, other heartbeats are briefly stale, so the grace period restarts.
    resumed_at = (
        snapshot.heartbeats[heartbeats.RESUMED].recorded_at
        if heartbeats.RESUMED in snapshot.heartbeats
        else 0
    )
    for target in targets:
        for subject, error in errors.items():
            if tracker.is_due(target, subject, max(error.since, resumed_at)):
                text = f"Since {periods.format_iso_timestamp(error.since)}. {error.remedy}"
                tracker.add_alert(target, subject, Alert.Kind.FAILURE, error.description, text, path)
        for subject in resolved_subjects:
            if title := tracker.close_alert(target, subject):
                text = f"It works again as of {periods.format_iso_timestamp(snapshot.now)}."
                tracker.add_alert(target, subject, Alert.Kind.RECOVERY, f"resolved: {title}", text, path)
    tracker.save()
