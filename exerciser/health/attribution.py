"""Attribute site failures to system errors, so that each is reported once and counts against no site."""

from exerciser import heartbeats
from exerciser.health.evidence import SiteEvidence
from exerciser.health.state_machine import OUTAGE_CORRELATION_SECONDS, find_correlated_outages
from exerciser.health.system_errors import create_component_error, find_access_point_error
from exerciser.heartbeats import HeartbeatSnapshot
from exerciser.models.access_points import DEFAULT_ACCESS_POINT, AccessPoint
from exerciser.models.heartbeats import Heartbeat


def attribute_system_errors(
    tested_sites: list[SiteEvidence], suppressed_site_ids: set[int], snapshot: HeartbeatSnapshot
) -> None:
    """Set `system_error` on each of `tested_sites`, and record the heartbeats that pages and alerts read."""
    down_since_by_site = {
        evidence.site.pk: evidence.queue.down_since for evidence in tested_sites if evidence.queue.down_since
    }
    affected_site_ids = {
        heartbeats.NETWORK: find_correlated_outages(down_since_by_site, len(tested_sites)),
        heartbeats.CONNECTION: {
            evidence.site.pk
            for evidence in tested_sites
            if evidence.connection and evidence.connection.has_local_failure
        },
        heartbeats.SUBMISSION: {evidence.site.pk for evidence in tested_sites if evidence.queue.submit_error},
        heartbeats.CREDENTIAL: {
            evidence.site.pk for evidence in tested_sites if evidence.queue.credential_error
        },
    }
    for component, site_ids in affected_site_ids.items():
        if site_ids or snapshot.get_failing_since(component):
            heartbeats.record_heartbeat(
                component, f"{len(site_ids)} of {len(tested_sites)} sites" if site_ids else ""
            )
    network_heartbeat = snapshot.heartbeats.get(heartbeats.NETWORK)
    if network_heartbeat and snapshot.now - network_heartbeat.recorded_at <= OUTAGE_CORRELATION_SECONDS:
        # HTCondor detects recoveries with the same delay as outages, so keep suppressing these sites.
        affected_site_ids[heartbeats.NETWORK] |= suppressed_site_ids & down_since_by_site.keys()

    errors_by_site = {
        site_id: create_component_error(component, snapshot.now)
        for component, site_ids in affected_site_ids.items()
        for site_id in site_ids
    }
    access_point_names: dict[int | None, str] = {
        None: DEFAULT_ACCESS_POINT,
        **dict(AccessPoint.objects.values_list("pk", "name")),
    }
    for evidence in tested_sites:
        evidence.system_error = find_access_point_error(
            snapshot, access_point_names[evidence.site.access_point_id]
        ) or errors_by_site.get(evidence.site.pk)
    _sync_access_point_heartbeats(
        {access_point_names[evidence.site.access_point_id] for evidence in tested_sites},
        set(access_point_names.values()),
        snapshot.now,
    )


def _sync_access_point_heartbeats(active_names: set[str], all_names: set[str], now: int) -> None:
    """Create missing heartbeats for `active_names`, and delete those of the other access points.

    The heartbeat timeout thus starts when a site is assigned, even if no worker has ever run.
    """
    Heartbeat.objects.filter(
        name__in=[heartbeats.get_loop_heartbeat_name(name) for name in all_names - active_names]
    ).delete()
    Heartbeat.objects.bulk_create(
        [Heartbeat(name=heartbeats.get_loop_heartbeat_name(name), recorded_at=now) for name in active_names],
        ignore_conflicts=True,
    )
