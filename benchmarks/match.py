"""Time `gridex diagnose --job` against `condor_q -better-analyze`, as whole processes, on one collector.

The collector has distinct, seeded static slots with seven START policies: first with only the attributes
that matching needs, then with all attributes of a real startd ad. Both commands analyze the same idle job,
and must report the same two rejection counts.
"""

import random
from collections.abc import Iterator
from pathlib import Path

import htcondor2

from benchmarks.harness import GRIDEX_EXECUTABLE, BenchmarkResult, run_process
from gridex_site.sandbox.pool import define_startd
from gridex_site.stack.programs import find_program
from tests.exerciser.matching import pools

SLOT_COUNT = 50_000


def run_benchmark(scale: int, scratch_directory: Path) -> Iterator[BenchmarkResult]:
    with pools.run_grid_without_matchmaking([define_startd("model", "MODEL")]) as grid:
        job = pools.submit_idle_job(grid, requirements="HasSingularity", **{"My.MaxHours": "4"})
        [startd_ad] = htcondor2.Collector().query(htcondor2.AdType.Startd)
        yield _compare_with_condor_q(
            job, SLOT_COUNT * scale, "", "cut down to what matching reads", 2 if scale == 1 else 1
        )
        # At scale 10, full ads need more memory than a typical machine has.
        if scale == 1:
            startd_attributes = "".join(
                f"{name}={startd_ad.lookup(name)!r};" for name in startd_ad if "Partitionable" not in name
            )
            yield _compare_with_condor_q(job, SLOT_COUNT, startd_attributes, "as a startd sends them", 1)


def _compare_with_condor_q(
    job: str, slot_count: int, default_attributes: str, ad_description: str, repeats: int
) -> BenchmarkResult:
    """Each slot has a random amount of free disk, so all ads are distinct."""
    rng = random.Random(1)
    pools.advertise_slots(
        pools.build_random_slot(index, rng, default_attributes) for index in range(slot_count)
    )
    attribute_count = len(pools.build_random_slot(0, rng, default_attributes))
    condor_q = find_program("condor_q", "run scripts/setup")
    gridex_runs, peer_runs = [], []
    for _ in range(repeats):
        gridex_runs.append(run_process([GRIDEX_EXECUTABLE, "diagnose", "--job", job]))
        peer_runs.append(run_process([condor_q, "-better-analyze", job]))
        assert tuple(
            pools.parse_match_class_counts(gridex_runs[-1].output)[1:3]
        ) == pools.parse_condor_q_rejections(peer_runs[-1].output)
    return BenchmarkResult(
        f"Match analysis of {slot_count:,} slots, ads of {attribute_count} attributes, {ad_description}",
        min(process.seconds for process in gridex_runs),
        "condor_q -better-analyze",
        min(process.seconds for process in peer_runs),
        min_speedup=2,
        peak_mb=gridex_runs[-1].peak_mb,
        note=f"condor_q peaks at {peer_runs[-1].peak_mb:,.0f} MB",
    )
