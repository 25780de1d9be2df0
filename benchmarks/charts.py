"""Time one site's chart data from `gridex web` over HTTP, with no response cache, against Prometheus.

The site is a large simulated one with minute samples. Prometheus stores only that site's series, already
rolled up, and receives one `query_range` per time axis; gridex also computes the project table and totals.
Requests are interleaved, and medians are compared. Storage is extrapolated from measured row sizes.
"""

import statistics
from collections.abc import Callable, Iterator
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import orjson

from benchmarks.harness import BenchmarkResult, measure_seconds
from benchmarks.support.history import add_simulated_sites
from benchmarks.support.prometheus import PrometheusMetric, parse_range_response, run_prometheus
from benchmarks.support.storage import estimate_yearly_gb
from benchmarks.support.web import BROWSER_HEADERS, HttpClient, run_web_server
from exerciser.core.periods import DAY, MINUTE, get_day_start
from exerciser.models.sites import Site
from exerciser.simulation.generator import simulate_sites

SITE_COUNT = 200
REPEATS = 40
SHORT_HISTORY_DAYS = 8
MAX_YEARLY_GB = 10


def run_benchmark(scale: int, scratch_directory: Path) -> Iterator[BenchmarkResult]:
    [site, *_] = simulate_sites(3, SHORT_HISTORY_DAYS, interval=MINUTE)
    path = f"/api/v1/sites/{site.slug}/capacity?range="
    with run_web_server(scratch_directory) as gridex:
        [short_history_seconds] = _measure_interleaved_medians(partial(gridex.get, f"{path}week"))
        storage = estimate_yearly_gb(SHORT_HISTORY_DAYS)
        for site in Site.objects.all():
            site.delete()
        simulate_sites(3, 365, interval=MINUTE)
        add_simulated_sites(SITE_COUNT - 3, 365)
        if scale > 1:
            add_simulated_sites(SITE_COUNT * (scale - 1), 2)
        yield from _compare_with_prometheus(gridex, f"{path}week", scratch_directory)
        ranges = ("week", "day", "month", "year")
        week, *other_seconds = _measure_interleaved_medians(
            *(partial(gridex.get, path + name) for name in ranges)
        )
    for name, seconds in zip(ranges[1:], other_seconds, strict=True):
        min_speedup = None if name == "day" else 0.5
        yield BenchmarkResult(
            f"Chart data for a site and {name}", seconds, "its week", week, min_speedup=min_speedup
        )
    parts = ", ".join(f"{name} {size:.1f}" for name, size in storage.items())
    total = sum(storage.values())
    yield BenchmarkResult(
        f"Chart data for a week, with a year of {SITE_COUNT} sites stored"
        + f" among {SITE_COUNT * scale:,}" * (scale > 1),
        week,
        "a week of 3 sites stored",
        short_history_seconds,
        note=f"a year at the usual size takes {total:.1f} GB ({parts}), "
        f"{'under' if total < MAX_YEARLY_GB else '**over**'} the {MAX_YEARLY_GB} GB allowed",
    )


def _compare_with_prometheus(
    gridex: HttpClient, path: str, scratch_directory: Path
) -> Iterator[BenchmarkResult]:
    metrics = _build_prometheus_metrics(orjson.loads(gridex.get(path)))
    series_count = sum(len(metric.points) for metric in metrics)
    with run_prometheus(scratch_directory, metrics) as peer:
        for metric in metrics:
            assert parse_range_response(peer.get(metric.path)) == metric.points
        for suffix, headers in (("", {}), (", compressed as for a browser", BROWSER_HEADERS)):
            gridex_seconds, peer_seconds = _measure_interleaved_medians(
                partial(gridex.get, path, headers),
                lambda headers=headers: [peer.get(metric.path, headers) for metric in metrics],
            )
            yield BenchmarkResult(
                f"Chart data for a site and week{suffix}",
                gridex_seconds,
                "Prometheus",
                peer_seconds,
                min_speedup=3 if suffix else 1,
                note=f"{series_count} series, {len(gridex.get(path, headers)) / 1024:,.0f} kB",
            )


def _build_prometheus_metrics(data: dict[str, Any]) -> list[PrometheusMetric]:
    step, daily, jobs = data["step"], dict(data["daily"]), data["jobs"]
    by_project = {project["name"]: project["cpus"] for project in data["by_project"]["series"]}
    assert data["by_project"]["time"] == data["time"]
    return [
        PrometheusMetric("capacity", data["time"][0] // step * step, step, data["series"] | by_project),
        PrometheusMetric("daily", get_day_start(date.fromisoformat(daily.pop("date")[0])), DAY, daily),
        PrometheusMetric(
            "jobs", jobs["time"][0], jobs["step"], {name: jobs[name] for name in ("done", "errors")}
        ),
    ]


def _measure_interleaved_medians(*requests: Callable[[], object]) -> list[float]:
    rounds = [[measure_seconds(request) for request in requests] for _ in range(REPEATS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]
