"""Find worker nodes whose failure rate is significantly above that of the rest of their site."""

from collections.abc import Sequence
from math import exp, lgamma
from typing import NamedTuple

# Probability of reporting any worker at a site whose workers have equal failure rates.
FALSE_POSITIVE_RATE = 0.01
# With many jobs a small difference is significant, so a minimum effect size is also required.
MIN_FAILURE_RATE_RATIO = 2
MIN_FAILURE_RATE_DIFFERENCE = 0.1


class WorkerStatistics(NamedTuple):
    name: str
    job_count: int
    failure_count: int

    @property
    def failure_rate(self) -> float:
        return self.failure_count / self.job_count


class WorkerOutliers(NamedTuple):
    workers: list[WorkerStatistics]
    baseline: WorkerStatistics
    """Totals of the workers whose failure rate is not significantly elevated."""


def find_worker_outliers(records: Sequence[WorkerStatistics]) -> WorkerOutliers | None:
    """Apply Fisher's exact test to each worker against the rest, with the Bonferroni correction."""
    site = _sum_worker_statistics(records)
    candidates = {
        record
        for record in records
        if record.failure_rate > site.failure_rate
        and compute_failure_p_value(record, site) < FALSE_POSITIVE_RATE / len(records)
    }
    if not candidates:
        return None
    # Exclude all candidates: a fast-failing node takes most jobs and would mask a second outlier.
    baseline = _sum_worker_statistics([record for record in records if record not in candidates])
    min_failure_rate = max(
        baseline.failure_rate * MIN_FAILURE_RATE_RATIO,
        baseline.failure_rate + MIN_FAILURE_RATE_DIFFERENCE,
    )
    workers = [record for record in candidates if record.failure_rate >= min_failure_rate]
    workers.sort(key=lambda record: (-record.failure_count, record.name))
    return WorkerOutliers(workers, baseline) if workers else None


def compute_failure_p_value(worker: WorkerStatistics, site: WorkerStatistics) -> float:
    """Return the probability of at least `worker.failure_count` failures under the hypergeometric model."""
    log_combination_count = _compute_log_binomial(site.job_count, worker.job_count)
    return sum(
        exp(
            _compute_log_binomial(site.failure_count, failure_count)
            + _compute_log_binomial(site.job_count - site.failure_count, worker.job_count - failure_count)
            - log_combination_count
        )
        for failure_count in range(worker.failure_count, min(worker.job_count, site.failure_count) + 1)
    )


def _compute_log_binomial(total: int, chosen: int) -> float:
    return lgamma(total + 1) - lgamma(chosen + 1) - lgamma(total - chosen + 1)


def _sum_worker_statistics(records: Sequence[WorkerStatistics]) -> WorkerStatistics:
    return WorkerStatistics(
        "", sum(record.job_count for record in records), sum(record.failure_count for record in records)
    )
