"""Failure cases of `gridex doctor`. The sandbox tests cover the case in which all checks pass."""

import os
import socket
import subprocess
from urllib.parse import urlencode

import pytest
from django.db import connection

from exerciser import heartbeats
from exerciser.models.alerts import Alert, AlertTarget
from exerciser.models.heartbeats import Heartbeat
from exerciser.models.pools import Pool
from gridex_site.sandbox.pool import find_free_port
from gridex_site.stack.programs import GRIDEX_COMMAND
from tests.exerciser.health.scenario import HealthScenario
from tests.stacks import build_isolated_environ


@pytest.fixture
def doctor_runner(tmp_path):
    """A function that runs `gridex doctor` and returns its output lines by check name."""

    def run_doctor(**environ):
        environ = build_isolated_environ(GRIDEX_HOME=str(tmp_path), **environ)
        process = subprocess.run([*GRIDEX_COMMAND, "doctor"], env=environ, capture_output=True, text=True)
        assert process.returncode == 1
        assert process.stderr.startswith("gridex: failed checks: ")
        assert process.stderr.count("\n") == 1
        lines = process.stdout.splitlines()
        assert all(line.startswith("FAIL") == ("To fix: " in line) for line in lines)
        return {line[6:].partition(":")[0]: line for line in lines}

    return run_doctor


def get_failed_checks(lines):
    return {check for check, line in lines.items() if line.startswith("FAIL")}


def test_doctor_reports_stopped_stack(doctor_runner):
    lines = doctor_runner()
    assert get_failed_checks(lines) == {"database", "broker"}
    assert "no stack is running" in lines["database"]


def test_doctor_reports_unreachable_database_and_broker(doctor_runner):
    address = f"//me:hunter2@127.0.0.1:{find_free_port()}/1"
    lines = doctor_runner(DATABASE_URL=f"postgres:{address}", REDIS_URL=f"redis:{address}")
    assert get_failed_checks(lines) == {"database", "broker"}
    assert "refused" in lines["database"]
    assert "refused" in lines["broker"]
    assert "hunter2" not in str(lines)


def test_doctor_times_out_on_unresponsive_broker(doctor_runner):
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server:
        lines = doctor_runner(REDIS_URL=f"redis://127.0.0.1:{unresponsive_server.getsockname()[1]}")
    assert "Timeout" in lines["broker"]


def test_doctor_reports_each_failed_dependency(
    transactional_db, doctor_runner, redis_url, start_grid, tmp_path
):
    grid = start_grid(collector_only=True)
    (tmp_path / "access-points" / "default").mkdir(parents=True)
    scenario = HealthScenario()
    scenario.update_site_queue(
        scenario.create_site(resource="127.0.0.1:9", credential_file=str(tmp_path / "token")),
        submit_error="No way",
    )
    Pool.objects.create(name="alive", collector=grid.collector_address)
    Pool.objects.create(name="dead", collector=f"127.0.0.1:{find_free_port()}")
    Heartbeat.objects.create(name=heartbeats.WORKERS, recorded_at=scenario.now)
    target = AlertTarget.objects.create(name="pager", address="json://127.0.0.1:9")
    Alert.objects.create(target=target, created=scenario.now, error="Refused")
    database = connection.connection.info
    query_string = urlencode({key: getattr(database, key) for key in ("host", "port", "user", "password")})

    lines = doctor_runner(
        DATABASE_URL=f"postgres:///{database.dbname}?{query_string}",
        REDIS_URL=redis_url,
        CONDOR_CONFIG=os.environ["CONDOR_CONFIG"],
    )

    assert set(lines) - get_failed_checks(lines) == {"database", "broker", "collector alive"}
    assert get_failed_checks(lines) == {
        *("workers gridex", "workers slow", "workers access-point.default", "assessment", "sampler"),
        *("schedd default", "collector dead", "credential default", "submission", "alerts"),
    }
    assert "token is missing" in lines["credential default"]
