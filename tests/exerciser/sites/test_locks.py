"""Merge, deletion and undo during an ingest of each format."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.exceptions import ValidationError
from django.db import OperationalError, connection, transaction
from django.test import RequestFactory

from exerciser.core.db import execute_sql, fetch_rows, get_server_error
from exerciser.core.errors import GridexError
from exerciser.health.assessment import assess_site_health
from exerciser.models.ingests import Ingest
from exerciser.models.sites import Site
from exerciser.registry.aliases import find_site_to_merge
from exerciser.registry.merge import merge_sites
from exerciser.sites.locks import begin_sample_transaction, begin_test_job_transaction, lock_sites_for_update
from exerciser.sites.resolver import SiteResolver
from gridex_site.error_views import handle_server_error
from tests.exerciser.capacity.support import build_glidein_ads, create_pool, record_snapshot_ads
from tests.exerciser.ingest.samples import EVENT_LOG, START_TIMESTAMP, run_management_command
from tests.exerciser.ingest.test_interruption import FILES
from tests.services import wait_until


def run_and_disconnect(function, *arguments):
    try:
        return function(*arguments)
    finally:
        connection.close()


@transaction.atomic
def delete_site(site):
    lock_sites_for_update([site.pk])
    site.delete()


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_site_changes_wait_for_ingest_without_blocking_live_writers(tmp_path, content):
    target = Site.objects.create(name="target", resource="ce.example.org")
    source, deleted_site = (Site.objects.create(name=name) for name in ("source", "deleted"))
    (tmp_path / "file").write_text(content)
    (tmp_path / "earlier").write_text(EVENT_LOG.replace("(001.", "(002."))
    run_management_command("ingest", tmp_path / "earlier", "--site", "discovered")
    pool, futures = create_pool(), []
    operations = [
        (run_management_command, "ingest", tmp_path / "file", "--site", "source", "--at", "2006-01-02"),
        (merge_sites, source, target),
        (delete_site, deleted_site),
        (run_management_command, "ingests", "undo", Ingest.objects.get().pk),
    ]
    with ThreadPoolExecutor(len(operations)) as executor, transaction.atomic():
        # The ingest blocks on its last statement until this transaction ends.
        execute_sql("LOCK TABLE exerciser_ingestsite IN SHARE MODE")
        for operation in operations:
            futures.append(executor.submit(run_and_disconnect, *operation))
            wait_until(lambda: len(fetch_rows("SELECT FROM pg_locks WHERE NOT granted")) == len(futures))
        execute_sql("SET LOCAL lock_timeout = '1s'")
        record_snapshot_ads(pool, START_TIMESTAMP, build_glidein_ads("ep", cpus=8, site="source"))
        with begin_test_job_transaction():
            assert len(fetch_rows("SELECT FROM exerciser_site WHERE NOT from_trace FOR KEY SHARE")) == 4
        assess_site_health()
        with pytest.raises(ValidationError, match="not possible during an ingest"):
            find_site_to_merge(target, "deleted", SiteResolver())
    results = [future.result() for future in futures]
    assert results[0].exit_status == 0
    assert not Site.objects.filter(name__in=["source", "deleted", "discovered"]).exists()
    assert target.capacity_series.exists()


@pytest.mark.django_db(transaction=True)
def test_sample_does_not_wait_for_site_that_ingest_is_adding():
    @begin_sample_transaction()
    def create_site():
        SiteResolver().get_or_create_site_id("new")

    with ThreadPoolExecutor(1) as executor, transaction.atomic():
        Site.objects.create(name="new")
        with pytest.raises(GridexError, match="a running ingest is adding"):
            executor.submit(run_and_disconnect, create_site).result(timeout=60)


def test_merge_of_concurrently_deleted_site_is_rejected(db):
    source, target = (Site.objects.create(name=name) for name in ("source", "target"))
    Site.objects.filter(pk=source.pk).delete()
    with pytest.raises(GridexError, match="source was merged or deleted by another process"):
        merge_sites(source, target)


def test_resolver_follows_merge_between_files(db):
    source, target = (Site.objects.create(name=name) for name in ("source", "target"))
    resolver = SiteResolver()
    merge_sites(source, target)
    resolver.reload_if_stale()
    assert resolver.find_site_id("source") == target.pk


@pytest.mark.parametrize("condition", ["deadlock_detected", "disk_full"])
def test_server_error_is_not_reported_as_connection_failure(db, condition):
    try:
        execute_sql(f"DO $$ BEGIN RAISE {condition}; END $$")
    except OperationalError as error:
        message, response = get_server_error(error), handle_server_error(RequestFactory().get("/"))
    assert message == condition
    assert "aborted this request" in response.text
