"""Compare rollups with a reference implementation that evaluates the samples every five minutes."""

from bisect import bisect_right
from collections import Counter, defaultdict
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pytest
from django.db import transaction
from django.test import override_settings
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from exerciser.capacity import maintenance
from exerciser.capacity.storage.series import advance_all_rollups
from exerciser.capacity.storage.writer import SampleContext, record_source_failure
from exerciser.core.periods import DAY, HOUR, parse_timestamp
from exerciser.models.capacity import Sample
from exerciser.models.sites import Site
from tests.exerciser.capacity.support import (
    build_claimed_attributes,
    build_glidein_ads,
    create_pool,
    get_capacity_json,
    record_snapshot_ads,
)

pytestmark = pytest.mark.django_db

TICK = 300
INTERVALS = (HOUR, 4 * HOUR)
ZONES = [
    ("UTC", "2025-12-30"),
    ("Asia/Kolkata", "2025-06-01"),
    ("America/Chicago", "2025-03-08"),
    ("Europe/Berlin", "2025-10-25"),
    ("Australia/Adelaide", "2025-04-04"),
]


class Snapshot(NamedTuple):
    pool: int
    tick: int
    eps: list | None
    """Each EP's CPUs, GB of memory, and its job's CPUs, GB and project. None is a failure."""


class ReferencePoint(NamedTuple):
    time: int
    cpus: int
    bcus: float
    limited_percent: float | None
    project_cpus: Counter


