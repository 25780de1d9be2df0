"""Time every page, API call, CSV download, admin list, command and periodic task, with 5 sites and many.

The sites have a week of simulated history and two hours of individual test jobs. Per site, there are ten
distinct, long error messages, half of them assigned to the first site. That "worst site" also gets one
project and 500 jobs per site: 2,000 projects and a million jobs at scale 10.
Pages are fetched from the real web server with compression, and commands are timed as whole processes.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from django.contrib import admin
from django.contrib.auth.models import User
from django.test import Client as DjangoClient

from benchmarks.harness import GRIDEX_EXECUTABLE, BenchmarkResult, measure_median_seconds, run_process
from benchmarks.support import worst_case
from benchmarks.support.history import add_simulated_sites
from benchmarks.support.web import BROWSER_HEADERS, HttpClient, run_web_server
from exerciser import heartbeats
from exerciser.core import db
from exerciser.models.jobs import Job
from exerciser.models.sites import Site
from exerciser.tasks import health, housekeeping, matching

BASELINE_SITE_COUNT = 5
PAGES = [
    "/sites/", "/report/", "/report/?range=year", "/report.csv", "/availability/", "/availability.csv",
    "/where/?cpus=4", "/pools/", "/metrics", "/api/v1/sites", "/api/v1/report", "/api/v1/where?cpus=4",
]  # fmt: skip
SITE_PAGES = [
    "/sites/{}/", "/sites/{}/jobs/", "/sites/{}/jobs/?outcome=failed", "/sites/{}/charts/cpus.csv",
    "/sites/{}/projects.csv", "/api/v1/sites/{}/capacity",
]  # fmt: skip
COMMANDS = {
    ("--help",): 1, ("sites", "list"): 1, ("report",): 1,
    ("sites", "export"): None, ("pools", "list"): None, ("ingests",): None,
}  # fmt: skip
TASKS = {
    "assess health": health.run_health_assessment,
    "send alerts": health.send_alerts,
    "plan match analysis": matching.dispatch_match_analysis,
    "housekeeping": housekeeping.prune_expired_data,
}

Timings = Iterator[tuple[str, float, float | None]]
"""(description, measured seconds, maximum seconds at scale 1) for each operation."""


def run_benchmark(scale: int, scratch_directory: Path) -> Iterator[BenchmarkResult]:
    admin.autodiscover()
    with run_web_server(scratch_directory) as client:
        baseline_seconds = {
            description: seconds
            for description, seconds, _ in _add_sites_and_measure(
                BASELINE_SITE_COUNT, client, scratch_directory
            )
        }
        for description, seconds, max_seconds in _add_sites_and_measure(
            200 * scale, client, scratch_directory
        ):
            limit = max_seconds and max_seconds * (12 if scale > 1 else 1)
            yield BenchmarkResult(
                description,
                seconds,
                max_seconds=limit,
                note=f"{baseline_seconds[description] * 1000:,.0f} ms with {BASELINE_SITE_COUNT} sites",
            )


def _add_sites_and_measure(site_count: int, client: HttpClient, scratch_directory: Path) -> Timings:
    added = add_simulated_sites(site_count - Site.objects.count(), 7)
    worst_case.configure_tested_sites(added)
    sites = list(Site.objects.order_by("pk"))
    worst_case.add_jobs(sites[:1], 500 * site_count)
    errors = worst_case.write_error_log(
        scratch_directory / f"errors-{site_count}.log", sites, 10 * site_count
    )
    yield "`gridex ingest`, 10 distinct errors a site", _time_command("ingest", errors), None
    projects = worst_case.write_project_dump(scratch_directory / f"projects-{site_count}.ads", site_count)
    yield (
        "`gridex ingest`, a project a site",
        _time_command("ingest", projects, "--site", sites[0].slug, "--at=1h"),
        None,
    )
    logs = worst_case.write_small_logs(scratch_directory / f"logs-{site_count}", sites, 5 * site_count)
    yield "`gridex ingest`, 5 small logs a site", _time_command("ingest", logs), None
    db.execute_sql("VACUUM ANALYZE")
    yield from _time_tasks()
    yield from _time_pages(client, sites)
    yield from _time_admin_lists(client)
    yield from _time_commands(sites, scratch_directory)


def _time_tasks() -> Timings:
    heartbeats.record_heartbeat(heartbeats.get_loop_heartbeat_name("default"))
    for name, task in TASKS.items():
        yield f"Task: {name}", measure_median_seconds(task, 3), None


def _time_pages(client: HttpClient, sites: list[Site]) -> Timings:
    def build_request(path: str) -> Callable[[], bytes]:
        return partial(client.get, path, BROWSER_HEADERS)

    for path in PAGES:
        yield f"`{path}`", measure_median_seconds(build_request(path), 5), None
    for label, site in (("", sites[3]), (", the worst site", sites[0])):
        for path in SITE_PAGES:
            yield (
                f"`{path.format('S')}`{label}",
                measure_median_seconds(build_request(path.format(site.slug)), 5),
                None,
            )
    job = Job.objects.filter(site=sites[0]).latest("submitted")
    yield (
        "`/sites/S/jobs/N/`",
        measure_median_seconds(build_request(f"/sites/{sites[0].slug}/jobs/{job.pk}/"), 5),
        None,
    )


def _time_admin_lists(client: HttpClient) -> Timings:
    login_client = DjangoClient()
    login_client.force_login(
        User.objects.get_or_create(username="admin", is_staff=True, is_superuser=True)[0]
    )
    headers = {"Cookie": f"sessionid={login_client.cookies['sessionid'].value}", **BROWSER_HEADERS}
    for path in sorted(
        f"/admin/{model._meta.label_lower.replace('.', '/')}/" for model in admin.site._registry
    ):
        yield f"`{path}`", measure_median_seconds(partial(client.get, path, headers), 5), 0.2


def _time_commands(sites: list[Site], scratch_directory: Path) -> Timings:
    for command, max_seconds in COMMANDS.items():
        yield f"`gridex {' '.join(command)}`", min(_time_command(*command) for _ in range(3)), max_seconds
    yield "`gridex diagnose S`", _time_command("diagnose", sites[0].slug), None
    grid = scratch_directory / "grid.txt"
    grid.write_text("".join(f"new{index}.invalid, 0, New\n" for index in range(5 * len(sites))))
    yield (
        "`gridex sites import --dry-run`, 5 lines a site",
        _time_command("sites", "import", grid, "--dry-run"),
        None,
    )


def _time_command(*arguments: str | Path) -> float:
    return run_process([GRIDEX_EXECUTABLE, *arguments]).seconds
