import subprocess

import pytest

from exerciser.models.sites import Site
from exerciser.sites.checks import append_probe
from exerciser.submission.probes import protocol
from exerciser.submission.workspace import AccessPointWorkspace
from gridex_site.sandbox.pool import CondorDaemon, define_schedd, define_startd
from tests.exerciser.submission.driver import SubmissionDriver
from tests.services import run_private_grid, use_grid_config

TEST_ID = "0123abcd"
SHARED_GRID_DAEMONS = [
    define_schedd("second", HISTORY=""),
    define_schedd("ce"),
    define_startd("ep", "EP", NUM_CPUS="32"),
    CondorDaemon("startd", "plain", {"GLIDEIN_ResourceName": "undefined"}),
]
SHARED_GRID_CONFIG = """
PERIODIC_EXPR_INTERVAL = 1
SUBMIT_REQUIREMENT_NAMES = Open
SUBMIT_REQUIREMENT_Open = AcctGroup =!= "Rejected"
SUBMIT_REQUIREMENT_Open_REASON = "That account is closed"
"""


@pytest.fixture
def add_probe(settings, tmp_path):
    settings.GRIDEX_PROBE_DIR = tmp_path / "probes"

    def write_probe(name, body):
        settings.GRIDEX_PROBE_DIR.mkdir(exist_ok=True)
        (settings.GRIDEX_PROBE_DIR / name).write_text(f"#!/bin/sh\n{body}\n")
        return name

    return write_probe


@pytest.fixture
def run_job(settings, tmp_path):
    """A function that runs the probe script as an EP would, and returns `(exit_code, job_directory)`."""
    settings.GRIDEX_STATE_DIR = tmp_path

    def run_script(probe="", duration=0, shell="/bin/sh", checks=()):
        workspace = AccessPointWorkspace("default")
        with workspace.try_lock():
            workspace.create_job_directory(
                TEST_ID, protocol.load_job_scripts(append_probe(Site(probe=probe), checks), 3600)
            )
        job_directory = workspace.jobs_directory / TEST_ID
        with (
            (job_directory / protocol.STDOUT_FILE).open("w") as output,
            (job_directory / protocol.STDERR_FILE).open("w") as errors,
        ):
            command = [shell, protocol.SCRIPT_FILE, str(duration)]
            process = subprocess.run(
                command, cwd=job_directory, env={}, stdout=output, stderr=errors, timeout=60
            )
        return process.returncode, job_directory

    return run_script


@pytest.fixture(scope="package")
def shared_grid():
    """A pool with the schedds default, `second` and `ce`, an EP of site EP, and an EP without a site name."""
    with run_private_grid(SHARED_GRID_DAEMONS, SHARED_GRID_CONFIG) as grid:
        yield grid


@pytest.fixture
def loop_driver(shared_grid, db, settings, monkeypatch):
    """A SubmissionDriver for a new installation id on `shared_grid`. The test runs each tick."""
    # Tests require one tick to submit every planned job, even on a slow machine.
    monkeypatch.setattr("exerciser.submission.reconciler.SUBMIT_BUDGET_SECONDS", 600)
    with use_grid_config(shared_grid):
        driver = SubmissionDriver(shared_grid)
        settings.GRIDEX_STATE_DIR = driver.state_directory
        yield driver
        driver.clear_queue()
