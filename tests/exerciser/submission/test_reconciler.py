"""Backoff, cooldown and suspension of submissions, against real daemons."""

from itertools import pairwise

import htcondor2
import pytest
import time_machine

from exerciser.core import periods
from exerciser.models.access_points import SiteQueue
from exerciser.models.health import Downtime
from exerciser.models.jobs import Job, JobOutcome
from exerciser.submission.planner import MAX_HOLDS
from gridex_site.sandbox.pool import define_schedd
from tests.exerciser.submission.conftest import SHARED_GRID_DAEMONS
from tests.exerciser.submission.credential_files import build_fake_token
from tests.exerciser.submission.driver import (
    HELD,
    connect_to_schedd,
    create_test_site,
    get_site_report,
    update_site_fields,
)
from tests.services import wait_until

pytestmark = pytest.mark.xdist_group("shared_grid")


def get_queue_state(site):
    return SiteQueue.objects.get(site=site)


def test_resubmission_respects_retry_interval_rest_and_limits(loop_driver, add_probe):
    failing = create_test_site("failing", simul=2, probe=add_probe("fails", "exit 3"), retry_interval=5)
    cooldown_site = create_test_site("resting", rest=2)
    held = create_test_site(
        "held", probe=add_probe("held", "ln -sf absent/file response; exit 1"), retry_interval=1
    )
    slow = create_test_site("slow", probe=add_probe("slow", "exec sleep 600"), run_limit=1, retry_interval=1)
    unmatched = create_test_site("unmatched", "pool NOWHERE", wait_limit=1, retry_interval=1)
    sites = [failing, cooldown_site, held, slow, unmatched]
    loop_driver.tick_until(lambda: all(site.jobs.count() >= 2 * site.simul for site in sites))

    submit_times = sorted(failing.jobs.values_list("submitted", flat=True))
    assert all(
        later - earlier > 5
        for earlier, later in zip(submit_times, submit_times[failing.simul :], strict=False)
    )
    assert set(get_site_report(failing)[1]) == {"Job exited with code 3"}
    assert all(
        later.submitted - earlier.ended > 2 for earlier, later in pairwise(cooldown_site.jobs.order_by("id"))
    )
    assert (
        held.jobs.earliest("id").failures.count()
        == loop_driver.query_history(held)[-1]["NumHolds"]
        == MAX_HOLDS
    )
    assert [failure.message for failure in slow.jobs.earliest("id").failures.all()] == [
        "Job ran past its time limit"
    ]
    assert (unmatched.jobs.earliest("id").outcome, get_site_report(unmatched)[0].errors) == (
        JobOutcome.REMOVED,
        0,
    )


def test_config_change_resets_backoff(loop_driver, add_probe):
    site = create_test_site("failing", probe=add_probe("fails", "exit 3"), retry_interval=3600)
    loop_driver.tick_until(lambda: get_queue_state(site).is_backing_off and not loop_driver.query_queue())
    loop_driver.run_tick()
    assert (loop_driver.query_queue(), site.jobs.count()) == ([], 1)
    update_site_fields(site, probe="")
    loop_driver.tick_until(lambda: get_site_report(site)[0].done)


def test_unreachable_ce_records_one_error_per_retry_interval(loop_driver):
    site = create_test_site(
        "down", loop_driver.grid.format_grid_resource("absent"), simul=2, retry_interval=2
    )
    loop_driver.tick_until(lambda: get_site_report(site)[0].errors >= 3)
    row, errors = get_site_report(site)
    assert (row.submitted, set(errors)) == (2, {"Grid resource is down"})
    assert all(
        later - earlier >= 2
        for earlier, later in pairwise(sorted(site.failures.values_list("time", flat=True)))
    )
    assert get_queue_state(site).down_since


