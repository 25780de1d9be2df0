from celery import current_app, shared_task

from exerciser.core.periods import MINUTE
from exerciser.models.access_points import AccessPoint
from exerciser.sites.installation import get_default_access_point
from exerciser.submission import tick

TICK_EXPIRY_SECONDS = 5
MAX_PENDING_TICKS = 2


@shared_task
def dispatch_reconciliation() -> None:
    """Queue a reconciliation task for each access point with fewer than `MAX_PENDING_TICKS` pending."""
    get_default_access_point()
    with current_app.connection_or_acquire() as connection:
        for access_point in AccessPoint.objects.all():
            if connection.default_channel.queue_declare(access_point.queue).message_count < MAX_PENDING_TICKS:
                run_reconciliation.apply_async(
                    (access_point.name,), queue=access_point.queue, expires=TICK_EXPIRY_SECONDS
                )


# `time_limit` releases the access point's lock if reconciliation hangs.
@shared_task(time_limit=5 * MINUTE)
def run_reconciliation(name: str) -> None:
    if access_point := AccessPoint.objects.filter(name=name).first():
        tick.reconcile_access_point(access_point)
