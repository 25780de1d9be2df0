"""Load a job event log."""

from exerciser.core.periods import Period
from exerciser.formats.eventlog import EventLog
from exerciser.formats.eventlog.table import TIME_COLUMN
from exerciser.formats.eventlog.years import LogStartYear
from exerciser.formats.streams.archives import SourceFile
from exerciser.ingest.eventlog.importer import EventLogImporter
from exerciser.ingest.eventlog.maintenance import recount_outdated_logs
from exerciser.ingest.eventlog.writer import EventWriter
from exerciser.ingest.types import IngestOptions, IngestSummary
from exerciser.models.ingests import Ingest

_MAX_LISTED_GAPS = 5


def load_source(source: SourceFile, ingest: Ingest, options: IngestOptions) -> IngestSummary:
    recount_outdated_logs(options.sites, ingest.pk)
    summary = IngestSummary()
    log = EventLog(source.stream, summary.skipped, options.zone, source.modified_at, options.year)
    writer = EventWriter([ingest.pk], options)
    importer = EventLogImporter(ingest.pk, writer)
    time_bounds: list[int] = []
    for block in log:
        importer.add_block(block)
        if len(block):
            time_bounds += int(block.rows[:, TIME_COLUMN].min()), int(block.rows[:, TIME_COLUMN].max())
    original_site_ids = importer.finish()
    ingest.fingerprint = importer.fingerprint
    summary.record_counts["events"] = log.reader.event_count
    summary.period = Period(min(time_bounds), max(time_bounds) + 1) if time_bounds else None
    describe_log(summary, log.start_year, importer.job_count, importer.live_job_filter.excluded_count)
    if original_site_ids is None:
        writer.add_sites_to_summary(ingest.pk, summary)
    else:
        summary.is_new, summary.site_ids = False, set(original_site_ids)
    return summary


def describe_log(
    summary: IngestSummary, start_year: LogStartYear | None, job_count: int, test_job_count: int
) -> None:
    """Add the job count and notes to `summary`. A log that contains only test jobs is not new."""
    summary.record_counts["jobs"] = job_count + test_job_count
    summary.is_new = bool(job_count or not test_job_count)
    if start_year:
        year, origin = start_year.number, start_year.origin
        summary.notes.append(f"Its stamps have no year: it is taken to start in {year}, going by {origin}.")
        if gaps := start_year.date_gaps:
            listed_gaps = [f"line {gap.line} is read as {gap.year}" for gap in gaps[:_MAX_LISTED_GAPS]]
            if len(gaps) > _MAX_LISTED_GAPS:
                listed_gaps.append(f"and {len(gaps) - _MAX_LISTED_GAPS:,} more")
            summary.notes.append(
                f"The year is ambiguous where the date changes by over a month: {', '.join(listed_gaps)}. "
                "If a year is wrong, undo this ingest, split the file before that line, "
                "and ingest each part with --year."
            )
    if test_job_count:
        summary.notes.append(
            "This installation's own test jobs are left out, because they are counted as they run."
        )
