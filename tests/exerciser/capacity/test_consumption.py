import random

import numpy as np
import pytest
from django.db.models import Sum

from exerciser.capacity.maintenance import merge_site_data, prune_expired_rows
from exerciser.capacity.storage.encoding import decode_project_amounts, encode_project_amounts
from exerciser.core.cpu_breakdown import compute_cpu_breakdown
from exerciser.core.metric_definitions import PROJECT_METRICS, PROJECT_SUM_COLUMNS
from exerciser.core.periods import DAY, HOUR, get_current_timestamp
from exerciser.models.capacity import DailyRollup, ProjectDailyUsage, Sample
from exerciser.sites.resolver import get_site
from tests.exerciser.capacity.support import (
    START_TIMESTAMP,
    build_claimed_attributes,
    build_glidein_ads,
    create_pool,
    get_capacity_json,
    record_dump_ads,
    record_snapshot_ads,
)
from tests.upgrade.recording import run_command

pytestmark = pytest.mark.django_db
JOBS = [
    build_claimed_attributes(4, 8, gpus=1, ProjectName="busy", CPUsUsage=3.5, MemoryUsage=6144),
    build_claimed_attributes(2, 2, ProjectName="sleeping", CpusUsage=0.0, MemoryUsage=512),
    build_claimed_attributes(2, 4, ProjectName="unreported"),
    build_claimed_attributes(1, 1, ProjectName="suspended", Activity="Suspended", CPUsUsage=1),
]
PROJECT_KEYS = ("gpu_hours", "memory_gb_hours", "cpu_hours_consumed", "cpu_efficiency", "memory_efficiency")


def get_project_values(data):
    return {project["name"]: [project[key] for key in PROJECT_KEYS] for project in data["projects"]}


def test_efficiency_counts_only_the_slots_that_report_usage():
    draining = build_glidein_ads("draining", cpus=3, Draining=True)
    record_dump_ads(build_glidein_ads("ep", 16, 32, gpus=2, jobs=JOBS) + draining)
    data = get_capacity_json(until=START_TIMESTAMP + HOUR)
    assert get_project_values(data) == {
        "busy": [1, 8, 3.5, 87.5, 75],
        "sleeping": [0, 2, 0, 0, 25],
        "unreported": [0, 4, None, None, None],
    }
    expected_totals = {
        "gpu_hours_allocated": 2,
        "gpu_hours_contributed": 1,
        "memory_gb_hours_contributed": 14,
    }
    expected_totals |= {"cpu_hours_consumed": 3.5, "cpu_efficiency": 350 / 6, "memory_efficiency": 65}
    assert {key: data["totals"][key] for key in expected_totals} == pytest.approx(expected_totals)
    assert (data["series"]["cpus_consumed"][0], data["series"]["memory_consumed"][0]) == (3.5, 6.5)
    assert data["cpu_breakdown"] == {
        "consumed": 3.5, "unmeasured": 2, "claimed_idle": 2.5, "stranded": 3, "unclaimed": 8,
    }  # fmt: skip


@pytest.mark.parametrize("usage", [{}, {"CPUsUsage": -1, "MemoryUsage": "much"}, {"CPUsUsage": "nan"}])
def test_consumed_is_null_without_a_valid_report(usage):
    record_dump_ads(build_glidein_ads("ep", jobs=[build_claimed_attributes(**usage)]))
    data = get_capacity_json()
    assert {"cpus_consumed", "memory_consumed"}.isdisjoint(data["reported"])
    assert [data["totals"][key] for key in ("cpu_hours_consumed", "cpu_efficiency")] == [None, None]
    assert data["cpu_breakdown"]["claimed_idle"] is None


def test_mean_consumed_includes_the_time_without_jobs():
    pool = create_pool(interval=300)
    for offset, jobs in ((0, JOBS[:1]), (300, []), (600, []), (3 * DAY, [])):
        record_snapshot_ads(pool, START_TIMESTAMP + offset, build_glidein_ads("ep", gpus=1, jobs=jobs))
    series = get_capacity_json(until=START_TIMESTAMP + 7 * DAY)["series"]
    assert (series["cpus_contributed"][0], series["cpus_consumed"][0]) == pytest.approx((4 / 3, 3.5 / 3))


