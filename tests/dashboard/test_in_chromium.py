import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from dashboard.charts.catalog import CHARTS_BY_SLUG
from exerciser.core.periods import get_current_timestamp
from tests.browser import LAYOUT_SHIFT_OBSERVER_SCRIPT, open_charts
from tests.dashboard.seeding import (
    TRACE_PERIOD,
    UNSAFE_TEXT,
    add_jobs,
    add_sample,
    create_site,
    create_site_with_all_charts,
    create_trace_site,
)

REFRESH_SCRIPT = "async () => (await import('/static/dashboard/js/refresh.js')).refreshPage()"


def find_axe_violations(page):
    violations = Axe().run(page).response["violations"]
    return [(violation["id"], violation["nodes"][0]["html"]) for violation in violations]


def test_all_charts_render_with_escaped_labels_and_no_layout_shift(page):
    create_site_with_all_charts()
    page.add_init_script(LAYOUT_SHIFT_OBSERVER_SCRIPT)
    open_charts(page, "/sites/example-ce/")
    zero_slugs = {"stranded-cpus", "limited-per-day"}
    for slug in zero_slugs:
        expect(page.locator(f"#chart-{slug}")).to_contain_text("Zero whenever it was measured")
    for slug in CHARTS_BY_SLUG.keys() - zero_slugs:
        expect(page.locator(f"#chart-{slug} .cartesianlayer .trace path").first).to_be_attached()
    assert page.evaluate("window.shift") == 0
    expect(page.locator("#chart-cpus .chart-legend")).to_contain_text("Contributed (used by jobs)")

    page.locator("#plot-cpus-by-project").press("End")
    expect(page.locator("#chart-cpus-by-project .readout")).to_contain_text(UNSAFE_TEXT[:30])
    expect(page.locator("#chart-projects")).to_contain_text(UNSAFE_TEXT[:20])
    expect(page.locator(".chart-body a")).to_have_count(0)

    page.locator("#chart-bcus").get_by_text("About").click()
    expect(page.get_by_text("A Basic Compute Unit is")).to_be_visible()
    with page.expect_download() as download:
        page.locator("#chart-cpus").get_by_role("link", name="CSV").click()
    assert download.value.suggested_filename.startswith("example-ce-cpus-20")
    assert ",8.0,4.0" in download.value.path().read_text()
    page.locator("#chart-memory").get_by_role("button", name="Full size").click()
    expect(page.get_by_role("dialog", name="Memory").locator(".scatterlayer .trace").first).to_be_attached()


def test_refresh_updates_charts(page):
    site = create_site("alpha")
    add_sample(site, get_current_timestamp() - 7200)
    open_charts(page, "/sites/alpha/")
    add_sample(site, get_current_timestamp() - 3600, projects=["a", "b", "c"])
    page.evaluate(REFRESH_SCRIPT)
    expect(page.locator("#current-status")).to_contain_text("75%")
    page.wait_for_function("() => document.querySelector('[data-chart=cpus]').data[1].y.includes(6)")


def test_chart_resizes_for_print_and_is_restored(page):
    add_sample(create_site("alpha"))
    open_charts(page, "/sites/alpha/")
    svg = page.locator("#chart-cpus .main-svg").first
    screen_width = svg.get_attribute("width")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(svg).to_have_attribute("viewBox", "0 0 460 215")
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    expect(svg).to_have_attribute("width", screen_width)


def test_refresh_adds_charts_when_first_data_arrives(page):
    site = create_site("alpha")
    page.goto("/sites/alpha/")
    add_jobs(site, done=1)
    page.evaluate(REFRESH_SCRIPT)
    expect(page.locator("#chart-jobs .barlayer .trace").first).to_be_attached()
    expect(page.locator("#status-summary td").nth(3)).to_have_text("1")


def test_default_site_prompt_applies_each_choice(page):
    create_site("alpha")
    prompt = page.get_by_role("form", name="Default CE")

    def submit_choice(label):
        page.goto("/sites/alpha/")
        expect(prompt).to_contain_text("kept in a cookie")
        assert page.context.cookies() == []
        prompt.get_by_role("button", name=label, exact=True).click()
        expect(prompt).to_be_hidden()
        page.goto("/")

    submit_choice("No")
    expect(page).to_have_url("/sites/")
    page.goto("/sites/alpha/")
    expect(page.get_by_role("button", name="Make this my default CE")).to_be_visible()
    expect(prompt).to_be_hidden()
    page.evaluate("sessionStorage.clear()")
    submit_choice("Yes")
    expect(page).to_have_url("/sites/alpha/")
    page.get_by_role("button", name="Clear my default CE").click()
    expect(prompt).to_be_visible()
    submit_choice("Stop Asking")
    expect(page).to_have_url("/sites/")
    page.goto("/sites/alpha/")
    expect(prompt).to_have_count(0)


def test_category_renamed_in_admin_appears_in_report(page, admin_user):
    category = create_site("alpha", "Campus").category
    page.goto(f"/admin/exerciser/category/{category.pk}/change/")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill("password")
    page.get_by_role("button", name="Log in").click()
    page.get_by_label("Name:", exact=True).fill("Known Good")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("was changed successfully")).to_be_visible()
    page.goto("/report/?empty=yes")
    expect(page.locator("#status-summary tbody", has_text="Known Good")).to_contain_text("alpha")


def test_search_range_picker_and_arrow_keys_navigate(page):
    for name in ("alpha", "beta"):
        create_site(name)
    page.goto("/sites/")
    page.get_by_label("Search").fill("bet")
    expect(page.locator("#site-rows tbody th")).to_have_text(["beta"])
    page.get_by_role("link", name="beta").click()
    page.get_by_role("link", name="Month").click()
    page.wait_for_url("/sites/beta/?range=month")
    page.keyboard.press("ArrowLeft")
    page.wait_for_url("/sites/alpha/?range=month")
    page.get_by_text("Custom").click()
    page.get_by_label("First day").fill("2020-02-03")
    page.get_by_label("Start time").fill("04:05")
    page.keyboard.press("ArrowRight")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#period")).to_contain_text("2020-02-03 04:05 to")
    expect(page.get_by_role("heading", level=1)).to_have_text("alpha")


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
def test_pages_have_no_overflow_or_axe_violations(page, scheme, width):
    create_site_with_all_charts()
    add_jobs(create_trace_site(), failed=1, end=TRACE_PERIOD.since + 3600)
    create_site("untested", resource="ce.example.org", simul=1)
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    for url in (
        "/sites/",
        "/sites/example-ce/",
        "/report/?category=Old+Grid",
        "/sites/untested/jobs/",
        "/availability/",
        "/usage/",
        "/institutions/example-university/report/",
        "/where/",
        "/api/v1/docs",
    ):
        open_charts(page, url)
        assert find_axe_violations(page) == [], url
        assert page.evaluate("document.documentElement.scrollWidth") <= width, url
