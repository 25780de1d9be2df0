"""Job accounting when event logs are lost, against real daemons."""

import os

import htcondor2
import pytest

from exerciser.condor.schedd import ScheddClient
from exerciser.models.access_points import AccessPoint
from exerciser.models.jobs import Job, JobOutcome
from exerciser.sites.installation import generate_test_id
from exerciser.submission import event_sync
from tests.exerciser.submission.driver import (
    HELD,
    connect_to_schedd,
    create_test_site,
    get_site_report,
    update_site_fields,
)
from tests.services import wait_until

pytestmark = pytest.mark.xdist_group("shared_grid")


def truncate_logs(driver):
    for log in driver.log_paths:
        os.truncate(log, 0)


def test_jobs_missing_from_log_are_recovered_from_history(loop_driver, add_probe):
    successful, empty_output = create_test_site("good", rest=3600), create_test_site("spoilt")
    failing = create_test_site("bad", probe=add_probe("fails", "exit 3"))
    removed = create_test_site("removed", "pool NOWHERE")
    loop_driver.run_tick()
    job_directory = loop_driver.query_queue(empty_output)[0]["Iwd"]
    connect_to_schedd().act(htcondor2.JobAction.Remove, loop_driver.build_constraint(removed))
    wait_until(lambda: not loop_driver.query_queue())
    os.truncate(f"{job_directory}/stdout", 0)
    truncate_logs(loop_driver)
    loop_driver.run_tick()
    counts = [
        (row.submitted, row.received, row.done, errors)
        for row, errors in map(get_site_report, (successful, failing, empty_output, removed))
    ]
    assert counts == [
        (1, 1, 1, {}),
        (1, 1, 0, {"Job exited with code 3": 1}),
        (1, 1, 0, {"The probe's output did not come back": 1}),
        (1, 0, 0, {}),
    ]
    job = successful.jobs.get()
    assert job.worker and job.started and "result: " in job.output
    assert loop_driver.job_directories == []


def test_recovered_submit_event_is_not_counted_twice(loop_driver):
    site = create_test_site("site", "pool NOWHERE")
    loop_driver.run_tick()
    events = loop_driver.log_paths[0].read_bytes()
    truncate_logs(loop_driver)
    loop_driver.run_tick()
    assert get_site_report(site)[0].submitted == 1
    loop_driver.log_paths[0].write_bytes(events)
    loop_driver.run_tick()
    assert get_site_report(site)[0].submitted == 1


def test_event_timestamps_ignore_display_time_zone(loop_driver, settings):
    settings.TIME_ZONE = "Pacific/Chatham"
    site = create_test_site("site", "pool NOWHERE")
    loop_driver.tick_until(site.jobs.exists)
    # The event timestamp lags QDate slightly. A wrong time zone would differ by at least 45 minutes.
    assert abs(site.jobs.get().submitted - loop_driver.query_queue()[0]["QDate"]) < 900


def test_schedd_client_accepts_more_test_ids_than_fit_in_one_argument(loop_driver):
    create_test_site("site", "pool NOWHERE")
    loop_driver.run_tick()
    client = ScheddClient(loop_driver.installation_id, "default", "")
    [job] = client.query_test_jobs()
    unknown_jobs = [job._replace(test_id=generate_test_id()) for _ in range(4500)]
    client.remove_jobs(unknown_jobs, "of a test")
    assert client.query_test_jobs() == [job]
    client.remove_jobs([*unknown_jobs, job], "of a test")
    wait_until(loop_driver.query_history)
    [history_job] = client.query_history([other.test_id for other in [*unknown_jobs, job]], since=0)
    assert history_job.job.test_id == job.test_id


def test_schedd_without_history_does_not_block_resubmission(loop_driver):
    second = AccessPoint.objects.create(name="second", schedd="second@localhost")
    site = create_test_site("site", "pool NOWHERE", access_point=second, retry_interval=1)
    loop_driver.tick_until(site.jobs.exists)
    connect_to_schedd(second.schedd).act(htcondor2.JobAction.Remove, loop_driver.build_constraint())
    wait_until(lambda: not loop_driver.query_queue(schedd_name=second.schedd))
    truncate_logs(loop_driver)
    loop_driver.tick_until(lambda: site.jobs.count() == 2)
    assert get_site_report(site)[1] == {"Job vanished from the queue": 1}


def test_job_missing_from_queue_and_history_is_recorded_as_vanished(loop_driver):
    site = create_test_site("site", "pool NOWHERE")
    loop_driver.tick_until(site.jobs.exists)
    update_site_fields(site, paused=True)
    connect_to_schedd().act(htcondor2.JobAction.Remove, loop_driver.build_constraint())
    wait_until(loop_driver.query_history)
    truncate_logs(loop_driver)
    os.truncate(loop_driver.grid.local_directory / "spool" / "history", 0)
    loop_driver.run_tick()
    loop_driver.run_tick()
    assert (Job.objects.get().outcome, get_site_report(site)[1]) == (
        JobOutcome.FAILED,
        {"Job vanished from the queue": 1},
    )


@pytest.mark.parametrize("is_removed", [False, True])
def test_hold_missing_from_log_is_counted_once(loop_driver, add_probe, monkeypatch, is_removed):
    monkeypatch.setattr(event_sync, "HOLD_EVENT_TIMEOUT", -60)
    probe = add_probe("held", "ln -sf absent/file response; exit 1")
    site = create_test_site("held", probe=probe, retry_interval=3600)
    loop_driver.run_tick()
    wait_until(lambda: loop_driver.query_queue()[0]["JobStatus"] == HELD)
    wait_until(lambda: b"Job was held" in loop_driver.log_paths[0].read_bytes())
    if is_removed:
        connect_to_schedd().act(htcondor2.JobAction.Remove, loop_driver.build_constraint())
        wait_until(loop_driver.query_history)
    truncate_logs(loop_driver)
    loop_driver.run_tick()
    loop_driver.run_tick()
    job = site.jobs.earliest("pk")
    assert job.outcome == (JobOutcome.FAILED if is_removed else JobOutcome.HELD)
    failure = job.failures.get()
    assert failure.hold_code == 12 and "response" in failure.raw_message
