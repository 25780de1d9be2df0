"""Time the site list, report, incidents and a site page, for 200 simulated sites with a year of history.

`gridex web` serves compressed pages over a persistent connection, with no response cache. The site page
loads in a new Chromium context each time, so nothing is cached, including plotly.js. At scale 10, the
1,800 additional sites have a week of history.
"""

import json
import re
import statistics
from collections.abc import Iterator
from compression import zstd
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urljoin

from django.conf import settings
from playwright.sync_api import Browser, sync_playwright
from whitenoise.compress import Compressor

from benchmarks.harness import BenchmarkResult, measure_median_seconds
from benchmarks.support.history import add_simulated_sites
from benchmarks.support.web import BROWSER_HEADERS, MAX_HEALTHZ_RATIO, HttpClient, run_web_server
from dashboard.charts.plotly_js import get_full_bundle_path
from dashboard.tables.listing import PAGE_SIZE
from exerciser import heartbeats
from exerciser.core.periods import DAY, NAMED_RANGES, format_iso_timestamp, get_current_timestamp
from exerciser.health.states import DiagnosisCause, HealthState
from exerciser.models.health import SiteHealth
from exerciser.models.sites import Site
from tests.browser import LAYOUT_SHIFT_OBSERVER_SCRIPT, launch_chromium

SITE_COUNT = 200
COLD_LOAD_COUNT = 5
FULL_BUNDLE_NAME = "plotly-full.js"
_PLOTLY_BASELINE_SCRIPT = """async (src) => {
    const start = performance.now();
    const script = Object.assign(document.createElement("script"), { src });
    await new Promise((onload) => document.head.append(Object.assign(script, { onload })));
    await Plotly.newPlot(document.body.appendChild(document.createElement("div")), [{ y: [1, 2] }]);
    return (performance.now() - start) / 1000;
}"""
_PAGE_TIMINGS_SCRIPT = """() => ({
    tables: performance.getEntriesByName("first-contentful-paint")[0].startTime / 1000,
    charts: performance.getEntriesByName("chart drawn").map((entry) => entry.startTime / 1000),
    shift: window.shift,
})"""


def run_benchmark(scale: int, scratch_directory: Path) -> Iterator[BenchmarkResult]:
    sites = add_simulated_sites(SITE_COUNT, 365)
    if scale > 1:
        sites += add_simulated_sites(SITE_COUNT * (scale - 1), 7)
    _add_site_health(sites)
    now = get_current_timestamp()
    since, until = map(format_iso_timestamp, (now - 300 * DAY - 4321, now - DAY - 1234))
    pages = {
        "Site list": "/sites/",
        **{f"Report page, {name}": f"/report/?range={name}" for name in NAMED_RANGES},
        **{f"Incidents page, {name}": f"/incidents/?range={name}" for name in ("week", "year")},
        "Report page, custom range of 299 days": f"/report/?{urlencode({'since': since, 'until': until})}",
    }
    _publish_full_bundle()
    with run_web_server(scratch_directory) as client:
        for description, url in pages.items():
            heartbeats.record_heartbeat(heartbeats.WORKERS)
            if url.startswith("/incidents/"):
                assert b"No space left on device" in client.get(url), url
            else:
                _verify_page(client, url, len(sites))
            seconds = measure_median_seconds(
                partial(client.get, url, BROWSER_HEADERS), repeats=31 if scale == 1 else 9
            )
            yield BenchmarkResult(
                description,
                seconds,
                "/healthz",
                measure_median_seconds(partial(client.get, "/healthz", BROWSER_HEADERS)),
                min_speedup=1 / MAX_HEALTHZ_RATIO[scale],
                note=f"{len(sites):,} sites",
            )
        yield from _time_site_page_in_chromium(f"http://127.0.0.1:{client.port}{sites[0].get_absolute_url()}")


