"""Accumulate counter deltas and write them in a few statements."""

from collections.abc import Iterable

from exerciser.jobs import accounting
from exerciser.jobs.accounting import FailureKind, JobFailure
from exerciser.jobs.error_messages import normalize_error_message
from exerciser.jobs.rollups.storage import (
    CounterDeltas,
    apply_deltas,
    compute_text_digest,
    store_error_messages,
)


class DeltaBatch:
    def __init__(self, source: int) -> None:
        self.source = source
        self._deltas: list[tuple[int, int, int, int]] = []
        self._messages: set[str] = set()

    def add_delta(self, site_id: int, time: int, kind: int) -> None:
        self._deltas.append((site_id, time, kind, 0))

    def add_failure(self, site_id: int, failure: JobFailure, sign: int = 1) -> str:
        """Add a failure, or subtract it if `sign` is -1. Return its normalized message."""
        message = normalize_error_message(failure.raw_message) or "Job failed"
        self._messages.add(message)
        self._deltas.append((site_id, failure.time, sign * accounting.ERROR, compute_text_digest(message)))
        return message

    def save(self, extra_deltas: Iterable[CounterDeltas] = ()) -> CounterDeltas:
        """Write the deltas, and return them."""
        store_error_messages(self._messages)
        deltas = CounterDeltas.concatenate([CounterDeltas.from_rows(self._deltas), *extra_deltas])
        apply_deltas(self.source, deltas)
        return deltas


def create_outage_failure(time: int) -> JobFailure:
    return JobFailure("", time, FailureKind.OUTAGE, accounting.OUTAGE_MESSAGE)
