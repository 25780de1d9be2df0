from math import comb, exp

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exerciser.core.periods import DAY, HOUR, QUARTER_HOUR
from exerciser.health.incidents.correlation import Factor, SitePopulation, compute_log_binomial_tail
from exerciser.health.incidents.episodes import (
    OPEN,
    Episode,
    StateRow,
    find_error_episodes,
    find_state_episodes,
    subtract_downtimes,
)

INTERVALS = st.tuples(st.integers(0, 40), st.integers(1, 20)).map(lambda pair: (pair[0], sum(pair)))


@given(interval=INTERVALS, downtimes=st.lists(INTERVALS, max_size=4))
def test_subtraction_leaves_exactly_the_time_outside_downtimes(interval, downtimes):
    parts = subtract_downtimes(Episode(1, "failing", *interval), sorted(downtimes))
    expected = sorted(set(range(*interval)).difference(*(range(*downtime) for downtime in downtimes)))
    assert [second for part in parts for second in range(part.since, part.until)] == expected


@given(count=st.integers(3, 30), baseline_count=st.integers(0, 300))
def test_binomial_tail_equals_direct_sum(count, baseline_count):
    total = count + baseline_count
    probability = count / total / 4
    expected = sum(
        comb(total, value) * probability**value * (1 - probability) ** (total - value)
        for value in range(count, total + 1)
    )
    assert exp(compute_log_binomial_tail(count, total, probability)) == pytest.approx(
        expected, rel=1e-4, abs=0
    )


@pytest.mark.parametrize(
    ("cause", "expected_count"), [("own_fault", 1), ("no_results", 1), ("not_tested", 2)]
)
def test_failing_span_continues_across_unknown_time_unless_paused(cause, expected_count):
    rows = [
        StateRow("Failing", "held", "", 0, 10),
        StateRow("Unknown", cause, "", 10, 20),
        StateRow("Failing", "held", "", 20, OPEN),
    ]
    assert sum(episode.kind == "failing" for episode in find_state_episodes(1, rows)) == expected_count


def test_constant_error_rate_is_an_episode_only_while_raised():
    times = range(0, 10 * DAY, QUARTER_HOUR)
    counts = [20 if 9 * DAY <= time < 9 * DAY + HOUR else 2 for time in times]
    [episode] = find_error_episodes(1, 7, times, counts, 0)
    assert (episode.since, episode.until) == (9 * DAY, 9 * DAY + HOUR)


def test_factor_that_unaffected_sites_share_is_not_common():
    factors = {
        site_id: [
            Factor("ce_type", "ce", "CE"),
            Factor("access_point", *["east" if site_id < 4 else "west"] * 2),
        ]
        for site_id in range(20)
    }
    assert SitePopulation(factors, 0).find_common_factors({0, 1, 2}) == {"access_point": "east"}
    assert SitePopulation(factors, 0).find_common_factors({0, 1, 7}) == {}
