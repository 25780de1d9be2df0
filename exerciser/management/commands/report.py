from argparse import ArgumentParser
from itertools import groupby
from typing import Any

from exerciser.core.periods import get_time_zone, parse_period, to_local_datetime
from exerciser.management.base import (
    GridexCommand,
    add_format_argument,
    add_period_arguments,
    add_site_filter_arguments,
)
from exerciser.reports.status_summary import StatusReport, build_selected_report
from exerciser.sites.selection import select_sites

SUMMARY_HEADER = ("Category", "Site", "Simul", "Submit", "Rec'd", "Done", "Errors", "Run Time")


class Command(GridexCommand):
    help = "Prints the Status Summary and Error Details, by default for the last 24 hours."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_period_arguments(parser)
        add_site_filter_arguments(parser)
        add_format_argument(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        period = parse_period(options["since"], options["until"], None, "day")
        report = build_selected_report(period, select_sites(options["site"], options["category"]))
        match options["format"]:
            case "json":
                self.write_json(report.to_json())
            case "csv":
                self.write_csv(report.to_csv_rows())
            case _:
                self._write_summary(report)
                self._write_errors(report)

    def _write_summary(self, report: StatusReport) -> None:
        since, until = (
            f"{to_local_datetime(timestamp):%Y-%m-%d %H:%M:%S}"
            for timestamp in (report.period.since, report.period.until)
        )
        self.write_line(f"Status Summary, {since} to {until} ({get_time_zone()})")
        self.write_line()
        if not report.sites:
            self.write_line(
                "No sites to show. Add one with `gridex sites add`, or read a file with `gridex ingest`."
            )
            return
        rows = [
            (row.category, row.site + " (simulated)" * row.simulated, row.simul, row.submitted, row.received,
             row.done, row.errors, row.run_hours)
            for row in report.sites
        ]  # fmt: skip
        self.write_table(SUMMARY_HEADER, rows)
        self.stdout.write("\nRun Time is approximate wall time in hours, output transfer included.")

    def _write_errors(self, report: StatusReport) -> None:
        self.stdout.write("\nError Details")
        count_width = max((len(f"{line.count:,}") for line in report.errors), default=0)
        for site, lines in groupby(report.errors, lambda line: line.site):
            self.write_line()
            self.write_line(site)
            for line in lines:
                self.stdout.write(f"  {line.count:>{count_width},}  {line.message}")
        if not report.errors:
            self.stdout.write("\nNo errors in this period.")
