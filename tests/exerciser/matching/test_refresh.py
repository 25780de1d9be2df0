"""The periodic match analysis, on test jobs in a real schedd."""

import pytest
from django.urls import reverse

from exerciser.condor import match_ads
from exerciser.core import periods
from exerciser.matching.stored import MATCH_RESULT_TTL, format_stored_analysis, load_current_match_results
from exerciser.models.matching import MatchResult, MatchStatus
from exerciser.models.pools import Pool
from exerciser.models.sites import Site
from exerciser.sites.installation import get_default_access_point
from exerciser.submission.tick import reconcile_access_point
from exerciser.tasks import matching as tasks
from tests.exerciser.matching.pools import (
    build_busy_attributes,
    build_static_slot,
    replace_advertised_slots,
    run_grid_without_matchmaking,
)
from tests.services import find_daemon_process, wait_until

SLOTS = {
    "RESTRICTED": {"START": 'TARGET.Owner == "alice"'},
    "FULL": build_busy_attributes(),
    "ÖPEN": {},
}


@pytest.fixture(scope="module")
def grid():
    with run_grid_without_matchmaking() as grid:
        slot_attributes = [
            {"GLIDEIN_ResourceName": f'"{name.title()}"', **SLOTS[name]} for name in SLOTS for _ in range(2)
        ]
        replace_advertised_slots(
            [
                build_static_slot(index, **slot)
                for index, slot in enumerate([*slot_attributes, build_busy_attributes()])
            ]
        )
        yield grid


@pytest.fixture
def used_queues(monkeypatch):
    """Run each task synchronously, and record the queue that it was sent to."""
    queue_names = []

    def patch_to_run_synchronously(task):
        def apply_async(arguments, queue, expires):
            queue_names.append(queue)
            task(*arguments)

        monkeypatch.setattr(task, "apply_async", apply_async)

    patch_to_run_synchronously(tasks.fetch_idle_jobs)
    patch_to_run_synchronously(tasks.analyze_idle_jobs)
    return queue_names


@pytest.fixture
def sites(grid, db, settings, used_queues):
    settings.GRIDEX_STATE_DIR = grid.directory
    Pool.objects.create(name="campus", collector=grid.collector_address)
    names = [*SLOTS, "EMPTY", "campus"]
    sites = {name: Site.objects.create(name=name, resource=f"pool {name}", simul=2) for name in names}

    def all_have_idle_jobs():
        reconcile_access_point(get_default_access_point())
        return tasks.refresh.get_pool_sites_with_idle_jobs().count() == len(sites)

    wait_until(all_have_idle_jobs)
    tasks.dispatch_match_analysis()
    return sites


def test_each_site_with_idle_jobs_gets_result_from_its_slots(sites, used_queues):
    results = load_current_match_results(periods.get_current_timestamp())
    assert {name: results[site.pk].status for name, site in sites.items()} == {
        "RESTRICTED": MatchStatus.NO_MATCH,
        "FULL": MatchStatus.FULL,
        "ÖPEN": MatchStatus.FREE,
        "EMPTY": MatchStatus.NO_EPS,
        "campus": MatchStatus.FULL,
    }
    restricted = results[sites["RESTRICTED"].pk]
    assert restricted.evidence == 'TARGET.Owner == "…" in the slot\'s START rules out all of its 2 slots'
    assert used_queues == ["access-point.default", "slow"]
    assert load_current_match_results(periods.get_current_timestamp() + MATCH_RESULT_TTL + 1) == {}

    Site.objects.get(name="ÖPEN").queue_state.delete()
    tasks.refresh.delete_obsolete_match_results()
    assert sites["ÖPEN"].pk not in load_current_match_results(periods.get_current_timestamp())


def test_stored_analysis_shows_user_names_only_to_staff(sites, client, admin_client):
    url = reverse("site", args=[sites["RESTRICTED"].slug])
    public = client.get(url).text
    assert "TARGET.Owner ==" in public
    assert "alice" not in public
    assert "alice" in admin_client.get(url).text
    assert "alice" in "".join(format_stored_analysis(sites["RESTRICTED"].pk))


def test_collector_timeout_leaves_results_unchanged(sites, grid, monkeypatch, caplog):
    MatchResult.objects.update(time=1)
    jobs = tasks.refresh.fetch_oldest_idle_job_ads(get_default_access_point())
    monkeypatch.setattr(match_ads, "QUERY_TIMEOUT_SECONDS", 1)
    collector = find_daemon_process(grid, "collector")
    collector.suspend()
    try:
        tasks.analyze_idle_jobs(jobs, grid.collector_address)
    finally:
        collector.resume()
    assert "did not answer" in caplog.text
    assert list(MatchResult.objects.values_list("time", flat=True)) == [1] * 5
