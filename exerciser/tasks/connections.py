"""Connection checks. Each runs on the site's access point, which has the credential and the trusted CAs."""

from celery import shared_task

from exerciser.core.periods import MINUTE
from exerciser.health.connection.refresh import refresh_connection_checks
from exerciser.models.access_points import AccessPoint, SiteQueue

DISPATCH_EXPIRY_SECONDS = 10


@shared_task
def dispatch_connection_checks() -> None:
    remote_queues = SiteQueue.objects.exclude(site__resource__regex="^(pool|batch) ")
    for access_point in AccessPoint.objects.filter(pk__in=remote_queues.values("access_point")):
        run_connection_checks.apply_async(
            (access_point.pk,), queue=access_point.queue, expires=DISPATCH_EXPIRY_SECONDS
        )


@shared_task(time_limit=2 * MINUTE)
def run_connection_checks(access_point_id: int) -> None:
    for access_point in AccessPoint.objects.filter(pk=access_point_id):
        refresh_connection_checks(access_point)
