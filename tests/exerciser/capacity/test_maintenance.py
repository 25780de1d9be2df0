"""Sample expiry, pruning, site merges and undone ingests."""

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from exerciser.capacity import maintenance
from exerciser.capacity.queries.overview import load_capacity_summaries
from exerciser.capacity.sampling.snapshots import record_pool_failure
from exerciser.capacity.storage.series import advance_all_rollups
from exerciser.core.periods import (
    DAY,
    HOUR,
    MINUTE,
    NAMED_RANGES,
    format_iso_timestamp,
    get_current_timestamp,
    parse_timestamp,
)
from exerciser.models.capacity import CapacitySeries, Project, Sample
from exerciser.models.sites import Site
from exerciser.simulation.generator import simulate_sites
from exerciser.sites.resolver import get_site
from tests.exerciser.capacity.support import (
    START_TIMESTAMP,
    build_claimed_attributes,
    build_glidein_ads,
    create_pool,
    get_capacity_json,
    get_project_cpu_hours,
    get_series_value,
    record_dump_ads,
    record_snapshot_ads,
)

pytestmark = pytest.mark.django_db


def build_busy_ep_ads(ep="ep", site="A", cpus=4, project="p"):
    return build_glidein_ads(ep, cpus, site=site, jobs=[build_claimed_attributes(1, ProjectName=project)])


def record_hours(pool, start, hours, ads):
    for hour in range(0, hours, 3):
        record_snapshot_ads(pool, start + hour * HOUR, ads)


def test_sample_expires_after_three_intervals():
    pool = create_pool(interval=MINUTE)
    for time in (START_TIMESTAMP, START_TIMESTAMP + 10 * MINUTE):
        record_snapshot_ads(pool, time, build_busy_ep_ads(cpus=60))
    data = get_capacity_json(until=START_TIMESTAMP + HOUR)
    assert [get_series_value(data, START_TIMESTAMP + minute * MINUTE) for minute in (0, 2, 3, 9, 10)] == [
        60,
        60,
        None,
        None,
        60,
    ]
    assert data["daily"]["cpu_hours_allocated"] == [6]


def test_sample_adds_no_future_hours():
    start = get_current_timestamp() - 10 * MINUTE
    record_dump_ads(build_busy_ep_ads(cpus=6), start)
    hours = get_capacity_json(since=start, until=start + DAY)["totals"]["cpu_hours_allocated"]
    assert 1 <= hours <= 6 * (get_current_timestamp() + 1 - start) / HOUR


def test_empty_ce_collector_does_not_turn_pool_failure_into_zero():
    pool, ce = create_pool(), create_pool("ce", site=Site.objects.create(name="A"))
    record_snapshot_ads(pool, START_TIMESTAMP, build_busy_ep_ads())
    record_snapshot_ads(ce, START_TIMESTAMP + 1, build_busy_ep_ads())
    record_pool_failure(pool, START_TIMESTAMP + MINUTE)
    record_snapshot_ads(pool, START_TIMESTAMP + 2 * MINUTE, build_busy_ep_ads())
    record_snapshot_ads(ce, START_TIMESTAMP + 2 * MINUTE, build_busy_ep_ads())
    data = get_capacity_json(until=START_TIMESTAMP + 3 * MINUTE)
    assert [get_series_value(data, START_TIMESTAMP + minute * MINUTE + 30) for minute in range(3)] == [
        4,
        None,
        4,
    ]


@pytest.mark.parametrize(("day", "hours"), [("2025-03-09", 23), ("2025-11-02", 25)])
def test_dst_transition_day_has_actual_hours(settings, day, hours):
    settings.TIME_ZONE = "America/Chicago"
    start = parse_timestamp(day, "")
    record_hours(create_pool(interval=HOUR), start - 3 * HOUR, 33, build_busy_ep_ads())
    maintenance.prune_expired_rows(get_current_timestamp())
    data = get_capacity_json(since=start, until=start + hours * HOUR)
    assert (data["daily"]["date"], data["daily"]["cpu_hours_allocated"]) == ([day], [4 * hours])
    assert (data["zone"], get_project_cpu_hours(data)) == ("America/Chicago", {"p": hours})


