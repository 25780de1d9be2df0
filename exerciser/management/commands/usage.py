from argparse import ArgumentParser
from typing import TYPE_CHECKING, Any

from exerciser.core.db import read_consistent_snapshot
from exerciser.core.periods import get_time_zone, parse_period, to_local_datetime
from exerciser.core.text import format_count
from exerciser.management.base import GridexCommand, add_format_argument, add_period_arguments
from exerciser.reports.usage.scope import DEFAULT_RANGE, FILTER_KEYS, KEYS, UsageScope, parse_keys

if TYPE_CHECKING:
    from exerciser.reports.usage.query import UsageQuery

TEXT_COLUMNS = {
    "cpu_hours_contributed": "CPU-hours",
    "cpu_hours_allocated": "Allocated",
    "cpu_hours_consumed": "Consumed",
    "gpu_hours_contributed": "GPU-hours",
    "memory_gb_hours_contributed": "Memory GB-hours",
}


class Command(GridexCommand):
    help = "Prints CPU-, GPU- and memory GB-hours by any keys, by default for the last 30 days."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--by", metavar="KEY[,KEY]", default="site", help=f"{', '.join(KEYS)} (default: site)"
        )
        add_period_arguments(parser)
        for key in FILTER_KEYS:
            parser.add_argument(
                f"--{key}", metavar="NAME", action="append", help=f"only this {key}; may be repeated"
            )
        add_format_argument(parser)

    @read_consistent_snapshot()
    def handle(self, *args: Any, **options: Any) -> None:
        # Imported here, so that --help starts without NumPy.
        from exerciser.reports.usage.query import UsageQuery

        keys = parse_keys(options["by"])
        period = parse_period(options["since"], options["until"], None, DEFAULT_RANGE)
        query = UsageQuery(UsageScope(options), period)
        match options["format"]:
            case "json":
                self.write_json(query.to_json(keys))
            case "csv":
                self.write_csv(query.to_csv_rows(keys))
            case _:
                self._write_text(query, keys)

    def _write_text(self, query: UsageQuery, keys: tuple[str, ...]) -> None:
        since, until = map(to_local_datetime, (query.period.since, query.period.until))
        self.write_line(f"Usage, {since:%Y-%m-%d %H:%M:%S} to {until:%Y-%m-%d %H:%M:%S} ({get_time_zone()})")
        self.write_line()
        if rows := query.group_by(*keys):
            names = [name for name in TEXT_COLUMNS if any(row[name] is not None for row in rows)]
            cells = [
                [row[keys[0]] + " (simulated)" * row["simulated"], *map(row.get, (*keys[1:], *names))]
                for row in (*rows, query.totals | {keys[0]: "Total"})
            ]
            self.write_table([*map(str.capitalize, keys), *(TEXT_COLUMNS[name] for name in names)], cells)
            self.stdout.write("\nHours are Contributed (used by jobs); Allocated and Consumed are CPU-hours.")
        else:
            self.write_line("Nothing was measured in this period. `gridex pools add` starts sampling a pool.")
        if history_hours := query.totals["cpu_hours_from_history"]:
            self.write_line(
                f"{history_hours:,.2f} CPU-hours come from job history, and the rest from samples."
            )
        if count := query.scope.excluded_simulated_count:
            self.write_line(f"Left out: {format_count(count, 'simulated sites')}.")
