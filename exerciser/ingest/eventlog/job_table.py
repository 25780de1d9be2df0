"""Group events by job."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from exerciser.core.arrays import BoolArray, IntArray, concatenate_ranges, find_run_starts
from exerciser.formats.eventlog import events as codes
from exerciser.formats.eventlog.events import JobEvent
from exerciser.formats.eventlog.table import JOB_ID_COLUMNS, TIME_COLUMN, EventTable

# The schedd and the shadow both write to a log, so an execute event can precede its submit event.
MAX_REORDER_SECONDS = 60
# A clock can step back, and a job can run again after its terminal event. Events that are further than this
# from a job's start and end belong to another job with its id, whose log was appended.
MAX_OUTLIER_SECONDS = 24 * 3600


@dataclass(frozen=True)
class JobEventTable:
    table: EventTable
    """Events ordered by job. Each job starts with its submit event, if the log contains it."""
    event_counts: IntArray

    @classmethod
    def from_table(cls, table: EventTable) -> Self:
        order, sizes = sort_events_by_job(table)
        return cls(table[order], sizes)

    @classmethod
    def concatenate(cls, parts: Sequence[JobEventTable]) -> Self:
        return cls(
            EventTable.concatenate([part.table for part in parts]),
            np.concatenate([part.event_counts for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.event_counts)

    def __getitem__(self, selector: BoolArray | IntArray) -> JobEventTable:
        return JobEventTable(
            self.table[concatenate_ranges(self.offsets[selector], self.event_counts[selector])],
            self.event_counts[selector],
        )

    @cached_property
    def offsets(self) -> IntArray:
        return np.cumsum(self.event_counts) - self.event_counts

    @cached_property
    def job_indices(self) -> IntArray:
        """The index of each event's job."""
        return np.repeat(np.arange(len(self)), self.event_counts)

    @cached_property
    def first_events(self) -> EventTable:
        return self.table[self.offsets]

    def to_event_lists(self) -> list[list[JobEvent]]:
        events = self.table.to_events()
        return [events[first:stop] for first, stop in pairwise([*self.offsets.tolist(), len(events)])]


def sort_events_by_job(table: EventTable, log_indices: IntArray | None = None) -> tuple[IntArray, IntArray]:
    """Return `(sort order, event count per job)`. A submit event or another log always starts a new job."""
    keys = table.rows[:, JOB_ID_COLUMNS]
    keys = keys if log_indices is None else np.column_stack([log_indices, keys])
    order = np.lexsort(keys.T[::-1])
    is_new_id, time = find_run_starts(keys[order]), table.rows[order, TIME_COLUMN]
    is_submit, is_start = (table.has_code(code)[order] for code in (codes.SUBMIT, codes.EXECUTE))
    lead_seconds = time[:-1] - time[1:]
    [reordered_indices] = np.nonzero(
        (is_new_id & is_start)[:-1]
        & (is_submit & ~is_new_id)[1:]
        & (lead_seconds >= 0)
        & (lead_seconds <= MAX_REORDER_SECONDS)
    )
    order[reordered_indices], order[reordered_indices + 1] = (
        order[reordered_indices + 1],
        order[reordered_indices],
    )
    is_submit[reordered_indices + 1] = False
    return order, np.diff(np.flatnonzero(is_new_id | is_submit), append=len(order))
