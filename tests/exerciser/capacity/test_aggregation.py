"""Aggregation of slot ads into the API's values."""

from io import StringIO

import pytest
from django.core.management import call_command
from hypothesis import given, settings
from hypothesis import strategies as st

from exerciser.capacity.queries.overview import load_capacity_summaries
from exerciser.capacity.sampling.snapshots import load_free_slots
from exerciser.core.periods import DAY, HOUR, format_iso_timestamp, get_current_timestamp
from exerciser.formats.classad.slots import SLOT_ATTRIBUTES
from exerciser.models.pools import PoolSnapshot
from exerciser.models.sites import Site
from exerciser.sites.resolver import get_site
from tests.exerciser.capacity.support import (
    START_TIMESTAMP,
    build_claimed_attributes,
    build_glidein_ads,
    create_pool,
    get_capacity_json,
    get_project_cpu_hours,
    parse_slot_ads,
    record_dump_ads,
    record_snapshot_ads,
)

pytestmark = pytest.mark.django_db


@pytest.fixture
def fetch_capacity(client):
    def fetch_response(until=START_TIMESTAMP + DAY):
        response = client.get(
            "/api/v1/sites/a/capacity",
            {"since": format_iso_timestamp(START_TIMESTAMP), "until": format_iso_timestamp(until)},
        )
        assert response.status_code == 200
        return response.json()

    return fetch_response


def measure_ads(ads, *names):
    record_dump_ads(ads)
    latest = get_capacity_json()["latest"]
    return [latest[name] for name in names]


def build_slot_ad(name, **attributes):
    return {**build_claimed_attributes(), "Name": name, "GLIDEIN_ResourceName": "A", **attributes}


def test_bcus_are_limited_by_scarcest_resource(fetch_capacity):
    record_dump_ads(
        build_glidein_ads("ep", cpus=2, memory=16, disk=16, jobs=[build_claimed_attributes(1, 2, 8)])
    )
    data = fetch_capacity()
    assert (data["latest"]["bcus_allocated"], data["latest"]["bcus_contributed"]) == (2, 0.5)
    assert set(data["series"]["bcus_allocated"]) == {2, None}


def test_cpu_hours_are_cpus_times_hours(fetch_capacity):
    for hour in range(5):
        record_dump_ads(
            build_glidein_ads("ep", cpus=4, jobs=[build_claimed_attributes(1, ProjectName="p")]),
            START_TIMESTAMP + hour * HOUR,
        )
    data = fetch_capacity(until=START_TIMESTAMP + 5 * HOUR)
    assert data["daily"]["cpu_hours_allocated"] == [20]
    [project] = data["projects"]
    expected = {
        "name": "p",
        "organization": "",
        "cpu_hours": 5,
        "percent": 25,
        "mean_cpus": 1,
        "peak_cpus": 1,
    }
    assert project.items() >= expected.items()
    assert data["unused"] == {"cpu_hours": 15, "percent": 75}


def test_limited_percentage_counts_eps_above_ninety_percent(fetch_capacity):
    limited_ads = [
        ad
        for ep in range(8)
        for ad in build_glidein_ads(f"full{ep}", memory=16, jobs=[build_claimed_attributes(memory=15)])
    ]
    unlimited_ads = [
        ad
        for ep in range(2)
        for ad in build_glidein_ads(f"unlimited{ep}", memory=10, jobs=[build_claimed_attributes(memory=9)])
    ]
    record_dump_ads(limited_ads + unlimited_ads)
    record_dump_ads(unlimited_ads, START_TIMESTAMP + 60)
    daily = fetch_capacity()["daily"]
    assert (daily["limited_memory"], daily["limited_cpus"]) == ([80], [0])


def test_ospool_sample_has_496_cpus_allocated_and_168_contributed(public_data_directory):
    call_command("ingest", str(public_data_directory / "slots" / "ospool_sample.ads"), stdout=StringIO())
    sites = [summary.metrics for summary in load_capacity_summaries().values()]
    assert sum(site["cpus_allocated"] for site in sites) == 496
    assert sum(site["cpus_contributed"] for site in sites) == 168


def test_allocated_includes_parents_static_slots_and_orphans_but_not_backfill():
    ads = [
        *build_glidein_ads("whole", cpus=8, jobs=[build_claimed_attributes(2)], TotalCpus=64),
        build_slot_ad("slot2@whole", Cpus=3, BackfillSlot=True),
        build_slot_ad("slot2_1@whole", Cpus=5, DynamicSlot=True),
        build_slot_ad("slot3@whole", Cpus=7, BackfillSlot=True, PartitionableSlot=True),
        build_slot_ad("slot3_1@whole", DynamicSlot=True),
        build_slot_ad("old-machine", Cpus=1, State="Unclaimed"),
        *build_glidein_ads("orphan", jobs=[build_claimed_attributes(4)])[1:],
    ]
    assert measure_ads(ads, "cpus_allocated", "cpus_contributed", "eps") == [18, 11, 3]


