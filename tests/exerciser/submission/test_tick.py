"""Ticks against real daemons, after changes to sites and access points."""

import sys

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from exerciser.models.access_points import AccessPoint, SiteQueue
from exerciser.models.heartbeats import Heartbeat
from exerciser.registry.merge import merge_sites
from exerciser.sites.installation import get_default_access_point
from exerciser.submission.tick import reconcile_access_point
from exerciser.submission.workspace import AccessPointWorkspace
from tests.exerciser.submission.driver import create_test_site, get_site_report, update_site_fields

pytestmark = pytest.mark.xdist_group("shared_grid")

UNMATCHED_RESOURCE = "pool NOWHERE"


def test_lowering_pausing_deleting_and_merging_remove_excess_jobs(loop_driver):
    sites = lowered, paused, deleted, merged, merge_target = [
        create_test_site(name, UNMATCHED_RESOURCE, simul=3) for name in "abcde"
    ]
    loop_driver.tick_until(lambda: [len(loop_driver.query_queue(site)) for site in sites] == [3] * 5)
    target_test_ids = {ad["GridexTestId"] for ad in loop_driver.query_queue(merge_target)}
    update_site_fields(lowered, simul=1)
    update_site_fields(paused, paused=True)
    deleted.delete()
    merge_sites(merged, merge_target)
    loop_driver.tick_until(
        lambda: len(loop_driver.query_queue()) == 4 and len(loop_driver.job_directories) == 4
    )
    assert {ad["GridexTestId"] for ad in loop_driver.query_queue(merge_target)} == target_test_ids
    assert len(loop_driver.query_queue(lowered)) == 1 and get_site_report(paused)[0].errors == 0

    update_site_fields(lowered, simul=3)
    update_site_fields(paused, paused=False)
    loop_driver.tick_until(
        lambda: len(loop_driver.query_queue(lowered)) == len(loop_driver.query_queue(paused)) == 3
    )


def test_resource_change_replaces_jobs_without_exceeding_simul(loop_driver):
    site = create_test_site("moving", loop_driver.grid.format_grid_resource("absent"), simul=2)
    loop_driver.tick_until(lambda: SiteQueue.objects.get().down_since)
    update_site_fields(site, resource="pool EP")

    def has_completed_job():
        assert len(loop_driver.query_queue()) <= 2
        return get_site_report(site)[0].done

    loop_driver.tick_until(has_completed_job)
    assert {ad["GridexResource"] for ad in loop_driver.query_queue()} <= {"pool EP"}


def test_submit_error_at_one_site_does_not_block_other_sites(loop_driver):
    rejected, no_probe = (
        create_test_site("rejected", UNMATCHED_RESOURCE, account="Rejected"),
        create_test_site("no probe", UNMATCHED_RESOURCE, probe="gone"),
    )
    valid = create_test_site("fine", UNMATCHED_RESOURCE)
    loop_driver.tick_until(valid.jobs.exists)
    assert [ad["GridexSiteId"] for ad in loop_driver.query_queue()] == [valid.pk]
    errors = dict(SiteQueue.objects.values_list("site", "submit_error"))
    assert "That account is closed" in errors[rejected.pk] and "'gone' is not a file" in errors[no_probe.pk]
    assert (len(loop_driver.job_directories), get_site_report(rejected)[0].submitted) == (1, 0)


def test_site_moves_between_access_points_without_exceeding_simul(loop_driver):
    second = AccessPoint.objects.create(name="second", schedd="second@localhost")
    default_site, second_site = create_test_site("here"), create_test_site("there", access_point=second)
    reassigned_site = create_test_site("moving", UNMATCHED_RESOURCE, simul=2, access_point=second)
    loop_driver.tick_until(
        lambda: get_site_report(default_site)[0].done and get_site_report(second_site)[0].done
    )
    assert loop_driver.query_history(default_site) and not loop_driver.query_history(second_site)
    assert [log.parts[-3] for log in loop_driver.log_paths[:: len(loop_driver.log_paths) - 1]] == [
        "default",
        "second",
    ]

    def count_queued_jobs():
        job_counts = (
            len(loop_driver.query_queue(reassigned_site)),
            len(loop_driver.query_queue(reassigned_site, schedd_name="second@localhost")),
        )
        assert sum(job_counts) <= 2
        return job_counts

    assert count_queued_jobs() == (0, 2)
    update_site_fields(reassigned_site, access_point=None)
    reconcile_access_point(get_default_access_point())
    assert count_queued_jobs() == (0, 2)
    loop_driver.tick_until(lambda: count_queued_jobs() == (2, 0))


def test_tick_is_skipped_while_workspace_is_locked(loop_driver):
    create_test_site("site", UNMATCHED_RESOURCE)
    with AccessPointWorkspace("default").try_lock():
        loop_driver.run_tick()
    assert loop_driver.query_queue() == []


def test_worker_with_different_workspace_is_rejected(loop_driver, settings):
    site = create_test_site("site", UNMATCHED_RESOURCE)
    loop_driver.run_tick()
    update_site_fields(site, simul=2)
    settings.GRIDEX_STATE_DIR = loop_driver.state_directory / "elsewhere"
    loop_driver.run_tick()
    assert len(loop_driver.query_queue()) == 1
    assert "another GRIDEX_HOME" in Heartbeat.objects.get().error


def test_unreachable_schedd_records_error_and_changes_no_jobs(loop_driver):
    site = create_test_site("site", UNMATCHED_RESOURCE)
    loop_driver.tick_until(site.jobs.exists)
    AccessPoint.objects.update(schedd="absent@localhost")
    loop_driver.run_tick()
    assert "could not find the schedd" in Heartbeat.objects.get().error
    assert (site.jobs.get().ended, len(loop_driver.job_directories), len(loop_driver.query_queue())) == (
        None,
        1,
        1,
    )


def test_tick_query_count_is_independent_of_site_count(loop_driver):
    def count_tick_queries(names):
        for name in names:
            create_test_site(name, UNMATCHED_RESOURCE, simul=2)
        with CaptureQueriesContext(connection) as captured:
            for _ in range(3):
                loop_driver.run_tick()
        return len(captured)

    count_tick_queries("a")
    assert count_tick_queries("b") == count_tick_queries("cdefghij")


def test_tick_without_tested_sites_does_not_import_htcondor(db, monkeypatch):
    create_test_site("watched", simul=0)
    create_test_site("paused", paused=True)
    create_test_site("globus", "old.example.org/jobmanager-pbs")
    for module in ("exerciser.submission.reconciler", "htcondor2"):
        monkeypatch.setitem(sys.modules, module, None)
    reconcile_access_point(get_default_access_point())
    assert not Heartbeat.objects.exists() and not SiteQueue.objects.exists()
