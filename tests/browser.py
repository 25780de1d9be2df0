"""Fixtures for a real Chromium that can reach only the live test server."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

TIMEOUT_MS = 60_000
CHROMIUM_ISOLATION_ARGUMENTS = [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]
LAYOUT_SHIFT_OBSERVER_SCRIPT = """
    window.shift = 0;
    new PerformanceObserver((list) => list.getEntries().forEach((entry) => (window.shift += entry.value)))
      .observe({ type: "layout-shift", buffered: true })"""


def launch_chromium(playwright):
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH; scripts/test installs it"
    return playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_ISOLATION_ARGUMENTS)


def open_charts(page, url):
    page.goto(url)
    expect(page.locator("#charts .plot:not(:has(.nsewdrag))")).to_have_count(0)


def get_plot_box(page, slug):
    area = page.locator(f"#chart-{slug} .nsewdrag").first
    area.scroll_into_view_if_needed()
    return area.bounding_box()


@pytest.fixture(scope="module")
def browser():
    # Playwright runs an event loop in this thread, which Django detects as an async context.
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        expect.set_options(timeout=TIMEOUT_MS)
        yield launch_chromium(playwright)


@pytest.fixture
def browser_errors():
    """Errors reported by the browser. A test that expects an error must remove it from this list."""
    return []


@pytest.fixture
def page(browser, live_server, browser_errors):
    """A page that fails the test on a console error, a CSP violation or a request to another host."""

    def record_external_request(request):
        if not request.url.startswith((f"{live_server.url}/", "data:")):
            browser_errors.append(f"requested {request.url}")

    context = browser.new_context(base_url=live_server.url, viewport={"width": 1280, "height": 900})
    context.set_default_timeout(TIMEOUT_MS)
    context.on(
        "console",
        lambda message: (
            message.type == "error" and browser_errors.append(f"{message.text} {message.location}")
        ),
    )
    context.on("weberror", lambda error: browser_errors.append(str(error.error)))
    context.on("request", record_external_request)
    yield context.new_page()
    context.close()
    assert browser_errors == []
