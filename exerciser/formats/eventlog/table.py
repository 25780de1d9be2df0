"""Store events in one integer array, because an object per event would cost more than parsing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from exerciser.core.arrays import BoolArray, IntArray, factorize_values
from exerciser.formats.eventlog.events import JobEvent

EventPayload = tuple[int, str, int]
"""An event's `(code, text, number)`, usually shared by many events."""

EVENT_COLUMNS = CLUSTER_COLUMN, PROC_COLUMN, SUBPROC_COLUMN, TIME_COLUMN, RAW_TIME_COLUMN, PAYLOAD_COLUMN = (
    range(6)
)
JOB_ID_COLUMNS = slice(CLUSTER_COLUMN, SUBPROC_COLUMN + 1)


@dataclass(frozen=True)
class EventTable:
    rows: IntArray
    payloads: list[EventPayload]
    """Indexed by the values in `PAYLOAD_COLUMN`."""

    @classmethod
    def from_events(cls, events: Sequence[JobEvent]) -> Self:
        payload_indexes, payloads = factorize_values(
            [(code, text, number) for _, code, _, _, text, number in events]
        )
        rows = np.empty((len(events), len(EVENT_COLUMNS)), np.int64)
        if events:
            rows[:, :PAYLOAD_COLUMN] = [(*event.job_id, event.time, event.raw_time) for event in events]
            rows[:, PAYLOAD_COLUMN] = payload_indexes
        return cls(rows, payloads)

    @classmethod
    def concatenate(cls, tables: Sequence[EventTable]) -> Self:
        payload_indexes, payloads = factorize_values(
            [payload for table in tables for payload in table.payloads]
        )
        rows = np.concatenate([table.rows for table in tables])
        row_offset = payload_offset = 0
        for table in tables:
            rows[row_offset : row_offset + len(table), PAYLOAD_COLUMN] = payload_indexes[
                payload_offset + table.rows[:, PAYLOAD_COLUMN]
            ]
            row_offset, payload_offset = row_offset + len(table), payload_offset + len(table.payloads)
        return cls(rows, payloads)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, selector: BoolArray | IntArray | slice) -> EventTable:
        return EventTable(self.rows[selector], self.payloads)

    def map_payload_values(self, values_by_payload: Sequence[int]) -> IntArray:
        return np.array(values_by_payload, np.int64)[self.rows[:, PAYLOAD_COLUMN]]

    def has_code(self, *codes: int) -> BoolArray:
        values_by_payload: BoolArray = np.array([payload[0] in codes for payload in self.payloads], bool)
        return values_by_payload[self.rows[:, PAYLOAD_COLUMN]]

    def pack_job_ids(self) -> IntArray:
        """Return one integer per job id. Unusual ids can collide, so use it only as a prefilter."""
        return pack_job_id(self.rows[:, CLUSTER_COLUMN], self.rows[:, PROC_COLUMN])

    def drop_unused_payloads(self) -> EventTable:
        """Return a table with only the referenced payloads, in first-occurrence order."""
        payload_indexes, used_indexes = factorize_values(self.rows[:, PAYLOAD_COLUMN].tolist())
        rows = self.rows.copy()
        rows[:, PAYLOAD_COLUMN] = payload_indexes
        return EventTable(rows, [self.payloads[index] for index in used_indexes])

    def to_events(self) -> list[JobEvent]:
        return [
            JobEvent((cluster, proc, subproc), code, time, raw_time, text, number)
            for cluster, proc, subproc, time, raw_time, payload_index in self.rows.tolist()
            for code, text, number in [self.payloads[payload_index]]
        ]


def pack_job_id[Number: (int, IntArray)](cluster: Number, proc: Number) -> Number:
    return cluster * 2**24 + proc
