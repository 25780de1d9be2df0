from django.conf import settings

from exerciser.core import db, periods
from exerciser.health.alerts.rules import get_site_alert_subject
from exerciser.health.states import HealthState
from exerciser.heartbeats import WORKERS
from exerciser.models.alerts import Alert, AlertTarget
from exerciser.models.health import Downtime
from exerciser.models.incidents import IncidentSite

_FILL_UNKNOWN_INTERVALS_SQL = """
    INSERT INTO exerciser_statechange (site_id, state, cause, evidence, since, until)
    SELECT %(target)s, state, cause, evidence, lower(unknown_range), upper(unknown_range)
    FROM exerciser_statechange, unnest(
        int8multirange(int8range(since, greatest(
            since, coalesce(until, (SELECT recorded_at FROM exerciser_heartbeat WHERE name = %(heartbeat)s))
        ))) - (
            SELECT coalesce(range_agg(int8range(since, until)), '{}') FROM exerciser_statechange
            WHERE site_id = %(target)s AND state <> %(unknown)s AND (until IS NULL OR until > since)
        )
    ) AS unknown_range
    WHERE site_id = %(source)s AND state <> %(unknown)s
"""
_EXTEND_INCIDENT_INTERVALS_SQL = """
    UPDATE exerciser_incidentsite AS target
    SET since = least(target.since, source.since),
        until = CASE WHEN target.until IS NOT NULL AND source.until IS NOT NULL
                     THEN greatest(target.until, source.until) END
    FROM exerciser_incidentsite AS source
    WHERE target.site_id = %(target)s AND source.site_id = %(source)s
        AND source.incident_id = target.incident_id
"""


def merge_site_data(source_id: int, target_id: int) -> None:
    """Move health data to `target_id`. The source's intervals apply only where the target is Unknown."""
    db.execute_sql(
        _FILL_UNKNOWN_INTERVALS_SQL,
        {
            "source": source_id,
            "target": target_id,
            "heartbeat": WORKERS,
            "unknown": HealthState.UNKNOWN.value,
        },
    )
    Downtime.objects.filter(site=source_id).update(site=target_id)
    db.execute_sql(_EXTEND_INCIDENT_INTERVALS_SQL, {"source": source_id, "target": target_id})
    shared_incidents = IncidentSite.objects.filter(site=target_id).values("incident")
    IncidentSite.objects.filter(site=source_id).exclude(incident__in=shared_incidents).update(site=target_id)
    AlertTarget.objects.filter(site=source_id).update(site=target_id)
    Alert.objects.filter(subject=get_site_alert_subject(source_id)).update(
        subject=get_site_alert_subject(target_id)
    )


def prune_expired_rows(now: int) -> None:
    """Delete expired alerts, unless they are unsent or await recovery. State changes never expire."""
    cutoff = now - settings.GRIDEX_KEEP_DAYS * periods.DAY
    Alert.objects.filter(sent__lt=cutoff, is_awaiting_recovery=False).delete()
