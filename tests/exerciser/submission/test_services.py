"""End-to-end submission tests. FAULTS sets the number of injected failures, and FAULT_SEED the seed."""

import os
import random
from collections import Counter
from contextlib import suppress

import htcondor2
import psutil
import psycopg
import pytest

from exerciser.formats.eventlog.events import RECONNECT_FAILED
from tests.exerciser.submission import driver
from tests.exerciser.submission.failure_injection import FAILURE_INJECTORS
from tests.exerciser.submission.services import (
    TEST_JOB_CONSTRAINT,
    count_max_concurrent_jobs,
    filter_successful_jobs,
    retry_schedd_query,
    run_submission_services,
)
from tests.services import find_daemon_process, wait_until


@pytest.fixture(scope="module")
def services():
    with run_submission_services(worker_count=2) as started_services:
        yield started_services


def fetch_scalar(services, sql, *parameters):
    with psycopg.connect(services.postgres.url) as database:
        return database.execute(sql, parameters).fetchone()[0]


def count_done_jobs(services, name):
    sql = "SELECT count(*) FROM exerciser_job JOIN exerciser_site s ON s.id = site_id"
    return fetch_scalar(services, f"{sql} WHERE name = %s AND outcome = 'done'", name)


def assert_report_matches_history(services, sites):
    """Compare Simul, Submit and Done with the schedd's history. Return `{site name: (row, history)}`."""
    rows, history = {row["site"]: row for row in services.fetch_report()["sites"]}, services.query_history()
    results = {}
    for site in sites:
        site_id = fetch_scalar(services, "SELECT id FROM exerciser_site WHERE name = %s", site["name"])
        row, site_history = rows[site["name"]], [ad for ad in history if ad["GridexSiteId"] == site_id]
        assert count_max_concurrent_jobs(site_history) == site["simul"], site
        assert (row["submitted"], row["done"]) == (
            len(site_history),
            len(filter_successful_jobs(site_history)),
        ), site
        results[site["name"]] = row, site_history
    return results


def test_workers_maintain_simul_and_release_held_jobs(services):
    # The first attempt breaks its output file, so HTCondor holds the job.
    marker_path = services.grid.jobs_directory / "tried"
    probe = services.add_probe(
        "held-once", f"[ -e {marker_path} ] && exit 0; touch {marker_path}; ln -sf a/b response; exit 1"
    )
    common_fields = {"duration": 1, "retry_interval": 3}
    sites = [
        {"name": "healthy", "resource": "pool A", "simul": 3, **common_fields},
        {"name": "held", "resource": "pool B", "simul": 1, "probe": probe, **common_fields},
    ]
    services.import_sites(*sites)
    wait_until(lambda: count_done_jobs(services, "healthy") > 3 and count_done_jobs(services, "held"))
    services.drain_queue(*sites)

    results = assert_report_matches_history(services, sites)
    assert results["healthy"][0]["errors"] == 0
    row, site_history = results["held"]
    assert row["errors"] == sum(ad.get("NumHolds", 0) for ad in site_history) == 1
    assert row["done"] == row["submitted"]
    [error] = [error for error in services.fetch_report()["errors"] if error["site"] == "held"]
    assert "Transfer output files failure" in error["message"]


def test_second_access_point_is_served_only_by_its_worker(services):
    services.run_gridex("access_points", "add", "east", "--schedd", "east@localhost")
    sites = [
        {"name": "near", "resource": "pool A", "simul": 1, "duration": 1},
        {"name": "far", "resource": "pool B", "simul": 1, "duration": 1, "access_point": "east"},
    ]
    services.import_sites(*sites)
    wait_until(lambda: count_done_jobs(services, "near") >= 2)
    east_schedd = driver.connect_to_schedd("east@localhost")
    assert (east_schedd.query(), count_done_jobs(services, "far")) == ([], 0)

    with services.create_service("east", "worker", "--access-point", "east").run_in_background():
        wait_until(lambda: count_done_jobs(services, "far"))
        assert "far works" in services.run_gridex("probe", "far")
        services.drain_queue(*sites)
    assert_report_matches_history(services, sites[:1])
    [far_row] = [row for row in services.fetch_report()["sites"] if row["site"] == "far"]
    site_history = east_schedd.history(TEST_JOB_CONSTRAINT)
    assert (far_row["submitted"], far_row["done"]) == (
        len(site_history),
        len(filter_successful_jobs(site_history)),
    )


