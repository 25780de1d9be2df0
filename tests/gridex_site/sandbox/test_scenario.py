"""Reports, diagnosis and alerts on one `gridex up --sandbox`, with real HTCondor daemons.

Only the diagnosis test changes the sandbox's sites. The others hold both before and after its repair.
"""

import time
from collections import Counter
from pathlib import Path

import psutil
import pytest
from django.db.models import F

from exerciser.models.alerts import Alert, AlertTarget
from exerciser.models.checks import Check
from exerciser.models.simulations import Simulation
from exerciser.models.sites import Site
from gridex_site.sandbox import scenario
from gridex_site.sandbox.pool import define_startd
from tests.exerciser.health.receiver import run_webhook_receiver
from tests.services import list_running_commands, wait_until
from tests.stacks import run_temporary_stack

EXPECTED_CAUSES = {
    "sandbox-held": "held",
    "sandbox-unreachable": "unreachable",
    "sandbox-refusing": "no_match",
    "sandbox-rejected": "authentication",
}
HEALTHY_SITES = ["sandbox-ce", "sandbox-pool"]

BLOCKING_JOB_DESCRIPTION = """\
executable = /bin/sleep
transfer_executable = false
initialdir = /
arguments = 3600
requirements = TARGET.GLIDEIN_ResourceName == "FULL"
queue
"""


# The sandbox must ignore these. It would fail if it used any of them.
UNREACHABLE_SERVICES_ENVIRON = {
    "DATABASE_URL": "postgres:///real?host=/nonexistent",
    "REDIS_URL": "redis+socket:///nonexistent",
    "CONDOR_CONFIG": "/nonexistent",
    "_CONDOR_SCHEDD_ADDRESS_FILE": "/nonexistent",
}


@pytest.fixture(scope="module")
def webhook_receiver():
    with run_webhook_receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def stack(django_db_blocker, webhook_receiver):
    """A sandbox that sends alerts to `webhook_receiver`. Teardown asserts a complete shutdown."""
    with run_temporary_stack("--sandbox", environ=UNREACHABLE_SERVICES_ENVIRON) as stack:
        with django_db_blocker.unblock(), stack.connect_test_process():
            AlertTarget.objects.create(name="receiver", address=webhook_receiver.address)
            yield stack
        descendants = stack.find_descendants()
    assert stack.process.returncode == 0
    assert list_running_commands(descendants) == []


def fetch_sites_with_count(stack, column):
    rows = stack.fetch_json("/api/v1/report")["sites"]
    return {row["site"] for row in rows if row[column] and row["site"].startswith("sandbox-")}


def add_full_site(grid):
    # Create the site before the sampler discovers it, and keep it paused until its only core is claimed.
    site = Site.objects.create(name="full", resource="pool FULL", simul=1, duration=5, paused=True)
    grid.reconfigure([*scenario.define_sandbox_daemons(), define_startd("full", "FULL", NUM_CPUS="1")])
    (description := grid.jobs_directory / "other-work").write_text(BLOCKING_JOB_DESCRIPTION)
    grid.run_condor_tool("condor_submit", description)
    wait_until(
        lambda: grid.run_condor_tool(
            "condor_q", "-allusers", "-constraint", 'Args == "3600" && JobStatus == 2', "-af", "Args"
        )
    )
    Site.objects.filter(pk=site.pk).update(paused=False)
    return site


def wait_for_site_states(stack, expected):
    deadline = time.monotonic() + 400
    while True:
        sites = {site["name"]: site for site in stack.fetch_json("/api/v1/sites")["sites"]}
        actual = {name: (sites[name]["health"], sites[name]["cause"]) for name in expected}
        if actual == expected:
            return sites
        assert time.monotonic() < deadline, [
            sites[name] for name in expected if actual[name] != expected[name]
        ]
        time.sleep(1)


def get_broken_site_alert_titles(receiver):
    """Exclude alerts about stalled workers, which are legitimate on an overloaded machine."""
    return [title for title in receiver.titles if title.split()[1] in EXPECTED_CAUSES]


def fetch_sites_with_ended_failure(stack):
    incidents = stack.fetch_json("/api/v1/incidents")["incidents"]
    return {item["sites"][0] for item in incidents if item["kind"] == "failing" and item["until"]}


