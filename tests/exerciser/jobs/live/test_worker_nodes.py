import random
from fractions import Fraction
from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exerciser.jobs.live.worker_nodes import WorkerStatistics, compute_failure_p_value, find_worker_outliers

COUNTS = st.integers(1, 200).flatmap(lambda jobs: st.tuples(st.just(jobs), st.integers(0, jobs)))
SITES = st.lists(COUNTS, max_size=12).map(lambda counts: build_worker_statistics(*counts))


def build_worker_statistics(*counts):
    return [WorkerStatistics(f"node{index}", jobs, failed) for index, (jobs, failed) in enumerate(counts)]


def find_outlier_names(site):
    outliers = find_worker_outliers(site)
    return [worker.name for worker in outliers.workers] if outliers else []


@pytest.mark.parametrize(
    ("counts", "expected_names"),
    [
        ([(6, 6), (40, 1), (40, 0)], ["node0"]),
        ([(500, 500), (400, 400), (50, 0), (50, 1)], ["node0", "node1"]),
        ([(1, 1), (40, 0), (40, 0)], []),
        ([(50, 50)], []),
        ([(50, 50), (50, 50)], []),
        ([(5000, 200), (5000, 50)], []),
        ([(5000, 3500), (5000, 2500)], []),
    ],
    ids=[
        "black hole",
        "two black holes",
        "one failure",
        "single worker",
        "all fail",
        "small difference",
        "small ratio",
    ],
)
def test_outlier_requires_significant_and_large_difference(counts, expected_names):
    assert find_outlier_names(build_worker_statistics(*counts)) == expected_names


@given(COUNTS, COUNTS)
def test_p_value_equals_hypergeometric_tail(worker_counts, other_counts):
    worker, site = (
        WorkerStatistics("", *worker_counts),
        WorkerStatistics("", worker_counts[0] + other_counts[0], worker_counts[1] + other_counts[1]),
    )
    tail = range(worker.failure_count, worker.job_count + 1)
    combination_count = sum(
        comb(site.failure_count, k) * comb(site.job_count - site.failure_count, worker.job_count - k)
        for k in tail
    )
    assert compute_failure_p_value(worker, site) == pytest.approx(
        float(Fraction(combination_count, comb(site.job_count, worker.job_count)))
    )


@given(SITES)
def test_outliers_have_twice_baseline_failure_rate_in_any_input_order(site):
    outliers = find_worker_outliers(site)
    assert find_worker_outliers(site[::-1]) == outliers
    for worker in outliers.workers if outliers else ():
        assert worker.failure_rate >= 2 * outliers.baseline.failure_rate
        assert worker.failure_count > 0 < outliers.baseline.job_count


@given(
    st.lists(st.tuples(st.integers(20, 200), st.integers(0, 2)), min_size=2, max_size=30),
    st.integers(10, 5000),
)
def test_worker_failing_all_jobs_is_outlier(healthy_counts, jobs):
    assert find_outlier_names(build_worker_statistics((jobs, jobs), *healthy_counts)) == ["node0"]


@pytest.mark.parametrize("rate", [0.02, 0.2])
def test_false_positive_rate_is_below_one_percent(rate):
    rng = random.Random(1)

    def generate_site():
        sizes = [rng.randint(1, 25) for _ in range(20)]
        return build_worker_statistics(
            *((jobs, sum(rng.random() < rate for _ in range(jobs))) for jobs in sizes)
        )

    assert sum(bool(find_outlier_names(generate_site())) for _ in range(1000)) < 10
