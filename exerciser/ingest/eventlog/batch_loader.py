"""Load many small event logs together, since the queries for one cost 100 times more than parsing it."""

from collections.abc import Sequence

import numpy as np

from exerciser.core.arrays import BoolArray, IntArray, find_run_starts
from exerciser.core.errors import GridexError
from exerciser.core.periods import Period
from exerciser.formats.eventlog.batches import ParsedLog, SmallLog, parse_small_logs
from exerciser.formats.eventlog.table import TIME_COLUMN, EventTable
from exerciser.ingest.eventlog.fragments import format_fingerprint, hash_events
from exerciser.ingest.eventlog.job_table import JobEventTable, sort_events_by_job
from exerciser.ingest.eventlog.live_job_filter import LiveJobFilter
from exerciser.ingest.eventlog.loader import describe_log
from exerciser.ingest.eventlog.maintenance import recount_outdated_logs
from exerciser.ingest.eventlog.writer import EventWriter
from exerciser.ingest.types import IngestOptions, IngestSummary
from exerciser.models.ingests import Ingest


def load_logs(
    logs: Sequence[SmallLog], ingests: Sequence[Ingest], options: IngestOptions
) -> list[IngestSummary | GridexError]:
    """Return the result of `load_source` for each log. Only the logs with a new summary are stored."""
    recount_outdated_logs(options.sites)
    parsed_logs, table, log_indices = parse_small_logs(logs, options.zone, options.year)
    periods = _compute_periods(table, log_indices)
    is_test_event, test_job_counts = _find_test_job_events(table, log_indices)
    table, log_indices = table[~is_test_event], log_indices[~is_test_event]
    order, event_counts = sort_events_by_job(table, log_indices)
    jobs = JobEventTable(table[order], event_counts)
    job_log_indices = log_indices[order][jobs.offsets]
    job_counts = np.bincount(job_log_indices, minlength=len(logs)).tolist()
    hash_sums = np.zeros(len(logs), np.uint64)
    np.add.at(hash_sums, log_indices, hash_events(table))
    fingerprints = list(map(format_fingerprint, hash_sums.tolist()))

    sources = np.array([ingest.pk for ingest in ingests])
    writer = EventWriter(sources.tolist(), options)
    original_site_ids = writer.find_originals(fingerprints)
    results: list[IngestSummary | GridexError] = []
    new_summaries: dict[str, IngestSummary] = {}
    for index, log in enumerate(parsed_logs):
        if not isinstance(log, ParsedLog):
            results.append(log)
            continue
        summary = IngestSummary(skipped=log.skipped, period=periods.get(index))
        summary.record_counts["events"] = log.event_count
        describe_log(summary, log.start_year, job_counts[index], test_job_counts.get(index, 0))
        fingerprint = ingests[index].fingerprint = fingerprints[index]
        summary.is_new &= fingerprint not in original_site_ids and fingerprint not in new_summaries
        if summary.is_new:
            new_summaries[fingerprint] = summary
        results.append(summary)

    is_new = np.array([isinstance(result, IngestSummary) and result.is_new for result in results])
    if (is_new_job := is_new[job_log_indices]).any():
        is_new_event = is_new[log_indices]
        writer.status_writer.save(table[is_new_event], sources[log_indices[is_new_event]])
        writer.save_jobs(jobs[is_new_job], sources[job_log_indices[is_new_job]])
        writer.status_writer.finish()
    for ingest, result in zip(ingests, results, strict=True):
        if isinstance(result, IngestSummary):
            if result.is_new:
                writer.add_sites_to_summary(ingest.pk, result)
            elif original := new_summaries.get(ingest.fingerprint):
                result.site_ids = original.site_ids
            else:
                result.site_ids = set(original_site_ids.get(ingest.fingerprint, ()))
    return results


def _compute_periods(table: EventTable, log_indices: IntArray) -> dict[int, Period]:
    [starts], times = np.nonzero(find_run_starts(log_indices[:, None])), table.rows[:, TIME_COLUMN]
    columns = log_indices[starts], np.minimum.reduceat(times, starts), np.maximum.reduceat(times, starts)
    return {index: Period(first, last + 1) for index, first, last in np.column_stack(columns).tolist()}


def _find_test_job_events(table: EventTable, log_indices: IntArray) -> tuple[BoolArray, dict[int, int]]:
    """Return a mask of the events of test jobs, and the number of test jobs by log index."""
    mask, job_counts = np.zeros(len(table), bool), {}
    candidate_indices, _ = LiveJobFilter().find_candidate_events(table)
    for index in set(log_indices[candidate_indices].tolist()):
        rows, job_filter = slice(*np.searchsorted(log_indices, [index, index + 1])), LiveJobFilter()
        mask[rows] = job_filter.find_test_job_events(table[rows].drop_unused_payloads())
        job_counts[index] = job_filter.excluded_count
    return mask, job_counts
