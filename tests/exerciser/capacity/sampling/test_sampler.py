"""The sampler against real collectors."""

import socket
import threading
from contextlib import contextmanager, suppress
from itertools import count

import htcondor2
import pytest
import time_machine
from django.core.management import call_command
from htcondor2 import classad

from exerciser.capacity.queries.overview import load_capacity_summaries
from exerciser.capacity.sampling import sampler
from exerciser.condor.collector import query_slots
from exerciser.core.errors import GridexError
from exerciser.core.periods import HOUR, get_current_timestamp
from exerciser.models.capacity import Sample
from exerciser.models.jobs import Job
from exerciser.models.pools import Pool
from exerciser.models.sites import Site
from exerciser.sites.resolver import get_site
from gridex_site.sandbox.pool import define_startd
from tests.exerciser.capacity.support import (
    build_claimed_attributes,
    build_glidein_ads,
    create_pool,
    get_capacity_json,
    get_series_value,
)
from tests.services import find_daemon_process, run_private_grid, use_grid_config, wait_until

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(scope="module")
def grids():
    with run_private_grid(collector_only=True) as first, run_private_grid(collector_only=True) as second:
        yield first, second


@pytest.fixture
def sample_next_minute():
    """A function that samples a pool one minute after its previous call, and returns the timestamp."""
    times = count(get_current_timestamp() // 60 * 60 - 1200, 60)

    def sample_pool(pool, **options):
        time = next(times)
        with time_machine.travel(time, tick=False):
            sampler.sample_pool(pool, **options)
        pool.refresh_from_db()
        return time

    return sample_pool


def count_slots(grid):
    return query_slots(grid.collector_address).slot_count


def advertise_slots(grid, ads):
    """Replace the collector's slot ads with `ads`."""
    match_all_query = classad.ClassAd('[MyType = "Query"; TargetType = "Machine"; Requirements = true]')
    slots = [classad.ClassAd({"MyAddress": "<127.0.0.1:9>", **ad}) for ad in ads]

    def try_advertise(batch, command):
        # The first attempt after a restart fails, because the cached security session is invalid.
        with suppress(htcondor2.HTCondorException), use_grid_config(grid):
            htcondor2.Collector().advertise(batch, command)
            return True

    if count_slots(grid):
        wait_until(lambda: try_advertise([match_all_query], "INVALIDATE_STARTD_ADS"))
        wait_until(lambda: not count_slots(grid))
    wait_until(lambda: try_advertise(slots, "UPDATE_STARTD_AD"))
    wait_until(lambda: count_slots(grid) == len(ads))


def get_values_at(site, *times, name="cpus_allocated"):
    data = get_capacity_json(site, times[0], get_current_timestamp() + 1)
    return [get_series_value(data, time, name) for time in times]


@contextmanager
def run_truncating_proxy(port, byte_limit):
    """Forward the first `byte_limit` bytes of each response, then close the connection."""

    def forward_bytes(source, target, remaining):
        with suppress(OSError):
            while remaining > 0 and (data := source.recv(min(remaining, 4096))):
                target.sendall(data)
                remaining -= len(data)
            target.shutdown(socket.SHUT_RDWR)

    def serve_connections():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as client, socket.create_connection(("127.0.0.1", port)) as server:
                    threading.Thread(target=forward_bytes, args=[client, server, 2**30], daemon=True).start()
                    forward_bytes(server, client, byte_limit)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve_connections, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


def test_slots_with_unusual_values_reach_api(grids, client):
    unusual_attributes = {
        "Memory": classad.ExprTree("Cpus * 1024"),
        "ProjectName": "tab\there",
        "Arch": ["a", "list"],
    }
    invalid_attributes = {"GLIDEIN_Site": classad.ExprTree("error")}
    parent, child = build_glidein_ads("ep", 2, 16, 16, jobs=[build_claimed_attributes(1, 2, 8)])
    advertise_slots(
        grids[0],
        [parent, child | unusual_attributes, *build_glidein_ads("b", site="B", **invalid_attributes)],
    )
    sampler.sample_pool(create_pool(collector=grids[0].collector_address))
    data = client.get("/api/v1/sites/a/capacity").json()
    expected = {"bcus_allocated": 2, "cpus_contributed": 1, "memory_contributed": 1, "stale": False}
    assert {name: data["latest"][name] for name in expected} == expected
    assert [project["name"] for project in data["projects"]] == ["tab here"]
    assert load_capacity_summaries()[get_site("B").pk].metrics["cpus_allocated"] == 8


def test_missing_site_is_zero_and_truncated_response_is_gap(grids, sample_next_minute):
    pool = create_pool(collector=grids[0].collector_address)
    others = [ad for ep in range(300) for ad in build_glidein_ads(f"b{ep}", site="B")]
    advertise_slots(grids[0], build_glidein_ads("a") + others)
    complete_time = sample_next_minute(pool)
    with run_truncating_proxy(grids[0].port, 30_000) as pool.collector:
        truncated_time = sample_next_minute(pool)
    assert "gave no answer" in pool.error
    advertise_slots(grids[0], others)
    missing_time = sample_next_minute(pool)
    assert get_values_at("A", complete_time, truncated_time, missing_time) == [8, None, 0]
    assert get_values_at("B", complete_time, truncated_time, missing_time) == [2400, None, 2400]
    assert pool.error == ""


def test_hung_collector_leaves_gap_and_blocks_no_other_pool(grids, sample_next_minute):
    advertise_slots(grids[0], build_glidein_ads("a"))
    advertise_slots(grids[1], build_glidein_ads("b", site="B"))
    hung_pool = create_pool("stuck", collector=grids[0].collector_address)
    before = sample_next_minute(hung_pool)
    create_pool("working", collector=grids[1].collector_address)
    collector = find_daemon_process(grids[0], "collector")
    collector.suspend()
    try:
        during = sample_next_minute(hung_pool, timeout=1)
        assert "did not answer within 1 s" in hung_pool.error
        threads = sampler.sample_due_pools()
        wait_until(Sample.objects.filter(series__site__name="B").exists)
        assert Pool.objects.get(name="stuck").last_attempt_at == during
        assert Pool.objects.get(name="stuck").next_sample_at > get_current_timestamp()
    finally:
        collector.resume()
    for thread in threads:
        thread.join()
    assert get_values_at("A", before, during) == [8, None]


def test_refilling_collector_leaves_gap(grids, sample_next_minute):
    grid, ads = grids[1], build_glidein_ads("one") + build_glidein_ads("two")
    pool = create_pool(collector=grid.collector_address)
    advertise_slots(grid, ads)
    wait_until(lambda: query_slots(grid.collector_address).collector_started_at)
    full = sample_next_minute(pool)
    started = pool.snapshot.collector_started
    wait_until(lambda: get_current_timestamp() > started + sampler.START_JITTER + 1)
    find_daemon_process(grid, "collector").kill()

    def has_restarted():
        with suppress(GridexError):
            return (query_slots(grid.collector_address).collector_started_at or 0) > started

    wait_until(has_restarted)
    empty = sample_next_minute(pool)
    advertise_slots(grid, ads[:1])
    half = sample_next_minute(pool)
    assert "heard from 1 of 2 EPs" in pool.error
    advertise_slots(grid, ads)
    refilled = sample_next_minute(pool)
    advertise_slots(grid, ads[:1])
    shrunk = sample_next_minute(pool)
    assert get_values_at("A", full, empty, half, refilled, shrunk) == [16, None, None, 16, 8]

    pool.snapshot.collector_started, later = started, get_current_timestamp() + HOUR
    assert not sampler.is_collector_refilling(pool.snapshot, 0, get_current_timestamp(), later)


def test_slot_in_ce_collector_and_shared_pool_counts_once(grids, sample_next_minute):
    shared_ads = build_glidein_ads("both", jobs=[build_claimed_attributes(2)])
    advertise_slots(grids[0], shared_ads)
    advertise_slots(grids[1], shared_ads + build_glidein_ads("other", cpus=1))
    ce = create_pool("ce", collector=grids[0].collector_address, site=Site.objects.create(name="CE"))
    shared = create_pool("shared", collector=grids[1].collector_address)
    sample_next_minute(ce)
    overlap_time = sample_next_minute(shared)
    with run_truncating_proxy(grids[0].port, 0) as ce.collector:
        ce_failure_time = sample_next_minute(ce)
    failover_time = sample_next_minute(shared)
    assert get_values_at("CE", overlap_time, ce_failure_time, failover_time) == [8, None, None]
    assert get_values_at("A", overlap_time, ce_failure_time, failover_time) == [1, 1, 1]


def test_failing_pool_leaves_gap_that_names_it(grids, sample_next_minute, client):
    advertise_slots(grids[0], build_glidein_ads("large", cpus=1000))
    advertise_slots(grids[1], build_glidein_ads("small", jobs=[build_claimed_attributes(ProjectName="p")]))
    large = create_pool("Large", interval=600, collector=grids[0].collector_address)
    small = create_pool("Small", interval=600, collector=grids[1].collector_address)
    sample_next_minute(large)
    complete_time = sample_next_minute(small)
    with run_truncating_proxy(grids[0].port, 0) as large.collector:
        failure_time = sample_next_minute(large)
    partial_time = sample_next_minute(small)
    assert get_values_at("A", complete_time, failure_time, partial_time) == [1008, None, None]
    data = client.get("/api/v1/sites/a/capacity").json()
    assert (data["latest"]["stale"], data["latest"]["cpus_allocated"]) == (True, None)
    assert data["failing_pools"] == ["Large"]
    assert data["projects"][0]["cpu_hours"] == pytest.approx(1 / 60)
    assert "The pool Large is failing" in client.get("/sites/a/").text
    metrics = client.get("/metrics").text
    assert 'gridex_site_pool_failing{pool="Large",site="a"} 1.0' in metrics
    assert "gridex_site_cpus_allocated{" not in metrics

    sample_next_minute(large)
    data = client.get("/api/v1/sites/a/capacity").json()
    assert (data["latest"]["stale"], data["latest"]["cpus_allocated"], data["failing_pools"]) == (
        False,
        1008,
        [],
    )


def test_pool_fails_over_to_redundant_collector(grids, sample_next_minute):
    offline_ads = build_glidein_ads("off", Offline=True)
    advertise_slots(grids[0], build_glidein_ads("a"))
    with use_grid_config(grids[0]):
        ads = [classad.ClassAd({"MyAddress": "<127.0.0.1:9>", **ad}) for ad in offline_ads]
        htcondor2.Collector().advertise(ads, "UPDATE_STARTD_AD")
        wait_until(lambda: htcondor2.Collector().query(htcondor2.AdType.Startd, "Offline"))
    with run_truncating_proxy(grids[0].port, 0) as broken_address:
        call_command("pools", "add", f"{broken_address},{grids[0].collector_address}")
        pool = Pool.objects.get()
        time = sample_next_minute(pool)
    assert (pool.error, get_values_at("A", time)) == ("", [8])


def test_start_time_ignores_peer_collector_ad(grids):
    address = grids[0].collector_address
    started_at = wait_until(lambda: query_slots(address).collector_started_at)
    peer = {"MyType": "Collector", "Name": "peer", "Machine": "peer", "MyAddress": "<127.0.0.1:9>"}
    peer |= {"StatsLastUpdateTime": started_at + HOUR, "StatsLifetime": 5}
    with use_grid_config(grids[0]):
        htcondor2.Collector().advertise([classad.ClassAd(peer)], "UPDATE_COLLECTOR_AD")
        wait_until(lambda: htcondor2.Collector().query(htcondor2.AdType.Collector, 'Name == "peer"'))
    assert abs(query_slots(address).collector_started_at - started_at) <= sampler.START_JITTER


@pytest.mark.parametrize(("job_attributes", "project"), [("", "Unknown"), ("ProjectName", "Staff")])
def test_test_job_with_hidden_or_shared_project_is_not_contributed(
    start_grid, settings, job_attributes, project
):
    settings.GRIDEX_PROJECT_NAME = "Staff"
    config = f"STARTD_JOB_ATTRS = {job_attributes}\nSTARTD_ATTRS = GLIDEIN_ResourceName GLIDEIN_Site"
    grid = start_grid([define_startd("ep", "A", GLIDEIN_Site='"North"')], config=config)
    description = {"executable": "/bin/sleep", "arguments": "600", "transfer_executable": "false"}
    description |= {"initialdir": str(grid.jobs_directory), "request_memory": "128", "request_disk": "1024"}
    description["My.ProjectName"] = '"Staff"'
    cluster = htcondor2.Schedd().submit(htcondor2.Submit(description), count=2).cluster()
    [queued, _] = htcondor2.Schedd().query(projection=["QDate"])
    site = Site.objects.create(name="A")
    Job.objects.create(site=site, test_id="test", cluster=cluster, proc=0, submitted=queued["QDate"] + 1)
    busy = 'Activity == "Busy" && GlobalJobId isnt undefined'
    wait_until(lambda: len(htcondor2.Collector().query(htcondor2.AdType.Startd, busy, ["Name"])) == 2)
    sampler.sample_pool(create_pool(collector=grid.collector_address))
    data = get_capacity_json("A", get_current_timestamp() - HOUR, get_current_timestamp() + 1)
    names = ("cpus_allocated", "memory_allocated", "cpus_contributed")
    assert [data["latest"][name] for name in names] == [8, 32, 1]
    assert {project["name"]: project["peak_cpus"] for project in data["projects"]} == {
        "Test jobs": 1,
        project: 1,
    }
    assert Pool.objects.get().glidein_sites == {"a": ["North"]}


def test_sample_times_are_staggered_and_one_interval_apart():
    pools = [Pool(pk=pk, interval=60) for pk in (1, 2)]
    first, second = (sampler.compute_next_sample_time(pool, 6000) for pool in pools)
    assert 6000 < first < second <= 6060
    assert sampler.compute_next_sample_time(pools[0], first + 4) == first + 60
