from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import Sum

from exerciser.core import db
from exerciser.models.sites import Site


def lock_total_simul() -> None:
    db.acquire_advisory_lock("total Simul")


def get_total_simul() -> int:
    """Return the sum of `simul` over all sites, and hold a lock on it until the transaction ends."""
    lock_total_simul()
    return int(Site.objects.aggregate(total=Sum("simul", default=0))["total"])


def check_total_simul(previous_total: int, new_total: int) -> None:
    """Reject an increase above `GRIDEX_MAX_TOTAL_SIMUL`. Allow any decrease, even if still above it."""
    if new_total > max(previous_total, settings.GRIDEX_MAX_TOTAL_SIMUL):
        raise ValidationError(
            f"Simul would total {new_total:,}, over the limit of {settings.GRIDEX_MAX_TOTAL_SIMUL:,} "
            "for all sites (GRIDEX_MAX_TOTAL_SIMUL)."
        )


@contextmanager
def enforce_total_simul_limit() -> Iterator[None]:
    previous_total = get_total_simul()
    yield
    check_total_simul(previous_total, get_total_simul())
