"""Hours from the history files of a real pool and a real CE agree with the schedds' own records."""

import pytest
from django.db.models import Sum

from exerciser.core.periods import DAY, HOUR, get_trailing_period
from exerciser.models.capacity import DailyRollup
from gridex_site.sandbox.pool import define_schedd, define_startd
from tests.exerciser.ingest.samples import get_capacity_by_site_name
from tests.services import run_private_ce, run_private_grid, wait_until

pytestmark = pytest.mark.django_db

CONFIG = """
SYSTEM_JOB_MACHINE_ATTRS = GLIDEIN_ResourceName
CONDOR_JOB_POLL_INTERVAL = 2
PID_SNAPSHOT_INTERVAL = 1
STARTER_INITIAL_UPDATE_INTERVAL = 1
STARTER_UPDATE_INTERVAL = 1
"""
# The busy job stops after 2 seconds of CPU time, however loaded the machine is.
SCRIPT = """#!/bin/sh
case $1 in
    busy) trap 'sleep 3; exit 0' XCPU; ulimit -S -t 2; while :; do :; done;;
    *) sleep 3;;
esac
"""
SUBMIT_DESCRIPTION = """
executable = {directory}/job.sh
initialdir = {directory}
should_transfer_files = YES
request_memory = 64
request_disk = 1024
arguments = $(name)
+ProjectName = "$(name)"
{commands}
"""


def submit_jobs(grid, commands):
    directory = grid.jobs_directory
    (directory / "job.sub").write_text(SUBMIT_DESCRIPTION.format(directory=directory, commands=commands))
    grid.run_condor_tool("condor_submit", directory / "job.sub")


def query_history(grid, path, *options):
    return grid.run_condor_tool("condor_history", "-file", path, *options) if path.exists() else ""


def find_history_path(grid, *options):
    return grid.directory / grid.run_condor_tool("condor_config_val", *options, "HISTORY").strip()


@pytest.fixture(scope="module")
def finished_jobs():
    """The pool, and the history files of its access point, its CE, and the batch system behind that."""
    with (
        run_private_grid([define_schedd("batch"), define_startd("ep", "EP", NUM_CPUS="4")], CONFIG) as grid,
        run_private_ce(grid, "batch") as ce,
    ):
        (grid.jobs_directory / "job.sh").write_text(SCRIPT)
        (grid.jobs_directory / "job.sh").chmod(0o755)
        submit_jobs(grid, "request_cpus = 2\nqueue name in busy, sleeping")
        submit_jobs(
            grid,
            f"universe = grid\ngrid_resource = condor 127.0.0.1 {ce.address}\n"
            f"scitokens_file = {ce.write_token('valid')}\nqueue name in routed",
        )
        paths = [find_history_path(grid), find_history_path(ce), grid.local_directory / "spool/batch/history"]
        wait_until(lambda: [len(query_history(grid, p, "-af", "Owner").split()) for p in paths] == [3, 1, 1])
        yield grid, paths


def get_projects():
    data = get_capacity_by_site_name("EP", get_trailing_period(DAY))
    return {project["name"]: project for project in data["projects"]}


def query_cpu_hours(grid, path):
    expression = "RemoteWallClockTime * CpusProvisioned"
    lines = query_history(grid, path, "-constraint", "JobUniverse == 5", "-af", "ProjectName", expression)
    return {name: float(seconds) / HOUR for name, seconds in map(str.split, lines.splitlines())}


@pytest.mark.parametrize("option", [None, "-long", "-json", "-xml"])
def test_hours_agree_with_the_schedd_and_consumed_identifies_the_busy_job(finished_jobs, run_ingest, option):
    grid, (path, _, _) = finished_jobs
    assert run_ingest(query_history(grid, path, option) if option else path.read_bytes()).stderr == ""
    projects = get_projects()
    assert {name: row["cpu_hours"] for name, row in projects.items()} == pytest.approx(
        query_cpu_hours(grid, path)
    )
    assert 1 <= round(projects["busy"]["cpu_hours_consumed"] * HOUR) <= 3
    assert projects["sleeping"]["cpu_hours_consumed"] == 0


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("is_submitter_known", [True, False])
def test_ce_job_and_its_routed_copy_count_once(finished_jobs, run_ingest, step, is_submitter_known):
    grid, (access_point_path, ce_path, batch_path) = finished_jobs
    for path in [ce_path, batch_path, *[access_point_path] * is_submitter_known][::step]:
        text = (
            path.read_text() if is_submitter_known else path.read_text().replace("SubmitterGlobal", "Other")
        )
        assert "nothing new" not in run_ingest(text, "--site", "EP").stdout
    total = DailyRollup.objects.aggregate(seconds=Sum("cpus_contributed_sum"))["seconds"] / HOUR
    expected = query_cpu_hours(grid, batch_path) | (
        query_cpu_hours(grid, access_point_path) if is_submitter_known else {}
    )
    assert total == pytest.approx(sum(expected.values()))
