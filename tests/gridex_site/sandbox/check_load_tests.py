"""Load tests in real time on one sandbox. These take minutes, so they run only when this file is named.

LOAD_TEST_JOBS sets the peak of the ramp at the CE, by default 500.
"""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from statistics import mean

import pytest

from exerciser.core import periods
from exerciser.models.jobs import Job
from exerciser.models.load_tests import LoadTest
from exerciser.models.sites import Site
from gridex_site.sandbox.scenario import create_sandbox_ce
from tests.exerciser.submission.driver import connect_to_schedd
from tests.services import wait_until
from tests.stacks import run_temporary_stack

pytestmark = pytest.mark.timeout(1800)

LOAD_TEST_CONSTRAINT = 'regexp("^load-", GridexTestId)'
SANDBOX_POOL_CPUS = 16


@pytest.fixture(scope="module")
def stack(django_db_blocker):
    with (
        run_temporary_stack("--sandbox") as stack,
        django_db_blocker.unblock(),
        stack.connect_test_process(),
    ):
        # Otherwise the projects' jobs occupy a varying part of each pool.
        stack.grid.run_condor_tool("condor_rm", "-constraint", "SandboxWork")
        yield stack


def run_load_test(stack, command, *arguments):
    process = stack.run_gridex(*command.split(), *arguments, "--yes", "--format=json", check=False)
    print(process.stderr, process.stdout)
    result = json.loads(process.stdout)
    assert (process.returncode == 0) == (result["verdict"] == "pass")
    assert result["verdict"].capitalize() in stack.fetch_text(f"/load-tests/{result['id']}/")
    return result


def test_healthy_pool_passes(stack):
    result = run_load_test(stack, "stress sandbox-pool --jobs 2,5 --step 20s --duration 8s")
    assert (result["verdict"], result["peak_running"], result["saturation_jobs"]) == ("pass", 5, None)


def test_holding_pool_fails_early(stack):
    result = run_load_test(stack, "stress sandbox-held --jobs 4,8 --step 10m")
    assert (result["verdict"], len(result["steps"])) == ("fail", 1)
    assert "Read-only file system" in result["error_messages"][0]["message"]


def test_ramp_finds_pool_size(stack):
    stack.run_gridex("sites", "pause", "sandbox-pool")
    result = run_load_test(stack, "stress sandbox-pool --jobs 8,24 --step 35s --duration 30s")
    stack.run_gridex("sites", "resume", "sandbox-pool")
    assert result["saturation_jobs"] == SANDBOX_POOL_CPUS


def test_replay_submits_on_time(stack, public_data_directory):
    trace = public_data_directory / "traces" / "hpc2n_head.swf"
    result = run_load_test(
        stack, "replay --site sandbox-pool --speedup 15000 --cpu-divisor 16 --max-cpus 2 --max-jobs 60", trace
    )
    assert result["submitted"] == 60
    assert result["on_time_count"] >= 0.95 * result["submitted"]


def test_ramp_at_ce_survives_worker_kill(stack):
    peak = int(os.environ.get("LOAD_TEST_JOBS", "500"))
    command = (
        f"stress sandbox-ce --jobs {peak // 5},{peak // 2},{peak} --step {20 + peak // 10}s --duration 10s"
    )
    runs = LoadTest.objects.filter(site__name="sandbox-ce", started_at__isnull=False)
    other_site = Site.objects.get(name="sandbox-pool")
    queue_sizes, other_queue_sizes, killed_at = [], [], None
    with ThreadPoolExecutor() as executor:
        future = executor.submit(run_load_test, stack, command)
        run = wait_until(runs.first)

        def check_queue_size():
            nonlocal killed_at
            queue_sizes.append(len(connect_to_schedd().query(LOAD_TEST_CONSTRAINT, ["ProcId"])))
            other_jobs = connect_to_schedd().query(f"GridexSiteId == {other_site.pk}", ["ProcId"])
            other_queue_sizes.append(len(other_jobs))
            now = periods.get_current_timestamp()
            assert queue_sizes[-1] <= run.step_targets[run.get_step_index(now)]
            if not killed_at and now >= run.started_at + run.max_seconds // 2:
                stack.kill_service("worker")
                killed_at = now
            return future.done()

        wait_until(check_queue_size, 1500)
    result = future.result()

    assert killed_at and max(queue_sizes) == peak
    assert result["verdict"] == "pass"
    print(f"sandbox-pool's mean queue size was {mean(other_queue_sizes):.2f} of {other_site.simul}")
    # Its jobs last five seconds, so the delay before each replacement lowers the mean.
    assert max(other_queue_sizes) == other_site.simul and mean(other_queue_sizes) > 0.6 * other_site.simul
    history = connect_to_schedd().history(f'regexp("^load-{run.pk}-", GridexTestId)', ["GridexTestId"])
    assert len(history) == len({ad["GridexTestId"] for ad in history}) == result["submitted"]
    assert Job.objects.filter(site__name="sandbox-pool", submitted__gt=killed_at, outcome="done").exists()
    assert not Job.objects.filter(test_id__startswith="load-").exists()
    assert not connect_to_schedd().query(LOAD_TEST_CONSTRAINT)
    for grid, options in ((create_sandbox_ce(stack.grid), ()), (stack.grid, ("-name", "ce@localhost"))):
        query = ("condor_q", *options, "-allusers", "-constraint", LOAD_TEST_CONSTRAINT, "-af", "JobStatus")
        wait_until(lambda grid=grid, query=query: not grid.run_condor_tool(*query).strip(), 300)
