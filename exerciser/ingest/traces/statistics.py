"""Job type and wait time statistics of trace sites."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import accumulate

from exerciser.core.periods import DAY, HOUR, MINUTE
from exerciser.models.traces import TraceStatistics

# Keyed by the bucket's minimum wait in seconds.
WAIT_BUCKET_LABELS = {
    0: "under a minute",
    MINUTE: "1 to 10 minutes",
    10 * MINUTE: "10 to 60 minutes",
    HOUR: "1 to 24 hours",
    DAY: "a day or more",
}
WAIT_HISTOGRAM_EDGES = sorted(
    {digits * 10**power for digits in range(100) for power in range(8)} | {*WAIT_BUCKET_LABELS}
)
"""Waits are rounded down to these values, which bounds the histogram's size."""


@dataclass(frozen=True)
class TraceSummary:
    """A count is None if the trace does not flag that job type. Wait times exclude reservations."""

    job_count: int
    reservation_count: int | None
    interactive_count: int | None
    coallocated_count: int | None
    wait_count: int
    mean_wait: float | None
    median_wait: int | None
    p95_wait: int | None
    wait_histogram: list[tuple[str, int]]


def load_trace_statistics(site_ids: Collection[int]) -> TraceSummary | None:
    if not (counts := list(TraceStatistics.objects.filter(site_id__in=site_ids))):
        return None
    waits: Counter[int] = Counter()
    for count in counts:
        waits.update(dict(count.wait_histogram))
    return TraceSummary(
        job_count=sum(count.job_count for count in counts),
        reservation_count=_sum_non_null(count.reservation_count for count in counts),
        interactive_count=_sum_non_null(count.interactive_count for count in counts),
        coallocated_count=_sum_non_null(count.coallocated_count for count in counts),
        wait_count=waits.total(),
        mean_wait=sum(count.wait_seconds for count in counts) / waits.total() if waits else None,
        median_wait=_compute_percentile(waits, 50),
        p95_wait=_compute_percentile(waits, 95),
        wait_histogram=_group_waits_by_bucket(waits),
    )


def _sum_non_null(counts: Iterable[int | None]) -> int | None:
    non_null_counts = [count for count in counts if count is not None]
    return sum(non_null_counts) if non_null_counts else None


def _compute_percentile(waits: Counter[int], percent: int) -> int | None:
    sorted_waits = sorted(waits)
    cumulative_counts = list(accumulate(waits[wait] for wait in sorted_waits))
    return sorted_waits[bisect_left(cumulative_counts, waits.total() * percent / 100)] if waits else None


def _group_waits_by_bucket(waits: Counter[int]) -> list[tuple[str, int]]:
    starts, job_counts = list(WAIT_BUCKET_LABELS), [0] * len(WAIT_BUCKET_LABELS)
    for wait, count in waits.items():
        job_counts[bisect_right(starts, wait) - 1] += count
    return list(zip(WAIT_BUCKET_LABELS.values(), job_counts, strict=True)) if waits else []
