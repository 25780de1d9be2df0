"""Mark the failures of test jobs that an outage of the access point explains, so that no site is charged."""

from collections.abc import Callable, Sequence

from exerciser.core.periods import HOUR
from exerciser.formats.eventlog import events as codes
from exerciser.formats.eventlog.events import JobEvent
from exerciser.jobs import accounting

INTERRUPTED = 1004
"""A synthetic event. The event that follows it is not a failure of the site."""

# HTCondor tries to reconnect until the job's lease expires, by default after 40 minutes.
MAX_DETECTION_SECONDS = HOUR
_ATTEMPT_START_CODES = frozenset({codes.SUBMIT, codes.EXECUTE, codes.RELEASED})
_INTERRUPTION_CODES = frozenset({
    codes.SHADOW_EXCEPTION, codes.REMOTE_ERROR, codes.RECONNECT_FAILED, codes.HELD,
    accounting.OVERDUE, accounting.VANISHED,
})  # fmt: skip

RecoveryTimeGetter = Callable[[], int]
"""Returns the time at which the access point's latest outage ended."""


def flag_interruptions(
    known_events: Sequence[JobEvent], new_events: Sequence[JobEvent], get_recovery_time: RecoveryTimeGetter
) -> list[JobEvent]:
    """Return `known_events + new_events`, marking new failures of attempts that began before the recovery."""
    events = list(known_events)
    for event in new_events:
        if event.code in _INTERRUPTION_CODES:
            attempt_start = max(
                (past.time for past in events if past.code in _ATTEMPT_START_CODES), default=0
            )
            recovered_at = get_recovery_time()
            # A hold that was logged before the recovery shows that the schedd was working.
            is_site_hold = event.code == codes.HELD and event.time < recovered_at
            if attempt_start < recovered_at > event.time - MAX_DETECTION_SECONDS and not is_site_hold:
                events.append(event._replace(code=INTERRUPTED, text="", number=0))
        events.append(event)
    return events


def neutralize_interruptions(events: Sequence[JobEvent]) -> list[JobEvent]:
    """Replace each marked event by an eviction or removal, which ends the run but is no failure."""
    result: list[JobEvent] = []
    for event in events:
        if not result or result[-1].code != INTERRUPTED:
            result.append(event)
        else:
            code = codes.ABORTED if event.code == accounting.VANISHED else codes.EVICTED
            result[-1] = result[-1]._replace(code=code)
    return result
