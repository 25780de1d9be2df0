"""Build small event logs, and parse or ingest them."""

import io
from contextlib import contextmanager
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from django.db import transaction

from exerciser.core.periods import Period
from exerciser.formats.eventlog import EventLog
from exerciser.formats.streams.archives import SourceFile
from exerciser.formats.streams.limits import SkippedRecords
from exerciser.ingest.pipeline import ingest_source
from exerciser.ingest.types import IngestOptions
from exerciser.reports.status_summary import build_status_report

START_TIMESTAMP = int(datetime(2026, 6, 1, tzinfo=UTC).timestamp())
UNBOUNDED_PERIOD = Period(0, 2**32)
CE_RESOURCE = "condor ce.example.org ce.example.org:9619"

_USAGE_LINES = "\n\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Run Remote Usage\n\t0  -  Run Bytes Sent By Job"
EVENT_TEMPLATES = {
    "submit": (0, "Job submitted from host: <{}:9618?sock=schedd_1>", "192.0.2.1"),
    "start": (1, "Job executing on host: <192.0.2.9:9618>\n\tSlotName: slot1_1@{}", "wn1.example.org"),
    "exec_error": (2, "(0) Job file not executable.", ""),
    "evict": (4, "Job was evicted.\n\t(0) CPU times" + _USAGE_LINES, ""),
    "exit": (5, "Job terminated.\n\t(1) Normal termination (return value {})" + _USAGE_LINES, "0"),
    "signal": (
        5,
        "Job terminated.\n\t(0) Abnormal termination (signal {})\n\t(0) No core file" + _USAGE_LINES,
        "9",
    ),
    "size": (6, "Image size of job updated: 10\n\t1  -  MemoryUsage of job (MB)", ""),
    "shadow": (7, "Shadow exception!\n\t{}\n\t0  -  Run Bytes Sent By Job", "Lost the starter"),
    "abort": (9, "Job was aborted.\n\tvia condor_rm (by user tester)", ""),
    "policy": (
        9,
        "Job was aborted.\n\tThe {} expression 'x' evaluated to TRUE",
        "system macro SYSTEM_PERIODIC_REMOVE",
    ),
    "hold": (12, "Job was held.\n\t{}\n\tCode 13 Subcode 2", "Transfer failed"),
    "pause": (12, "Job was held.\n\tOn request\n\tCode {} Subcode 0", "1"),
    "release": (13, "Job was released.\n\tvia condor_release", ""),
    "globus": (17, "Job submitted to Globus\n    RM-Contact: {}\n    Can-Restart-JM: 1", "gk/jobmanager-pbs"),
    "submit_failed": (18, "Globus job submission failed!\n    Reason: {}", "7 authentication failed"),
    "error": (21, "Error from starter on slot1@wn1:\n\t{}\n\tCode 13 Subcode 2", "Could not send"),
    "message": (21, "Message from starter on slot1@wn1:\n\tAll is well", ""),
    "reconnect_failed": (
        24,
        "Job reconnection failed\n    Job disconnected too long\n    Can not reconnect to wn1",
        "",
    ),
    "up": (25, "Grid Resource Back Up\n    GridResource: {}", CE_RESOURCE),
    "down": (26, "Detected Down Grid Resource\n    GridResource: {}", CE_RESOURCE),
    "grid": (27, "Job submitted to grid resource\n    GridResource: {}\n    GridJobId: 1.0", CE_RESOURCE),
    "ad": (28, 'Job ad information event triggered.\nJOB_GLIDEIN_ResourceName = "{}"', "SITE-A"),
}


def format_event(event_spec, at=0, job=1, extra_text=""):
    """Format one event.

    `event_spec` is a key of EVENT_TEMPLATES with an optional `=value`. `at` is an offset in seconds from
    START_TIMESTAMP, or the timestamp text.
    """
    name, _, value = event_spec.partition("=")
    code, body, default = EVENT_TEMPLATES[name]
    timestamp_text = (
        at
        if isinstance(at, str)
        else f"{datetime.fromtimestamp(START_TIMESTAMP + at, UTC):%Y-%m-%d %H:%M:%S}"
    )
    return f"{code:03} ({job:03}.000.000) {timestamp_text} {body.format(value or default)}{extra_text}\n...\n"


def format_job_events(event_specs, job=1, start_offset=0):
    """Format the space-separated `event_specs` of one job, ten seconds apart."""
    return "".join(
        format_event(event_spec, start_offset + 10 * index, job)
        for index, event_spec in enumerate(event_specs.split())
    )


@contextmanager
def rollback_transaction():
    """Roll back the block's writes, for tests that need an empty database repeatedly."""
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def create_log_stream(log):
    return io.BytesIO(log.encode() if isinstance(log, str) else log)


def parse_log_text(log, zone="UTC", modified=START_TIMESTAMP, year=None):
    """Return `(events, skipped line numbers by reason, EventLog)`."""
    skipped = SkippedRecords()
    event_log = EventLog(create_log_stream(log), skipped, ZoneInfo(zone), modified, year)
    return (
        [event for block in event_log for event in block.to_events()],
        dict(skipped.line_numbers),
        event_log,
    )


def ingest_log_text(log, modified=START_TIMESTAMP, **options):
    return ingest_source(
        SourceFile("test.log", create_log_stream(log), modified), IngestOptions(ZoneInfo("UTC"), **options)
    )


def get_counts_by_site(period=UNBOUNDED_PERIOD):
    """By site: submitted, received, done, errors and seconds run."""
    return {
        row.site: (row.submitted, row.received, row.done, row.errors, round(row.run_hours * 3600))
        for row in build_status_report(period).sites
    }


def get_total_counts(period=UNBOUNDED_PERIOD):
    return tuple(map(sum, zip((0,) * 5, *get_counts_by_site(period).values(), strict=True)))


def get_error_counts(period=UNBOUNDED_PERIOD):
    return {error.message: error.count for error in build_status_report(period).errors}
