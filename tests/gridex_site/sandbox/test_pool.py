import htcondor2
import psutil

from gridex_site.sandbox.pool import define_schedd, define_startd
from tests.services import find_daemon_process, wait_until


def query_advertised_names(ad_type):
    return {ad["Name"] for ad in htcondor2.Collector().query(ad_type, projection=["Name"])}


def test_grid_runs_job_using_only_loopback_sockets(start_grid):
    grid = start_grid([define_startd("glidein", "SITE")])
    job = {
        "executable": "/bin/echo",
        "arguments": "hello",
        "output": "out",
        "initialdir": str(grid.jobs_directory),
    }
    htcondor2.Schedd().submit(htcondor2.Submit(job))

    output = grid.jobs_directory / "out"
    wait_until(lambda: output.exists() and output.read_text() == "hello\n")
    pids = {process.pid for process in grid.service.find_processes()}
    assert {socket.laddr.ip for socket in psutil.net_connections() if socket.pid in pids} == {"127.0.0.1"}


def test_master_applies_reconfiguration_and_restarts_killed_daemon(start_grid):
    grid = start_grid([define_schedd("first")])

    grid.reconfigure([define_schedd("second")])
    wait_until(lambda: "second@localhost" in query_advertised_names(htcondor2.AdType.Schedd))
    wait_until(lambda: not find_daemon_process(grid, "schedd", "first"))

    killed_schedd = find_daemon_process(grid, "schedd")
    killed_schedd.kill()
    wait_until(lambda: find_daemon_process(grid, "schedd") not in (None, killed_schedd))


def test_collector_only_grid_has_no_schedd(start_grid):
    grid = start_grid(collector_only=True)

    assert find_daemon_process(grid, "collector")
    assert not find_daemon_process(grid, "schedd")
