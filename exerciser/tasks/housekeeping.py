from celery import shared_task
from django.core.management import call_command
from django.db import transaction

from exerciser.capacity import maintenance as capacity
from exerciser.core import db, periods
from exerciser.health import maintenance as health
from exerciser.jobs import maintenance as jobs
from exerciser.sites.locks import PRUNE_LOCK


@shared_task
def prune_expired_data() -> None:
    """Delete detail rows that are past their retention period. Totals do not change."""
    for module in (jobs, capacity, health):
        with transaction.atomic():
            if db.try_advisory_lock(PRUNE_LOCK):
                module.prune_expired_rows(periods.get_current_timestamp())
    call_command("clearsessions")
