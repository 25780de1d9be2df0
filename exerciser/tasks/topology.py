import logging

from celery import shared_task
from django.conf import settings

from exerciser import heartbeats
from exerciser.core.db import try_advisory_lock
from exerciser.core.errors import GridexError
from exerciser.core.periods import HOUR, get_current_timestamp
from exerciser.models.heartbeats import Heartbeat
from exerciser.registry.topology.sync import IngestLockUnavailableError, sync_topology
from exerciser.sites.locks import INGEST_LOCK

logger = logging.getLogger(__name__)


@shared_task(time_limit=heartbeats.TOPOLOGY_SYNC_TIMEOUT)
def sync_topology_if_due() -> None:
    """Sync an hour after the last attempt. Beat has no state, so its own interval would reset on restart."""
    last_attempt = Heartbeat.objects.filter(name=heartbeats.TOPOLOGY).first()
    is_due = last_attempt is None or last_attempt.recorded_at <= get_current_timestamp() - HOUR
    # Waiting for an ingest would block a worker that also samples pools. This check only avoids a download.
    if not settings.GRIDEX_TOPOLOGY_URL or not is_due or not try_advisory_lock(INGEST_LOCK):
        return
    # This stops other workers from starting a sync, and remains if this one is killed.
    heartbeats.record_heartbeat(heartbeats.TOPOLOGY, heartbeats.UNFINISHED_SYNC_ERROR)
    try:
        for warning in sync_topology([settings.GRIDEX_TOPOLOGY_URL], is_blocking=False).warnings:
            logger.warning("Topology: %s", warning)
    except IngestLockUnavailableError:
        # An ingest started during the download. Restore the heartbeat, so that the next run retries.
        if last_attempt:
            last_attempt.save()
        else:
            Heartbeat.objects.filter(name=heartbeats.TOPOLOGY).delete()
    except GridexError as error:
        logger.warning("The Topology sync failed and changed nothing: %s", error)
