from dataclasses import replace
from itertools import count

from hypothesis import given
from hypothesis import strategies as st

from exerciser.condor.job_ads import ON_DEMAND_PREFIX, QueuedJob, QueueStatus
from exerciser.submission.planner import (
    FORCED_REMOVAL_DELAY,
    MAX_HOLDS,
    DesiredState,
    RemovalReason,
    build_queue_plan,
    group_jobs_by_site,
)

NOW = 100_000
DESIRED_STATE = DesiredState(
    simul=2, resource="ce", submit_config_hash="new", retry_interval=300, run_limit=3600, wait_limit=7200
)
cluster_ids = count(1)


def build_job(status=QueueStatus.IDLE, age=0, site_id=1, prefix="", **fields):
    cluster = next(cluster_ids)
    queued_job = QueuedJob(
        cluster, 0, f"{prefix}{cluster}", site_id, "ce", "new", NOW - age, status, NOW - age
    )
    return queued_job._replace(**fields)


def build_site_plan(*queue, **desired):
    return build_queue_plan(queue, {1: replace(DESIRED_STATE, **desired)}, NOW)


def list_removed_jobs(plan):
    return [job for jobs in plan.removals.values() for job in jobs]


site_ids = st.integers(1, 3)
queues = st.lists(
    st.builds(
        build_job,
        status=st.sampled_from(QueueStatus),
        age=st.sampled_from([0, 29, 30, 299, 300, 3601, 7201]),
        site_id=site_ids,
        prefix=st.sampled_from(["", "", "", ON_DEMAND_PREFIX]),
        submit_config_hash=st.sampled_from(["new", "new", "old"]),
        resource=st.sampled_from(["ce", "ce", "other"]),
        hold_count=st.integers(0, 4),
    ),
    max_size=15,
)
desired_states = st.dictionaries(
    site_ids,
    st.builds(
        replace,
        st.just(DESIRED_STATE),
        simul=st.integers(0, 6),
        cooldown_count=st.integers(0, 2),
        is_suspended=st.booleans(),
        probe_test_id=st.sampled_from(["", f"{ON_DEMAND_PREFIX}requested"]),
        is_probe_pending=st.booleans(),
    ),
)


@given(queues, desired_states)
def test_submissions_never_exceed_simul_plus_one_probe(queue, desired_states):
    plan, jobs = build_queue_plan(queue, desired_states, NOW), group_jobs_by_site(queue)
    for site_id, submit_count in plan.submit_counts.items():
        assert (
            0
            < submit_count
            <= desired_states[site_id].simul - sum(not job.is_on_demand for job in jobs[site_id])
        )
    for site_id in plan.probe_test_ids:
        assert not any(job.is_on_demand for job in jobs[site_id])


@given(queues, desired_states)
def test_at_most_simul_jobs_remain_and_all_have_current_config_hash(queue, desired_states):
    removed_jobs = list_removed_jobs(build_queue_plan(queue, desired_states, NOW))
    for site_id, remaining_jobs in group_jobs_by_site(
        job for job in queue if not job.is_terminating and job not in removed_jobs
    ).items():
        assert len(remaining_jobs) <= desired_states[site_id].simul
        assert {job.submit_config_hash for job in remaining_jobs} == {"new"}


@given(queues, desired_states)
def test_plan_reaches_simul_unless_site_is_suspended(queue, desired_states):
    plan, jobs = build_queue_plan(queue, desired_states, NOW), group_jobs_by_site(queue)
    for site_id, desired in desired_states.items():
        if desired.is_suspended:
            assert site_id not in {
                *plan.submit_counts,
                *plan.probe_test_ids,
                *(job.site_id for job in plan.releases),
            }
        else:
            regular_count = sum(not job.is_on_demand for job in jobs[site_id])
            assert (
                regular_count + desired.cooldown_count + plan.submit_counts.get(site_id, 0) >= desired.simul
            )


@given(queues, desired_states)
def test_job_gets_at_most_one_action(queue, desired_states):
    plan = build_queue_plan(queue, desired_states, NOW)
    affected_jobs = [*plan.releases, *plan.forced_removals, *list_removed_jobs(plan)]
    assert len(affected_jobs) == len(set(affected_jobs))
    assert all(job.status == QueueStatus.HELD for job in plan.releases)
    assert all(job.is_terminating for job in plan.forced_removals)


def test_held_job_counts_toward_simul_until_released_after_retry_interval():
    early, due = (
        build_job(QueueStatus.HELD, 299, hold_count=1),
        build_job(QueueStatus.HELD, 300, hold_count=1),
    )
    plan = build_site_plan(early, due)
    assert (plan.releases, plan.submit_counts, list_removed_jobs(plan)) == ([due], {}, [])


def test_job_at_max_holds_is_removed_after_retry_interval():
    early, due = (
        build_job(QueueStatus.HELD, 299, hold_count=MAX_HOLDS),
        build_job(QueueStatus.HELD, 300, hold_count=MAX_HOLDS),
    )
    plan = build_site_plan(early, due)
    assert (plan.removals, plan.releases) == ({RemovalReason.HOLD_LIMIT: [due]}, [])


def test_jobs_past_their_time_limits_are_removed():
    overrunning, unmatched = build_job(QueueStatus.RUNNING, 3601), build_job(QueueStatus.IDLE, 7201)
    plan = build_site_plan(
        overrunning,
        unmatched,
        build_job(QueueStatus.RUNNING, 3600),
        build_job(QueueStatus.IDLE, 7200),
        simul=4,
    )
    assert plan.removals == {
        RemovalReason.RUN_TIMEOUT: [overrunning],
        RemovalReason.WAIT_TIMEOUT: [unmatched],
    }


def test_lowering_simul_removes_held_then_idle_then_newest_running_jobs():
    held, idle, newer, older = (
        build_job(QueueStatus.HELD, 9),
        build_job(age=9),
        build_job(QueueStatus.RUNNING, 1),
        build_job(QueueStatus.RUNNING, 5),
    )
    assert list_removed_jobs(build_site_plan(held, idle, newer, older, simul=3)) == [held]
    assert list_removed_jobs(build_site_plan(held, idle, newer, older, simul=1)) == [held, idle, newer]


def test_pending_removal_blocks_resubmission():
    stuck = build_job(QueueStatus.STUCK, 90_000)
    plan = build_site_plan(build_job(QueueStatus.REMOVING, 90_000), stuck)
    assert (plan.submit_counts, plan.forced_removals, plan.removals) == (
        {},
        [],
        {RemovalReason.RETRY: [stuck]},
    )


def test_pending_removal_is_forced_after_site_deletion_or_resource_change():
    recent, older = (
        build_job(QueueStatus.REMOVING, FORCED_REMOVAL_DELAY - 1),
        build_job(QueueStatus.REMOVING, FORCED_REMOVAL_DELAY),
    )
    assert build_site_plan(recent, older, resource="another").forced_removals == [older]
    assert build_queue_plan([recent, older], {}, NOW).forced_removals == [older]


def test_on_demand_job_does_not_count_toward_simul():
    probe = build_job(prefix=ON_DEMAND_PREFIX)
    plan = build_site_plan(probe, probe_test_id=probe.test_id, is_probe_pending=True)
    assert (plan.submit_counts, plan.probe_test_ids, list_removed_jobs(plan)) == ({1: 2}, {}, [])


def test_on_demand_job_without_request_is_removed():
    probe = build_job(prefix=ON_DEMAND_PREFIX)
    assert list_removed_jobs(build_site_plan(probe)) == [probe]
