"""Time one sample of a real collector, from query to commit, against `condor_status -af`.

The collector has simulated glideins, and `condor_status` lists the attributes that the sampler requests.
Runs are interleaved, after a first sample creates the sites. Each site's Allocated and Contributed CPUs
must equal the sums over the listing.
"""

import statistics
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import BenchmarkResult, measure_seconds
from benchmarks.support.slots import fill_collector
from exerciser.capacity.queries.overview import load_capacity_summaries
from exerciser.capacity.sampling.sampler import sample_pool
from exerciser.formats.classad.slots import SITE_ATTRIBUTES, SLOT_FIELDS
from exerciser.models.pools import Pool
from exerciser.models.sites import Site
from gridex_site.stack.programs import find_program
from tests.services import run_private_grid

SLOT_COUNT, SITE_COUNT = 50_000, 200
ATTRIBUTES = (*SLOT_FIELDS, *SITE_ATTRIBUTES)


def run_benchmark(scale: int, scratch_directory: Path) -> Iterator[BenchmarkResult]:
    listing_path = scratch_directory / "slots.txt"
    with run_private_grid(collector_only=True) as grid:
        fill_collector(SLOT_COUNT * scale, SITE_COUNT * scale)
        pool = Pool.objects.create(name="simulated", collector=grid.collector_address)
        first_sample_seconds = measure_seconds(lambda: sample_pool(pool))
        measurements = [
            (
                measure_seconds(lambda: sample_pool(pool)),
                measure_seconds(lambda: _run_condor_status(listing_path)),
            )
            for _ in range(5 if scale == 1 else 1)
        ]
    pool.refresh_from_db()
    assert not pool.error, pool.error
    assert _load_stored_cpus() == _sum_listed_cpus(listing_path)
    gridex_seconds, peer_seconds = map(statistics.median, zip(*measurements, strict=True))
    yield BenchmarkResult(
        f"Pool sample of {SLOT_COUNT * scale:,} slots at {SITE_COUNT * scale:,} sites, query to commit",
        gridex_seconds,
        "condor_status -af",
        peer_seconds,
        min_speedup=1 / 1.2,
        note=f"the first sample, which adds the sites, takes {first_sample_seconds:.1f} s",
    )


def _run_condor_status(listing_path: Path) -> None:
    with listing_path.open("w") as output:
        program = find_program("condor_status", "run scripts/setup")
        subprocess.run([program, "-af", *ATTRIBUTES], stdout=output, check=True)


def _load_stored_cpus() -> Counter[tuple[str, str]]:
    names = dict(Site.objects.values_list("pk", "name"))
    return Counter(
        {
            (names[site], usage_type): summary.metrics[f"cpus_{usage_type}"]
            for site, summary in load_capacity_summaries().items()
            for usage_type in ("allocated", "contributed")
        }
    )


def _sum_listed_cpus(listing_path: Path) -> Counter[tuple[str, str]]:
    cpus: Counter[tuple[str, str]] = Counter()
    with listing_path.open() as lines:
        for line in lines:
            slot = dict(zip(ATTRIBUTES, line.split(), strict=True))
            if slot["SlotType"] == "Partitionable":
                cpus[slot["GLIDEIN_ResourceName"], "allocated"] += int(slot["TotalSlotCpus"])
            elif slot["Activity"] == "Busy":
                cpus[slot["GLIDEIN_ResourceName"], "contributed"] += int(slot["Cpus"])
    return cpus
