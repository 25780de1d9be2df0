"""Time `gridex topology sync`, as a whole process, on a synthetic registry with OSG Topology's counts."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import GRIDEX_EXECUTABLE, BenchmarkResult, run_process
from exerciser.models.sites import Site
from tests.exerciser.registry.topology_data import SyntheticRegistry

RESOURCE_COUNT, SITE_COUNT, PROJECT_COUNT = 1100, 330, 1567
DOWNTIME_COUNT = 5000


def run_benchmark(scale: int, scratch_directory: Path) -> Iterator[BenchmarkResult]:
    command = [
        GRIDEX_EXECUTABLE,
        "topology",
        "sync",
        *build_registry(scale).write_checkout(scratch_directory),
    ]
    for description in ("First", "Repeated"):
        process = run_process(command)
        assert Site.objects.count() == SITE_COUNT * scale
        assert ("Nothing changed" in process.output) == (description == "Repeated")
        yield BenchmarkResult(
            f"{description} Topology sync of {RESOURCE_COUNT * scale:,} resources",
            process.seconds,
            peak_mb=process.peak_mb,
        )


def build_registry(scale: int) -> SyntheticRegistry:
    registry = SyntheticRegistry()
    for index in range(RESOURCE_COUNT * scale):
        service = "CE" if index % RESOURCE_COUNT < SITE_COUNT else "Squid"
        registry.add_resource(f"r{index}", f"g{index // 2}", f"f{index // 4}", service, ID=index)
    for index in range(DOWNTIME_COUNT * scale):
        registry.add_downtime(index, f"r{index % (RESOURCE_COUNT * scale)}")
    for index in range(PROJECT_COUNT * scale):
        registry.add_project(f"p{index}", f"Organization {index // 4}", f"id/{index // 4}")
    return registry
