from celery import shared_task

from exerciser.core import periods
from exerciser.core.queues import MAIN_QUEUE
from exerciser.health.alerts.delivery import deliver_pending_alerts
from exerciser.health.alerts.rules import queue_certificate_alerts, queue_system_error_alerts
from exerciser.health.assessment import assess_site_health
from exerciser.heartbeats import SAMPLER, HeartbeatSnapshot


@shared_task
def run_health_assessment() -> None:
    assess_site_health()
    # A stale sampler heartbeat means that the slow worker, which normally sends alerts, has stopped.
    if HeartbeatSnapshot(periods.get_current_timestamp()).get_stale_since(SAMPLER):
        send_alerts.apply_async(queue=MAIN_QUEUE, expires=10)


@shared_task
def send_alerts() -> None:
    """Queue and deliver alerts. Runs on the slow queue, so it can report stopped main queue workers."""
    queue_system_error_alerts()
    queue_certificate_alerts()
    deliver_pending_alerts()
