"""`gridex probe` against real daemons. A tick runs in each of the command's poll intervals."""

import time
from io import StringIO
from types import SimpleNamespace

import pytest
import time_machine
from django.core.management import call_command

from exerciser.core import periods
from exerciser.core.errors import GridexError
from exerciser.health.connection.refresh import refresh_connection_checks
from exerciser.models.access_points import AccessPoint, ProbeRequest
from exerciser.models.health import Downtime
from exerciser.sites.installation import get_default_access_point
from exerciser.submission import on_demand
from tests.exerciser.submission.credential_files import build_fake_token
from tests.exerciser.submission.driver import create_test_site, get_site_report
from tests.services import wait_until

pytestmark = pytest.mark.xdist_group("shared_grid")


@pytest.fixture
def run_probe_command(loop_driver, monkeypatch):
    def run_workers():
        loop_driver.run_tick()
        refresh_connection_checks(get_default_access_point())

    def run_command(site, *options, on_poll=run_workers):
        monkeypatch.setattr(on_demand, "time", SimpleNamespace(sleep=lambda _: (on_poll(), time.sleep(0.1))))
        output = StringIO()
        call_command("probe", site.name, *options, stdout=output)
        return output.getvalue()

    return run_command


def test_untested_site_gets_one_job_with_zero_duration(loop_driver, run_probe_command):
    def tick_and_wait_for_empty_queue():
        loop_driver.run_tick()
        wait_until(lambda: not loop_driver.query_queue())

    site = create_test_site("quiet", simul=0, duration=3000)
    output = run_probe_command(site, on_poll=tick_and_wait_for_empty_queue)
    assert "Submitted" in output and "cores: " in output and output.endswith("quiet works\n")
    assert (
        len(loop_driver.query_history()),
        get_site_report(site)[0].submitted,
        get_site_report(site)[0].done,
    ) == (1, 1, 1)


def test_job_failure_raises_error_with_its_message(run_probe_command, add_probe):
    with pytest.raises(GridexError, match="failed: Job exited with code 3"):
        run_probe_command(create_test_site("failing", simul=0, probe=add_probe("fails", "exit 3")))
    with pytest.raises(GridexError, match="failed: Transfer output files failure"):
        run_probe_command(
            create_test_site("held", simul=0, probe=add_probe("held", "ln -sf absent/file response; exit 1"))
        )


def test_job_is_additional_to_simul_and_removed_after_timeout(loop_driver, run_probe_command):
    def submit_jobs_and_exceed_timeout():
        loop_driver.tick_until(lambda: len(loop_driver.query_queue()) == 3)
        clock.shift(61)

    site = create_test_site("busy", "pool NOWHERE", simul=2)
    with time_machine.travel(time.time()) as clock, pytest.raises(GridexError, match="timed out after"):
        run_probe_command(site, "--timeout", "60s", on_poll=submit_jobs_and_exceed_timeout)
    loop_driver.tick_until(lambda: len(loop_driver.query_queue()) == 2)
    assert not any(ad["GridexTestId"].startswith("probe") for ad in loop_driver.query_queue())


def test_blocking_errors_are_raised_before_timeout(loop_driver, run_probe_command, monkeypatch):
    token_path = loop_driver.state_directory / "token"
    token_path.write_bytes(build_fake_token(periods.get_current_timestamp() - 1))
    downtime_site, requested_site = create_test_site("closed", simul=0), create_test_site("taken", simul=0)
    Downtime.objects.create(
        site=downtime_site,
        start=periods.to_local_datetime(0),
        end=periods.to_local_datetime(periods.get_current_timestamp() + 3600),
    )
    ProbeRequest.objects.create(
        site=requested_site, test_id="probe-other", expires_at=periods.get_current_timestamp() + 3600
    )
    monkeypatch.setattr(on_demand, "FAILURE_GRACE_SECONDS", 0)
    absent_resource = loop_driver.grid.format_grid_resource("absent")
    unreachable = AccessPoint.objects.create(name="elsewhere", schedd="absent@localhost")
    expected_errors = {
        create_test_site("watched", "", simul=0): "has no resource",
        create_test_site("globus", "old.example.org/jobmanager-pbs", simul=0): "no longer submit to Globus",
        downtime_site: "is in a downtime",
        requested_site: "another `gridex probe`",
        create_test_site("rejected", simul=0, account="Rejected"): "That account is closed",
        create_test_site(
            "expired", absent_resource, simul=0, credential_file=str(token_path)
        ): "token expired at",
        create_test_site("stranded", simul=0, access_point=unreachable): "could not find the schedd",
        create_test_site("down", absent_resource, simul=0): "resource is down",
    }
    for site, expected_error in expected_errors.items():
        with pytest.raises(GridexError, match=expected_error):
            run_probe_command(site)