def _publish_full_bundle() -> None:
    """Make the web server serve the baseline's plotly.js, compressed like the page's."""
    settings.WHITENOISE_ROOT.mkdir(parents=True, exist_ok=True)
    path = get_full_bundle_path().copy(settings.WHITENOISE_ROOT / FULL_BUNDLE_NAME)
    Compressor(quiet=True).compress(str(path))


def _add_site_health(sites: list[Site]) -> None:
    """Mark every site as tested, and give one in five a diagnosis. No worker runs."""
    for site in sites:
        site.resource, site.simul = f"pool {site.name}", 10
    Site.objects.bulk_update(sites, ["resource", "simul"], batch_size=200)
    good = {
        "state": HealthState.GOOD,
        "cause": DiagnosisCause.NONE,
        "evidence": "58 recent test jobs succeeded",
    }
    failing = {
        "state": HealthState.FAILING,
        "cause": DiagnosisCause.UNREACHABLE,
        "evidence": "HTCondor has been unable to contact it for 3 hours",
        "remedy": "check the host name and port, and that the site's service is running",
    }
    SiteHealth.objects.bulk_create(
        SiteHealth(site=site, since=get_current_timestamp(), **(good if index % 5 else failing))
        for index, site in enumerate(sites, 1)
    )


def _verify_page(client: HttpClient, url: str, site_count: int) -> None:
    """Assert a full page of rows, and a done count between the API's counts before and after the request."""

    def fetch_done_count() -> int:
        report = json.loads(client.get(f"/api/v1/report?{url.partition('?')[2]}"))
        return sum(row["done"] for row in report["sites"])

    before, html, after = (
        fetch_done_count(),
        zstd.decompress(client.get(url, BROWSER_HEADERS)).decode(),
        fetch_done_count(),
    )
    total = re.search(
        r"(?:Done in 24 hours</dt><dd>|Total[^<]*</th>(?:<td>[\d,]+</td>){3}<td>)([\d,]+)", html
    )
    assert total and 0 < min(before, after) <= int(total[1].replace(",", "")) <= max(before, after), (
        url,
        before,
        total and total[1],
        after,
    )
    assert html.count('<th scope="row"><a href="/sites/') == min(site_count, PAGE_SIZE), url


def _time_site_page_in_chromium(url: str) -> Iterator[BenchmarkResult]:
    heartbeats.record_heartbeat(heartbeats.WORKERS)
    with sync_playwright() as playwright:
        browser = launch_chromium(playwright)
        measurements = [
            (_time_cold_load(browser, url), _time_plotly_baseline(browser, url))
            for _ in range(COLD_LOAD_COUNT)
        ]
    loads, baseline_seconds = zip(*measurements, strict=True)
    shift = max(load["shift"] for load in loads)
    tables = statistics.median(load["tables"] for load in loads)
    first, last = (statistics.median(load["charts"][index] for load in loads) for index in (0, -1))
    yield BenchmarkResult("Site page in Chromium, cold: tables", tables, note=f"layout shift {shift:.4f}")
    baseline = "full plotly.js loading and drawing two points", statistics.median(baseline_seconds)
    yield BenchmarkResult("Site page in Chromium, cold: first chart", first, *baseline, min_speedup=2)
    yield BenchmarkResult(
        f"Site page in Chromium, cold: all {len(loads[0]['charts'])} charts", last, *baseline, min_speedup=1
    )


def _time_plotly_baseline(browser: Browser, url: str) -> float:
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(urljoin(url, "/healthz"))
        return float(page.evaluate(_PLOTLY_BASELINE_SCRIPT, f"/{FULL_BUNDLE_NAME}"))


def _time_cold_load(browser: Browser, url: str) -> dict[str, Any]:
    with browser.new_context(viewport={"width": 1360, "height": 900}) as context:
        page = context.new_page()
        page.add_init_script(LAYOUT_SHIFT_OBSERVER_SCRIPT)
        page.goto(url)
        page.wait_for_function(
            """() => performance.getEntriesByName("chart drawn").length
                === document.querySelectorAll("#charts .plot").length"""
        )
        return dict(page.evaluate(_PAGE_TIMINGS_SCRIPT))
