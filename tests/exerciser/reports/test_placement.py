import io

import pytest
from django.core.management import call_command
from django.urls import reverse

from exerciser.capacity.sampling.snapshots import record_pool_snapshot
from exerciser.capacity.slot_table import build_slot_table
from exerciser.core import periods
from exerciser.formats.classad.slots import parse_slot_ad
from exerciser.models.health import SiteHealth
from exerciser.models.pools import Pool
from exerciser.models.sites import Site
from exerciser.simulation.generator import simulate_sites
from tests.dashboard.seeding import add_showq_sample, extract_page_text
from tests.dashboard.test_job_pages import add_jobs

pytestmark = pytest.mark.django_db
GB = 1024


def build_slot_ad(site, cpus, memory_gb, slot_type="Partitionable", **overrides):
    sizes = {"cpus": cpus, "memory": memory_gb * GB, "disk": 100 * GB * GB}
    defaults = {"state": "Unclaimed", "activity": "Idle", "arch": "X86_64", "opsysandver": "AlmaLinux9"}
    return {"glidein_resourcename": site, "slottype": slot_type, **sizes, **defaults, **overrides}


def record_slots(*ads, age=0):
    pool, time = (
        Pool.objects.create(name="Campus pool", collector="127.0.0.1:1"),
        periods.get_current_timestamp() - age,
    )
    slots = [parse_slot_ad({"name": f"slot1@ep{index}", **ad}) for index, ad in enumerate(ads)]
    record_pool_snapshot(pool, build_slot_table(list(zip(*slots, strict=True)), time), time)


def add_site(name, state="Good", wait=None):
    site = Site.objects.create(name=name, resource=f"pool {name}", simul=1)
    SiteHealth.objects.create(site=site, state=state, cause="none", since=0)
    add_jobs(site, wait=wait)


def fetch_ranked_sites(client, **size):
    return client.get("/api/v1/where", size).json()["sites"]


@pytest.mark.parametrize(
    ("size", "expected_job_count"),
    [
        ({}, 4 + 2 + 1),
        ({"cpus": 2, "memory_gb": 2}, 2 + 1 + 1),
        ({"cpus": 4, "memory_gb": 8}, 1),
        ({"cpus": 16}, 0),
        ({"disk_gb": 60}, 3),
        ({"gpus": 1, "memory_gb": 0, "disk_gb": 0}, 1),
    ],
)
def test_startable_jobs_must_fit_in_single_free_slots(client, size, expected_job_count):
    record_slots(
        build_slot_ad("A", 8, 4),
        build_slot_ad("A", 2, 64, gpus=1),
        build_slot_ad("A", 8, 32, "Static"),
        build_slot_ad("A", 8, 32, "Static", state="Claimed", activity="Busy"),
        build_slot_ad("A", 8, 32, state="Drained"),
    )
    assert [site["room"] for site in fetch_ranked_sites(client, **size)] == [expected_job_count]


def test_sites_rank_by_fit_then_health_then_startable_jobs_then_wait(client, django_assert_max_num_queries):
    add_site("large")
    add_site("slow", wait=500)
    add_site("fast", wait=5)
    add_site("unsampled")
    add_site("full")
    add_site("failing", state="Failing")
    Site.objects.create(name="trace", from_trace=True)
    Site.objects.create(name="Unassigned")
    Site.objects.create(name="archived", archived=True)
    record_slots(
        build_slot_ad("large", 8, 8),
        build_slot_ad("slow", 2, 8),
        build_slot_ad("fast", 2, 8),
        build_slot_ad("full", 0, 8, totalslotcpus=8),
        build_slot_ad("failing", 64, 64),
    )
    expected_order = ["large", "fast", "slow", "failing", "full", "unsampled"]
    with django_assert_max_num_queries(9):
        assert [site["name"] for site in fetch_ranked_sites(client)] == expected_order
    assert [row[0].site.name for row in client.get(reverse("placement")).context["rows"]] == expected_order