def test_parent_without_total_is_remainder_plus_children():
    ads = [
        build_slot_ad("host", PartitionableSlot=True, Cpus=5, State="Unclaimed"),
        build_slot_ad("slot1_1@host", DynamicSlot=True),
    ]
    assert measure_ads(ads, "cpus_allocated", "eps") == [6, 1]


def test_duplicate_slot_counts_once():
    assert measure_ads(
        build_glidein_ads("ep", jobs=[build_claimed_attributes(2)]) * 2, "cpus_allocated", "cpus_contributed"
    ) == [8, 2]


@pytest.mark.parametrize(
    ("state", "activity", "cpus"),
    [
        ("Claimed", "Retiring", 1),
        ("Preempting", "Vacating", 1),
        ("Claimed", "Idle", 0),
        ("Claimed", "Suspended", 0),
        ("Unclaimed", "Benchmarking", 0),
        ("Backfill", "Busy", 0),
    ],
)
def test_only_slots_that_run_a_job_contribute(state, activity, cpus):
    assert measure_ads([build_slot_ad("slot1@ep", State=state, Activity=activity)], "cpus_contributed") == [
        cpus
    ]


def test_ep_contributes_at_most_its_allocation():
    ads = build_glidein_ads(
        "ep",
        cpus=4,
        jobs=[build_claimed_attributes(6, ProjectName="a"), build_claimed_attributes(2, ProjectName="b")],
    ) + build_glidein_ads("idle")
    assert measure_ads(ads, "cpus_contributed") == [4]
    assert get_project_cpu_hours(get_capacity_json(until=START_TIMESTAMP + HOUR)) == {"a": 3, "b": 1}


def test_test_jobs_are_excluded_from_contributed_and_groups_served():
    jobs = [build_claimed_attributes(2, ProjectName="gridex"), build_claimed_attributes(1, ProjectName="p")]
    assert measure_ads(
        build_glidein_ads("ep", jobs=jobs), "cpus_contributed", "memory_contributed", "projects"
    ) == [
        1,
        1,
        1,
    ]
    data = get_capacity_json(until=START_TIMESTAMP + HOUR)
    assert get_project_cpu_hours(data) == {"Test jobs": 2, "p": 1}
    assert (data["daily"]["projects"], data["unused"]["cpu_hours"]) == ([1], 5)


def test_project_falls_back_to_remote_group_but_not_accounting_group():
    jobs = [
        build_claimed_attributes(1, ProjectName="named", RemoteGroup="ignored"),
        build_claimed_attributes(2, RemoteGroup="group"),
        build_claimed_attributes(3, RemoteGroup="<none>", AccountingGroup="group.someone"),
    ]
    record_dump_ads(build_glidein_ads("ep", jobs=jobs))
    assert get_project_cpu_hours(get_capacity_json(until=START_TIMESTAMP + HOUR)) == {
        "named": 1,
        "group": 2,
        "Unknown": 3,
    }


def test_site_falls_back_to_glidein_site_then_pool_name():
    record_dump_ads(
        build_glidein_ads("a", GLIDEIN_Site="ignored")
        + build_glidein_ads("b", site="", GLIDEIN_Site="B")
        + build_glidein_ads("c", site="")
    )
    assert list(Site.objects.values_list("name", "simul")) == [("A", 0), ("B", 0), ("the pool", 0)]


@pytest.mark.parametrize(
    ("ads", "stranded"),
    [
        (build_glidein_ads("ep", memory=1.5, disk=2, jobs=[build_claimed_attributes()]), 0),
        (build_glidein_ads("ep", memory=1.49, jobs=[build_claimed_attributes()]), 7),
        (build_glidein_ads("ep", disk=1.99, jobs=[build_claimed_attributes()]), 7),
        (build_glidein_ads("ep", jobs=[build_claimed_attributes()], Draining=True), 7),
        (build_glidein_ads("ep", State="Drained"), 8),
        (build_glidein_ads("ep", GLIDEIN_ToRetire=START_TIMESTAMP - 1), 8),
        (build_glidein_ads("ep", GLIDEIN_ToRetire=START_TIMESTAMP + 1), 0),
        ([build_slot_ad("slot1@ep", State="Unclaimed", Memory=100)], 0),
        ([build_slot_ad("slot1@ep", State="Unclaimed"), build_slot_ad("slot2@ep", Draining=True)], 1),
    ],
)
def test_unusable_free_cores_are_stranded(ads, stranded):
    assert measure_ads(ads, "stranded_cpus") == [stranded]


