"""Sample each pool at its interval."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from django.conf import settings
from django.db import IntegrityError, connection

from exerciser.capacity.sampling.snapshots import record_pool_failure, record_pool_snapshot
from exerciser.capacity.slot_table import build_slot_table, get_ep_name
from exerciser.capacity.storage.series import advance_all_rollups
from exerciser.condor.collector import QUERY_TIMEOUT_SECONDS, SlotListing, query_slots
from exerciser.core.db import fetch_rows
from exerciser.core.errors import GridexError
from exerciser.core.periods import MINUTE, get_current_timestamp
from exerciser.formats.classad.slots import SLOT_FIELDS
from exerciser.models.capacity import CapacitySeries
from exerciser.models.pools import Pool, PoolSnapshot
from exerciser.sites.locks import begin_sample_transaction
from exerciser.sites.slot_selector import record_glidein_sites

logger = logging.getLogger(__name__)

# EPs advertise about every five minutes, and a restarted collector lists none until they do.
REFILL_SECONDS = 10 * MINUTE
SANDBOX_REFILL_SECONDS = 30
# A collector's start time is derived from two counters that are not read atomically.
START_JITTER = 1
_STAGGER_SECONDS = 7
# Limits the concurrent database connections of all sampler threads.
_writer_semaphore = threading.BoundedSemaphore(2)


@contextmanager
def _acquire_database_connection() -> Iterator[None]:
    with _writer_semaphore:
        try:
            yield
        finally:
            connection.close()


def sample_due_pools() -> list[threading.Thread]:
    """Start one thread per due pool without joining, so that a hung collector blocks no worker."""
    # Claim each pool until its query times out, so that it becomes due again if the process is killed.
    claimed_rows = fetch_rows(
        """UPDATE exerciser_pool SET next_sample_at = %(now)s + %(timeout)s + 1 + "interval"
           WHERE next_sample_at <= %(now)s RETURNING id""",
        {"now": get_current_timestamp(), "timeout": QUERY_TIMEOUT_SECONDS},
    )
    pools = Pool.objects.filter(pk__in=[pk for (pk,) in claimed_rows])
    threads = [threading.Thread(target=_sample_in_thread, args=[pool], daemon=True) for pool in pools]
    for thread in threads:
        thread.start()
    return threads


def sample_pool(pool: Pool, timeout: int = QUERY_TIMEOUT_SECONDS) -> None:
    """Query the collector, and store its snapshot or, on error, a gap."""
    started_at = get_current_timestamp()
    next_sample_at = compute_next_sample_time(pool, started_at)
    try:
        listing = query_slots(pool.collector, pool.site_attributes, timeout, partial(_reject_refilling, pool))
        with _acquire_database_connection():
            _store_snapshot(pool, listing, get_current_timestamp())
            _record_attempt(pool, next_sample_at, "")
    except GridexError as error:
        with _acquire_database_connection():
            # A query can take longer than a sample is valid, and the gap must cover all of that time.
            now = get_current_timestamp()
            for time in [*range(started_at + pool.interval, now, pool.interval), now]:
                record_pool_failure(pool, time)
            _record_attempt(pool, next_sample_at, str(error))


def compute_next_sample_time(pool: Pool, now: int) -> int:
    """Return the next time after `now` at the pool's fixed offset, which staggers pools without drift."""
    return now + pool.interval - (now - _STAGGER_SECONDS * pool.pk) % pool.interval


def is_collector_refilling(
    previous: PoolSnapshot | None, ep_count: int, collector_started: int | None, now: int
) -> bool:
    """Return whether the collector has restarted since `previous`, and may still lack some EPs."""
    if previous is None or previous.collector_started is None or ep_count >= previous.eps:
        return False
    if collector_started is None:
        # Immediately after a start, the collector has no Collector ad.
        return True
    refill_seconds = SANDBOX_REFILL_SECONDS if settings.GRIDEX_SANDBOX else REFILL_SECONDS
    return (
        previous.collector_started + START_JITTER < collector_started
        and now < collector_started + refill_seconds
    )


def _reject_refilling(pool: Pool, listing: SlotListing) -> None:
    with _acquire_database_connection():
        previous = PoolSnapshot.objects.filter(pool=pool).only("eps", "collector_started").first()
    now = get_current_timestamp()
    # Count the EPs only after a restart.
    if previous is None or not is_collector_refilling(previous, 0, listing.collector_started_at, now):
        return
    if (ep_count := len(set(map(get_ep_name, listing.columns[0])))) < previous.eps:
        raise GridexError(
            f"the collector has restarted, and has heard from {ep_count:,} of {previous.eps:,} EPs so far"
        )


def _store_snapshot(pool: Pool, listing: SlotListing, time: int) -> None:
    slots = build_slot_table(listing.columns, time)
    # A site or the pool may be deleted concurrently. The next sample does not refer to it.
    with suppress(IntegrityError, Pool.DoesNotExist), begin_sample_transaction():
        record_pool_snapshot(pool, slots, time)
        PoolSnapshot.objects.filter(pool=pool).update(
            eps=len(slots.ep.values), collector_started=listing.collector_started_at
        )
    if not pool.site_attribute:
        record_glidein_sites(pool, zip(*listing.columns[len(SLOT_FIELDS) :], strict=True))


def _record_attempt(pool: Pool, next_sample_at: int, error: str) -> None:
    Pool.objects.filter(pk=pool.pk).update(
        next_sample_at=next_sample_at, last_attempt_at=get_current_timestamp(), error=error
    )


def _sample_in_thread(pool: Pool) -> None:
    try:
        sample_pool(pool)
        with _acquire_database_connection():
            advance_all_rollups(CapacitySeries.Kind.LIVE, get_current_timestamp())
    except Exception:
        logger.exception("Could not store the sample of %s", pool)
