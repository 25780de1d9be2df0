"""Base class for gridex commands, with plain-text output and one-line errors."""

import csv
from argparse import ArgumentParser
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import orjson
from django.core.management.base import BaseCommand, CommandParser

from exerciser.core.text import escape_csv_formula, strip_control_characters


class GridexCommand(BaseCommand):
    """Raise GridexError to fail: the entry point prints it as one line."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        "--force-color",
        "--no-color",
        "--pythonpath",
        "--settings",
        "--traceback",
        "--verbosity",
        "--version",
    }

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        # Make an invalid argument raise CommandError instead of printing the usage text.
        self._called_from_command_line = False
        return super().create_parser(prog_name, subcommand, **kwargs)

    def write_line(self, line: str = "") -> None:
        self.stdout.write(strip_control_characters(line))

    def write_table(self, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        """Print one line per row, regardless of terminal width, with numeric columns right-aligned."""
        from tabulate import tabulate

        # The header is passed as a row, because tabulate's `headers` would widen each column by 2.
        cells = [list(header), *([_format_table_cell(value) for value in row] for row in rows)]
        alignments = [
            "right" if any(isinstance(row[index], int | float) for row in rows) else "left"
            for index in range(len(header))
        ]
        self.stdout.write(tabulate(cells, tablefmt="plain", disable_numparse=True, colalign=alignments))

    def write_csv(self, rows: Iterable[Sequence[Any]]) -> None:
        csv.writer(self.stdout, lineterminator="\n").writerows(map(escape_csv_formula, row) for row in rows)

    def write_json(self, content: Any) -> None:
        self.stdout.write(orjson.dumps(content, option=orjson.OPT_INDENT_2).decode())

    def write_records(
        self, output_format: str, name: str, keys: Sequence[str], records: Iterable[Mapping[str, Any]]
    ) -> None:
        """Print `records` as the JSON object `{name: records}`, or as CSV with the columns `keys`."""
        if output_format == "json":
            self.write_json({name: list(records)})
        else:
            self.write_csv([keys, *([record[key] for key in keys] for record in records)])

    def write_rows(
        self, output_format: str, name: str, keys: Sequence[str], rows: Iterable[Sequence[Any]]
    ) -> None:
        """Like `write_records`, for rows whose values are in the order of `keys`."""
        self.write_records(output_format, name, keys, (dict(zip(keys, row, strict=True)) for row in rows))


class ActionCommand(GridexCommand):
    """Dispatches the subcommand `action` to the method `_handle_<action>`."""

    def handle(self, action: str, **options: Any) -> None:
        getattr(self, f"_handle_{action}")(**options)


def add_format_argument(parser: ArgumentParser, default: str = "text") -> None:
    parser.add_argument("--format", choices=["text", "json", "csv"], default=default)


def add_period_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--since", metavar="T", help="a date, a date and time, or a span such as 7d")
    parser.add_argument("--until", metavar="T", help="the end of the period (default: now)")


def add_site_filter_arguments(parser: ArgumentParser) -> None:
    for name in ("site", "category"):
        parser.add_argument(
            f"--{name}",
            metavar="NAME",
            action="append",
            default=[],
            help=f"only this {name}; may be repeated",
        )


def _format_table_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else strip_control_characters(str(value))