ep_specs = st.tuples(
    st.integers(4, 9), st.integers(10, 30), st.integers(1, 4), st.integers(1, 10), st.sampled_from("pq")
)
ticks = st.integers(0, 3 * DAY // TICK) | st.integers(200, 340)
histories = st.lists(
    st.builds(Snapshot, st.integers(0, 1), ticks, st.lists(ep_specs, max_size=3) | st.none()),
    min_size=3,
    max_size=12,
    unique_by=lambda snapshot: snapshot[:2],
)


def get_eps_at(tick, history):
    """Return the site's EPs at `tick`, or None in a gap."""
    valid_ep_lists = []
    for pool, interval in enumerate(INTERVALS):
        earlier = [snapshot for snapshot in history if snapshot.pool == pool and snapshot.tick <= tick]
        if any(snapshot.eps for snapshot in earlier):
            last = max(earlier, key=lambda snapshot: snapshot.tick)
            if (tick - last.tick) * TICK < 3 * interval:
                snapshots = [snapshot for snapshot in earlier if snapshot.eps is not None]
                if last.eps is None and max(snapshots, key=lambda snapshot: snapshot.tick).eps:
                    return None
                valid_ep_lists.append(last.eps)
    site_eps = [ep for ep_list in valid_ep_lists for ep in ep_list or []]
    return site_eps if site_eps or (valid_ep_lists and None not in valid_ep_lists) else None


def compute_reference_points(history, start, since, until):
    """Yield a ReferencePoint for each tick that has data."""
    for time in range(max(since, start), min(until, start + 4 * DAY), TICK):
        if (site_eps := get_eps_at((time - start) // TICK, history)) is not None:
            cpus, memory = sum(ep[0] for ep in site_eps), sum(ep[1] for ep in site_eps)
            limited = 100 * sum(ep[3] > 0.9 * ep[1] for ep in site_eps) / len(site_eps) if site_eps else None
            projects = sum((Counter({ep[4]: ep[2]}) for ep in site_eps), Counter())
            yield ReferencePoint(time, cpus, min(cpus, memory / 4), limited, projects)


def record_snapshot(pool, time, ep_list):
    if ep_list is None:
        record_source_failure(SampleContext(pool.source_key, time, pool.interval))
        return
    ads = [
        ad
        for index, (cpus, memory, job_cpus, job_memory, project) in enumerate(ep_list)
        for ad in build_glidein_ads(
            f"{pool}-{index}",
            cpus,
            memory,
            900,
            jobs=[build_claimed_attributes(job_cpus, job_memory, ProjectName=project)],
        )
    ]
    record_snapshot_ads(pool, time, ads + build_glidein_ads(f"{pool}-elsewhere", site="B"))


def check_days(data, points, zone):
    days = defaultdict(list)
    for point in points:
        days[datetime.fromtimestamp(point.time, zone).date().isoformat()].append(point)
    daily = data["daily"]
    assert set(days) <= set(daily["date"])
    for index, date in enumerate(daily["date"]):
        day = days[date]
        hours = pytest.approx(sum(point.cpus for point in day) * TICK / HOUR) if day else None
        assert daily["cpu_hours_allocated"][index] == hours
        peak = max(
            (point.limited_percent for point in day if point.limited_percent is not None), default=None
        )
        assert daily["limited_memory"][index] == peak


def check_points(data, points):
    if data["step"] < TICK:
        bcus_by_time = {point.time: point.bcus for point in points}
        expected = [bcus_by_time.get(time // TICK * TICK) for time in data["time"]]
    else:
        bcus_by_bucket = defaultdict(list)
        for point in points:
            bcus_by_bucket[data["time"][bisect_right(data["time"], point.time) - 1]].append(point.bcus)
        expected = [
            sum(bcus_by_bucket[time]) / len(bcus_by_bucket[time]) if bcus_by_bucket[time] else None
            for time in data["time"]
        ]
    assert data["series"]["bcus_allocated"] == pytest.approx(expected)


def check_projects(data, points):
    expected = {
        name: pytest.approx(
            (
                sum(cpu_counts) * TICK / HOUR,
                max(cpu_counts),
                100 * sum(cpu_counts) / sum(point.cpus for point in points),
            )
        )
        for name in "pq"
        if any(cpu_counts := [point.project_cpus[name] for point in points])
    }
    assert {
        row["name"]: (row["cpu_hours"], row["peak_cpus"], row["percent"]) for row in data["projects"]
    } == expected


def check_response(history, start, zone, since, until):
    data = get_capacity_json("A", since, until)
    actual_edges, project_edges = (
        [parse_timestamp(data[prefix + edge], edge) for edge in ("since", "until")]
        for prefix in ("", "projects_")
    )
    assert since - 900 < actual_edges[0] <= since
    assert until <= actual_edges[1] < until + 900
    points = list(compute_reference_points(history, start, *actual_edges))
    check_days(data, points, zone)
    check_points(data, points)
    check_projects(data, list(compute_reference_points(history, start, *project_edges)))
    return actual_edges == project_edges == [since, until]


@pytest.mark.parametrize(("zone_name", "first_day"), ZONES)
@settings(max_examples=10, phases=[Phase.generate])
@given(history=histories, edges=st.lists(ticks, min_size=2, max_size=2, unique=True), choices=st.data())
def test_rollups_equal_reference_implementation(zone_name, first_day, history, edges, choices):
    zone, start = ZoneInfo(zone_name), parse_timestamp(f"{first_day}T00:00Z", "")
    since, until = (start + tick * TICK for tick in sorted(edges))
    with override_settings(TIME_ZONE=zone_name), transaction.atomic():
        Site.objects.create(name="A")
        pools = [create_pool(f"pool{index}", interval) for index, interval in enumerate(INTERVALS)]
        # Data before the period makes long queries use the hourly and daily rollups.
        record_snapshot(create_pool("earlier"), start - 100 * DAY, [(1, 1, 1, 1, "p")])
        # A failure before a pool's first snapshot affects no site, so give each pool an old snapshot.
        for pool in pools:
            record_snapshot(pool, start - 100 * DAY, [])
        repeated = choices.draw(st.lists(st.sampled_from(history), max_size=2))
        # Each pool's snapshots arrive in order, but those of the second pool are late.
        for pool, tick, ep_list in sorted(history, key=lambda snapshot: snapshot[:2]) + repeated:
            record_snapshot(pools[pool], start + tick * TICK, ep_list)
            advance_all_rollups("live", start + choices.draw(ticks) * TICK)
        assert check_response(history, start, zone, since, until)

        maintenance.prune_expired_rows(start + choices.draw(st.integers(14, 19)) * DAY)
        assert not Sample.objects.filter(time__lt=start - 2 * DAY, series__site__name="B").exists()
        check_response(history, start, zone, since, until)
        for days in (30, 90):
            check_response(history, start, zone, since - days * DAY, until + DAY)
        transaction.set_rollback(True)
