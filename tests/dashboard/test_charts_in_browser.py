"""Values, zoom, keyboard access and printing of the shared charts."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from exerciser.core.periods import HOUR
from tests.browser import get_plot_box, open_charts
from tests.dashboard.seeding import add_sample, create_site
from tests.firefox import open_firefox_tab

START_TIMESTAMP = 1765324800  # 2025-12-10 00:00 UTC
PAST_URL = "/sites/alpha/?since=2025-12-10&until=2025-12-10T08:00"


@pytest.fixture
def site(transactional_db):
    """2 CPUs are used in the first hour, 4 in the next three, and 2 in the last. The rest is a gap."""
    site = create_site("alpha", acknowledgement="Thanks to Alpha")
    for hour, projects in ((0, ["a"]), (1, ["a", "b"]), (7, ["a"])):
        add_sample(site, START_TIMESTAMP + hour * HOUR, projects)
    return site


def move_pointer(page, slug, hour):
    box = get_plot_box(page, slug)
    page.mouse.move(box["x"] + box["width"] * hour / 8, box["y"] + box["height"] / 2, steps=2)


def drag_across_chart(page, slug, first_hour, last_hour):
    move_pointer(page, slug, first_hour)
    page.mouse.down()
    move_pointer(page, slug, last_hour)
    page.mouse.up()


def test_readout_shows_the_step_under_the_pointer_and_gaps(page, site):
    open_charts(page, PAST_URL)
    readout = page.locator("#chart-cpus-by-project .readout")
    move_pointer(page, "cpus-by-project", 0.95)
    expect(readout).to_have_text("2025-12-10 00:45 to 01:00a: 2 CPUsb: 0 CPUs")
    move_pointer(page, "cpus-by-project", 6.1)
    expect(readout).to_have_text("2025-12-10 06:00 to 06:15Not measured")
    page.mouse.move(0, 0)
    expect(readout).to_be_empty()


def test_zoom_changes_url_totals_and_downloads(page, site):
    open_charts(page, PAST_URL)
    period, contribution = page.locator("#period"), page.locator("#contribution dd").first
    full_period, full_total = period.inner_text(), contribution.inner_text()
    drag_across_chart(page, "cpus", 0.5, 1.5)
    zoomed_period = re.compile(r"00:[23]\d to 2025-12-10 01:[23]\d")
    expect(period).to_have_text(zoomed_period)
    expect(contribution).to_have_text(re.compile(r"^[23]\.\d\d$"))
    expect(page).to_have_url(re.compile(r"since=2025-12-10T00%3A[23]"))
    for link in page.locator("a[href*='.csv']").all():
        assert re.search(r"since=2025-12-10T00%3A[23]", link.get_attribute("href"))
    page.wait_for_function(
        "(start) => document.querySelector('#plot-memory').layout.xaxis.range[0] > start",
        arg=START_TIMESTAMP * 1000,
    )

    page.go_back()
    expect(period).to_have_text(full_period)
    page.go_forward()
    page.reload()
    expect(period).to_have_text(zoomed_period)
    page.get_by_role("button", name="Reset zoom").click()
    expect(contribution).to_have_text(full_total)
    expect(page).to_have_url(PAST_URL)


def test_keyboard_reaches_values_legend_zoom_and_popups(page, site):
    create_site("beta")
    open_charts(page, PAST_URL)
    card = page.locator("#chart-cpus")
    card.get_by_text("About").press("Enter")
    expect(card.locator(".about p")).to_be_visible()
    page.keyboard.press("Escape")
    expect(card.locator(".about p")).to_be_hidden()

    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(card.get_by_role("button", name="Allocated")).to_have_attribute("aria-pressed", "false")
    page.wait_for_function("() => !document.querySelector('#plot-cpus').data.some(({ y }) => y.includes(8))")
    for key in ("Tab", "Tab", "Home", "ArrowRight"):
        page.keyboard.press(key)
    expect(card.locator(".readout")).to_contain_text("00:15 to 00:30Contributed (used by jobs): 2 CPUs")
    page.keyboard.press("+")
    expect(page.locator("#period")).to_contain_text("00:00 to 2025-12-10 04:00")
    page.keyboard.press("-")
    expect(page.locator("#period")).to_contain_text("00:00 to 2025-12-10 08:00")

    page.get_by_text("Custom").press("Enter")
    page.get_by_label("Last day").fill("2025-12-01")
    page.get_by_role("button", name="Show").click()
    expect(page.get_by_label("Last day")).to_have_accessible_description(re.compile("must not be before"))
    assert Axe().run(page).response["violations"] == []
    page.keyboard.press("Escape")
    expect(page.get_by_label("Last day")).to_be_hidden()


def test_print_of_past_period_omits_current_state(page, site):
    open_charts(page, PAST_URL)
    expect(page.get_by_text("This data is stale")).to_be_visible()
    assert page.locator("#chart-stranded-cpus").bounding_box()["height"] < 100
    page.emulate_media(media="print")
    expect(page.get_by_text("This data is stale")).to_be_hidden()
    expect(page.get_by_text("Last sample", exact=True)).to_be_hidden()
    expect(page.get_by_text("Thanks to Alpha")).to_be_visible()
    legend = page.locator("#chart-cpus-by-project .chart-legend")
    expect(legend.get_by_role("button")).to_have_text(["a", "b"])
    assert legend.evaluate("(legend) => legend.scrollHeight <= legend.clientHeight")
    page.goto("/sites/alpha/")
    expect(page.get_by_text("Last sample", exact=True)).to_be_visible()


def test_site_page_draws_and_zooms_in_firefox(live_server, site, tmp_path):
    with open_firefox_tab(tmp_path) as tab:
        tab.open_url(f"{live_server.url}{PAST_URL}")
        tab.wait_for_value("!document.querySelector('#charts .plot:not(:has(.trace path))')")
        tab.wait_for_value("document.querySelector('#chart-cpus').scrollIntoView() ?? true")
        box = tab.wait_for_value("document.querySelector('#chart-cpus .nsewdrag').getBoundingClientRect()")
        start, end = (
            {"type": "pointerMove", "x": int(box["x"] + box["width"] * hour / 8), "y": int(box["y"] + 20)}
            for hour in (0.5, 1.5)
        )
        tab.perform_mouse_actions(start)
        readout = tab.wait_for_value("document.querySelector('#chart-cpus .readout').textContent")
        assert "Contributed (used by jobs): 2 CPUs" in readout
        tab.perform_mouse_actions(
            {"type": "pointerDown", "button": 0}, end, {"type": "pointerUp", "button": 0}
        )
        tab.wait_for_value("document.querySelector('#period').textContent.includes('to 2025-12-10 01:')")
        assert tab.errors == []
