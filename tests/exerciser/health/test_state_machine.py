from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exerciser.core.periods import DAY
from exerciser.health.state_machine import (
    OUTAGE_CORRELATION_SECONDS,
    HealthEvaluation,
    HealthInputs,
    WindowResults,
    evaluate_health,
    find_correlated_outages,
)
from exerciser.health.states import UP_STATES, HealthState


def parse_results(outcomes):
    """Parse a string such as "++-+", oldest first, where + is a success and - is a problem."""
    return WindowResults(outcomes.count("+"), outcomes.count("-"), len(outcomes) - len(outcomes.rstrip("+")))


def evaluate_state(outcomes, previous=HealthState.UNKNOWN, **inputs):
    return evaluate_health(
        HealthInputs(parse_results(outcomes), **inputs), HealthEvaluation(previous), 15
    ).state


outcome_strings = st.text("+-", max_size=40)
arbitrary_inputs = st.builds(HealthInputs, outcome_strings.map(parse_results), *[st.booleans()] * 7)
tested_site_inputs = arbitrary_inputs.map(
    lambda inputs: replace(inputs, is_in_downtime=False, is_tested=True, has_system_error=False)
)
evaluations = st.builds(HealthEvaluation, st.sampled_from(HealthState), st.integers(0, 2 * DAY))


@pytest.mark.parametrize(
    ("outcomes", "state"),
    [
        ("+", HealthState.GOOD),
        ("+++++++++-", HealthState.GOOD),
        ("++++++++-", HealthState.DEGRADED),
        ("+-", HealthState.DEGRADED),
        ("+-+--", HealthState.FAILING),
        ("-", HealthState.FAILING),
        ("", HealthState.WAITING),
    ],
)
def test_success_ratio_determines_state(outcomes, state):
    assert evaluate_state(outcomes, has_queued_jobs=True) == state


@given(arbitrary_inputs, evaluations)
def test_downtime_system_error_and_untested_override_results(inputs, previous):
    assert evaluate_health(replace(inputs, is_in_downtime=True), previous, 15).state == HealthState.DOWNTIME
    assert (
        evaluate_health(replace(inputs, is_in_downtime=False, has_system_error=True), previous, 15).state
        == HealthState.UNKNOWN
    )
    assert (
        evaluate_health(replace(inputs, is_in_downtime=False, is_tested=False), previous, 15).state
        == HealthState.UNKNOWN
    )


@given(tested_site_inputs, evaluations)
def test_down_or_unmatchable_site_is_failing(inputs, previous):
    assert evaluate_health(replace(inputs, is_down=True), previous, 15).state == HealthState.FAILING
    assert evaluate_health(replace(inputs, is_unmatchable=True), previous, 15).state == HealthState.FAILING


@given(outcome_strings)
def test_three_consecutive_successes_make_failing_site_good(outcomes):
    assert evaluate_state(outcomes + "+++", HealthState.FAILING) == HealthState.GOOD


def test_two_successes_do_not_end_failing():
    assert evaluate_state("-----++", HealthState.FAILING) == HealthState.FAILING


def test_three_successes_do_not_reset_window_of_degraded_site():
    assert evaluate_state("+-+-+++", HealthState.DEGRADED) == HealthState.DEGRADED


@given(outcome_strings.filter(bool), st.sampled_from(HealthState))
def test_additional_success_never_worsens_state(outcomes, previous):
    get_rank = list(HealthState).index
    assert get_rank(evaluate_state(outcomes + "+", previous)) <= get_rank(evaluate_state(outcomes, previous))


@given(tested_site_inputs, evaluations)
def test_transition_to_up_requires_success(inputs, previous):
    if previous.state not in UP_STATES:
        assert (
            evaluate_health(
                replace(inputs, results=replace(inputs.results, success_count=0, success_streak=0)),
                previous,
                15,
            ).state
            not in UP_STATES
        )


@given(arbitrary_inputs, evaluations)
def test_evaluation_is_idempotent(inputs, previous):
    first = evaluate_health(inputs, previous, 15)
    inputs = replace(inputs, results=first.results) if first.is_window_reset else inputs
    assert evaluate_health(inputs, first, 0).state == first.state


@given(st.lists(st.integers(1, DAY // 2), min_size=1, max_size=8), st.booleans())
def test_wait_timeout_fails_site_unless_full(intervals, is_full):
    evaluation = HealthEvaluation()
    for elapsed_seconds in intervals:
        evaluation = evaluate_health(
            HealthInputs(has_queued_jobs=True, is_full=is_full), evaluation, elapsed_seconds
        )
    assert evaluation.state == (
        HealthState.FAILING if sum(intervals) >= DAY and not is_full else HealthState.WAITING
    )


def test_ended_job_resets_wait_seconds():
    assert (
        evaluate_health(
            HealthInputs(parse_results("+"), has_queued_jobs=True),
            HealthEvaluation(HealthState.FAILING, DAY),
            15,
        ).wait_seconds
        == 0
    )


def test_system_error_does_not_add_wait_seconds():
    assert (
        evaluate_health(
            HealthInputs(has_queued_jobs=True, has_system_error=True),
            HealthEvaluation(HealthState.WAITING, 100),
            DAY,
        ).wait_seconds
        == 100
    )


@pytest.mark.parametrize("previous", [HealthState.GOOD, HealthState.FAILING, HealthState.UNKNOWN])
def test_empty_window_preserves_state(previous):
    assert evaluate_state("", previous) == previous


@pytest.mark.parametrize(
    ("down_count", "site_count", "is_correlated"),
    [(6, 10, True), (5, 10, False), (6, 11, True), (9, 9, False)],
)
def test_correlation_requires_over_half_of_at_least_ten_sites(down_count, site_count, is_correlated):
    assert bool(find_correlated_outages(dict.fromkeys(range(down_count), 5000), site_count)) == is_correlated


def test_outages_outside_correlation_window_are_independent():
    assert not find_correlated_outages({site: site * OUTAGE_CORRELATION_SECONDS for site in range(10)}, 10)


def test_earlier_outage_is_excluded_from_correlation():
    assert find_correlated_outages({**dict.fromkeys(range(6), DAY), 6: 1}, 10) == set(range(6))
