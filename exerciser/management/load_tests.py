"""Options, confirmation, progress and output shared by the load test commands."""

import json
import sys
import time
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from django.db import InterfaceError, OperationalError, connection

from exerciser.core import periods
from exerciser.core.errors import GridexError
from exerciser.core.text import strip_control_characters
from exerciser.jobs.visibility import UnrestrictedMessageFilter
from exerciser.management.base import GridexCommand, add_format_argument
from exerciser.models.load_tests import LoadTest
from exerciser.reports import load_tests as reports
from exerciser.submission.load_tests import lifecycle, plans

POLL_INTERVAL_SECONDS = 1
PROGRESS_INTERVAL_SECONDS = 5
# The command gives up on a run that has not finished this long after its end time.
FINISH_TIMEOUT = 15 * periods.MINUTE


class LoadTestResultCommand(GridexCommand):
    def write_result(self, run: LoadTest, output_format: str) -> None:
        result = reports.build_result(run, UnrestrictedMessageFilter())
        labels, rows = reports.get_step_labels(result), reports.build_step_rows(result)
        if output_format == "json":
            self.stdout.write(json.dumps(result))
        elif output_format == "csv":
            self.write_csv([list(labels), *rows])
        else:
            self.write_table(list(labels.values()), rows)
            for error in result["error_messages"]:
                self.write_line(f"{error['count']:,} x {error['message']}")
            for node in result["failing_nodes"]:
                self.write_line(f"Errors on {node['node']}: {node['errors']:,}")
            for line in reports.describe_findings(result):
                self.write_line(line)
            self.write_line(f"{run} at {run.site.name}: {run.verdict or run.state}. {result['reason']}")


class LoadTestRunCommand(LoadTestResultCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--max-errors", type=float, metavar="PERCENT",
            help=f"fail if more jobs have errors (default: {plans.DEFAULT_MAX_ERROR_PERCENT})",
        )  # fmt: skip
        parser.add_argument(
            "--max-wait", metavar="SPAN", help="fail if a step's 95th percentile queue wait is longer"
        )
        parser.add_argument("--min-running", type=int, metavar="N", help="fail unless N jobs run at once")
        parser.add_argument("--yes", action="store_true", help="start without confirmation")
        add_format_argument(parser)

    def parse_thresholds(self, options: dict[str, Any]) -> dict[str, Any]:
        return plans.parse_thresholds(options["max_errors"], options["max_wait"], options["min_running"])

    def run_plan(self, plan: plans.LoadTestPlan, options: dict[str, Any]) -> None:
        self._progress_stream = self.stdout if options["format"] == "text" else self.stderr
        for line in plans.describe_plan(plan):
            self._write_progress(line)
        if not options["yes"]:
            self._write_progress("Start? [y/N]")
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise GridexError("not started; answer y, or pass --yes")
        run = lifecycle.create_load_test(plan)
        try:
            self._write_progress(f"Started load test {run.pk}; Ctrl-C stops it")
            run = self._wait_until_finished(run)
        except KeyboardInterrupt:
            # The interrupt may have left a query in progress.
            connection.close()
            lifecycle.stop_load_test(run)
            self._write_progress("Stopping; the workers remove its jobs")
            run = self._wait_until_finished(run)
        self.write_result(run, options["format"])
        if run.verdict != LoadTest.Verdict.PASS:
            raise GridexError(f"load test {run.pk} did not pass: {run.reason}")

    def _wait_until_finished(self, run: LoadTest) -> LoadTest:
        reported_at = 0
        while not run.finished_at:
            time.sleep(POLL_INTERVAL_SECONDS)
            now = periods.get_current_timestamp()
            if now > run.created_at + run.max_seconds + FINISH_TIMEOUT:
                raise GridexError(f"load test {run.pk} is still {run.state}; run `gridex doctor`")
            try:
                run = reports.get_load_test(run.pk)
                if run.state == "pending" and now > run.created_at + lifecycle.START_TIMEOUT:
                    lifecycle.end_load_test(run, LoadTest.Verdict.STOPPED, lifecycle.START_TIMEOUT_REASON)
                if now >= reported_at + PROGRESS_INTERVAL_SECONDS and not run.finished_at:
                    self._write_progress(
                        f"{periods.to_local_datetime(now):%H:%M:%S} {_describe_progress(run)}"
                    )
                    reported_at = now
            except OperationalError, InterfaceError:
                # The run survives a restart of the database, so reconnect.
                with suppress(InterfaceError):
                    connection.close()
        return run

    def _write_progress(self, line: str) -> None:
        self._progress_stream.write(strip_control_characters(line), style_func=str)
        self._progress_stream.flush()


def _describe_progress(run: LoadTest) -> str:
    if (sample := run.samples.order_by("-time").first()) is None:
        return "waiting for a worker"
    phase = (
        "draining" if run.ended_at else f"step {run.get_step_index(sample.time) + 1}/{len(run.step_targets)}"
    )
    return (
        f"{phase}: target {sample.target:,}, queued {sample.queued:,}, running {sample.running:,}, "
        f"done {run.jobs.filter(outcome='done').count():,}, failed {run.jobs.exclude(message='').count():,}"
    )
