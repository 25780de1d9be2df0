"""Helpers that run and inspect real servers."""

import os
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import environ
import psutil
from django.db import connection

from gridex_site.home import clear_condor_overrides
from gridex_site.sandbox.ce import PrivateCE
from gridex_site.sandbox.pool import PrivateGrid


def wait_until(condition, timeout=120, description=None):
    """Poll `condition` for up to `timeout` seconds and return its first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {description or condition}"
        time.sleep(0.1)
    return value


@contextmanager
def create_temporary_directory():
    """Unlike `tmp_path`, this directory is accessible to the service account when tests run as root."""
    with tempfile.TemporaryDirectory(prefix="gridex-test-") as name:
        Path(name).chmod(0o711)
        yield Path(name)


def configure_database_connection(url):
    connection.close()
    connection.settings_dict.update({"OPTIONS": {}, **environ.Env.db_url_config(url)})


@contextmanager
def run_private_grid(daemons=(), config="", collector_only=False):
    """Run a `PrivateGrid`, and set CONDOR_CONFIG to it for this process and its children."""
    clear_condor_overrides()
    with create_temporary_directory() as directory:
        grid = PrivateGrid(directory, daemons, f"NEGOTIATOR_INTERVAL = 1\n{config}", collector_only)
        with grid.prepare_service().run_in_background(), use_grid_config(grid):
            yield grid


@contextmanager
def run_private_ce(grid, batch_schedd, config=""):
    """Run a `PrivateCE` in front of `grid`. A site needs `ce.address` and a file from `ce.write_token`."""
    ce = PrivateCE(grid, batch_schedd, config)
    with ce.prepare_service().run_in_background():
        yield ce


@contextmanager
def use_grid_config(grid):
    import htcondor2

    try:
        with mock.patch.dict(os.environ, grid.environ):
            htcondor2.reload_config()
            yield
    finally:
        htcondor2.reload_config()


def find_daemon_process(grid, program, name=None):
    """Return the `condor_PROGRAM` process called `name` (default: the base daemon), or None if it is down."""
    expected_arguments = ["-local-name", name.upper().replace("-", "_")] if name else []
    for process in grid.service.find_processes():
        with suppress(psutil.NoSuchProcess):
            is_daemon = process.name() == f"condor_{program}"
            if (
                is_daemon
                and process.parent().name() == "condor_master"
                and process.cmdline()[1:] == expected_arguments
            ):
                return process
    return None


def list_running_commands(processes):
    commands = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                commands.append(process.cmdline())
    return commands
