"""The admin's layout and forms in a real browser."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from exerciser.models.sites import Category, Site
from tests.browser import browser, browser_errors, page
from tests.exerciser.admin.forms import get_admin_url
from tests.exerciser.admin.test_sites import SITE_LIST_URL

__all__ = ["browser", "browser_errors", "page"]


@pytest.fixture
def admin_page(page, admin_client, live_server):
    session_cookie = admin_client.cookies["sessionid"]
    page.context.add_cookies([{"name": "sessionid", "value": session_cookie.value, "url": live_server.url}])
    return page


@pytest.fixture
def site(admin_page):
    host = "compute-entrypoint-01.research-computing.university.example.org"
    return Site.objects.create(
        name=host,
        resource=f"condor {host} {host}:9619",
        simul=1,
        description="First line\nSecond line",
        category=Category.objects.create(name="Production sites of the northern region"),
    )


def test_site_list_fits_viewport_and_is_accessible(admin_page, site):
    for width in (390, 1280):
        admin_page.set_viewport_size({"width": width, "height": 900})
        admin_page.goto(SITE_LIST_URL)
        for selector in ("html", "#changelist .results"):
            overflow = admin_page.locator(selector).evaluate("node => node.scrollWidth - node.clientWidth")
            assert overflow == 0, (width, selector)
    expect(admin_page.locator("td.field-testing_status")).to_have_text("yes")
    expect(admin_page.locator("#result_list img[src*=icon-no]")).to_have_count(0)
    assert Axe().run(admin_page, context="#result_list").response["violations"] == []


def test_stale_form_keeps_other_changes_and_reports_conflict(admin_page, site):
    admin_page.goto(get_admin_url(site))
    Site.objects.update(paused=True, simul=7, description="Changed", category=None)
    admin_page.get_by_label("Simul:").fill("3")
    save_button = admin_page.get_by_role("button", name="Save", exact=True)
    save_button.click()
    expect(admin_page.locator(".errorlist")).to_contain_text("Someone else changed this to “7”")
    save_button.click()
    expect(admin_page).to_have_url(SITE_LIST_URL)
    stored_values = Site.objects.values_list("paused", "simul", "description", "category").get()
    assert stored_values == (True, 3, "Changed", None)


def test_user_and_group_forms_have_no_prohibited_aria_attributes(admin_page, admin_user):
    for url in (f"/admin/auth/user/{admin_user.pk}/change/", "/admin/auth/group/add/"):
        admin_page.goto(url)
        expect(admin_page.locator(".search-label-icon").last).to_have_attribute("role", "img")
        assert (
            Axe().run(admin_page, options={"runOnly": ["aria-prohibited-attr"]}).response["violations"] == []
        )
