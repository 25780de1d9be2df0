from argparse import ArgumentParser
from typing import Any

from exerciser.core.periods import format_duration, parse_period, to_local_datetime
from exerciser.health.incidents.listing import (
    DEFAULT_INCIDENT_RANGE,
    IncidentSummary,
    select_incidents,
    summarize_incidents,
)
from exerciser.jobs.visibility import UnrestrictedMessageFilter
from exerciser.management.base import (
    GridexCommand,
    add_format_argument,
    add_period_arguments,
    add_site_filter_arguments,
)
from exerciser.sites.selection import select_sites

CSV_COLUMNS = (
    "id",
    "title",
    "since",
    "until",
    "sites",
    "kind",
    "cause",
    "origin",
    "common_factors",
    "simulated",
)


class Command(GridexCommand):
    help = "Prints incidents, newest first, by default for the last week."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_period_arguments(parser)
        add_site_filter_arguments(parser)
        add_format_argument(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        period = parse_period(options["since"], options["until"], None, DEFAULT_INCIDENT_RANGE)
        site_ids = select_sites(options["site"], options["category"]).site_ids
        summaries = summarize_incidents(select_incidents(period, site_ids), UnrestrictedMessageFilter())
        if options["format"] == "json":
            self.write_json({"incidents": [summary.to_json() for summary in summaries]})
        elif options["format"] == "csv":
            self.write_csv([CSV_COLUMNS, *map(_build_csv_row, summaries)])
        elif summaries:
            header = ("ID", "Start", "Duration", "Origin", "Incident", "Common factor")
            self.write_table(header, [_build_text_row(summary) for summary in summaries])
        else:
            self.write_line("No incidents in this period.")


def _build_csv_row(summary: IncidentSummary) -> list[Any]:
    values = summary.to_json()
    values |= {"sites": "; ".join(values["sites"]), "common_factors": summary.common_factor_text}
    return [values[column] for column in CSV_COLUMNS]


def _build_text_row(summary: IncidentSummary) -> list[Any]:
    incident = summary.incident
    return [
        str(incident.pk),
        f"{to_local_datetime(incident.since):%Y-%m-%d %H:%M}",
        format_duration(summary.seconds) + ", ongoing" * (incident.until is None),
        summary.origin,
        summary.title + " (simulated)" * incident.is_simulated,
        summary.common_factor_text,
    ]
