"""Convert state changes and error counts to episodes, the input of incident detection. Pure functions."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from exerciser.core.periods import DAY, HOUR, QUARTER_HOUR
from exerciser.health.states import DiagnosisCause, HealthState
from exerciser.models.incidents import Incident

OPEN = 2**62
"""The `until` of an interval that has not ended."""
BASELINE_SECONDS = 7 * DAY
MIN_RATE_RATIO = 4
MAX_GAP_SECONDS = HOUR
MIN_SUSTAINED_COUNT = 3


class Episode(NamedTuple):
    """An interval in which one site is Failing, is affected by a system error, or has an elevated error."""

    site_id: int
    kind: Incident.Kind
    since: int
    until: int
    cause: str = ""
    detail: str = ""
    message_digest: int = 0
    is_sustained: bool = True
    """False for an error that occurred fewer than MIN_SUSTAINED_COUNT times."""


class StateRow(NamedTuple):
    state: str
    cause: str
    evidence: str
    since: int
    until: int


def find_state_episodes(site_id: int, rows: Iterable[StateRow]) -> list[Episode]:
    """Return the episodes in one site's Failing and Unknown `rows`, which are sorted by time.

    Unknown time between two Failing rows, as during a restart of gridex, does not start a new episode.
    """
    failing: list[Episode] = []
    system: list[Episode] = []
    contiguous_until = None
    for state, cause, evidence, since, until in rows:
        if state == HealthState.FAILING:
            if since == contiguous_until:
                failing[-1] = failing[-1]._replace(until=until)
            else:
                failing.append(Episode(site_id, Incident.Kind.FAILING, since, until, cause, evidence))
            contiguous_until = until
            continue
        if since == contiguous_until and cause != DiagnosisCause.NOT_TESTED:
            contiguous_until = until
        if cause == DiagnosisCause.SYSTEM_ERROR:
            system.append(Episode(site_id, Incident.Kind.SYSTEM, since, until, cause, evidence))
    return failing + system


def find_error_episodes(
    site_id: int, message_digest: int, times: Sequence[int], counts: Sequence[int], loaded_since: int
) -> Iterator[Episode]:
    """Yield the runs of quarter hours with MIN_RATE_RATIO times the mean count of the week before the run.

    `times` are sorted bucket starts. If that week begins before `loaded_since`, the first loaded one is used.
    """
    cumulative = [0, *accumulate(counts)]
    index = 0
    while index < len(times):
        week_since = max(times[index] - BASELINE_SECONDS, loaded_since)
        first, last = (bisect_left(times, edge) for edge in (week_since, week_since + BASELINE_SECONDS))
        threshold = MIN_RATE_RATIO * (cumulative[last] - cumulative[first]) * QUARTER_HOUR / BASELINE_SECONDS
        if counts[index] >= threshold:
            start = index
            for later in range(start + 1, len(times)):
                if times[later] - times[index] > MAX_GAP_SECONDS:
                    break
                if counts[later] >= threshold:
                    index = later
            yield Episode(
                site_id,
                Incident.Kind.ERROR,
                times[start],
                times[index] + QUARTER_HOUR,
                message_digest=message_digest,
                is_sustained=cumulative[index + 1] - cumulative[start] >= MIN_SUSTAINED_COUNT,
            )
        index += 1


def subtract_downtimes(episode: Episode, downtimes: Iterable[tuple[int, int]]) -> Iterator[Episode]:
    """Yield the parts of `episode` outside `downtimes`, which are sorted `(since, until)` pairs."""
    since = episode.since
    for start, end in downtimes:
        if start < episode.until and end > since:
            if start > since:
                yield episode._replace(since=since, until=start)
            since = end
    if since < episode.until:
        yield episode._replace(since=since)
