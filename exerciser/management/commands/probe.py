from argparse import ArgumentParser
from typing import Any

from exerciser.core import periods
from exerciser.core.errors import GridexError
from exerciser.health.connection.reporting import format_connection_check, format_job_failure
from exerciser.jobs.live.timeline import TimelineEntry
from exerciser.management.base import GridexCommand
from exerciser.models.connections import ConnectionCheck
from exerciser.models.jobs import JobOutcome
from exerciser.sites.resolver import get_site
from exerciser.submission.on_demand import run_probe


class Command(GridexCommand):
    help = "Run one test job at a site now, without its sleep. The exit code says whether it succeeded."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("site")
        parser.add_argument(
            "--timeout", default="10m", metavar="SPAN", help="how long to wait (default: 10m)"
        )

    def handle(self, site: str, timeout: str, **_: Any) -> None:
        selected_site, timeout_seconds = get_site(site), periods.parse_duration(timeout, "--timeout")
        self._write_progress(f"Testing {selected_site.name}")
        job = run_probe(
            selected_site, timeout_seconds, self._write_timeline_entry, self._write_connection_check
        )
        for line in job.output.splitlines():
            self.write_line(line)
        if job.outcome != JobOutcome.DONE:
            for line in format_job_failure(job):
                self.write_line(line)
            raise GridexError(
                f"the test of {selected_site.name} failed: {job.message or f'its job was {job.outcome}'}"
            )
        self.write_line(f"{selected_site.name} works")

    def _write_connection_check(self, check: ConnectionCheck) -> None:
        for line in format_connection_check(check):
            self._write_progress(line)

    def _write_timeline_entry(self, entry: TimelineEntry) -> None:
        self._write_progress(
            f"{periods.to_local_datetime(entry.time):%H:%M:%S} {entry.title}. {entry.message}"
        )

    def _write_progress(self, line: str) -> None:
        self.write_line(line)
        self.stdout.flush()
