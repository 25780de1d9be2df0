"""Match analysis tasks.

The steps use separate queues: a schedd is queried from its access point, and a collector query can block.
"""

import logging

from celery import shared_task

from exerciser.condor.match_ads import get_local_collector_address
from exerciser.core.errors import GridexError
from exerciser.core.periods import MINUTE
from exerciser.core.queues import SLOW_QUEUE
from exerciser.matching import refresh
from exerciser.models.access_points import AccessPoint

logger = logging.getLogger(__name__)


@shared_task
def dispatch_match_analysis() -> None:
    refresh.delete_obsolete_match_results()
    access_point_ids = refresh.get_pool_sites_with_idle_jobs().values("queue_state__access_point")
    for access_point in AccessPoint.objects.filter(pk__in=access_point_ids):
        fetch_idle_jobs.apply_async((access_point.pk,), queue=access_point.queue, expires=MINUTE)


@shared_task(time_limit=MINUTE)
def fetch_idle_jobs(access_point_id: int) -> None:
    for access_point in AccessPoint.objects.filter(pk=access_point_id):
        try:
            job_ads = refresh.fetch_oldest_idle_job_ads(access_point)
        except GridexError as error:
            logger.warning("No match analysis for access point %s: %s", access_point, error)
            return
        if job_ads:
            analyze_idle_jobs.apply_async(
                (job_ads, get_local_collector_address()), queue=SLOW_QUEUE, expires=MINUTE
            )


@shared_task(time_limit=5 * MINUTE)
def analyze_idle_jobs(job_ads: list[str], collector: str) -> None:
    try:
        refresh.refresh_match_results(job_ads, collector)
    except GridexError as error:
        logger.warning("No match analysis: %s", error)
