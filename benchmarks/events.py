"""Time event log ingest up to the commit, against `htcondor2.JobEventLog` reading only type, id and time.

The logs are seeded and modeled on real ones. Both readers must find the same number of events, and the
report must match the generated counts. Each runs in its own process and is timed after its imports; the
note gives the ratio including imports. Small logs and distinct errors are timed as whole processes.
"""

import json
import re
import sys
from collections.abc import Iterator
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
from django.db import transaction

from benchmarks.harness import (
    GRIDEX_EXECUTABLE,
    BenchmarkResult,
    measure_median_seconds,
    run_process,
    select_median_result,
)
from benchmarks.support import event_logs as logs
from benchmarks.support.event_logs import START_TIMESTAMP, EventLogGenerator
from exerciser.core.db import execute_sql
from exerciser.core.periods import DAY, Period
from exerciser.jobs import maintenance
from exerciser.jobs.rollups.bulk import record_trace_jobs
from exerciser.jobs.rollups.storage import SPARSE_BUCKET_SECONDS
from exerciser.models.ingests import Ingest
from exerciser.models.jobs import ErrorMessage, JobEventGroup, JobRollup
from exerciser.models.sites import Site
from exerciser.reports.status_summary import build_status_report

ALL_TIME = Period(0, 2**32)
EVENT_COUNTS_BY_GENERATOR = {
    EventLogGenerator("user's text log", logs.generate_pool_job_events): 80_000,
    EventLogGenerator("text log with job ads", logs.generate_glidein_job_events): 40_000,
    EventLogGenerator("grid text log", logs.generate_grid_job_events): 50_000,
    EventLogGenerator(
        "DAG node log without years",
        logs.generate_dag_node_events,
        logs.format_legacy_text_event,
        jobs_per_cluster=1,
    ): 40_000,
    EventLogGenerator("JSON log", logs.generate_pool_job_events, logs.format_json_event): 20_000,
    EventLogGenerator("XML log", logs.generate_pool_job_events, logs.format_xml_event): 20_000,
}
SMALL_LOG_COUNT = 10_000
MAX_SMALL_LOG_SLOWDOWN = 3
DISTINCT_ERROR_COUNT = 1000

GRIDEX_SCRIPT = """
import sys, time, django
django.setup()
import exerciser.ingest.eventlog.loader, exerciser.management.commands.ingest, gridex_site.cli
sys.argv[1:1] = ["ingest"]
start = time.perf_counter()
try:
    gridex_site.cli.main()
finally:
    print(time.perf_counter() - start)
"""
PEER_SCRIPT = """
import sys, time, htcondor2
start = time.perf_counter()
events = 0
for event in htcondor2.JobEventLog(sys.argv[1]).events(0):
    event.type, event.cluster, event.proc, event.timestamp
    events += 1
print(events, time.perf_counter() - start)
"""


def run_benchmark(scale: int, scratch_directory: Path) -> Iterator[BenchmarkResult]:
    for generator, event_count in EVENT_COUNTS_BY_GENERATOR.items():
        expected_counts = generator.write_log(scratch_directory / "events.log", event_count * scale)
        yield select_median_result(
            partial(_compare_with_bindings, generator, expected_counts, scratch_directory / "events.log"),
            scale,
        )
    _write_small_logs(SMALL_LOG_COUNT * scale, scratch_directory)
    yield select_median_result(
        partial(_compare_with_joined_log, SMALL_LOG_COUNT * scale, scratch_directory), scale
    )
    yield from _time_distinct_errors(DISTINCT_ERROR_COUNT * scale, scratch_directory / "errors.log")
    yield from _time_reports()


def _compare_with_bindings(
    generator: EventLogGenerator, expected_counts: logs.JobCounts, path: Path
) -> BenchmarkResult:
    _truncate_job_tables()
    peer_run, gridex_run = (
        run_process([sys.executable, "-c", script, path]) for script in (PEER_SCRIPT, GRIDEX_SCRIPT)
    )
    event_count, peer_seconds = peer_run.output.split()
    seconds = float(gridex_run.output.split()[-1])
    assert re.search(rf"\b{int(event_count):,} events", gridex_run.output), "gridex and the bindings disagree"
    assert _load_job_counts() == expected_counts, "the report does not match the log"
    return BenchmarkResult(
        f"{int(event_count):,} events, {generator.name}",
        seconds,
        "JobEventLog",
        float(peer_seconds),
        min_speedup=4,
        peak_mb=gridex_run.peak_mb,
        max_peak_mb=300,
        note=f"{int(event_count) / seconds:,.0f} events/s; "
        f"whole processes {peer_run.seconds / gridex_run.seconds:.1f}x",
    )