def test_broken_sites_are_diagnosed_and_alert_once_per_transition(stack, webhook_receiver):
    full_site = add_full_site(stack.grid)
    wait_until(lambda: fetch_sites_with_count(stack, "done") == set(HEALTHY_SITES))
    wait_until(lambda: fetch_sites_with_count(stack, "errors") == set(EXPECTED_CAUSES) - {"sandbox-refusing"})
    assert "sandbox-refusing" in fetch_sites_with_count(stack, "submitted")
    assert "sandbox-refusing" not in fetch_sites_with_count(stack, "received")

    expected = {name: ("Failing", cause) for name, cause in EXPECTED_CAUSES.items()}
    expected |= dict.fromkeys(HEALTHY_SITES, ("Good", "none")) | {"full": ("Waiting", "queued")}
    sites = wait_for_site_states(stack, expected)
    assert "Read-only file system" in sites["sandbox-held"]["diagnosis"]
    wait_until(lambda: "authentication stage fails" in stack.fetch_text("/sites/sandbox-rejected/"))
    assert "START" in sites["sandbox-refusing"]["diagnosis"]
    wait_until(lambda: "other work" in stack.fetch_text(full_site.get_absolute_url()))
    wait_until(
        lambda: len(get_broken_site_alert_titles(webhook_receiver)) >= len(EXPECTED_CAUSES),
        description="the failure alerts",
    )
    Site.objects.filter(pk=full_site.pk).update(paused=True)

    stack.run_gridex("sandbox", "repair")
    wait_until(
        lambda: stack.run_gridex("doctor", check=False).returncode == 0,
        description="doctor to exit with status 0",
    )
    wait_for_site_states(stack, dict.fromkeys([*EXPECTED_CAUSES, *HEALTHY_SITES], ("Good", "none")))
    wait_until(lambda: not Alert.objects.filter(sent=None).exists(), description="the recovery alerts")
    assert Counter(get_broken_site_alert_titles(webhook_receiver)) == {
        f"gridex: {name} {transition}": 1
        for name in EXPECTED_CAUSES
        for transition in ("is Failing", "has recovered")
    }
    wait_until(
        lambda: fetch_sites_with_ended_failure(stack) >= set(EXPECTED_CAUSES), description="ended incidents"
    )
    wait_until(lambda: "sandbox-held: Good" in stack.run_gridex("diagnose", "sandbox-held").stdout)


def test_capacity_api_lists_projects_of_running_jobs(stack):
    def fetch_project_names():
        projects = stack.fetch_json("/api/v1/sites/sandbox-pool/capacity")["projects"]
        return {project["name"] for project in projects}

    wait_until(lambda: fetch_project_names() >= {"Astronomy", "Climate", "Genomics"})


def test_simulated_history_is_continued(stack):
    simulations = Simulation.objects.filter(site__name="simulated-001")
    # A shorter interval makes a sample due without a wait of 15 minutes.
    simulations.update(interval=60, last_sample_at=F("last_sample_at") - 60)
    last_sample_at = simulations.get().last_sample_at
    wait_until(lambda: simulations.get().last_sample_at > last_sample_at)
    health = {site["name"]: site["health"] for site in stack.fetch_json("/api/v1/sites")["sites"]}
    assert health["simulated-001"] == "Good"


def test_probe_prints_connection_stages(stack):
    output = stack.run_gridex("probe", "sandbox-ce").stdout
    assert "TLS: ok\nauthentication: ok\nauthorization: ok\n" in output
    assert output.endswith("sandbox-ce works\n")


def test_only_a_required_critical_check_changes_health(stack):
    def fetch_results(site_name):
        entries = stack.fetch_json(f"/api/v1/checks?site={site_name}")["checks"]
        return {entry["check"]: (entry["status"], entry["message"]) for entry in entries}

    results = wait_until(lambda: fetch_results("sandbox-pool"))
    assert {name: status for name, (status, _) in results.items() if name != "clock"} == {
        "scratch": "ok",
        "large-scratch": "warning",
        "cvmfs": "critical",
        "hung-mount": "unknown",
    }
    assert results["hung-mount"][1].startswith("Timed out")
    assert wait_until(lambda: fetch_results("sandbox-ce"))["scratch"][0] == "ok"
    wait_for_site_states(stack, {"sandbox-pool": ("Good", "none")})

    site = Site.objects.create(name="checked", resource=stack.grid.format_grid_resource("ce"), duration=0)
    Check.objects.get(name="cvmfs").rules.create(site=site, mode="required")
    Site.objects.filter(pk=site.pk).update(simul=1)
    diagnosis = wait_for_site_states(stack, {"checked": ("Failing", "jobs_fail")})["checked"]["diagnosis"]
    assert "“Check cvmfs is critical: CVMFS repository <path> is not available”" in diagnosis
    Site.objects.filter(pk=site.pk).update(paused=True)


def test_tokens_are_renewed(stack):
    token_path = Path(Site.objects.get(name="sandbox-ce").credential_file)
    previous_token = token_path.read_text()
    wait_until(lambda: token_path.read_text() != previous_token)


def test_backup_of_sandbox_is_rejected(stack):
    assert "is not backed up" in stack.run_gridex("backup", "-", check=False).stderr


def test_all_sockets_are_on_loopback(stack):
    wait_until(lambda: fetch_sites_with_count(stack, "done") >= set(HEALTHY_SITES))
    pids = {process.pid for process in stack.find_descendants()}
    assert {socket.laddr.ip for socket in psutil.net_connections() if socket.pid in pids} == {"127.0.0.1"}
