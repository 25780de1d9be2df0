"""Crawl every page as each user role, checking for unescaped markup and leaked private data."""

import csv
import io
import re
from html import unescape
from urllib.parse import parse_qs, urljoin, urlsplit

import pytest
from django.contrib import admin
from django.core.management import call_command
from django.urls import get_resolver, resolve

from exerciser.models.editors import EditorLimit
from exerciser.models.load_tests import LoadTest
from tests.gridex_site import seeding

pytestmark = pytest.mark.django_db

UNLINKED_PATHS = ["/", "/admin/", "/login/", "/logout/", "/healthz", "/metrics", "/favicon.ico"]
API_PATHS = [f"/api/v1/{endpoint}" for endpoint in ("", "openapi.json", "docs", "sites", "report", "where")]
API_PATHS += ["/api/v1/incidents", "/api/v1/errors"]
API_PATHS += ["/api/v1/sites/any", "/api/v1/downtimes/1"]
STATIC_PREFIXES = ("/static/", "/scripts/")
ALLOWED_STATUS_CODES = (200, 302, 403, 404, 405)


@pytest.fixture
def sites():
    return seeding.seed_untrusted_data()


def crawl_pages(client, sites):
    """Return the response body of every reachable URL, by URL, and assert that each is escaped."""
    pending_urls = [*UNLINKED_PATHS, *API_PATHS, *(f"/api/v1/sites/{site.slug}/capacity" for site in sites)]
    pending_urls += [
        f"/admin/{model._meta.app_label}/{model._meta.model_name}/" for model in admin.site._registry
    ]
    pending_urls += [
        "/api/v1/load-tests",
        *(f"/api/v1/load-tests/{run.pk}" for run in LoadTest.objects.all()),
    ]
    visited_keys, bodies = set(), {}
    while pending_urls:
        url = pending_urls.pop()
        parts = urlsplit(url)
        url_key = (parts.path, *sorted(parse_qs(parts.query))[:1])
        if parts.netloc or parts.scheme or parts.path.startswith(STATIC_PREFIXES) or url_key in visited_keys:
            continue
        visited_keys.add(url_key)
        response = client.get(url)
        assert response.status_code in ALLOWED_STATUS_CODES, url
        bodies[url] = text = response.getvalue().decode()
        assert_content_escaped(url, response, text)
        links = re.findall(r'\b(?:href|action|src|data-\w*(?:url|src))="([^"#]+)', text)
        pending_urls += [urljoin(url, unescape(link)) for link in links]
    return bodies


def assert_content_escaped(url, response, text):
    assert "default-src 'self'" in response["Content-Security-Policy"], url
    if "html" in response["Content-Type"]:
        assert "<marquee" not in text, url
    elif "csv" in response["Content-Type"]:
        assert not [cell for row in csv.reader(io.StringIO(text)) for cell in row if cell[:1] == "="], url
        assert "\x1b" not in text, url


def find_matches(bodies, pattern):
    """Return the first match of `pattern` in each body, with its surrounding text, by URL."""
    context_pattern = re.compile(f".{{0,60}}(?:{pattern}).{{0,40}}", re.IGNORECASE)
    matching_bodies = {url: text for url, text in bodies.items() if re.search(pattern, text, re.IGNORECASE)}
    return {url: context_pattern.search(text)[0] for url, text in matching_bodies.items()}


def iterate_routes(patterns, prefix=""):
    for pattern in patterns:
        route = prefix + str(pattern.pattern)
        yield from (
            iterate_routes(pattern.url_patterns, route) if hasattr(pattern, "url_patterns") else [route]
        )


def test_no_public_route_exposes_private_data_to_anonymous_user(client, sites):
    bodies = crawl_pages(client, sites)
    public_routes = {
        route for route in iterate_routes(get_resolver().url_patterns) if not route.startswith("admin/")
    }
    assert public_routes - {resolve(urlsplit(url).path).route for url in bodies} == set()
    assert find_matches(bodies, "private") == {}
    assert find_matches(bodies, "&lt;marquee")
    # An empty page cannot leak, so each of these must have its seeded data.
    for path, text in {
        "/checks/": "Mount failed",
        "/api/v1/checks": "Mount failed",
        "/incidents/": "Account changed",
        "/api/v1/incidents": "cannot read",
        "/api/v1/errors": "cannot read",
        "/usage/": "marquee",
        "/institutions/": "marquee",
        "/projects/": "marquee",
        sites[0].get_absolute_url(): "Help Desk",
    }.items():
        assert text in client.get(path).text, path


def test_editor_sees_raw_errors_but_no_secrets(client, editor, sites):
    bodies = crawl_pages(client, sites)
    assert find_matches(bodies, seeding.PRIVATE_USER) and find_matches(bodies, seeding.PRIVATE_OUTPUT)
    assert find_matches(bodies, "privatetokens|privatepassword|privatehook") == {}


def test_limited_editor_sees_raw_errors_of_assigned_sites_only(client, editor, sites):
    EditorLimit.objects.create(user=editor).sites.add(sites[0])
    bodies = crawl_pages(client, sites)
    assert find_matches(bodies, f"{seeding.PRIVATE_OUTPUT} site1only") and find_matches(
        bodies, "Private Person site1only"
    )
    other_site_bodies = {url: text for url, text in bodies.items() if sites[1].slug in url}
    assert other_site_bodies and find_matches(other_site_bodies, "private") == {}
    assert find_matches(bodies, "(?:output|Person) site2only") == {}


def test_admin_sees_credential_path_and_alert_address(admin_client, sites):
    bodies = crawl_pages(admin_client, sites)
    assert find_matches(bodies, seeding.CREDENTIAL_FILE) and find_matches(bodies, "privatehook")


def test_commands_print_no_control_characters(sites):
    listings = [("sites", "list"), ("sites", "export"), ("pools", "list"), ("ingests",)]
    reports = [
        ("report", f"--format={output_format}", "--since=2004-01-01")
        for output_format in ("text", "csv", "json")
    ]
    for arguments in [*listings, *reports, ("diagnose", sites[0].slug)]:
        output = io.StringIO()
        call_command(*arguments, stdout=output)
        assert "marquee" in output.getvalue(), arguments
        assert not re.search("[\x00-\x09\x0b-\x1f]", output.getvalue()), arguments
