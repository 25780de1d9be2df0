"""Store one file's events in batches, to bound memory use."""

import numpy as np

from exerciser.formats.eventlog import events as codes
from exerciser.formats.eventlog.table import TIME_COLUMN, EventTable
from exerciser.ingest.eventlog.fragments import format_fingerprint, hash_events
from exerciser.ingest.eventlog.job_table import JobEventTable
from exerciser.ingest.eventlog.live_job_filter import LiveJobFilter
from exerciser.ingest.eventlog.storage import load_earlier_job_events
from exerciser.ingest.eventlog.writer import EventWriter
from exerciser.jobs.live.state import TERMINAL_EVENT_CODES

BATCH_EVENT_COUNT = 200_000
# Number of payload characters that use about as much memory as one event.
_CHARACTERS_PER_EVENT = 100


class EventLogImporter:
    def __init__(self, source: int, writer: EventWriter) -> None:
        self.job_count = 0
        self.live_job_filter = LiveJobFilter()
        self._source = source
        self._writer = writer
        self._hash_sum = 0
        self._blocks: list[EventTable] = []
        self._deferred_events = self._last_second_events = EventTable.from_events([])
        self._batch_size = 0

    @property
    def fingerprint(self) -> str:
        return format_fingerprint(self._hash_sum)

    def add_block(self, block: EventTable) -> None:
        if self._batch_size >= BATCH_EVENT_COUNT:
            table = self._take_batch()
            self._save_status_events(table)
            table, self._deferred_events = _split_unfinished_jobs(self._prepend_deferred_events(table))
            self._save_jobs(self._group_by_job(table))
        self._blocks.append(block)
        self._batch_size += _estimate_table_size(block)

    def finish(self) -> list[int] | None:
        """Store the remaining events, or return the site ids of the ingest that the file repeats."""
        table = self._take_batch()
        jobs = self._group_by_job(self._prepend_deferred_events(table))
        original_site_ids = self._writer.find_originals([self.fingerprint]).get(self.fingerprint)
        if original_site_ids is None:
            self._save_status_events(table)
            self._save_jobs(jobs)
            self._writer.status_writer.finish()
        return original_site_ids

    def _take_batch(self) -> EventTable:
        table = EventTable.concatenate([EventTable.from_events([]), *self._blocks])
        table = table[~self.live_job_filter.find_test_job_events(table)]
        self._blocks, self._batch_size = [], 0
        self._hash_sum += int(hash_events(table).sum())
        return table

    def _prepend_deferred_events(self, table: EventTable) -> EventTable:
        return EventTable.concatenate([self._deferred_events, table]) if len(self._deferred_events) else table

    def _save_status_events(self, table: EventTable) -> None:
        is_start = not len(self._last_second_events)
        # Repeating the previous batch's last second preserves the order of events within that second.
        table = table if is_start else EventTable.concatenate([self._last_second_events, table])
        if len(table):
            self._writer.status_writer.save(table, np.full(len(table), self._source), is_start)
            times = table.rows[:, TIME_COLUMN]
            first_index = np.flatnonzero(np.append(True, times != times[-1]))[-1]
            self._last_second_events = table[
                max(first_index, len(table) - BATCH_EVENT_COUNT) :
            ].drop_unused_payloads()

    def _save_jobs(self, jobs: JobEventTable) -> None:
        if len(jobs):
            self._writer.save_jobs(jobs, np.full(len(jobs), self._source))

    def _group_by_job(self, table: EventTable) -> JobEventTable:
        """Group `table` by job, prepending the stored events of jobs that began in an earlier batch."""
        jobs = JobEventTable.from_table(table)
        continuation_events = jobs.first_events[~jobs.first_events.has_code(codes.SUBMIT)]
        earlier_events = (
            load_earlier_job_events(self._source, continuation_events)
            if self.job_count and len(continuation_events)
            else []
        )
        if earlier_events:
            jobs = JobEventTable.from_table(
                EventTable.concatenate(
                    [EventTable.from_events([event for job in earlier_events for event in job]), table]
                )
            )
        self.job_count += len(jobs) - len(earlier_events)
        return jobs


def _estimate_table_size(table: EventTable) -> int:
    return len(table) + sum(len(text) for _, text, _ in table.payloads) // _CHARACTERS_PER_EVENT


def _split_unfinished_jobs(table: EventTable) -> tuple[EventTable, EventTable]:
    """Return `(events to save, events to defer)`. Deferring unfinished jobs only avoids later corrections."""
    job_ids = table.pack_job_ids()
    # Ignore terminal events in the last 1% of the table: a job ad event may still follow them.
    stable_slice = slice(len(table) - len(table) // 100)
    is_finished = np.isin(job_ids, job_ids[stable_slice][table[stable_slice].has_code(*TERMINAL_EVENT_CODES)])
    deferred_events = table[~is_finished].drop_unused_payloads()
    return (
        (table[is_finished], deferred_events)
        if _estimate_table_size(deferred_events) < BATCH_EVENT_COUNT // 2
        else (table, EventTable.from_events([]))
    )
