"""Load tests against real daemons. The tests move `started_at` back instead of waiting for a step's end."""

import pytest
from django.core.management import call_command
from django.db.models import F

from exerciser.condor.schedd import ScheddClient
from exerciser.core import periods
from exerciser.jobs.maintenance import prune_expired_rows
from exerciser.jobs.visibility import UnrestrictedMessageFilter
from exerciser.models.jobs import FailureRecord, Job, JobRollup
from exerciser.models.load_tests import LoadTest, LoadTestSample
from exerciser.registry.downtimes import add_downtimes
from exerciser.registry.history import Author
from exerciser.reports.load_tests import build_result, get_load_test
from exerciser.submission.load_tests import lifecycle, plans
from exerciser.submission.load_tests.replay_plans import build_replay_plan
from tests.exerciser.submission.driver import RUNNING, create_test_site

pytestmark = pytest.mark.xdist_group("shared_grid")

STEP_SECONDS = 1000


def start_stress_run(site, jobs, duration="0s"):
    plan = plans.build_stress_plan(site, jobs, f"{STEP_SECONDS}s", duration, plans.parse_thresholds())
    return lifecycle.create_load_test(plan)


def end_current_step(run):
    """Move the run, its jobs and its samples back by one step."""
    LoadTest.objects.filter(pk=run.pk).update(started_at=F("started_at") - STEP_SECONDS)
    run.jobs.filter(submitted__gt=0).update(submitted=F("submitted") - STEP_SECONDS)
    samples = list(run.samples.all())
    run.samples.all().delete()
    for sample in samples:
        sample.time -= STEP_SECONDS
    LoadTestSample.objects.bulk_create(samples)


def load_result(run):
    return build_result(get_load_test(run.pk), UnrestrictedMessageFilter())


def wait_for_result(loop_driver, run):
    loop_driver.tick_until(lambda: get_load_test(run.pk).finished_at)
    assert not [ad for ad in loop_driver.query_queue() if ad["GridexTestId"].startswith("load-")]
    return load_result(run)


def test_ramp_finds_pool_size_and_never_exceeds_target(loop_driver):
    site = create_test_site("EP", simul=0, cpus=16)
    run = start_stress_run(site, "1,3", duration="600s")
    loop_driver.tick_until(lambda: run.samples.filter(running=1).exists())
    assert loop_driver.get_job_statuses() == [RUNNING]
    end_current_step(run)
    loop_driver.tick_until(lambda: run.samples.filter(running=2, queued=1).exists())
    assert len(loop_driver.query_queue()) == 3
    end_current_step(run)

    result = wait_for_result(loop_driver, run)

    assert (result["saturation_jobs"], result["submitted"], result["errors"]) == (2, 3, 0)
    assert (result["verdict"], result["reason"]) == ("fail", "No job completed")


def test_passing_run_counts_for_no_site_and_outlives_pruning(loop_driver):
    site = create_test_site("EP", simul=0)
    run = start_stress_run(site, "5", duration="3s")
    loop_driver.tick_until(lambda: load_result(run)["done"] and load_result(run)["peak_running"] == 5)
    end_current_step(run)

    result = wait_for_result(loop_driver, run)
    call_command("ingest", *map(str, loop_driver.log_paths))
    prune_expired_rows(periods.get_current_timestamp() + 30 * periods.DAY)

    assert (result["verdict"], result["errors"], result["saturation_jobs"]) == ("pass", 0, None)
    assert not Job.objects.exists()
    assert not JobRollup.objects.exists()
    assert not run.jobs.exists()
    assert load_result(run) == result


def test_held_jobs_fail_the_run_early(loop_driver, monkeypatch):
    submit_jobs = ScheddClient.submit_jobs
    hold_policy = {"periodic_hold": "true", "periodic_hold_reason": '"No scratch space"'}
    monkeypatch.setattr(
        ScheddClient, "submit_jobs", lambda self, job, ids: submit_jobs(self, job | hold_policy, ids)
    )
    run = start_stress_run(create_test_site("Nowhere", "pool NOWHERE", simul=0), "3,50")

    result = wait_for_result(loop_driver, run)

    assert (result["verdict"], len(result["steps"])) == ("fail", 1)
    assert result["reason"] == "Stopped early: 3 of 3 jobs had errors, over the threshold of 10%"
    assert result["error_messages"] == [{"message": "No scratch space", "count": 3}]
    assert not FailureRecord.objects.exists()


@pytest.mark.parametrize("ending", ["stop", "downtime", "deletion"])
def test_ending_removes_only_the_runs_jobs(loop_driver, ending):
    site = create_test_site("Nowhere", "pool NOWHERE", simul=2)
    run = start_stress_run(site, "3")
    loop_driver.run_tick()
    queue = loop_driver.query_queue()
    assert len(queue) == 5
    assert sum("time() >" in str(ad["PeriodicRemove"]).split("||")[-1] for ad in queue) == 3

    now = periods.get_current_timestamp()
    if ending == "stop":
        call_command("load_tests", "stop", run.pk)
    elif ending == "downtime":
        list(add_downtimes([site], Author(), now - 1, now + 600, False, ""))
    else:
        run.delete()
    loop_driver.tick_until(lambda: len(loop_driver.query_queue()) == 2)

    assert Job.objects.filter(ended=None).count() == Job.objects.count() == 2
    if ending != "deletion":
        assert wait_for_result(loop_driver, run)["verdict"] == "stopped"


@pytest.mark.parametrize("is_accepted", [False, True])
def test_crash_during_submit_repeats_no_job(loop_driver, monkeypatch, is_accepted):
    run = start_stress_run(create_test_site("Nowhere", "pool NOWHERE", simul=0), "4")
    submit_jobs = ScheddClient.submit_jobs

    def submit_and_exit(*arguments):
        if is_accepted:
            submit_jobs(*arguments)
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(ScheddClient, "submit_jobs", submit_and_exit)
        loop_driver.run_tick()
    for path in loop_driver.log_paths:
        path.write_text("")
    loop_driver.run_tick()
    loop_driver.run_tick()

    queued_ids = sorted(ad["GridexTestId"] for ad in loop_driver.query_queue())
    assert queued_ids == sorted(run.jobs.filter(submitted__gt=0).values_list("test_id", flat=True))
    assert len(queued_ids) == run.jobs.count() == 4


def test_replay_submits_each_job_once_and_not_early(loop_driver, tmp_path):
    rows = [(0, 10, 1), (0, 20, 2), (30, 10, 4)]
    trace = tmp_path / "trace.swf"
    trace.write_text(
        "".join(f"{n} {at} 5000 {run} {cpus}{' -1' * 13}\n" for n, (at, run, cpus) in enumerate(rows, 1))
    )
    site = create_test_site("EP", simul=0)
    run = lifecycle.create_load_test(
        build_replay_plan(site, str(trace), plans.ReplayOptions(speedup=10), plans.parse_thresholds())
    )
    # A loaded machine can skip a short step, which would make the verdict `stopped`.
    LoadTest.objects.update(step_seconds=STEP_SECONDS)

    result = wait_for_result(loop_driver, run)

    assert (result["verdict"], result["submitted"], result["done"]) == ("pass", 3, 3)
    assert (result["steps"][0]["trace_wait_median"], result["steps"][0]["longer_wait_count"]) == (500, 0)
    assert len(loop_driver.query_history()) == 3
    last_job = run.jobs.get(cpus=4)
    assert last_job.submitted >= get_load_test(run.pk).started_at + 2