def test_dump_evaluates_memory_usage_through_its_references(tmp_path):
    path = tmp_path / "slots.ads"
    path.write_text(
        'Name = "slot1@ep"\nCpus = 2\nMemory = 4096\nState = "Claimed"\nActivity = "Busy"\n'
        "CpusUsage = 1.5E+00\nMemoryUsage = ((ResidentSetSize + 1023) / 1024)\n"
        f"RESIDENTSETSIZE = 1024 * Peak\nPeak = 1024\nLastHeardFrom = {START_TIMESTAMP}\n"
    )
    run_command("ingest", path, "--site", "A")
    totals = get_capacity_json()["totals"]
    assert (totals["cpu_efficiency"], totals["memory_efficiency"]) == (75, 25)


def test_sample_with_only_cpus_has_null_project_amounts():
    record_snapshot_ads(create_pool(), START_TIMESTAMP, build_glidein_ads("ep", jobs=JOBS[:1]))
    Sample.objects.update(project_amounts=np.array([4], ">f8").tobytes())
    assert get_project_values(get_capacity_json()) == {"busy": [None] * len(PROJECT_KEYS)}


def build_random_job(generator):
    usage = {"CPUsUsage": generator.uniform(0, 5), "MemoryUsage": generator.randrange(9000)}
    return build_claimed_attributes(
        *(generator.randint(1, 4), generator.randint(1, 8), 1, generator.randint(0, 1)),
        ProjectName=generator.choice("pqr"),
        **{name: value for name, value in usage.items() if generator.random() < 0.7},
    )


@pytest.mark.parametrize("seed", range(3))
def test_projects_add_up_to_the_site_across_pools_merge_and_pruning(seed):
    generator, pools = random.Random(seed), [create_pool(name, 600) for name in ("first", "second")]
    for step in range(8):
        pool, ads = pools[step % 2], []
        for site in "AB":
            jobs = [build_random_job(generator) for _ in range(4)]
            ads += build_glidein_ads(f"{pool.name}-{site}", gpus=1, jobs=jobs, site=site)
        record_snapshot_ads(pool, START_TIMESTAMP + 410 * step, ads)
    keys = {"gpu_hours": "gpu_hours_contributed", "memory_gb_hours": "memory_gb_hours_contributed"}
    keys |= {key: key for key in ("cpu_hours_consumed", "cpu_hours_measured", "memory_gb_hours_consumed")}
    expected = {key: sum(get_capacity_json(site)["totals"][keys[key]] for site in "AB") for key in keys}
    merge_site_data(get_site("B").pk, get_site("A").pk)
    for _ in range(2):
        data = get_capacity_json()
        assert {key: data["totals"][keys[key]] for key in keys} == pytest.approx(expected)
        assert {key: sum(row[key] or 0 for row in data["projects"]) for key in keys} == pytest.approx(
            expected
        )
        assert sum(data["cpu_breakdown"].values()) == pytest.approx(data["totals"]["cpu_hours_allocated"])
        prune_expired_rows(get_current_timestamp())
    sums = [Sum(column) for column in PROJECT_SUM_COLUMNS]
    assert ProjectDailyUsage.objects.aggregate(*sums) == pytest.approx(DailyRollup.objects.aggregate(*sums))


def test_project_amounts_round_trip_exactly():
    generator = np.random.default_rng(1)
    tables = [generator.random((row_count, 1 + len(PROJECT_METRICS))) for row_count in (0, 1, 40, 0, 3)]
    tables[2] = np.where(tables[2] < 0.3, np.nan, np.rint(tables[2] * 100))
    buffers = list(map(encode_project_amounts, tables))
    decoded = decode_project_amounts(buffers, np.array(list(map(len, tables))))
    np.testing.assert_array_equal(decoded, np.concatenate(tables))
    assert len(buffers[2]) < tables[2].nbytes / 2


def test_breakdown_caps_consumed_at_what_was_claimed():
    hours = {"allocated": 10, "contributed": 4, "consumed": 9, "measured": 4}
    assert compute_cpu_breakdown({f"cpu_hours_{name}": value for name, value in hours.items()}) == {
        "consumed": 4, "unmeasured": 0, "claimed_idle": 0, "stranded": None, "unclaimed": 6,
    }  # fmt: skip
