"""Worst-case data: long, distinct error messages, many projects, and a site with very many jobs."""

import random
import string
import time
from datetime import timedelta
from pathlib import Path

from django.utils import timezone

from exerciser.core import db
from exerciser.core.periods import DAY, HOUR, get_current_timestamp
from exerciser.models.access_points import SiteQueue
from exerciser.models.alerts import Alert, AlertTarget
from exerciser.models.health import Downtime
from exerciser.models.sites import Category, Site
from exerciser.sites.installation import get_default_access_point


def configure_tested_sites(sites: list[Site]) -> None:
    """Give each site `simul` 10, a category, a future downtime, an alert, and two hours of test jobs."""
    categories = [Category.objects.get_or_create(name=f"Region {index}")[0] for index in range(12)]
    for index, site in enumerate(sites):
        site.resource, site.simul, site.category = f"{site.slug}.invalid", 10, categories[index % 12]
    Site.objects.bulk_update(sites, ["resource", "simul", "category"], batch_size=500)
    access_point = get_default_access_point()
    SiteQueue.objects.bulk_create(
        SiteQueue(site=site, access_point=access_point, running_count=10) for site in sites
    )
    start = timezone.now() + timedelta(days=1)
    Downtime.objects.bulk_create(Downtime(site=site, start=start, end=start + timedelta(1)) for site in sites)
    target = AlertTarget.objects.get_or_create(name="Operators", address="json://127.0.0.1:9")[0]
    Alert.objects.bulk_create(
        Alert(target=target, title=site.name, created=get_current_timestamp(), sent=get_current_timestamp())
        for site in sites
    )
    add_jobs(sites, 120, 2 * HOUR)


def add_jobs(sites: list[Site], count: int, span_seconds: int = 13 * DAY) -> None:
    """Insert `count` Job rows per site, for the job pages and health evaluation. One in twenty failed."""
    db.execute_sql(
        """WITH added AS (
               INSERT INTO exerciser_job (site_id, test_id, cluster, proc, submitted, received, started,
                                          ended, outcome, message, worker, output, events)
               SELECT site, concat_ws('-', site, %(count)s, n), n, 0, at, at + n %% 90, at + n %% 90,
                      at + 690, CASE WHEN n %% 20 = 0 THEN 'failed' ELSE 'done' END,
                      CASE WHEN n %% 20 = 0 THEN 'Job exited with code 1' ELSE '' END,
                      'wn' || n %% 997, '', '[]'
               FROM generate_series(%(count)s, 1, -1) AS n, unnest(%(sites)s::bigint[]) AS site,
                    LATERAL (SELECT %(now)s - 690 - n::bigint * %(span)s / %(count)s) AS job (at)
               RETURNING *)
           INSERT INTO exerciser_failurerecord (site_id, job_id, source, time, kind, message, raw_message)
           SELECT site_id, id, 0, ended, 'exit', message, message FROM added WHERE outcome = 'failed'""",
        {
            "sites": [site.pk for site in sites],
            "count": count,
            "span": span_seconds,
            "now": get_current_timestamp(),
        },
    )


def write_error_log(path: Path, sites: list[Site], count: int) -> Path:
    """Write `count` distinct holds of up to 2,000 characters in the last day, half at the first site."""
    rng = random.Random(count)
    with path.open("w") as log:
        for index in range(count):
            site = rng.choice([sites[0], rng.choice(sites)])
            words = ("".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(rng.randint(5, 250)))
            log.write(_format_held_job_events(count + index, site, " ".join(words)))
    return path


def write_small_logs(directory: Path, sites: list[Site], count: int) -> Path:
    directory.mkdir()
    for index in range(count):
        log = _format_held_job_events(10**6 + count + index, sites[index % len(sites)], "The disk is full")
        (directory / f"{index}.log").write_text(log)
    return directory


def _format_held_job_events(cluster: int, site: Site, reason: str) -> str:
    timestamp = time.strftime(
        "%Y-%m-%d %H:%M:%SZ", time.gmtime(get_current_timestamp() - HOUR - cluster % (20 * HOUR))
    )
    header = f"({cluster}.000.000) {timestamp}"
    return (
        f"000 {header} Job submitted from host: <192.0.2.1:9618>\n...\n"
        f"027 {header} Job submitted to grid resource\n    GridResource: {site.name}\n    GridJobId: 1\n...\n"
        f"012 {header} Job was held.\n\t{reason}\n\tCode 13 Subcode 2\n...\n"
    )


def write_project_dump(path: Path, count: int) -> Path:
    """Write a pool dump of `count` projects with one slot each."""
    slot = (
        'MyType = "Machine"\nState = "Claimed"\nActivity = "Busy"\nCpus = 1\nMemory = 2048\nDisk = 4000000\n'
    )
    path.write_text(
        "".join(
            f'{slot}Name = "slot1@wn{index}"\nProjectName = "project-{index}"\n\n' for index in range(count)
        )
    )
    return path