def _write_small_logs(count: int, directory: Path) -> None:
    (directory / "small").mkdir()
    with (directory / "joined.log").open("wb") as joined_log:
        for index in range(count):
            path = directory / "small" / f"{index}.log"
            EventLogGenerator("", logs.generate_pool_job_events).write_log(path, 1, first_job=index)
            joined_log.write(path.read_bytes())


def _compare_with_joined_log(count: int, directory: Path) -> BenchmarkResult:
    runs, job_counts = [], set()
    for name in ("small", "joined.log"):
        _truncate_job_tables()
        runs.append(run_process([GRIDEX_EXECUTABLE, "ingest", directory / name]))
        job_counts.add(_load_job_counts())
    assert [counts.submitted for counts in job_counts] == [count], "the reports differ"
    return BenchmarkResult(
        f"{count:,} logs of one job",
        runs[0].seconds,
        "the same events as one log",
        runs[1].seconds,
        min_speedup=1 / MAX_SMALL_LOG_SLOWDOWN,
        peak_mb=runs[0].peak_mb,
        max_peak_mb=300,
    )


def _time_distinct_errors(count: int, path: Path) -> Iterator[BenchmarkResult]:
    _truncate_job_tables()
    EventLogGenerator("", logs.generate_unique_hold_events).write_log(path, 3 * count)
    gridex_run = run_process([GRIDEX_EXECUTABLE, "ingest", path])
    yield BenchmarkResult(
        f"Log with {count:,} distinct errors", gridex_run.seconds, peak_mb=gridex_run.peak_mb
    )
    assert len(build_status_report(ALL_TIME).errors) == count
    yield BenchmarkResult(
        f"Report with {count:,} distinct errors",
        measure_median_seconds(lambda: build_status_report(ALL_TIME), 5),
    )


def _time_reports() -> Iterator[BenchmarkResult]:
    _truncate_job_tables()
    edges = [
        START_TIMESTAMP + seconds
        for seconds in (3 * DAY + 40_001, 335 * DAY + 777, 364 * DAY + 4321, 365 * DAY)
    ]
    _store_year_of_jobs(edges)
    periods = [Period(since, until) for since, until in combinations(edges, 2)]
    max_median_seconds = max(
        measure_median_seconds(partial(build_status_report, period), 5) for period in periods
    )
    yield BenchmarkResult(
        "Report query, 200 sites, slowest of six ranges in a year", max_median_seconds, max_seconds=0.05
    )
    command = [GRIDEX_EXECUTABLE, "report", "--since=2026-01-01", "--until=2027-01-01", "--format=json"]
    runs = sorted((run_process(command) for _ in range(3)), key=lambda process: process.seconds)
    assert len(json.loads(runs[0].output)["sites"]) == logs.SITE_COUNT
    yield BenchmarkResult("`gridex report`, 200 sites, a year", runs[1].seconds, max_seconds=1)


@transaction.atomic
def _store_year_of_jobs(edges: list[int]) -> None:
    """A report reads fine buckets only near `edges`, so one job per sparse bucket suffices elsewhere."""
    sites = [Site.objects.create(name=f"Simulated {index}").pk for index in range(logs.SITE_COUNT)]
    edge_times = (
        np.arange(edge - SPARSE_BUCKET_SECONDS, edge + SPARSE_BUCKET_SECONDS, 300) for edge in edges
    )
    times = np.unique(
        np.concatenate([np.arange(START_TIMESTAMP, edges[-1], SPARSE_BUCKET_SECONDS), *edge_times])
    )
    rng = np.random.default_rng(1)
    submit = np.repeat(times, len(sites))
    site, kind = np.tile(sites, len(times)), rng.integers(0, 60, len(submit))
    for index, message in enumerate(["Job exited with code 1", "Job was held", "Grid resource is down", ""]):
        mask = kind == index if message else kind >= index
        start, failed = submit[mask] + 30, np.full(mask.sum(), bool(message))
        record_trace_jobs(
            None, site=site[mask], submit=start - 30, start=start, end=start + 20, ran=start > 0,
            done=~failed, failed=failed, message=message,
        )  # fmt: skip
    maintenance.prune_expired_rows(edges[-1])
    execute_sql("ANALYZE exerciser_jobrollup")


def _load_job_counts() -> logs.JobCounts:
    sites = build_status_report(ALL_TIME).sites
    return logs.JobCounts(*(sum(getattr(row, name) for row in sites) for name in logs.JobCounts._fields))


def _truncate_job_tables() -> None:
    tables = (model._meta.db_table for model in (Site, Ingest, JobRollup, ErrorMessage, JobEventGroup))
    execute_sql(f"TRUNCATE {', '.join(tables)} CASCADE")