def test_pending_removal_blocks_resubmission_until_ce_recovery_or_site_deletion(loop_driver, monkeypatch):
    monkeypatch.setattr("exerciser.submission.planner.FORCED_REMOVAL_DELAY", 0)
    loop_driver.grid.reconfigure([*SHARED_GRID_DAEMONS, define_schedd("restartable")])
    sites = retained, deleted = [
        create_test_site(
            name, loop_driver.grid.format_grid_resource("restartable"), duration=600, retry_interval=1
        )
        for name in ("retained", "deleted")
    ]
    loop_driver.tick_until(lambda: all(get_site_report(site)[0].received for site in sites))
    # Until GridJobId includes the remote job id, HTCondor can remove the job without contacting the CE.
    wait_until(lambda: all(len(ad.get("GridJobId", "").split()) == 4 for ad in loop_driver.query_queue()))
    loop_driver.grid.reconfigure(SHARED_GRID_DAEMONS)
    loop_driver.tick_until(lambda: all(get_queue_state(site).down_since for site in sites))

    for site in sites:
        update_site_fields(site, duration=0)
    loop_driver.tick_until(lambda: all(get_queue_state(site).removing_count for site in sites))
    error_count = get_site_report(retained)[0].errors
    loop_driver.tick_until(lambda: get_site_report(retained)[0].errors >= error_count + 3)
    assert (len(loop_driver.query_queue()), get_site_report(retained)[0].submitted) == (2, 1)

    deleted.delete()
    loop_driver.tick_until(lambda: [ad["GridexSiteId"] for ad in loop_driver.query_queue()] == [retained.pk])
    loop_driver.grid.reconfigure([*SHARED_GRID_DAEMONS, define_schedd("restartable")])
    loop_driver.tick_until(lambda: get_site_report(retained)[0].submitted > 1)


def test_expired_credential_suspends_submission_without_site_errors(loop_driver, settings):
    path = loop_driver.state_directory / "token"
    path.write_bytes(build_fake_token(periods.get_current_timestamp() - 1))
    settings.GRIDEX_CREDENTIAL_FILE = str(path)
    ce = create_test_site("ce", loop_driver.grid.format_grid_resource("absent"), retry_interval=1)
    pool = create_test_site("pool", "pool NOWHERE")
    loop_driver.run_tick()
    assert (len(loop_driver.query_queue(ce)), len(loop_driver.query_queue(pool))) == (0, 1)
    assert f"{path} expired" in get_queue_state(ce).credential_error

    path.write_bytes(build_fake_token(periods.get_current_timestamp() + 3600))
    loop_driver.run_tick()
    [job] = loop_driver.query_queue(ce)
    assert (job["ScitokensFile"], get_queue_state(ce).credential_error) == (str(path), "")

    path.unlink()
    loop_driver.tick_until(lambda: get_queue_state(ce).down_since or get_queue_state(ce).held_count)
    loop_driver.run_tick()
    assert (get_site_report(ce)[0].errors, get_queue_state(ce).credential_error) == (
        0,
        f"the credential {path} is missing",
    )


def test_nothing_is_submitted_or_released_in_a_downtime(loop_driver):
    site = create_test_site("closed", "pool NOWHERE", retry_interval=1)
    loop_driver.run_tick()
    connect_to_schedd().act(htcondor2.JobAction.Hold, loop_driver.build_constraint())
    held_at = periods.get_current_timestamp()
    downtime = Downtime.objects.create(
        site=site, start=periods.to_local_datetime(held_at - 1), end=periods.to_local_datetime(held_at + 3600)
    )
    update_site_fields(site, simul=2)
    with time_machine.travel(held_at + 5):
        loop_driver.run_tick()
        assert loop_driver.get_job_statuses() == [HELD]
        downtime.delete()
        loop_driver.run_tick()
    assert HELD not in loop_driver.get_job_statuses() and len(loop_driver.get_job_statuses()) == 2


def test_periodic_remove_empties_queue_without_ticks(loop_driver, monkeypatch):
    monkeypatch.setattr("exerciser.submission.submit_description.SELF_REMOVAL_GRACE", 0)
    create_test_site("pool", "pool NOWHERE", wait_limit=1)
    create_test_site("ce", loop_driver.grid.format_grid_resource("absent"), wait_limit=1)
    loop_driver.run_tick()
    wait_until(lambda: len(loop_driver.query_history()) == 2)
    assert (loop_driver.query_queue(), Job.objects.count()) == ([], 0)
