"""Effects of merging, deletion and pruning on all of a site's history tables."""

import pytest
from django.apps import apps

from exerciser.core import periods
from exerciser.models.capacity import Sample
from exerciser.models.jobs import Job
from exerciser.models.sites import Site
from exerciser.registry.merge import merge_sites
from exerciser.simulation.generator import simulate_sites
from exerciser.tasks.housekeeping import prune_expired_data
from tests.gridex_site.seeding import seed_untrusted_data

pytestmark = pytest.mark.django_db

REPORT_FIELDS = ("submitted", "received", "done", "errors", "run_hours")


def fetch_totals(client, site):
    period_parameters = {
        "since": "60d",
        "until": periods.format_iso_timestamp(periods.get_current_timestamp() + periods.DAY),
    }
    [row] = client.get("/api/v1/report", {**period_parameters, "site": site.slug}).json()["sites"]
    daily = client.get(f"/api/v1/sites/{site.slug}/capacity", period_parameters).json()["daily"]
    return [*(row[name] for name in REPORT_FIELDS), sum(filter(None, daily["cpu_hours_allocated"]))]


def find_referencing_models(site_id):
    site_models = [model for model in apps.get_app_config("exerciser").get_models() if hasattr(model, "site")]
    return [model.__name__ for model in site_models if model.objects.filter(site=site_id).exists()]


def test_merged_site_has_sum_of_totals(client, time_machine):
    source, target = seed_untrusted_data()
    time_machine.move_to(periods.get_current_timestamp(), tick=False)
    expected = [
        source_total + target_total
        for source_total, target_total in zip(
            fetch_totals(client, source), fetch_totals(client, target), strict=True
        )
    ]
    source_id = source.pk
    merge_sites(source, target)
    assert fetch_totals(client, target) == pytest.approx(expected)
    assert expected[0] == 6 and expected[-1] > 0
    assert find_referencing_models(source_id) == []


def test_deleting_site_deletes_only_its_history(admin_client):
    deleted_site, remaining_site = seed_untrusted_data()
    expected = fetch_totals(admin_client, remaining_site)[:5]
    assert len(find_referencing_models(deleted_site.pk)) > 5
    admin_client.post(f"/admin/exerciser/site/{deleted_site.pk}/delete/", {"post": "yes"})
    assert not Site.objects.filter(pk=deleted_site.pk).exists()
    assert find_referencing_models(deleted_site.pk) == []
    assert fetch_totals(admin_client, remaining_site)[:5] == expected


def test_pruning_deletes_expired_rows_and_preserves_totals(client, time_machine):
    sites = [*seed_untrusted_data(), *simulate_sites(site_count=1, day_count=2)]
    time_machine.move_to(periods.get_current_timestamp() + 20 * periods.DAY, tick=False)
    expected = [fetch_totals(client, site) for site in sites]
    live_samples, ended_jobs = Sample.objects.filter(ingest=None), Job.objects.exclude(ended=None)
    assert live_samples.exists() and ended_jobs.exists()
    prune_expired_data()
    assert not live_samples.exists() and not ended_jobs.exists()
    assert [fetch_totals(client, site) for site in sites] == [pytest.approx(row) for row in expected]
