"""Base class of the text, XML and JSON event log readers."""

from abc import ABC, abstractmethod

import numpy as np

from exerciser.formats.eventlog.table import EventTable
from exerciser.formats.eventlog.timestamps import TimestampParser
from exerciser.formats.streams.limits import SkippedRecords


class EventLogReader(ABC):
    """Parses blocks in order. Returns only counted events; `event_count` includes all valid ones."""

    def __init__(self, timestamp_parser: TimestampParser, skipped: SkippedRecords) -> None:
        self.timestamp_parser = timestamp_parser
        self.skipped = skipped
        self.event_count = 0

    @abstractmethod
    def find_event_boundaries(self, data: bytes) -> tuple[int, int]:
        """Return the end offsets of the first and last complete events, or `(0, 0)` if there are none."""

    @abstractmethod
    def read_block(self, block: bytes, line: int) -> EventTable:
        """Parse `block`, whose first line number is `line`."""


def count_lines(data: bytes) -> int:
    """Count the newlines in `data`, 5x faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
