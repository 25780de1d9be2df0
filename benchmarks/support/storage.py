"""Estimate a year's disk usage at scale 1 from the measured row size of each table."""

import uuid
from datetime import UTC

from django.conf import settings
from django.db import transaction

from exerciser.core.db import execute_sql, fetch_rows
from exerciser.core.periods import DAY, MINUTE, get_current_timestamp
from exerciser.formats.eventlog import parse_event_chunk
from exerciser.jobs import maintenance as jobs
from exerciser.jobs.live.recorder import ProbeResult, record_live_events
from exerciser.models.sites import Site
from exerciser.sites.installation import format_submit_tag, get_default_access_point, get_installation_id
from tests.exerciser.jobs.logs import format_event

SITE_COUNT, SIMUL = 200, 10
JOB_SECONDS = 10 * MINUTE
_PROBE_OUTPUT_TEMPLATE = """test: {test}
host: node{job}.example.org
os: AlmaLinux 9.4 (Seafoam Ocelot), Linux 5.14.0-427.13.1.el9_4.x86_64 x86_64
cores: 64
memory: 257412 MB
scratch: {job} MB free
result: {job}"""


def estimate_yearly_gb(days: int) -> dict[str, float]:
    """The database must contain only sites with `days` of minute samples. Prunes their job rows."""
    with transaction.atomic():
        jobs.prune_expired_rows(get_current_timestamp() + 365 * DAY)
    execute_sql("VACUUM FULL exerciser_jobrollup")
    site_days = Site.objects.count() * days
    retention_days = settings.GRIDEX_KEEP_DAYS + 1
    [(pruned_fraction,)] = fetch_rows(
        "SELECT sum(length(project_quarters))::float / sum(pg_column_size(day.*)) "
        "FROM exerciser_intradayrollup day"
    )
    rollup_tables = ("intradayrollup", "dailyrollup", "projectdailyusage", "projectspanusage")
    bytes_per_site_day = {
        table: _query_table_bytes(table) / site_days for table in ("sample", *rollup_tables, "jobrollup")
    }
    bytes_per_site = {
        "minute samples": bytes_per_site_day["sample"] * retention_days,
        "roll-ups": bytes_per_site_day["intradayrollup"]
        * (pruned_fraction * retention_days + (1 - pruned_fraction) * 365),
        "daily totals": sum(bytes_per_site_day[table] for table in rollup_tables[1:]) * 365,
        "job counts": bytes_per_site_day["jobrollup"] * 365,
        "test jobs": _measure_bytes_per_job() * SIMUL * DAY / JOB_SECONDS * settings.GRIDEX_KEEP_DAYS,
    }
    return {name: SITE_COUNT * size / 2**30 for name, size in bytes_per_site.items()}


def _query_table_bytes(table: str) -> int:
    return int(fetch_rows("SELECT pg_total_relation_size(%s)", [f"exerciser_{table}"])[0][0])


@transaction.atomic
def _measure_bytes_per_job(count: int = 4000) -> float:
    site, installation = Site.objects.create(name="measured"), get_installation_id()
    cluster_by_test_id = {uuid.uuid4().hex: job for job in range(1, count + 1)}
    log = "".join(
        format_event("submit", job, job, f"\n    {format_submit_tag(installation, site.pk, test)}")
        + format_event("grid", job + 5, job)
        + format_event("start", job + 60, job)
        + format_event("exit", job + JOB_SECONDS, job)
        for test, job in cluster_by_test_id.items()
    )

    def verify_output(test: str) -> ProbeResult:
        return ProbeResult(
            "",
            _PROBE_OUTPUT_TEMPLATE.format(test=test, job=cluster_by_test_id[test]),
            f"node{cluster_by_test_id[test]}.example.org",
        )

    record_live_events(get_default_access_point().pk, parse_event_chunk(log.encode(), UTC), verify_output)
    size = _query_table_bytes("job") / count
    transaction.set_rollback(True)
    return size
