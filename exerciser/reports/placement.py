"""Rank sites for a job of a given size."""

import math
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from exerciser.capacity.aggregation import CPUS, GPUS, UNITS
from exerciser.capacity.queries.latest import load_latest_samples
from exerciser.capacity.sampling.snapshots import load_free_slots, load_slot_sizes
from exerciser.core.arrays import FloatArray
from exerciser.core.errors import GridexError
from exerciser.core.metric_definitions import RESOURCES, USAGE_TYPES
from exerciser.health.current import load_current_health
from exerciser.health.states import HealthState, HealthStatus
from exerciser.jobs.live.statistics import load_recent_wait_times
from exerciser.models.sites import Site
from exerciser.sites.resolver import UNASSIGNED_SITE_NAME

MAX_RESOURCE_REQUEST = 1_000_000


@dataclass(frozen=True)
class JobSize:
    cpus: int = 1
    memory_gb: float = 1
    disk_gb: float = 1
    gpus: int = 0

    def __post_init__(self) -> None:
        for name, amount in asdict(self).items():
            minimum = 1 if name == "cpus" else 0
            if not minimum <= amount <= MAX_RESOURCE_REQUEST:
                raise GridexError(f"{name}: {amount} is not between {minimum} and {MAX_RESOURCE_REQUEST:,}")


class JobFit(StrEnum):
    """Ordered from best to worst."""

    NOW = "now"
    BUSY = "busy"
    UNKNOWN = "unknown"
    NEVER = "never"


_FIT_RANKS = {fit: rank for rank, fit in enumerate(JobFit)}
_HEALTH_RANKS = {state: rank for rank, state in enumerate(HealthState)}


class SiteSlots(NamedTuple):
    """Rows in the format of `load_free_slots`."""

    free: FloatArray
    empty: FloatArray


class SiteCandidate(NamedTuple):
    site: Site
    health: HealthStatus
    fit: JobFit
    startable_job_count: int | None
    """Number of jobs of the requested size that could start, or None if no current sample determines it."""
    free_cpus: float | None
    wait_seconds: float | None


def rank_sites(size: JobSize, now: int) -> list[SiteCandidate]:
    sites = list(Site.objects.filter(archived=False, from_trace=False).exclude(name=UNASSIGNED_SITE_NAME))
    health, free_slots, slot_sizes = load_current_health(sites), load_free_slots(), load_slot_sizes()
    wait_times = load_recent_wait_times([site.pk for site in sites], now)
    # Site totals are only the fallback for slots and for the waits of test jobs.
    complete_ids = {pk for pk, sizes in slot_sizes.items() if len(sizes) and pk in wait_times}
    samples = load_latest_samples([site.pk for site in sites if site.pk not in complete_ids], now + 1)
    candidates = []
    for site in sites:
        sample = samples.get(site.pk)
        metrics = sample.metrics if sample and not sample.is_stale else {}
        slots = SiteSlots(free_slots[site.pk], slot_sizes[site.pk]) if site.pk in free_slots else None
        if slots is None or not (len(slots.free) or len(slots.empty)):
            slots = _estimate_slots(metrics) or slots
        waits = (wait_times.get(site.pk), metrics.get("grid_wait"), metrics.get("cluster_wait"))
        candidates.append(
            SiteCandidate(
                site,
                health[site.pk],
                *_evaluate_fit(size, slots),
                free_cpus=float(slots.free[:, CPUS].sum()) if slots else None,
                wait_seconds=next((wait for wait in waits if wait is not None), None),
            )
        )
    return sorted(candidates, key=_get_sort_key)


def _estimate_slots(metrics: dict[str, float | None]) -> SiteSlots | None:
    """Represent a site that reports only totals, from `showq` or a simulation, as one partitionable slot."""
    total_cpus, busy_cpus = metrics.get("cluster_cpus_total"), metrics.get("cluster_cpus_busy")
    if total_cpus is not None and busy_cpus is not None:
        free, empty = (
            np.array([cpus, np.nan, np.nan, np.nan]) for cpus in (total_cpus - busy_cpus, total_cpus)
        )
    elif ep_count := metrics.get("eps"):
        allocated, contributed = (
            np.array([metrics[f"{resource}_{usage_type}"] for resource in RESOURCES], np.float64) * UNITS
            for usage_type in USAGE_TYPES
        )
        free, empty = allocated - contributed, np.ceil(allocated / ep_count)
    else:
        return None
    return SiteSlots(np.array([[*np.maximum(free, 0), 1]]), np.array([[*empty, 0]]))


def _evaluate_fit(size: JobSize, slots: SiteSlots | None) -> tuple[JobFit, int | None]:
    """Return the fit, and the number of jobs that could start."""
    if slots is None:
        return JobFit.UNKNOWN, None
    if len(slots.empty) and not count_startable_jobs(size, slots.empty):
        return JobFit.NEVER, 0
    if size.gpus and np.isnan(slots.free[:, GPUS]).any():
        return JobFit.UNKNOWN, None
    if job_count := count_startable_jobs(size, slots.free):
        return JobFit.NOW, job_count
    # A site with no EPs may start some of any size.
    return JobFit.BUSY if len(slots.empty) else JobFit.UNKNOWN, 0


def count_startable_jobs(size: JobSize, slots: FloatArray) -> int:
    """Count the jobs of `size` that fit in `slots`. Only a partitionable slot can run more than one."""
    request = np.array(
        [size.cpus, math.ceil(size.memory_gb * 2**10), math.ceil(size.disk_gb * 2**20), size.gpus]
    )
    is_requested = request > 0
    # fmin ignores NaN, which represents a resource that the slot does not report.
    job_counts = np.fmin.reduce(np.floor(slots[:, :4][:, is_requested] / request[is_requested]), axis=1)
    return int(np.sum(np.where(slots[:, 4] > 0, job_counts, np.minimum(job_counts, 1))))


def _get_sort_key(candidate: SiteCandidate) -> tuple[int, int, int, float]:
    return (
        _FIT_RANKS[candidate.fit],
        _HEALTH_RANKS[candidate.health.state],
        -(candidate.startable_job_count or 0),
        math.inf if candidate.wait_seconds is None else candidate.wait_seconds,
    )
