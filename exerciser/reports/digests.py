"""Queue the daily and weekly digests of alert targets."""

from datetime import timedelta

from django.db import transaction
from django.urls import reverse
from django.utils.http import urlencode

from exerciser.core.periods import (
    Period,
    format_duration,
    format_iso_timestamp,
    get_current_timestamp,
    get_day_start,
    to_local_datetime,
)
from exerciser.core.text import format_count
from exerciser.health.alerts.rules import AlertTracker
from exerciser.health.incidents.listing import (
    IncidentSummary,
    select_incidents,
    shorten_message,
    summarize_incidents,
)
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.alerts import Alert, AlertTarget
from exerciser.models.sites import Site
from exerciser.reports.error_groups import load_error_groups

MAX_INCIDENT_LINES, MAX_ERROR_LINES = 20, 5


def get_digest_period(frequency: str, now: int) -> Period:
    """Return the last complete day, or the last complete week from Monday, in the configured time zone."""
    today, is_weekly = to_local_datetime(now).date(), frequency == AlertTarget.Digest.WEEKLY
    end = today - timedelta(days=today.weekday() if is_weekly else 0)
    return Period(get_day_start(end - timedelta(days=7 if is_weekly else 1)), get_day_start(end))


@transaction.atomic
def queue_digests() -> None:
    now = get_current_timestamp()
    for target in AlertTarget.objects.exclude(digest=""):
        period = get_digest_period(target.digest, now)
        if target.last_digest_until >= period.until:
            continue
        tracker = AlertTracker(now)
        # The conditional update keeps a concurrent run from queueing the same digest.
        due_targets = AlertTarget.objects.filter(pk=target.pk, last_digest_until__lt=period.until)
        if due_targets.update(last_digest_until=period.until):
            query = urlencode(
                {"since": format_iso_timestamp(period.since), "until": format_iso_timestamp(period.until)}
            )
            title, text = _build_digest(target, period)
            tracker.add_alert(
                target, "digest", Alert.Kind.DIGEST, title, text, f"{reverse('incidents')}?{query}"
            )
            tracker.save()


def _build_digest(target: AlertTarget, period: Period) -> tuple[str, str]:
    sites = Site.objects.filter(simulated=False).exclude(category__muted=True).only("category")
    site_ids = [site.pk for site in sites if target.covers_site(site)]
    incidents, message_filter = select_incidents(period, site_ids), MessageFilter()
    incident_count = incidents.count()
    summaries = summarize_incidents(
        incidents.order_by("-site_count", "-since")[:MAX_INCIDENT_LINES], message_filter
    )
    _, groups = load_error_groups(period, site_ids, message_filter)
    lines = [
        f"{format_count(incident_count, 'incidents')}{':' if summaries else '.'}",
        *map(_format_incident, summaries),
    ]
    if incident_count > len(summaries):
        lines.append(f"- and {incident_count - len(summaries):,} more")
    error_count = format_count(sum(group.count for group in groups), "errors")
    lines += ["", f"{error_count}{'. The most widespread:' if groups else '.'}"]
    for group in groups[:MAX_ERROR_LINES]:
        sites_text = format_count(len(group.counts_by_site), "sites")
        lines.append(f"- {group.count:,} at {sites_text}: {shorten_message(group.message)}")
    days = " to ".join(map(str, sorted({period.first_day, period.last_day})))
    return f"{target.digest} digest for {days}: {format_count(incident_count, 'incidents')}", "\n".join(lines)


def _format_incident(summary: IncidentSummary) -> str:
    duration = "ongoing" if summary.incident.until is None else format_duration(summary.seconds)
    factors = f". {summary.common_factor_text}" if summary.common_factor_text else ""
    return f"- {format_iso_timestamp(summary.incident.since)}, {duration}: {summary.title}{factors}"
