from celery import shared_task

from exerciser.capacity.sampling.sampler import sample_due_pools
from exerciser.heartbeats import SAMPLER, record_heartbeat


@shared_task
def run_pool_sampler() -> None:
    sample_due_pools()
    record_heartbeat(SAMPLER)
