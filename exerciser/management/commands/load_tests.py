import json
from argparse import SUPPRESS, ArgumentParser
from typing import Any

from exerciser.core.errors import GridexError
from exerciser.jobs.visibility import UnrestrictedMessageFilter
from exerciser.management.base import ActionCommand, add_format_argument
from exerciser.management.load_tests import LoadTestResultCommand
from exerciser.reports import load_tests as reports
from exerciser.submission.load_tests.lifecycle import stop_load_test


class Command(ActionCommand, LoadTestResultCommand):
    help = "List, show, stop and compare stress runs and replays."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_format_argument(parser)
        actions = parser.add_subparsers(dest="action")
        parser.set_defaults(action="list")
        list_parser = actions.add_parser("list", help="list the runs, newest first (the default)")
        show_parser = actions.add_parser("show", help="print a run's result")
        stop_parser = actions.add_parser("stop", help="end a run and remove its jobs")
        compare_parser = actions.add_parser("compare", help="print two runs side by side")
        for subparser in (show_parser, stop_parser):
            subparser.add_argument("load_test_id", type=int, metavar="ID")
        compare_parser.add_argument("first_id", type=int, metavar="A")
        compare_parser.add_argument("second_id", type=int, metavar="B")
        for subparser in (list_parser, show_parser, compare_parser):
            add_format_argument(subparser, SUPPRESS)

    def _handle_list(self, **options: Any) -> None:
        entries = reports.list_load_tests()
        if entries or options["format"] != "text":
            self._write_entries("load_tests", entries, reports.SUMMARY_LABELS, options["format"])
        else:
            self.write_line("There are no load tests. `gridex stress` and `gridex replay` start one.")

    def _handle_show(self, load_test_id: int, **options: Any) -> None:
        self.write_result(reports.get_load_test(load_test_id), options["format"])

    def _handle_stop(self, load_test_id: int, **_: Any) -> None:
        if not stop_load_test(reports.get_load_test(load_test_id)):
            raise GridexError(f"load test {load_test_id} has ended already")
        self.write_line(f"Stopped load test {load_test_id}; the workers remove its jobs")

    def _handle_compare(self, first_id: int, second_id: int, **options: Any) -> None:
        runs = [reports.get_load_test(pk) for pk in (first_id, second_id)]
        entries = reports.compare_results(
            *(reports.build_result(run, UnrestrictedMessageFilter()) for run in runs)
        )
        labels = dict(zip(reports.COMPARISON_KEYS, ("Metric", *map(str, runs), "Change (%)"), strict=True))
        self._write_entries("comparison", entries, labels, options["format"])

    def _write_entries(
        self, name: str, entries: list[reports.Result], labels: dict[str, str], output_format: str
    ) -> None:
        rows = [[entry[key] for key in labels] for entry in entries]
        if output_format == "json":
            self.stdout.write(json.dumps({name: entries}))
        elif output_format == "csv":
            self.write_csv([list(labels), *rows])
        else:
            self.write_table(list(labels.values()), rows)