def test_ep_with_only_dynamic_slots_is_excluded_from_limited_percentage():
    record_dump_ads(
        build_glidein_ads("full", cpus=1, jobs=[build_claimed_attributes()])
        + build_glidein_ads("idle")
        + build_glidein_ads("orphan", jobs=[build_claimed_attributes()])[1:]
    )
    assert get_capacity_json()["daily"]["limited_cpus"] == [50]


def test_shared_filesystem_is_excluded_from_disk_and_bcu_limit():
    ads = build_glidein_ads(
        "shared", cpus=2, memory=64, disk=2049, jobs=[build_claimed_attributes(disk=2048)]
    ) + build_glidein_ads("local", cpus=2, disk=6)
    names = (
        "disk_allocated",
        "disk_contributed",
        "disk_per_cpu_allocated",
        "bcus_allocated",
        "shared_disk_eps",
    )
    assert measure_ads(ads, *names) == [6, 0, 3, 4, 1]
    assert get_capacity_json()["daily"]["limited_disk"] == [0]


def test_bcus_and_ratios_are_derived_from_site_totals():
    ads = build_glidein_ads("cores", cpus=8, memory=4, disk=40) + build_glidein_ads(
        "memory", cpus=2, memory=26, disk=40
    )
    names = ("bcus_allocated", "memory_per_cpu_allocated", "memory_per_cpu_contributed")
    assert measure_ads(ads, *names) == [7.5, 3, None]


def test_unreported_resource_is_null():
    ads = [{"Name": "ep", "Cpus": 2, "Memory": 1024, "GLIDEIN_ResourceName": "A"}]
    assert measure_ads(ads, "memory_allocated", "disk_allocated", "bcus_allocated", "gpus_allocated") == [
        1,
        None,
        None,
        0,
    ]


def test_has_gpus_is_independent_of_range():
    record_dump_ads(
        build_glidein_ads("ep", gpus=2, jobs=[build_claimed_attributes(gpus=1)])
        + build_glidein_ads("other", site="B")
    )
    assert get_capacity_json()["latest"]["gpus_contributed"] == 1
    assert get_capacity_json(since=START_TIMESTAMP + DAY, until=START_TIMESTAMP + 2 * DAY)["has_gpus"]
    assert not get_capacity_json("B")["has_gpus"]


def test_other_ad_types_are_not_slots():
    assert parse_slot_ads([{"MyType": "Scheduler", "Name": "schedd", "Cpus": 4}]) == [None]


def test_snapshot_stores_free_slots_and_platform_counts():
    pool = create_pool()
    linux = {"Arch": "X86_64", "OpSysAndVer": "Debian13"}
    ads = build_glidein_ads("a", jobs=[build_claimed_attributes(3)], **linux) + build_glidein_ads(
        "b", site="B", Draining=True, **linux
    )
    record_snapshot_ads(pool, get_current_timestamp(), ads)
    free = {site: rows.tolist() for site, rows in load_free_slots().items()}
    assert free == {get_site("A").pk: [[5, 15 * 1024, 15 * 1024**2, 0, 1]], get_site("B").pk: []}
    assert pool.snapshot.platforms == [
        {"platform": "X86_64 Debian13", "state": "Unclaimed", "slots": 2, "cpus": 13},
        {"platform": "X86_64 Debian13", "state": "Claimed", "slots": 1, "cpus": 3},
    ]


unusual_values = st.sampled_from(
    ["Claimed", "Dynamic", "Partitionable", "true", "\0", "@", "inf", -1, 0, 3, 1e300]
)
unusual_attributes = st.dictionaries(st.sampled_from(SLOT_ATTRIBUTES[1:-2]), unusual_values)


@settings(max_examples=40)
@given(st.lists(unusual_attributes, min_size=1, max_size=6))
def test_contributed_never_exceeds_allocated_for_unusual_ads(attribute_sets):
    site = Site.objects.get_or_create(name="A")[0]
    site.capacity_series.all().delete()
    PoolSnapshot.objects.all().delete()
    ads = [
        build_slot_ad(f"slot1_{index}@ep", **attributes) for index, attributes in enumerate(attribute_sets)
    ]
    record_dump_ads([*ads, build_slot_ad("valid")], site_id=site.pk)
    data = get_capacity_json(until=START_TIMESTAMP + HOUR)
    assert 1 <= data["latest"]["cpus_contributed"] <= data["latest"]["cpus_allocated"]
    assert sum(get_project_cpu_hours(data).values()) == pytest.approx(data["latest"]["cpus_contributed"])