def test_failed_reconnection_after_schedd_restart_is_no_site_error(services):
    site = {"name": "interrupted", "resource": "pool A", "simul": 1, "duration": 600}
    services.import_sites(site)
    jobs_sql = "SELECT count(*) FROM exerciser_job JOIN exerciser_site s ON s.id = site_id WHERE name = %s"
    wait_until(lambda: fetch_scalar(services, f"{jobs_sql} AND outcome = 'running'", site["name"]))
    # Without its starter, the job cannot be reconnected, as after an expired lease.
    schedd, startd = (
        find_daemon_process(services.grid, *names) for names in (["schedd"], ["startd", "ep-A"])
    )
    for process in (schedd, *schedd.children(), *startd.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    failure_sql = f"{jobs_sql} AND events::text LIKE '%%[{RECONNECT_FAILED},%%'"
    wait_until(lambda: fetch_scalar(services, failure_sql, site["name"]), description="a failed reconnection")
    services.drain_queue({**site, "simul": 0})
    assert [row["errors"] for row in services.fetch_report()["sites"] if row["site"] == site["name"]] == [0]


def test_injected_failures_preserve_simul_counts_and_foreign_jobs(services):
    failure_count, seed = (
        int(os.environ.get("FAULTS", len(FAILURE_INJECTORS))),
        int(os.environ.get("FAULT_SEED", 1)),
    )
    rng = random.Random(seed)
    injectors = [
        injector
        for _ in range(failure_count)
        for injector in rng.sample(FAILURE_INJECTORS, len(FAILURE_INJECTORS))
    ][:failure_count]
    common_fields = {"duration": 1, "retry_interval": 2}
    failing_probe = services.add_probe("failing", "sleep 1; exit 3")
    sites = [
        {"name": "pool", "resource": "pool A", "simul": 4, **common_fields},
        {"name": "ce", "resource": services.grid.format_grid_resource("ce"), "simul": 2, **common_fields},
        {"name": "failing", "resource": "pool B", "simul": 1, "probe": failing_probe, **common_fields},
    ]
    foreign_job_state = submit_foreign_job()
    services.import_sites(*sites)

    for injector in [None, *injectors]:
        if injector:
            injector(services, rng)
        done_count = count_done_jobs(services, "pool")
        wait_until(
            lambda done_count=done_count: count_done_jobs(services, "pool") > done_count,
            description=f"a job to complete after {injector}",
        )
    services.drain_queue(*sites)

    results = assert_report_matches_history(services, sites)
    assert results["ce"][0]["done"] > 0 == results["failing"][0]["done"]
    assert [error for error in services.fetch_report()["errors"] if error["site"] in ("pool", "ce")] == []
    assert results["failing"][0]["errors"] > 0
    assert query_foreign_jobs() == [foreign_job_state]
    print(f"\nseed {seed}: {dict(Counter(injector.__name__ for injector in injectors))}")
    print(*(row for row, _ in results.values()), sep="\n")


def submit_foreign_job():
    """Submit a held job that gridex would act on, except that it has another installation's id."""
    tags = {"My.GridexInstallation": '"another"', "My.GridexAccessPoint": '"default"', "My.GridexSiteId": "1"}
    job = {"executable": "/bin/true", "initialdir": "/", "hold": "true", "batch_name": "gridex", **tags}
    driver.connect_to_schedd().submit(htcondor2.Submit(job))
    [state] = query_foreign_jobs()
    return state


def query_foreign_jobs():
    attributes = ["ClusterId", "JobStatus", "EnteredCurrentStatus", "HoldReasonCode"]
    ads = retry_schedd_query(lambda: driver.connect_to_schedd().query('GridexInstallation == "another"'))
    return [[ad[name] for name in attributes] for ad in ads]