def test_busy_gpu_site_ranks_above_good_sites_without_gpus(client):
    add_site("cpu-only")
    add_site("unsampled")
    add_site("gpu", state="Degraded")
    record_slots(
        build_slot_ad("cpu-only", 64, 64),
        build_slot_ad("gpu", 4, 8, gpus=0, name="slot1@gpu"),
        build_slot_ad("gpu", 4, 8, "Dynamic", gpus=1, name="slot1_1@gpu", state="Claimed", activity="Busy"),
    )
    fits = [(site["name"], site["fit"]) for site in fetch_ranked_sites(client, gpus=1, cpus=8)]
    assert fits == [("gpu", "busy"), ("unsampled", "unknown"), ("cpu-only", "never")]
    assert "It fits the busy slots of 1 site." in extract_page_text(client.get("/where/?gpus=1"))
    assert "No site is known to fit this job" in extract_page_text(client.get("/where/?gpus=2"))
    Site.objects.filter(name="unsampled").delete()
    assert "No site fits this job" in extract_page_text(client.get("/where/?gpus=2"))
    assert "No site" not in extract_page_text(client.get("/where/"))


@pytest.mark.parametrize(
    ("size", "expected_fit", "expected_room"),
    [
        ({"cpus": 8}, "now", 62),
        ({"cpus": 501}, "busy", 0),
        ({"cpus": 2001}, "never", 0),
        ({"gpus": 1}, "unknown", None),
    ],
)
def test_showq_cluster_has_free_cpus_and_grid_wait(client, size, expected_fit, expected_room):
    add_showq_sample(Site.objects.create(name="cluster"))
    [site] = fetch_ranked_sites(client, **size)
    assert (site["fit"], site["room"]) == (expected_fit, expected_room)
    assert (site["free_cpus"], site["wait_seconds"]) == (500, 600)


def test_showq_cluster_without_grid_jobs_has_mean_wait(client, tmp_path):
    now = periods.get_current_timestamp()
    (tmp_path / "showq.xml").write_text(
        f'<Data><Object>queue</Object><cluster LocalAllocProcs="4" LocalUpProcs="16" time="{now}"/>'
        f'<queue count="1" option="active"><job JobID="1" State="Running" ReqProcs="4" User="a"'
        f' SubmissionTime="{now - 900}" StartTime="{now - 600}"/></queue></Data>'
    )
    call_command("ingest", str(tmp_path / "showq.xml"), "--site", "cluster", stdout=io.StringIO())
    [site] = fetch_ranked_sites(client)
    assert (site["free_cpus"], site["wait_seconds"]) == (12, 300)


def test_simulated_sites_fit_by_mean_ep_size(client):
    simulate_sites(2, 1)
    assert [site["fit"] for site in fetch_ranked_sites(client)] == ["now", "now"]
    assert [site["fit"] for site in fetch_ranked_sites(client, cpus=33)] == ["never", "never"]
    assert [site["fit"] == "never" for site in fetch_ranked_sites(client, gpus=1)] == [False, True]


def test_expired_sample_gives_unknown_job_count(client):
    record_slots(build_slot_ad("A", 8, 8), age=periods.HOUR)
    assert fetch_ranked_sites(client)[0]["room"] is None
    assert "out of date" in client.get(reverse("pools")).text.partition("Campus pool")[2]


@pytest.mark.parametrize("url", ["/where/", "/api/v1/where"])
@pytest.mark.parametrize(
    "query", ["cpus=0", "cpus=1.5", "memory_gb=nan", "disk_gb=-1", "gpus=x", "disk_gb=inf"]
)
def test_invalid_size_error_names_parameter(client, url, query):
    response = client.get(f"{url}?{query}")
    assert response.status_code == 400
    assert f"{query.partition('=')[0]}: " in response.text


def test_pool_slots_are_counted_by_platform_and_state(client):
    claimed = build_slot_ad("A", 2, 2, "Static", state="Claimed")
    record_slots(
        claimed, claimed, build_slot_ad("B", 4, 8), build_slot_ad("B", 1, 8, arch="aarch64", state="Owner")
    )
    [(_, table)] = client.get(reverse("pools")).context["pools"]
    assert table["states"] == ["Unclaimed", "Claimed", "Owner"]
    assert table["rows"] == [
        ("X86_64 AlmaLinux9", ["1", "2", "0", "3", "8"]),
        ("aarch64 AlmaLinux9", ["0", "0", "1", "1", "1"]),
    ]
    assert table["total"] == ["1", "2", "1", "4", "9"]
