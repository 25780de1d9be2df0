"""The site health state machine. Pure functions, with no clock or database access."""

from dataclasses import dataclass

from exerciser.core.periods import DAY
from exerciser.health.states import HealthState

GOOD_PERCENT = 90
FAILING_PERCENT = 50
SUCCESSES_TO_RECOVER = 3
MAX_WAIT_SECONDS = DAY

MIN_SITES_FOR_CORRELATION = 10
# HTCondor needs one or two ping intervals to detect each site's outage.
OUTAGE_CORRELATION_SECONDS = 900


@dataclass(frozen=True)
class WindowResults:
    success_count: int = 0
    problem_count: int = 0
    success_streak: int = 0
    """Successes since the last problem."""
    last_problem_at: int = 0

    @property
    def total_count(self) -> int:
        return self.success_count + self.problem_count

    def meets_success_percent(self, percent: int) -> bool:
        return 100 * self.success_count >= percent * self.total_count


@dataclass(frozen=True)
class HealthInputs:
    results: WindowResults = WindowResults()
    is_in_downtime: bool = False
    is_tested: bool = True
    has_system_error: bool = False
    is_down: bool = False
    is_unmatchable: bool = False
    has_queued_jobs: bool = False
    is_full: bool = False


@dataclass(frozen=True)
class HealthEvaluation:
    state: HealthState = HealthState.UNKNOWN
    wait_seconds: int = 0
    """Observed seconds during which jobs were queued and none ended."""
    results: WindowResults = WindowResults()
    is_window_reset: bool = False
    """Whether the window now begins after the last problem."""


def evaluate_health(
    inputs: HealthInputs, previous: HealthEvaluation, elapsed_seconds: int
) -> HealthEvaluation:
    """Return the evaluation that follows `previous` after `elapsed_seconds` of observed time."""
    if inputs.is_in_downtime:
        return HealthEvaluation(HealthState.DOWNTIME)
    if not inputs.is_tested:
        return HealthEvaluation(HealthState.UNKNOWN)
    if inputs.has_system_error:
        return HealthEvaluation(HealthState.UNKNOWN, previous.wait_seconds)

    results = inputs.results
    is_failing = previous.state == HealthState.FAILING or not results.meets_success_percent(FAILING_PERCENT)
    is_window_reset = (
        is_failing and results.problem_count > 0 and results.success_streak >= SUCCESSES_TO_RECOVER
    )
    if is_window_reset:
        results = WindowResults(success_count=results.success_streak, success_streak=results.success_streak)
    is_blocked = inputs.is_down or inputs.is_unmatchable
    wait_seconds = (
        0
        if results.total_count or is_blocked
        else previous.wait_seconds + (elapsed_seconds if inputs.has_queued_jobs else 0)
    )
    state = (
        HealthState.FAILING if is_blocked else _derive_state(inputs, results, wait_seconds, previous.state)
    )
    return HealthEvaluation(state, wait_seconds, results, is_window_reset)


def _derive_state(
    inputs: HealthInputs, results: WindowResults, wait_seconds: int, previous: HealthState
) -> HealthState:
    if not results.meets_success_percent(FAILING_PERCENT):
        return HealthState.FAILING
    if results.total_count:
        return HealthState.GOOD if results.meets_success_percent(GOOD_PERCENT) else HealthState.DEGRADED
    if inputs.has_queued_jobs:
        return (
            HealthState.FAILING
            if wait_seconds >= MAX_WAIT_SECONDS and not inputs.is_full
            else HealthState.WAITING
        )
    # No results and no queued jobs, as when `rest` exceeds the window: keep the previous state.
    return HealthState.UNKNOWN if previous == HealthState.DOWNTIME else previous


def find_correlated_outages(down_since: dict[int, int], tested_count: int) -> set[int]:
    """Return the ids of sites in a correlated outage, which indicates a local network failure.

    Outages are correlated if over half of `tested_count` sites go down within
    `OUTAGE_CORRELATION_SECONDS`.
    """
    if tested_count < MIN_SITES_FOR_CORRELATION:
        return set()
    timestamps = sorted(down_since.values())
    for first, last in zip(timestamps, timestamps[tested_count // 2 :], strict=False):
        if last - first <= OUTAGE_CORRELATION_SECONDS:
            return {site_id for site_id, since in down_since.items() if since >= first}
    return set()
