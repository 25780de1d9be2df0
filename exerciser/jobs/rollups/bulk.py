"""Update job rollups in bulk from arrays of job times and outcomes."""

import numpy as np

from exerciser.core.arrays import BoolArray, IntArray
from exerciser.jobs import accounting
from exerciser.jobs.rollups.storage import (
    CounterDeltas,
    apply_deltas,
    compute_text_digest,
    lock_sites_for_key_share,
    store_error_messages,
)
from exerciser.models.jobs import LIVE_SOURCE


def record_trace_jobs(
    ingest_id: int | None,
    *,
    site: IntArray,
    submit: IntArray,
    start: IntArray,
    end: IntArray,
    ran: BoolArray,
    done: BoolArray,
    failed: BoolArray,
    message: str = "Job failed",
) -> None:
    """Add the jobs to the rollups. A job counts as done or failed at `end`, whether or not it ran."""
    has_site = np.isin(site, list(lock_sites_for_key_share(np.unique(site).tolist())))

    def build_deltas(kind: int, time: IntArray, mask: BoolArray, digest: int = 0) -> CounterDeltas:
        sites, times = site[mask & has_site].astype(np.int64), time[mask & has_site].astype(np.int64)
        return CounterDeltas(sites, times, np.full_like(times, kind), np.full_like(times, digest))

    store_error_messages([message] if failed.any() else [])
    parts = [
        build_deltas(accounting.SUBMITTED, submit, has_site),
        build_deltas(accounting.RECEIVED, start, ran),
        build_deltas(accounting.STARTED, start, ran & (end > start)),
        build_deltas(accounting.STOPPED, end, ran & (end > start)),
        build_deltas(accounting.DONE, end, done),
        build_deltas(accounting.ERROR, end, failed, compute_text_digest(message)),
    ]
    apply_deltas(ingest_id or LIVE_SOURCE, CounterDeltas.concatenate(parts))
