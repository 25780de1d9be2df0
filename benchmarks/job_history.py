"""Time `gridex ingest` of a simulated history file, against `condor_history -file -af` on the same file.

Both are whole processes, and read the same attributes. The stored CPU-hours must equal the file's.
"""

import math
import random
from collections.abc import Iterator
from pathlib import Path

from django.db.models import Sum

from benchmarks.harness import GRIDEX_EXECUTABLE, BenchmarkResult, run_process
from exerciser.core.periods import DAY, HOUR, get_current_timestamp
from exerciser.formats.job_history import JOB_ATTRIBUTES
from exerciser.models.capacity import DailyRollup
from gridex_site.stack.programs import find_program

JOB_COUNT = 100_000
SITE_COUNT = 50
PROJECT_COUNT = 30
# A completed vanilla job has about 110 attributes. These stand for those that gridex does not read.
_OTHER_LINES = "".join(
    f'{name}Count{index} = {index}\n{name}Path{index} = "/home/simulated/run/{index}"\n'
    f"{name}Policy{index} = (TARGET.Memory >= {index}) && TARGET.HasFileTransfer\n"
    for name in ("Bytes", "Committed", "Job", "Last", "Num", "On", "Recent", "Transfer", "User", "Want")
    for index in range(3)
)


def run_benchmark(scale: int, scratch_directory: Path) -> Iterator[BenchmarkResult]:
    path, job_count = scratch_directory / "history", JOB_COUNT * scale
    cpu_seconds = write_history(path, job_count, 7 * scale * DAY)
    condor_history = find_program("condor_history", "this benchmark needs HTCondor; run scripts/setup")
    peer = run_process([condor_history, "-file", path, "-scanlimit", "-1", "-af", *JOB_ATTRIBUTES])
    run = run_process([GRIDEX_EXECUTABLE, "ingest", path])
    assert peer.output.count("\n") == job_count
    stored = DailyRollup.objects.aggregate(total=Sum("cpus_contributed_sum"))["total"]
    assert math.isclose(stored, cpu_seconds)
    yield BenchmarkResult(
        f"Job history of {job_count:,} jobs at {SITE_COUNT} sites to usage, whole process",
        run.seconds,
        "`condor_history -file -af`",
        peer.seconds,
        min_speedup=2,
        peak_mb=run.peak_mb,
        max_peak_mb=300,
    )


def write_history(path: Path, job_count: int, span_seconds: int) -> int:
    """Return the CPU-seconds of the jobs."""
    generator, cpu_seconds = random.Random(0), 0
    first_end = get_current_timestamp() - span_seconds - DAY
    with path.open("w") as file:
        for index in range(job_count):
            end, seconds = first_end + span_seconds * index // job_count, generator.randint(60, 6 * HOUR)
            cpus, cluster, proc = generator.choice([1, 1, 1, 4, 8]), index // 100 + 1, index % 100
            start, user_cpu = end - seconds, round(cpus * seconds * generator.random())
            cpu_seconds += cpus * seconds
            file.write(
                f'{_OTHER_LINES}ClusterId = {cluster}\nProcId = {proc}\nOwner = "simulated"\n'
                f'GlobalJobId = "ap.example.org#{cluster}.{proc}#{start - 60}"\nQDate = {start - 60}\n'
                f"JobStatus = 4\nJobUniverse = 5\nNumJobStarts = 1\nJobCurrentStartDate = {start}\n"
                f"CompletionDate = {end}\nEnteredCurrentStatus = {end}\nRemoteWallClockTime = {seconds}.0\n"
                f"RequestCpus = {cpus}\nCpusProvisioned = {cpus}\nMemoryProvisioned = {2048 * cpus}\n"
                "RequestMemory = ifthenelse(MemoryUsage =!= undefined,MemoryUsage,ImageSize / 1024)\n"
                f"RemoteUserCpu = {user_cpu}.0\nRemoteSysCpu = 1.0\n"
                f"CumulativeRemoteUserCpu = {user_cpu}.0\nCumulativeRemoteSysCpu = 1.0\n"
                f'ProjectName = "project-{generator.randrange(PROJECT_COUNT)}"\n'
                f'MachineAttrGLIDEIN_ResourceName0 = "SIMULATED-{generator.randrange(SITE_COUNT)}"\n'
                f'*** Offset = 0 ClusterId = {cluster} ProcId = {proc} Owner = "simulated" '
                f"CompletionDate = {end}\n"
            )
    return cpu_seconds
