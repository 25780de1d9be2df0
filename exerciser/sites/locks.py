"""The locks that keep merges and deletions apart from other writers. docs/architecture.md has their order."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from django.db import OperationalError, transaction
from psycopg.errors import LockNotAvailable

from exerciser.core import db
from exerciser.core.errors import GridexError
from exerciser.models.capacity import CapacitySeries
from exerciser.models.sites import Site

INGEST_LOCK = "ingest"
PRUNE_LOCK = "prune"
_TEST_JOB_LOCK = "test jobs"


def get_series_lock_name(kind: str) -> str:
    return f"capacity {kind}"


def acquire_ingest_lock() -> None:
    """Wait for the running ingest, undo, merge or deletion. Call this before taking any other lock."""
    db.acquire_advisory_lock(INGEST_LOCK)


@contextmanager
def begin_test_job_transaction() -> Iterator[None]:
    """Start a transaction in which no tested site is merged or deleted."""
    with transaction.atomic():
        db.acquire_advisory_lock(_TEST_JOB_LOCK, is_shared=True)
        yield


@contextmanager
def begin_sample_transaction() -> Iterator[None]:
    """Start a transaction for a live sample. Raise GridexError instead of waiting for an ingest.

    Inserting a site or project waits for an ingest that has inserted the same name, and can deadlock with it.
    """
    try:
        with transaction.atomic():
            db.acquire_advisory_lock(get_series_lock_name(CapacitySeries.Kind.LIVE))
            # Below the default deadlock_timeout of 1 s, so that Postgres does not abort the ingest.
            db.execute_sql("SET LOCAL lock_timeout = '500ms'")
            yield
    except OperationalError as error:
        if not isinstance(error.__cause__, LockNotAvailable):
            raise
        raise GridexError("a running ingest is adding one of the pool's sites or projects") from None


def lock_sites_for_update(site_ids: Collection[int]) -> None:
    """Exclude every other writer of the sites' history until commit, for a merge or deletion.

    The locks that can be held longest come first, so the submission loop runs while this waits for them.
    """
    for name in (INGEST_LOCK, PRUNE_LOCK, get_series_lock_name(CapacitySeries.Kind.LIVE)):
        db.acquire_advisory_lock(name)
    sites = Site.objects.filter(pk__in=site_ids).order_by("pk")
    if sites.exclude(resource="", queue_state=None).exists():
        db.acquire_advisory_lock(_TEST_JOB_LOCK)
    list(sites.select_for_update().values_list("pk"))
