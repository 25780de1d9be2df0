"""Prometheus metrics, read from the database so that all web processes report the same values."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from django.db.models import Min
from django.http import HttpRequest, HttpResponse
from prometheus_client import CONTENT_TYPE_LATEST

from dashboard.tables.sites import get_site_list_queryset
from dashboard.views.common import read_only_view
from exerciser import heartbeats
from exerciser.capacity.queries.latest import load_latest_samples
from exerciser.core import periods
from exerciser.core.metric_definitions import CONSUMPTION_METRICS
from exerciser.health.current import load_current_health
from exerciser.health.states import HealthState
from exerciser.health.system_errors import find_system_errors
from exerciser.models.access_points import SiteQueue
from exerciser.models.alerts import Alert
from exerciser.models.sites import Site
from exerciser.reports.availability import load_uptime_by_site
from exerciser.reports.status_summary import build_status_summary

_QUEUE_STATES = ("idle", "running", "held", "removing")
_REPORT_COLUMNS = ("submitted", "received", "done", "errors", "run_hours")
_UPTIME_DESCRIPTIONS = {
    "availability": "Up time over known time",
    "reliability": "Up time over known time outside scheduled downtime",
    "known_fraction": "The fraction of time with a known state",
}
_RESOURCE_UNITS = {
    "cpus": "CPUs",
    "memory": "GB of memory",
    "disk": "GB of disk",
    "gpus": "GPUs",
    "bcus": "BCUs",
}

GaugeSample = tuple[Sequence[str], float | None]


@read_only_view
def export_prometheus_metrics(request: HttpRequest) -> HttpResponse:
    sites = list(get_site_list_queryset().filter(archived=False))
    slugs = {site.pk: site.slug for site in sites}
    gauges = [
        *_collect_health_metrics(sites),
        *_collect_availability_metrics(slugs),
        *_collect_job_metrics(slugs),
        *_collect_capacity_metrics(slugs),
        *_collect_system_metrics(),
    ]
    return HttpResponse("".join(gauges), content_type=CONTENT_TYPE_LATEST)


def _build_gauge(name: str, description: str, labels: Sequence[str], samples: Iterable[GaugeSample]) -> str:
    """Format the gauge `gridex_<name>`. Samples whose value is None are omitted, not reported as zero.

    prometheus_client's encoder would validate and sort the label names again for every sample.
    """
    label_names = tuple(labels)
    lines = [
        f"gridex_{name}{_format_labels(label_names, *label_values)} {float(value)}\n"
        for label_values, value in samples
        if value is not None
    ]
    return f"# HELP gridex_{name} {description}\n# TYPE gridex_{name} gauge\n{''.join(lines)}"


@lru_cache(maxsize=65536)
def _format_labels(names: tuple[str, ...], *values: str) -> str:
    pairs = (
        f'{name}="{_escape_label_value(value)}"' for name, value in sorted(zip(names, values, strict=True))
    )
    return f"{{{','.join(pairs)}}}" if names else ""


def _escape_label_value(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")


def _collect_health_metrics(sites: list[Site]) -> Iterator[str]:
    health = load_current_health(sites)
    names = (
        ([site.slug, site.name, site.category_name, site.institution_name, str(site.simulated).lower()], 1)
        for site in sites
    )
    labels = ["site", "name", "category", "institution", "simulated"]
    yield _build_gauge("site_info", "A site's name, category and institution.", labels, names)
    yield _build_gauge(
        "site_simul", "Test jobs to keep there.", ["site"], (([site.slug], site.simul) for site in sites)
    )
    all_states, current_states = list(HealthState), ((site.slug, health[site.pk].state) for site in sites)
    states = (([slug, state], current == state) for slug, current in current_states for state in all_states)
    yield _build_gauge(
        "site_health", "1 for the state that the site is in, else 0.", ["site", "state"], states
    )


def _collect_availability_metrics(slugs: dict[int, str]) -> Iterator[str]:
    uptime_by_site = load_uptime_by_site(periods.get_trailing_period(periods.DAY))
    for name, description in _UPTIME_DESCRIPTIONS.items():
        ratios = (
            ([slugs[pk]], getattr(uptime, name)) for pk, uptime in uptime_by_site.items() if pk in slugs
        )
        yield _build_gauge(f"site_{name}_24h", f"{description} in the last 24 hours.", ["site"], ratios)


def _collect_job_metrics(slugs: dict[int, str]) -> Iterator[str]:
    count_fields = [f"{state}_count" for state in _QUEUE_STATES]
    queues = SiteQueue.objects.filter(site__archived=False).values_list("site__slug", *count_fields)
    queued = (
        ([slug, state], job_count)
        for slug, *row in queues
        for state, job_count in zip(_QUEUE_STATES, row, strict=True)
    )
    yield _build_gauge("site_queued_jobs", "Test jobs in the queue.", ["site", "status"], queued)
    rows = [
        row for row in build_status_summary(periods.get_trailing_period(periods.DAY)) if row.site_id in slugs
    ]
    for column in _REPORT_COLUMNS:
        counts = (([row.slug], getattr(row, column)) for row in rows)
        yield _build_gauge(
            f"site_{column}_24h", f"The report's {column} for the last 24 hours.", ["site"], counts
        )


def _collect_capacity_metrics(slugs: dict[int, str]) -> Iterator[str]:
    now = periods.get_current_timestamp()
    latest_samples = {
        slugs[site_id]: sample for site_id, sample in load_latest_samples(list(slugs), now + 1).items()
    }
    current_metrics = {slug: sample.metrics for slug, sample in latest_samples.items() if not sample.is_stale}
    descriptions = {"eps": "Running EPs."}
    for resource, unit in _RESOURCE_UNITS.items():
        descriptions[f"{resource}_allocated"] = f"{unit} allocated to EPs."
        descriptions[f"{resource}_contributed"] = f"{unit} used by jobs."
        if f"{resource}_consumed" in CONSUMPTION_METRICS:
            descriptions[f"{resource}_consumed"] = f"{unit} that jobs were measured to use."
            descriptions[f"{resource}_measured"] = f"{unit} contributed by the slots that report their usage."
    for key, description in descriptions.items():
        yield _build_gauge(
            f"site_{key}",
            description,
            ["site"],
            (([slug], metrics[key]) for slug, metrics in current_metrics.items()),
        )
    failures = (([slug, pool], 1) for slug, sample in latest_samples.items() for pool in sample.failing_pools)
    yield _build_gauge(
        "site_pool_failing", "1 while a pool that listed the site is failing.", ["site", "pool"], failures
    )
    ages = (([slug], now - sample.time) for slug, sample in latest_samples.items())
    yield _build_gauge("site_sample_age_seconds", "Time since the site's last sample.", ["site"], ages)


def _collect_system_metrics() -> Iterator[str]:
    snapshot = heartbeats.HeartbeatSnapshot(periods.get_current_timestamp())
    yield _build_gauge(
        "lag_seconds",
        "Time since a part of gridex last worked.",
        ["part"],
        (([component], lag) for component, lag in snapshot.get_lag_seconds().items()),
    )
    yield _build_gauge(
        "own_faults",
        "Faults of gridex's own that pages now show.",
        [],
        [([], len(find_system_errors(snapshot)))],
    )
    oldest_created_at = (
        Alert.objects.filter(sent=None).aggregate(oldest=Min("created"))["oldest"] or snapshot.now
    )
    yield _build_gauge(
        "alert_lag_seconds",
        "Age of the oldest alert not yet delivered.",
        [],
        [([], snapshot.now - oldest_created_at)],
    )