def test_pruning_deletes_samples_and_preserves_daily_totals():
    record_hours(create_pool(interval=HOUR), START_TIMESTAMP + 15 * HOUR, 18, build_busy_ep_ads())
    before = get_capacity_json(until=START_TIMESTAMP + 3 * DAY)
    maintenance.prune_expired_rows(START_TIMESTAMP + 14 * DAY)
    assert Sample.objects.count() == 6
    maintenance.prune_expired_rows(START_TIMESTAMP + 17 * DAY)
    assert not Sample.objects.exists()
    after = get_capacity_json(until=START_TIMESTAMP + 3 * DAY)
    assert after["daily"]["cpu_hours_allocated"] == [36, 36, None]
    assert [after[key] for key in ("daily", "projects")] == [before[key] for key in ("daily", "projects")]


def test_pruned_period_edges_are_widened():
    record_hours(create_pool(interval=HOUR), START_TIMESTAMP + 15 * HOUR, 18, build_busy_ep_ads())
    maintenance.prune_expired_rows(START_TIMESTAMP + 17 * DAY)
    partial_day = get_capacity_json(
        since=START_TIMESTAMP + 16 * HOUR + 100, until=START_TIMESTAMP + 17 * HOUR - 100
    )
    assert (partial_day["since"], partial_day["until"]) == (
        format_iso_timestamp(START_TIMESTAMP + 16 * HOUR),
        format_iso_timestamp(START_TIMESTAMP + 17 * HOUR),
    )
    assert (partial_day["projects_since"], partial_day["projects_until"]) == (
        format_iso_timestamp(START_TIMESTAMP),
        format_iso_timestamp(START_TIMESTAMP + DAY),
    )
    assert (partial_day["totals"]["cpu_hours_allocated"], partial_day["projects"][0]["percent"]) == (4, 25)


def test_undo_removes_dump_after_pruning():
    record_dump_ads(build_busy_ep_ads(cpus=2))
    second = record_dump_ads(build_busy_ep_ads(cpus=6) + build_busy_ep_ads("b", "B"), START_TIMESTAMP + HOUR)
    maintenance.prune_expired_rows(get_current_timestamp())
    assert get_capacity_json()["daily"]["cpu_hours_allocated"] == [20]
    maintenance.undo_capacity_ingest(second)
    assert get_capacity_json()["daily"]["cpu_hours_allocated"] == [6]
    assert get_capacity_json("B")["latest"] is None


@pytest.mark.parametrize("is_dump_first", [True, False])
def test_dump_of_sampled_pool_counts_slots_once(is_dump_first):
    pool = create_pool(interval=HOUR)
    if is_dump_first:
        record_dump_ads(build_busy_ep_ads(), START_TIMESTAMP - HOUR)
    record_hours(pool, START_TIMESTAMP, 24, build_busy_ep_ads())
    if not is_dump_first:
        record_dump_ads(build_busy_ep_ads())
    assert get_capacity_json()["daily"]["cpu_hours_allocated"] == [96]


def test_concurrent_dumps_count_each_slot_once():
    for time in (START_TIMESTAMP, START_TIMESTAMP + HOUR):
        for names in ("ab", "ab", "bc", "d", "abcd"):
            record_dump_ads([ad for name in names for ad in build_busy_ep_ads(name)], time)
    last = record_dump_ads(build_busy_ep_ads("a"), START_TIMESTAMP + 2 * HOUR)
    data = get_capacity_json()
    assert [get_series_value(data, START_TIMESTAMP + hour * HOUR) for hour in range(3)] == [16, 16, 4]
    maintenance.undo_capacity_ingest(last)
    assert get_series_value(get_capacity_json(), START_TIMESTAMP + 2 * HOUR) == 16


