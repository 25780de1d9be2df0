"""Shared benchmark utilities: timers, process measurement and the result type."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

GRIDEX_EXECUTABLE = str(Path(sys.executable).with_name("gridex"))


@dataclass(frozen=True)
class BenchmarkResult:
    description: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    min_speedup: float | None = None
    """Target for `peer_seconds / seconds`."""
    max_seconds: float | None = None
    peak_mb: float | None = None
    max_peak_mb: float | None = None
    note: str = ""

    @property
    def speedup(self) -> float | None:
        return self.peer_seconds / self.seconds if self.peer_seconds else None

    @property
    def meets_targets(self) -> bool | None:
        """None if the result has no target."""
        bounds = [
            (self.min_speedup, self.speedup),
            (self.seconds, self.max_seconds),
            (self.peak_mb, self.max_peak_mb),
        ]
        checks = [low <= high for low, high in bounds if low is not None and high is not None]
        return all(checks) if checks else None


@dataclass(frozen=True)
class ProcessRun:
    seconds: float
    peak_mb: float
    output: str


def measure_median_seconds(function: Callable[[], object], repeats: int = 15) -> float:
    """Return the median run time of `function`, after one warm-up call."""
    function()
    return statistics.median(measure_seconds(function) for _ in range(repeats))


def select_median_result(compare: Callable[[], BenchmarkResult], scale: int) -> BenchmarkResult:
    """Return the result with the median speed-up. Short runs are noisy, so scale 1 runs three times."""
    results = sorted(
        (compare() for _ in range(3 if scale == 1 else 1)), key=lambda result: result.speedup or 0
    )
    return results[len(results) // 2]


def measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def run_process(command: Sequence[str | Path]) -> ProcessRun:
    """Measure the wall time and peak memory of `command`. Raise if its exit status is not 0."""
    with TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        elapsed = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return ProcessRun(elapsed, usage.ru_maxrss / 1024, output.read())
