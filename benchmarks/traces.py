"""Time trace ingest, from GWF and SQLite, against pandas loading the GWF file into the same Postgres.

Scale 10 has the size of the Grid'5000 trace: a million jobs at 15 clusters over two and a half years.
"""

import json
import os
import random
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks.harness import GRIDEX_EXECUTABLE, BenchmarkResult, run_process, select_median_result
from exerciser.core.db import execute_sql, fetch_rows
from exerciser.core.periods import DAY
from exerciser.ingest.undo import undo_ingest
from exerciser.models.ingests import Ingest

JOB_COUNT = 100_000
DAYS = 90
START_TIMESTAMP = 1083658801
COLUMNS = (
    "JobID SubmitTime WaitTime RunTime NProc UsedCPUTime UsedMemory ReqNProcs ReqTime ReqMemory Status "
    "UserID GroupID ExecutableID QueueID PartitionID OrigSiteID LastRunSiteID JobStructure "
    "JobStructureParams UsedNetwork UsedLocalDiskSpace UsedResources ReqPlatform ReqNetwork "
    "ReqLocalDiskSpace ReqResources VOID ProjectID"
)
PANDAS_SCRIPT = """
import sys, pandas, sqlalchemy
path, url, columns = sys.argv[1:]
jobs = pandas.read_csv(path, sep="\\t", comment="#", names=columns.lower().split())
engine = sqlalchemy.create_engine("postgresql+psycopg:" + url.partition(":")[2])
jobs.to_sql("peer_jobs", engine, index=False, chunksize=50_000)
"""
PEER_REPORT_SQL = """
    SELECT lastrunsiteid, count(*), count(*) FILTER (WHERE runtime >= 0), count(*) FILTER (WHERE status = 1),
           count(*) FILTER (WHERE status = 0), sum(greatest(runtime, 0))::bigint
    FROM peer_jobs GROUP BY 1
"""


def run_benchmark(scale: int, scratch_directory: Path) -> Iterator[BenchmarkResult]:
    text_path, database_path = scratch_directory / "trace.gwf", scratch_directory / "trace.db3"
    write_trace(text_path, database_path, scale)
    reports: list[dict] = []
    for format_name, path in (("GWF", text_path), ("SQLite", database_path)):
        yield select_median_result(
            partial(
                _compare_with_pandas,
                f"Trace of {JOB_COUNT * scale:,} jobs, {format_name}",
                path,
                text_path,
                reports,
            ),
            scale,
        )
    assert all(report == reports[0] for report in reports), "the text and its database give different reports"


def _compare_with_pandas(
    description: str, path: Path, text_path: Path, reports: list[dict]
) -> BenchmarkResult:
    peer_run = run_process(
        [sys.executable, "-c", PANDAS_SCRIPT, text_path, os.environ["DATABASE_URL"], COLUMNS]
    )
    expected = sorted(fetch_rows(PEER_REPORT_SQL))
    execute_sql("DROP TABLE peer_jobs")
    for ingest in Ingest.objects.all():
        undo_ingest(ingest)
    gridex_run = run_process([GRIDEX_EXECUTABLE, "ingest", path])
    command = [
        GRIDEX_EXECUTABLE,
        "report",
        "--since",
        "2004-01-01",
        "--until",
        "2010-01-01",
        "--format",
        "json",
    ]
    reports.append(json.loads(run_process(command).output))
    assert sorted(map(_extract_counts, reports[-1]["sites"])) == expected, "gridex and pandas disagree"
    return BenchmarkResult(
        description,
        gridex_run.seconds,
        "pandas read_csv, to_sql",
        peer_run.seconds,
        min_speedup=3,
        peak_mb=gridex_run.peak_mb,
        max_peak_mb=300,
    )


def _extract_counts(row: dict) -> tuple:
    counts = (row[key] for key in ("site", "submitted", "received", "done", "errors"))
    return (*counts, round(row["run_hours"] * 3600))


def write_trace(text_path: Path, database_path: Path, scale: int) -> None:
    rows = _generate_job_rows(JOB_COUNT * scale)
    with text_path.open("w") as file, closing(sqlite3.connect(database_path)) as connection, connection:
        file.write("# Simulated jobs in the Grid Workloads Format\n")
        connection.execute(f"CREATE TABLE Jobs ({COLUMNS.replace(' ', ', ')})")
        while batch := list(islice(rows, 1000)):
            file.writelines("\t".join(map(str, row)) + "\n" for row in batch)
            connection.executemany(f"INSERT INTO Jobs VALUES ({', '.join('?' * len(batch[0]))})", batch)


def _generate_job_rows(count: int) -> Iterator[tuple]:
    rng = random.Random(1)
    for job_id in range(count):
        status = rng.choice([1, 1, 1, 1, 1, 1, 1, 0, 0, 5])
        wait, seconds = int(rng.lognormvariate(3, 2)), min(int(rng.lognormvariate(6, 2)), 7 * DAY)
        if status == 5 and job_id % 2:
            wait = seconds = -1
        cpus, user, cluster = 2 ** rng.randrange(7), rng.randrange(500), rng.randrange(15)
        yield (
            *(
                job_id,
                START_TIMESTAMP + job_id * DAYS * DAY // JOB_COUNT,
                wait,
                seconds,
                cpus,
                -1,
                -1,
                cpus,
                3600,
                -1,
                status,
            ),
            *(f"user{user}", f"group{user % 10}", f"app{user % 50}", "queue0", -1),
            *(f"sim/site{user % 9}", f"sim/site{cluster % 9}/c{cluster // 9}", "UNITARY", *[-1] * 10),
        )