def test_time_zone_change_regroups_pruned_days(settings):
    record_hours(create_pool(interval=HOUR), START_TIMESTAMP, 24, build_busy_ep_ads())
    maintenance.prune_expired_rows(get_current_timestamp())
    settings.TIME_ZONE = "Asia/Kolkata"
    for _ in range(2):
        data = get_capacity_json(
            since=parse_timestamp("2025-03-03", ""), until=parse_timestamp("2025-03-05", "")
        )
        assert data["daily"]["cpu_hours_allocated"] == [4 * 18.5, 4 * 5.5]
        assert get_project_cpu_hours(data) == {"p": 24}
        maintenance.prune_expired_rows(get_current_timestamp())


@pytest.mark.parametrize("is_pruned", [False, True])
def test_merged_history_equals_single_site_history(is_pruned, capsys):
    def build_two_site_ads(first, second):
        return (
            build_busy_ep_ads(first, first, 4)
            + build_busy_ep_ads(f"{second}2", second, 2)
            + build_busy_ep_ads(f"{second}3", second, 1, "q")
        )

    pool = create_pool(interval=HOUR)
    record_hours(
        pool,
        START_TIMESTAMP + 3 * HOUR,
        24,
        build_two_site_ads("A", "B") + build_two_site_ads("Whole", "Whole"),
    )
    if is_pruned:
        maintenance.prune_expired_rows(get_current_timestamp())
    call_command("sites", "merge", "B", "A")
    assert ("BCUs are a lower bound" in capsys.readouterr().out) == is_pruned
    merged, expected = (get_capacity_json(site, until=START_TIMESTAMP + 2 * DAY) for site in ("A", "Whole"))
    assert merged["totals"]["cpu_hours_allocated"] == 7 * 24
    assert [merged[key] for key in ("totals", "projects")] == [
        expected[key] for key in ("totals", "projects")
    ]
    assert merged["series"]["eps"] == expected["series"]["eps"]
    record_snapshot_ads(pool, get_current_timestamp(), build_two_site_ads("A", "B"))
    assert load_capacity_summaries()[get_site("A").pk].metrics["cpus_allocated"] == 7


def test_groups_served_counts_projects_and_organizations():
    record_dump_ads([ad for name in "pqrs" for ad in build_busy_ep_ads(name, project=name)])
    Project.objects.filter(name__in="pq").update(organization="North")
    Project.objects.filter(name="r").update(organization="South")
    daily = get_capacity_json(until=START_TIMESTAMP + 2 * DAY)["daily"]
    assert (daily["projects"], daily["organizations"]) == ([4, None], [2, None])


def test_long_range_has_at_most_1500_points_and_exact_total():
    record_dump_ads(build_busy_ep_ads())
    record_dump_ads(build_busy_ep_ads(), START_TIMESTAMP + 600 * DAY)
    for since, until in ((START_TIMESTAMP, START_TIMESTAMP + 601 * DAY), (-(10**10), 10**11)):
        data = get_capacity_json(since=since, until=until)
        assert max(len(data["time"]), len(data["daily"]["date"]), len(data["by_project"]["time"])) <= 1500
        assert data["totals"]["cpu_hours_allocated"] == 24


def count_queries(function):
    with CaptureQueriesContext(connection) as captured:
        function()
    return len(captured)


def test_sampling_and_summary_query_counts_are_independent_of_site_count():
    def count_queries_for_sites(name, site_count):
        pool, time = create_pool(name), get_current_timestamp() // 900 * 900
        ads = [
            ad
            for site in range(site_count)
            for ad in build_busy_ep_ads(f"{name}{site}", f"{name}{site}", project=f"p{site}")
        ]
        record_snapshot_ads(pool, time, ads)
        return count_queries(lambda: record_snapshot_ads(pool, time + 1, ads)), count_queries(
            load_capacity_summaries
        )

    assert count_queries_for_sites("few", 2) == count_queries_for_sites("many", 20)


def test_chart_query_count_is_bounded_for_all_ranges():
    name, end = simulate_sites(1, 70)[0].name, get_current_timestamp()
    advance_all_rollups(CapacitySeries.Kind.LIVE, end)
    assert (
        max(
            count_queries(lambda seconds=seconds: get_capacity_json(name, end - seconds, end))
            for seconds in NAMED_RANGES.values()
        )
        <= 8
    )
