"""Time `/usage/` against `/healthz`, and a year's hours by project against Prometheus.

Prometheus stores one hourly series per site and project, with each day's hours spread evenly, and sums only
CPU-hours; gridex also sums GPUs, memory and Consumed. At scale 10, the 1,800 additional sites have a week of
history, and Prometheus is not run.
"""

from collections.abc import Iterator
from functools import partial
from math import isclose
from pathlib import Path
from urllib.parse import urlencode

import orjson

from benchmarks.harness import BenchmarkResult, measure_median_seconds
from benchmarks.support.history import add_simulated_sites
from benchmarks.support.prometheus import BLOCK_HOURS, import_samples, run_prometheus
from benchmarks.support.web import BROWSER_HEADERS, MAX_HEALTHZ_RATIO, HttpClient, run_web_server
from dashboard.formatting import build_period_query, format_amount
from exerciser import heartbeats
from exerciser.core.db import fetch_rows
from exerciser.core.periods import DAY, HOUR, NAMED_RANGES, Period, floor_timestamp, get_current_timestamp

SITE_COUNT = 200
DAY_COUNT = 365
REPEATS = 7


def run_benchmark(scale: int, scratch_directory: Path) -> Iterator[BenchmarkResult]:
    add_simulated_sites(SITE_COUNT, DAY_COUNT)
    if scale > 1:
        add_simulated_sites(SITE_COUNT * (scale - 1), 7)
    now = get_current_timestamp()
    custom_query = build_period_query(Period(now - (DAY_COUNT - 2) * DAY - 4321, now - DAY - 1234))
    queries = {name: f"range={name}" for name in NAMED_RANGES} | {"custom range": custom_query}
    with run_web_server(scratch_directory) as gridex:
        totals = orjson.loads(gridex.get(f"/api/v1/usage?{custom_query}"))["totals"]
        assert (
            f">{format_amount(totals['cpu_hours_contributed'])}<"
            in gridex.get(f"/usage/?{custom_query}").decode()
        )
        for name, query in queries.items():
            heartbeats.record_heartbeat(heartbeats.WORKERS)
            yield BenchmarkResult(
                f"Usage page, {name}",
                measure_median_seconds(partial(gridex.get, f"/usage/?{query}", BROWSER_HEADERS), REPEATS),
                "/healthz",
                measure_median_seconds(partial(gridex.get, "/healthz", BROWSER_HEADERS)),
                min_speedup=1 / MAX_HEALTHZ_RATIO[scale],
                note=f"{SITE_COUNT * scale:,} sites",
            )
        if scale == 1:
            midnight = floor_timestamp(now, DAY)
            yield _compare_with_prometheus(
                gridex, Period(midnight - DAY_COUNT * DAY, midnight), scratch_directory
            )


def _compare_with_prometheus(gridex: HttpClient, period: Period, scratch_directory: Path) -> BenchmarkResult:
    block_seconds = BLOCK_HOURS * HOUR
    for since in range(floor_timestamp(period.since, block_seconds), period.until, block_seconds):
        block = Period(max(since, period.since), min(since + block_seconds, period.until))
        import_samples(scratch_directory, _generate_hourly_samples(block))
    expression = f"sum by (project) (sum_over_time(cpu_hours[{period.seconds}s]))"
    peer_path = f"/api/v1/query?{urlencode({'query': expression, 'time': period.until - 1})}"
    path = f"/api/v1/usage?by=project&{build_period_query(period)}"
    with run_prometheus(scratch_directory) as peer:
        results = orjson.loads(peer.get(peer_path))["data"]["result"]
        expected = {result["metric"]["project"]: float(result["value"][1]) for result in results}
        actual = {
            row["project"]: row["cpu_hours_contributed"] for row in orjson.loads(gridex.get(path))["rows"]
        }
        assert actual and actual.keys() == expected.keys()
        assert all(isclose(hours, expected[name]) for name, hours in actual.items())
        return BenchmarkResult(
            f"Hours by project for {DAY_COUNT} days",
            measure_median_seconds(partial(gridex.get, path), REPEATS),
            "Prometheus",
            measure_median_seconds(partial(peer.get, peer_path), REPEATS),
            min_speedup=10,
            note=f"{SITE_COUNT} sites, {len(actual):,} projects",
        )


def _generate_hourly_samples(period: Period) -> Iterator[str]:
    rows = fetch_rows(
        """SELECT series_id, name, day_start, cpu_seconds FROM exerciser_projectdailyusage
           JOIN exerciser_project ON id = project_id
           WHERE day_start > %s AND day_start < %s ORDER BY 1, 2, 3""",
        [period.since - DAY, period.until],
    )
    for series_id, project, day_start, cpu_seconds in rows:
        prefix = f'cpu_hours{{site="{series_id}",project="{project}"}} {cpu_seconds / DAY}'
        for timestamp in range(max(day_start, period.since), min(day_start + DAY, period.until), HOUR):
            yield f"{prefix} {timestamp}\n"
