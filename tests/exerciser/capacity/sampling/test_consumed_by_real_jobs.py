"""Consumed, as a real startd measures it."""

import htcondor2
import pytest

from exerciser.capacity.sampling.sampler import sample_pool
from exerciser.core.periods import HOUR, get_current_timestamp
from gridex_site.sandbox.pool import define_startd
from tests.exerciser.capacity.support import create_pool, get_capacity_json
from tests.services import wait_until

FAST_UPDATE_CONFIG = """
STARTER_INITIAL_UPDATE_INTERVAL = 1
STARTER_UPDATE_INTERVAL = 1
PID_SNAPSHOT_INTERVAL = 1
POLLING_INTERVAL = 1
UPDATE_INTERVAL = 1
"""
COMMANDS = {"busy": "while :; do :; done", "sleeping": "exec sleep 600"}


@pytest.mark.django_db(transaction=True)
def test_consumed_tells_a_busy_job_from_a_sleeping_one(start_grid):
    grid = start_grid([define_startd("ep", "A")], config=FAST_UPDATE_CONFIG)
    for project, command in COMMANDS.items():
        description = {
            "executable": "/bin/sh",
            "arguments": f"\"-c '{command}'\"",
            "transfer_executable": "false",
        }
        description |= {
            "initialdir": str(grid.jobs_directory),
            "request_memory": "128",
            "request_disk": "1024",
        }
        htcondor2.Schedd().submit(htcondor2.Submit(description | {"MY.ProjectName": f'"{project}"'}))
    # The threshold is low because the busy job shares the host's cores.
    is_measured = 'MemoryUsage > 0 && (ProjectName == "busy" ? CPUsUsage > 0.05 : CPUsUsage < 0.005)'
    wait_until(lambda: len(htcondor2.Collector().query(htcondor2.AdType.Startd, is_measured, ["Name"])) == 2)
    sample_pool(create_pool(collector=grid.collector_address))
    data = get_capacity_json("A", get_current_timestamp() - HOUR, get_current_timestamp() + 1)
    busy, sleeping = sorted(data["projects"], key=lambda project: project["name"])
    assert busy["cpu_hours"] == sleeping["cpu_hours"]
    assert busy["cpu_efficiency"] > 2 > sleeping["cpu_efficiency"]
    assert 0 < sleeping["memory_efficiency"] < 100
    assert data["latest"]["cpus_measured"] == 2
