"""Sorting, pagination and layout that all long tables share."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from exerciser.models.sites import Site
from tests.dashboard.seeding import add_jobs, add_sample, create_site, extract_page_text

LIST_URLS = ["/sites/", "/report/", "/availability/"]
PHONE_VIEWPORT = {"width": 390, "height": 800}


def create_tested_sites(count):
    names = [f"site-{index:03}" for index in range(count)]
    return Site.objects.bulk_create(
        Site(name=name, slug=name, resource=f"pool {name}", simul=1) for name in names
    )


def get_listed_names(client, url):
    return re.findall(r'<th scope="row"><a href="/sites/[^"]+">([^<]+)', client.get(url).text)


@pytest.mark.parametrize("url", LIST_URLS)
def test_pages_partition_sorted_rows(client, db, url):
    expected = [site.name for site in reversed(create_tested_sites(130))]
    assert get_listed_names(client, f"{url}?sort=-name") == expected[:100]
    for number in (2, 99):
        assert get_listed_names(client, f"{url}?sort=-name&page={number}") == expected[100:]
    assert get_listed_names(client, f"{url}?sort=-name&page=x") == expected[:100]
    assert get_listed_names(client, f"{url}?sort=-name&page=all") == expected
    assert "Sites 101 to 130 of 130" in extract_page_text(client.get(f"{url}?page=2"))


@pytest.mark.parametrize("url", LIST_URLS)
def test_every_heading_link_sorts_and_unknown_key_is_rejected(client, db, url):
    create_tested_sites(2)
    links = re.findall(r'href="(\?sort=[^"]+)"', client.get(url).text)
    assert len(links) >= 7
    for link in links:
        assert client.get(url + link).text.count("aria-sort") == 1
    response = client.get(f"{url}?sort=colour")
    assert response.status_code == 400 and "sort: " in response.text


def test_totals_and_downloads_cover_all_pages(client, db):
    sites = create_tested_sites(130)
    add_jobs(sites[0], done=2)
    add_jobs(sites[-1], done=3, failed=1)
    assert "Done in 24 hours 5 Errors in 24 hours 1" in extract_page_text(client.get("/sites/?page=2"))
    first_page, second_page = (extract_page_text(client.get(f"/report/?page={number}")) for number in (1, 2))
    assert "Total of all pages 130 6 6 5 1 3.00" in first_page
    assert "Job failed" not in first_page and "site-129 1 Job failed" in second_page
    assert get_listed_names(client, "/report/?sort=-errors")[0] == "site-129"
    for url in ("/report.csv?page=2", "/availability.csv?page=2"):
        assert len(set(re.findall(r"site-\d+", client.get(url).text))) == 130


def test_every_column_is_reachable_and_sortable_at_phone_width(page):
    add_jobs(create_tested_sites(3)[0], done=12_000, failed=1)
    page.set_viewport_size(PHONE_VIEWPORT)
    for url in LIST_URLS:
        page.goto(url)
        headings = page.locator("thead").first.locator("th")
        assert all(heading.is_visible() for heading in headings.all())
        headings.last.get_by_role("link").click()
        expect(page.locator("[aria-sort=descending]")).to_be_attached()
        page.locator("tbody th[scope=row]").first.evaluate(
            "cell => scrollBy(0, cell.getBoundingClientRect().y - 300)"
        )
        page.evaluate("async () => (await import('/static/dashboard/js/refresh.js')).refreshPage()")
        expect(headings.last).to_be_in_viewport(ratio=0.9)
        expect(page.locator("tbody th[scope=row]").first).to_be_in_viewport(ratio=0.9)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE_VIEWPORT["width"]


@pytest.mark.parametrize("width", [390, 1280])
def test_headings_stay_in_viewport(page, width):
    create_tested_sites(80)
    page.set_viewport_size({"width": width, "height": 800})
    for url in LIST_URLS:
        page.goto(url)
        page.get_by_role("link", name="site-060").evaluate("link => link.scrollIntoView({block: 'center'})")
        expect(page.get_by_role("link", name="site-001")).not_to_be_in_viewport()
        expect(page.locator("thead th").first).to_be_in_viewport()


def test_search_typed_before_script_loads_is_applied(page):
    create_tested_sites(3)
    pending_routes = []
    page.route("**/site-list.js", lambda route: pending_routes.append(route))
    with page.expect_request("**/site-list.js"):
        page.goto("/sites/", wait_until="commit")
    page.get_by_label("Search").fill("002")
    pending_routes[0].continue_()
    expect(page.locator("#site-rows tbody th")).to_have_text(["site-002"])


def test_slow_response_does_not_replace_later_search(page):
    create_tested_sites(3)
    pending_routes = []
    page.route(re.compile(r"q=001$"), lambda route: pending_routes.append(route))
    page.goto("/sites/")
    with page.expect_request(re.compile("q=001$")):
        page.get_by_label("Search").fill("001")
    page.get_by_label("Search").fill("002")
    expect(page.locator("#site-rows tbody th")).to_have_text(["site-002"])
    with page.expect_request_finished():
        pending_routes[0].continue_()
    expect(page.locator("#site-rows tbody th")).to_have_text(["site-002"])


@pytest.mark.parametrize(("scheme", "width"), [("light", 390), ("dark", 1280)])
def test_lists_have_no_axe_violations(page, monkeypatch, scheme, width):
    monkeypatch.setattr("dashboard.tables.listing.PAGE_SIZE", 2)
    site, *_ = create_tested_sites(3)
    add_sample(site)
    add_jobs(site, done=1, failed=1)
    create_site("untested")
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    for url in (*LIST_URLS, "/where/?gpus=1", "/login/"):
        page.goto(url)
        violations = Axe().run(page).response["violations"]
        assert [(violation["id"], violation["nodes"][0]["html"]) for violation in violations] == [], url
