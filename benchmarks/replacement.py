"""Time the delay from a job's end to its replacement, against a DAGMan retry loop on the same schedd.

A real worker and beat keep ten idle jobs queued per site, and one short job at each of twelve more sites,
while DAGMan, with default settings, retries twelve nodes that run the same script. Delays come from the
event logs' sub-second timestamps. Neither may replace a job twice.
"""

import os
import re
import statistics
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from time import process_time

from django.conf import settings
from django.db import connection
from django.test.utils import CaptureQueriesContext

from benchmarks.harness import BenchmarkResult, measure_median_seconds, measure_seconds
from exerciser.models.access_points import SiteQueue
from exerciser.models.heartbeats import Heartbeat
from exerciser.models.jobs import FailureRecord, Job
from exerciser.models.sites import Site
from exerciser.sites.installation import get_default_access_point
from exerciser.submission.tick import reconcile_access_point
from gridex_site.sandbox.pool import PrivateGrid, define_startd
from gridex_site.stack.process import ManagedService
from gridex_site.stack.programs import GRIDEX_COMMAND
from tests.services import run_private_grid, wait_until

SITE_COUNT, SIMUL = 200, 10
LOOP_COUNT, MIN_REPLACEMENT_COUNT = 12, 40
# Sleeps for a random 0 to 5 seconds, so that job ends are not in phase with either polling loop.
JOB_SCRIPT = """#!/bin/sh
sleep "$(od -An -N1 -tu1 /dev/urandom | awk '{ print $1 * 5 / 256 }')"
"""
CONDOR_CONFIG = """
DEFAULT_USERLOG_FORMAT_OPTIONS = ISO_DATE SUB_SECOND
# Only lets DAGMan keep its log in /tmp.
DAGMAN_USE_STRICT = 0
"""
EVENT_PATTERN = re.compile(
    r"^(00[05]) \((\S+)\) (\S+ \S+) .*\n\s*(?:gridex \w+ site|DAG Node:)?(.*?)(?: test.*)?$", re.MULTILINE
)


def run_benchmark(scale: int, scratch_directory: Path) -> Iterator[BenchmarkResult]:
    with run_private_grid([define_startd("ep", "EP", NUM_CPUS="32")], CONDOR_CONFIG) as grid:
        settings.GRIDEX_STATE_DIR = grid.directory
        size = f"{SITE_COUNT * scale:,} sites x {SIMUL} jobs"
        yield BenchmarkResult(
            f"Filling the queue, {size}", measure_seconds(lambda: _fill_queue(SITE_COUNT * scale))
        )
        yield _time_tick(f"One tick of the loop, {size}")
        gridex_delays, dagman_delays = _compare_with_dagman(grid)
    yield BenchmarkResult(
        f"Job end to replacement, median, {size}",
        statistics.median(gridex_delays),
        "DAGMan retry loop",
        statistics.median(dagman_delays),
        min_speedup=2,
        note=f"{len(gridex_delays)} and {len(dagman_delays)} replacements",
    )
    p95_seconds = statistics.quantiles(gridex_delays, n=20, method="inclusive")[-1]
    yield BenchmarkResult(f"Job end to replacement, 95th percentile, {size}", p95_seconds, max_seconds=2)


def _fill_queue(site_count: int) -> None:
    """Submit jobs that match no slot, and therefore remain idle."""
    Site.objects.bulk_create(
        Site(name=f"site-{index}", slug=f"site-{index}", resource=f"pool SITE-{index}", simul=SIMUL)
        for index in range(site_count)
    )
    while Job.objects.count() < site_count * SIMUL:
        reconcile_access_point(get_default_access_point())
        assert not Heartbeat.objects.exclude(error="") and not SiteQueue.objects.exclude(submit_error="")


def _time_tick(description: str) -> BenchmarkResult:
    access_point = get_default_access_point()
    elapsed = measure_median_seconds(lambda: reconcile_access_point(access_point), repeats=5)
    started = process_time()
    with CaptureQueriesContext(connection) as queries:
        reconcile_access_point(access_point)
    return BenchmarkResult(
        description,
        elapsed,
        note=f"{(process_time() - started) * 1000:.0f} ms of CPU, {len(queries)} queries",
    )


def _compare_with_dagman(grid: PrivateGrid) -> tuple[list[float], list[float]]:
    (grid.directory / "probes").mkdir()
    (grid.directory / "probes" / "work").write_text(JOB_SCRIPT)
    for index in range(LOOP_COUNT):
        Site.objects.create(name=f"busy-{index}", resource="pool EP", simul=1, probe="work", duration=0)
    environ = {"GRIDEX_HOME": str(grid.directory)}
    worker, beat = (
        ManagedService(name, [*GRIDEX_COMMAND, name], grid.directory / f"{name}.log", environ)
        for name in ("worker", "beat")
    )
    with worker.run_in_background(), beat.run_in_background():
        dagman_log = _start_dagman(grid)
        done = Job.objects.filter(outcome="done")
        wait_until(
            lambda: (
                min(len(_parse_replacement_delays(dagman_log.read_text())), done.count())
                >= MIN_REPLACEMENT_COUNT
            ),
            description="replacements",
        )
        gridex_logs = sorted((grid.jobs_directory / "default" / "logs").iterdir())
        assert not FailureRecord.objects.exists()
        return _parse_replacement_delays(
            "".join(log.read_text() for log in gridex_logs)
        ), _parse_replacement_delays(dagman_log.read_text())


def _start_dagman(grid: PrivateGrid) -> Path:
    """Each node runs JOB_SCRIPT and then fails, so DAGMan resubmits it."""
    directory = grid.jobs_directory
    (directory / "work").write_text(f"{JOB_SCRIPT}exit 1\n")
    (directory / "work").chmod(0o755)
    log = directory / "dag.log"
    log.touch()
    os.chown(log, directory.stat().st_uid, directory.stat().st_gid)
    files = f"executable = {directory}/work\ninitialdir = {directory}\nlog = {log}\n"
    (directory / "work.sub").write_text(f"{files}should_transfer_files = YES\nqueue\n")
    nodes = (
        f"JOB node{index} {directory}/work.sub\nRETRY node{index} 10000\n" for index in range(LOOP_COUNT)
    )
    (directory / "loop.dag").write_text("".join(nodes))
    grid.run_condor_tool("condor_submit_dag", "-append", f"initialdir = {directory}", directory / "loop.dag")
    return log


def _parse_replacement_delays(log: str) -> list[float]:
    """Return the seconds from each termination in `log` to the next submit of the same site or node."""
    name_by_job: dict[str, str] = {}
    end_times: dict[str, datetime | None] = {}
    delays = []
    for code, job, timestamp, name in EVENT_PATTERN.findall(log):
        time = datetime.fromisoformat(timestamp)
        if code == "005":
            end_times[name_by_job[job]] = time
            continue
        name_by_job[job] = name
        if name in end_times:
            end, end_times[name] = end_times[name], None
            assert end, f"{name} replaced a job twice"
            delays.append((time - end).total_seconds())
    return delays
