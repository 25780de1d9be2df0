import sys
from argparse import ArgumentParser
from contextlib import nullcontext
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from exerciser.core.errors import GridexError
from exerciser.core.periods import get_current_timestamp, get_time_zone, parse_duration, parse_timestamp
from exerciser.core.text import strip_control_characters
from exerciser.formats.streams.archives import STANDARD_INPUT, SourceFile, list_input_files, open_source_files
from exerciser.ingest import summaries
from exerciser.ingest.log_batches import IngestResult, LogBatch
from exerciser.ingest.pipeline import EmptyFileError, ingest_source
from exerciser.ingest.progress import show_read_progress
from exerciser.ingest.types import IngestOptions, IngestSummary
from exerciser.management.base import GridexCommand
from exerciser.models.capacity import MAX_SNAPSHOT_INTERVAL
from exerciser.sites.resolver import find_site

VALID_YEARS = range(1970, 2200)


class Command(GridexCommand):
    help = "Reads event logs, job history, pool dumps, workload traces and showq output, detected by content."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "files", nargs="+", metavar="FILE", help="a file, folder or archive, or - for standard input"
        )
        parser.add_argument("--site", help="the site of showq output, and of slots and jobs that name none")
        parser.add_argument("--pool", default="", metavar="NAME", help="the pool that dumps are from")
        parser.add_argument("--year", type=int, help="the year of a year-less log's first event")
        parser.add_argument("--timezone", help="the zone of times that name none, such as Europe/Paris")
        parser.add_argument("--at", help="when a snapshot was taken (default: its own time, else now)")
        parser.add_argument("--every", default="15m", help="how often snapshots are taken (default: 15m)")

    def handle(self, *args: Any, **arguments: Any) -> None:
        self.options = _parse_ingest_options(arguments)
        self.total_summary = IngestSummary()
        self.ingested_formats: list[str] = []
        self.rejected_count = 0
        self.log_batch = LogBatch(self.options)
        now, time_zone = get_current_timestamp(), get_time_zone()
        for path in arguments["files"]:
            files = list_input_files(path)
            if not files:
                self._reject_file(path, "is a folder with no files")
            for file in files:
                for source in open_source_files(file, now, time_zone, self._reject_file):
                    self._ingest_file(source, is_member=path != STANDARD_INPUT and source.name != path)
        self._load_log_batch()
        self._report_totals()

    def _ingest_file(self, source: SourceFile, is_member: bool) -> None:
        """`is_member` is true for a file in a directory or archive."""
        if self.log_batch.add_if_small_log(source):
            if self.log_batch.is_full:
                self._load_log_batch()
            return
        try:
            with (
                show_read_progress(source) if sys.stderr.isatty() else nullcontext(source) as monitored_source
            ):
                result: IngestResult = ingest_source(monitored_source, self.options)
        except GridexError as error:
            result = error
        if is_member and isinstance(result, EmptyFileError):
            self.write_line(f"{source.name}: empty, skipped")
        else:
            self._report_result(source.name, result)

    def _load_log_batch(self) -> None:
        for name, result in self.log_batch.load_logs():
            self._report_result(name, result)

    def _report_result(self, name: str, result: IngestResult) -> None:
        if isinstance(result, GridexError):
            self._reject_file(name, str(result))
            return
        ingest, summary = result
        for line in summaries.format_ingest_summary(ingest, summary):
            self.write_line(line)
        summaries.accumulate_summary(self.total_summary, summary)
        self.ingested_formats.append(ingest.format)

    def _reject_file(self, name: str, cause: str) -> None:
        self.stderr.write(strip_control_characters(f"gridex: {name}: {cause}"))
        self.rejected_count += 1

    def _report_totals(self) -> None:
        if len(self.ingested_formats) > 1:
            rejected_suffix = f"; refused {self.rejected_count:,}" if self.rejected_count else ""
            self.write_line(
                f"Read {len(self.ingested_formats):,} files: {self.total_summary.contents}{rejected_suffix}"
            )
        if self.ingested_formats:
            has_jobs = not {"event log", "workload trace"}.isdisjoint(self.ingested_formats)
            self.write_line(f"Open {summaries.build_dashboard_url(self.total_summary, has_jobs)}")
        if self.rejected_count:
            sys.exit(1)


def _parse_ingest_options(arguments: dict[str, Any]) -> IngestOptions:
    time_zone = _parse_time_zone(arguments["timezone"])
    if arguments["year"] is not None and arguments["year"] not in VALID_YEARS:
        raise GridexError(
            f"--year: {arguments['year']} is not a year from {VALID_YEARS[0]} to {VALID_YEARS[-1]}"
        )
    interval = parse_duration(arguments["every"], "--every")
    if not 0 < interval <= MAX_SNAPSHOT_INTERVAL:
        raise GridexError(f"--every: {arguments['every']} is not between 1s and 7d")
    snapshot_time = parse_timestamp(arguments["at"], "--at", time_zone) if arguments["at"] else None
    site = find_site(arguments["site"]) if arguments["site"] else None
    return IngestOptions(
        time_zone,
        site.name if site else arguments["site"],
        arguments["year"],
        snapshot_time,
        interval,
        strip_control_characters(arguments["pool"]).strip(),
    )


def _parse_time_zone(name: str | None) -> ZoneInfo:
    try:
        return ZoneInfo(name) if name else get_time_zone()
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise GridexError(f"--timezone: {name!r} is not a zone such as UTC or Europe/Paris") from None
