"""Synthetic input files, and helpers to ingest them and query the result."""

import io
import sqlite3
from contextlib import closing
from typing import NamedTuple

from django.core.management import call_command

from exerciser.capacity.queries.site import get_site_capacity
from exerciser.core.periods import DAY, Period
from exerciser.models.sites import Site
from exerciser.reports.status_summary import build_status_report

START_TIMESTAMP = 1136073600  # 2006-01-01T00:00Z
SAMPLE_PERIOD = Period(START_TIMESTAMP - DAY, START_TIMESTAMP + 30 * DAY)
DATABASE_COLUMNS = (
    "JobID SubmitTime WaitTime RunTime NProc UsedCPUTime UsedMemory ReqNProcs ReqTime ReqMemory Status "
    "UserID GroupID ExecutableID QueueID PartitionID OrigSiteID LastRunSiteID JobStructure "
    "JobStructureParams UsedNetwork UsedLocalDiskSpace UsedResources ReqPlatform ReqNetwork "
    "ReqLocalDiskSpace ReqResources VOID ProjectID"
)

EVENT_LOG = """\
000 (001.000.000) 2006-01-01 10:00:00 Job submitted from host: <127.0.0.1:9618>
...
001 (001.000.000) 2006-01-01 10:01:00 Job executing on host: <127.0.0.1:9619>
...
005 (001.000.000) 2006-01-01 11:01:00 Job terminated.
\t(1) Normal termination (return value 0)
...
"""


class CommandResult(NamedTuple):
    exit_status: int
    stdout: str
    stderr: str


def run_management_command(*arguments):
    stdout, stderr = io.StringIO(), io.StringIO()
    try:
        call_command(*map(str, arguments), stdout=stdout, stderr=stderr)
        status = 0
    except SystemExit as system_exit:
        status = system_exit.code
    return CommandResult(status, stdout.getvalue(), stderr.getvalue())


def build_gwf_row(
    number, submit=0, wait=0, run=3600, cpus=1, status=1, site="east", group=-1, vo=-1, project=-1
):
    """Return a GWF row. `submit` is in seconds after START_TIMESTAMP."""
    row = [-1] * 29
    row[:5] = number, START_TIMESTAMP + submit, wait, run, cpus
    row[10], row[12], row[17], row[27], row[28] = status, group, site, vo, project
    return row


def build_swf_row(number, submit=0, wait=0, run=3600, cpus=1, status=1, partition=-1, group=-1, queue=-1):
    return [
        number,
        submit,
        wait,
        run,
        cpus,
        -1,
        -1,
        -1,
        -1,
        -1,
        status,
        1,
        group,
        -1,
        queue,
        partition,
        -1,
        -1,
    ]


def format_gwf_trace(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def format_swf_trace(rows, *header, start=START_TIMESTAMP):
    lines = [*([f"UnixStartTime: {start}"] if start else []), *header]
    return "".join(f"; {line}\n" for line in lines) + format_gwf_trace(rows, "   ")


def create_trace_database(path, rows, *statements):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"CREATE TABLE Jobs ({DATABASE_COLUMNS.replace(' ', ', ')})")
        connection.executemany(f"INSERT INTO Jobs VALUES ({', '.join('?' * 29)})", rows)
        for statement in statements:
            connection.execute(statement)
    return path


def get_report_by_site(period=SAMPLE_PERIOD):
    """Submitted, received, done, errors and run hours by site."""
    return {
        row.site: (row.submitted, row.received, row.done, row.errors, round(row.run_hours, 2))
        for row in build_status_report(period).sites
    }


def get_capacity_by_site_name(name, period=SAMPLE_PERIOD):
    return get_site_capacity(Site.objects.get(name=name).pk, period)
