"""Time `gridex ingest` of a simulated dump with many sites, against the same slots at one site.

Each run is a whole process, and creates its sites. The stored Allocated CPUs must equal the dump's.
"""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import GRIDEX_EXECUTABLE, BenchmarkResult, run_process
from exerciser.capacity.queries.overview import load_capacity_summaries
from exerciser.core.periods import DAY, get_current_timestamp
from exerciser.ingest.undo import undo_ingest
from exerciser.models.ingests import Ingest

SITE_COUNT = 2000
SLOTS_PER_SITE = 5


def run_benchmark(scale: int, scratch_directory: Path) -> Iterator[BenchmarkResult]:
    site_count = SITE_COUNT * scale
    slot_count = SLOTS_PER_SITE * site_count
    seconds, one_site_seconds = (
        min(_time_ingest(scratch_directory / "slots.ads", slot_count, count) for _ in range(2))
        for count in (site_count, 1)
    )
    yield BenchmarkResult(
        f"Dump of {slot_count:,} slots at {site_count:,} sites, whole process",
        seconds,
        "the same slots at one site",
        one_site_seconds,
        min_speedup=1 / 3,
    )


def _time_ingest(path: Path, slot_count: int, site_count: int) -> float:
    common = 'State = "Claimed"\nActivity = "Busy"\nCpus = 2\nMemory = 2048\nDisk = 4000000\n'
    common += f"LastHeardFrom = {get_current_timestamp() - DAY}\n"
    path.write_text(
        "".join(
            f'Name = "slot1@wn{index}"\nGLIDEIN_ResourceName = "SIMULATED-{index % site_count}"\n'
            f'ProjectName = "project-{index % 7}"\n{common}\n'
            for index in range(slot_count)
        )
    )
    seconds = run_process([GRIDEX_EXECUTABLE, "ingest", path]).seconds
    summaries = load_capacity_summaries().values()
    assert sum(summary.metrics["cpus_allocated"] or 0 for summary in summaries) == 2 * slot_count
    undo_ingest(Ingest.objects.get())
    return seconds
