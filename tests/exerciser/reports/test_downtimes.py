"""A downtime applies to its whole span, whenever it is added, changed or deleted."""

import random

import pytest

from exerciser.core.periods import Period, to_local_datetime
from exerciser.health.states import DiagnosisCause, HealthState
from exerciser.models.health import Downtime, StateChange
from exerciser.reports.availability import compute_uptime, load_state_intervals, load_uptime_by_site
from tests.exerciser.health.scenario import START_TIMESTAMP


def create_downtime(site, start_offset, end_offset, **fields):
    start, end = (to_local_datetime(START_TIMESTAMP + offset) for offset in (start_offset, end_offset))
    return Downtime.objects.create(site=site, start=start, end=end, **fields)


@pytest.mark.parametrize("seed", range(8))
def test_uptime_with_overlapping_downtimes_matches_per_second_count(health_scenario, seed):
    rng, site, states = random.Random(seed), health_scenario.create_site(), []
    for since in range(START_TIMESTAMP, START_TIMESTAMP + 100, 10):
        state = rng.choice(list(HealthState))
        StateChange.objects.create(
            site=site, state=state, cause=DiagnosisCause.NONE, since=since, until=since + 10
        )
        # A recorded Downtime state without a Downtime row belongs to a deleted downtime.
        states += [HealthState.UNKNOWN if state == HealthState.DOWNTIME else state] * 10
    scheduled_offsets = set()
    for _ in range(seed):
        start, length, is_unscheduled = rng.randrange(-10, 110), rng.randrange(1, 30), rng.random() < 0.5
        create_downtime(site, start, start + length, is_unscheduled=is_unscheduled)
        offsets = set(range(start, start + length)) & set(range(100))
        states = [HealthState.DOWNTIME if offset in offsets else state for offset, state in enumerate(states)]
        scheduled_offsets |= set() if is_unscheduled else offsets
    health_scenario.now = START_TIMESTAMP + 100
    period = Period(START_TIMESTAMP, health_scenario.now)

    for uptime in (
        load_uptime_by_site(period)[site.pk],
        compute_uptime(load_state_intervals(site.pk, period), period),
    ):
        assert list(map(uptime.get_seconds_in_state, HealthState)) == list(map(states.count, HealthState))
        assert uptime.reliability == uptime.up_seconds / (uptime.known_seconds - len(scheduled_offsets))


def test_future_part_of_downtime_is_not_counted(health_scenario):
    site = health_scenario.create_site()
    create_downtime(site, -10, 1000, reason="New switches")
    [interval] = load_state_intervals(site.pk, Period(0, START_TIMESTAMP + 2000))
    assert (interval.seconds, interval.evidence) == (10, "scheduled (New switches)")


def test_downtime_declared_afterwards_excludes_its_problems_until_deleted(health_scenario):
    site = health_scenario.create_site()
    health_scenario.record_success(site)
    health_scenario.record_failure(site, 4)
    health_scenario.now += 10
    assert health_scenario.assess_health(site).state == HealthState.FAILING
    downtime = create_downtime(site, 2, 10)
    assert health_scenario.assess_health(site).state == HealthState.GOOD
    downtime.delete()
    assert health_scenario.assess_health(site).state == HealthState.FAILING
