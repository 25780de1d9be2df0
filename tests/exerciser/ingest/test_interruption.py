"""Kill a real `gridex ingest` process just before it commits."""

import os
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import quote, urlencode

import psycopg
import pytest
from django.apps import apps
from django.db import connection, transaction

from exerciser.core.db import execute_sql, fetch_rows
from exerciser.jobs import accounting
from exerciser.jobs.rollups.storage import CounterDeltas, apply_deltas, lock_sites_for_key_share
from exerciser.models.jobs import LIVE_SOURCE
from exerciser.models.sites import Site
from tests.exerciser.capacity.support import build_glidein_ads, create_pool, record_snapshot_ads
from tests.exerciser.ingest.samples import (
    EVENT_LOG,
    START_TIMESTAMP,
    build_gwf_row,
    format_gwf_trace,
    get_capacity_by_site_name,
    get_report_by_site,
    run_management_command,
)
from tests.exerciser.ingest.test_dumps import LONG_DUMP
from tests.exerciser.ingest.test_showq import MAUI_OUTPUT
from tests.services import wait_until

pytestmark = pytest.mark.django_db(transaction=True)
FILES = {
    "trace": format_gwf_trace([build_gwf_row(1), build_gwf_row(2, status=0)]),
    "log": EVENT_LOG,
    "dump": LONG_DUMP,
    "showq": MAUI_OUTPUT,
}
BLOCKED_LOCK_SQL = "SELECT FROM pg_locks WHERE relation = 'exerciser_ingestsite'::regclass AND NOT granted"


@contextmanager
def run_blocked_ingest(*arguments):
    """Start an ingest that blocks on its last statement, and kill it on exit."""
    info = connection.connection.info
    credentials = f"{quote(info.user)}:{quote(info.password or '')}"
    url = f"postgres://{credentials}@/{info.dbname}?{urlencode({'host': info.host, 'port': info.port})}"
    command = [sys.executable, "-m", "gridex_site", "ingest", *arguments]
    with psycopg.connect(url) as blocker:
        blocker.execute("LOCK TABLE exerciser_ingestsite IN SHARE MODE")
        with subprocess.Popen(command, env={**os.environ, "DATABASE_URL": url}) as process:
            try:
                wait_until(lambda: fetch_rows(BLOCKED_LOCK_SQL) or process.poll() is not None)
                assert process.poll() is None
                yield
            finally:
                process.kill()


def count_rows_by_model():
    return {model: model.objects.count() for model in apps.get_app_config("exerciser").get_models()}


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_killed_ingest_rolls_back_without_blocking_live_writes(tmp_path, content):
    site = Site.objects.create(name="shared")
    arguments = [tmp_path / "file", "--site", "shared", "--at", "2006-01-02"]
    arguments[0].write_text(content)
    pool = create_pool()
    with run_blocked_ingest(*arguments):
        with transaction.atomic():
            execute_sql("SET LOCAL lock_timeout = '1s'")
            record_snapshot_ads(pool, START_TIMESTAMP, build_glidein_ads("ep", cpus=8, site="shared"))
            lock_sites_for_key_share([site.pk])
            apply_deltas(
                LIVE_SOURCE, CounterDeltas.from_rows([(site.pk, START_TIMESTAMP, accounting.SUBMITTED, 0)])
            )
        expected_row_counts = count_rows_by_model()
    wait_until(lambda: not fetch_rows(BLOCKED_LOCK_SQL))
    assert count_rows_by_model() == expected_row_counts
    assert get_report_by_site() == {"shared": (1, 0, 0, 0, 0)}
    assert get_capacity_by_site_name("shared")["latest"]["cpus_allocated"] == 8
    assert "nothing new" not in run_management_command("ingest", *arguments).stdout
