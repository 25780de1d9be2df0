from datetime import datetime
from functools import partial

import pytest
import schemathesis
from django.core import signals
from django.db import close_old_connections
from hypothesis import given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from dashboard.api.schemas import Capacity, Report, SiteList
from exerciser.formats.gridfile import COLUMN_PARSERS
from exerciser.models.api_tokens import ApiToken
from exerciser.models.site_history import SiteChange
from exerciser.registry.api_tokens import issue_token
from gridex_site.wsgi import application
from tests.dashboard.seeding import (
    create_site,
    create_site_with_all_charts,
    create_trace_site,
    extract_page_text,
)

pytestmark = pytest.mark.django_db


def test_site_list_includes_health_and_diagnosis(client):
    create_site("Alpha CE", "Campus", resource="ce.example.org", simul=3, paused=True)
    [site] = SiteList.model_validate_json(client.get("/api/v1/sites").content).sites
    assert (site.slug, site.name, site.category, site.simul) == ("alpha-ce", "Alpha CE", "Campus", 3)
    assert site.health == "Unknown" and "paused" in site.diagnosis


def test_responses_match_schemas_for_full_empty_and_trace_sites(client):
    for site in (create_site_with_all_charts(), create_site("empty"), create_trace_site()):
        Capacity.model_validate_json(client.get(f"/api/v1/sites/{site.slug}/capacity").content)
    assert len(Report.model_validate_json(client.get("/api/v1/report").content).sites) == 2


def test_capacity_returns_chart_data(client):
    create_site_with_all_charts()
    data = client.get("/api/v1/sites/example-ce/capacity?range=day").json()
    assert (data["latest"]["cpus_allocated"], data["latest"]["bcus_contributed"]) == (8, 2)
    assert len(data["series"]["cpus_allocated"]) == len(data["time"])
    assert (sum(data["jobs"]["done"]), sum(data["jobs"]["errors"])) == (5, 2)


def test_unknown_site_returns_404_naming_the_slug(client):
    response = client.get("/api/v1/sites/nowhere/capacity")
    assert (response.status_code, response.json()) == (404, {"detail": "slug: there is no site 'nowhere'"})


def test_docs_page_lists_every_operation(client):
    text = extract_page_text(client.get("/api/v1/docs"))
    paths = client.get("/api/v1/openapi.json").json()["paths"]
    assert len(paths) >= 3 and all(
        f"{method.upper()} {path}" in text for path in paths for method in paths[path]
    )


def test_schema_names_are_stable(client):
    schemas = client.get("/api/v1/openapi.json").json()["components"]["schemas"]
    assert {"State", "Cause", "Refusal", "SiteList", "Report", "Capacity", "Ranking"} <= set(schemas)


def test_operation_ids_are_stable(client):
    paths = client.get("/api/v1/openapi.json").json()["paths"]
    assert {methods["get"]["operationId"] for methods in paths.values() if "get" in methods} >= {
        "dashboard_api_sites_sites",
        "dashboard_api_sites_report",
        "dashboard_api_sites_capacity",
        "dashboard_api_placement_where",
    }


@pytest.fixture
def openapi_schema():
    """Like Django's test client, prevents requests from closing the test's database connection."""
    request_signals = (signals.request_started, signals.request_finished)
    for signal in request_signals:
        signal.disconnect(close_old_connections)
    yield schemathesis.openapi.from_wsgi("/api/v1/openapi.json", application)
    for signal in request_signals:
        signal.connect(close_old_connections)


def create_json_case(operation, body, **parameters):
    return operation.Case(body=body, media_type="application/json", **parameters)


def test_schemathesis_finds_no_server_error(openapi_schema, admin_user):
    site = create_site_with_all_charts()
    downtime = site.downtimes.create(start="2027-03-01T08:00Z", end="2027-03-02T08:00Z")
    secret = issue_token(ApiToken(name="fuzzer", user=admin_user))
    checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
    for operation in (result.ok() for result in openapi_schema.get_all_operations()):
        cases = operation.as_strategy() | operation.as_strategy(schemathesis.GenerationMode.NEGATIVE)
        if "{slug}" in operation.path:
            cases |= operation.as_strategy(path_parameters={"slug": site.slug})
        if operation.method.upper() == "DELETE":
            cases |= operation.as_strategy(path_parameters={"id": downtime.pk})
        if operation.method.upper() == "POST":
            times = st.datetimes().map(datetime.isoformat)
            body = {"site": st.just(site.slug), "since": times, "until": times, "reason": st.text()}
            cases |= st.fixed_dictionaries(body).map(partial(create_json_case, operation))
        if operation.method.upper() == "PUT":
            # A body with many generated keys is almost never valid, so also send one key at a time.
            values = st.none() | st.booleans() | st.integers() | st.text() | st.lists(st.text())
            bodies = st.dictionaries(st.sampled_from(list(COLUMN_PARSERS)), values, max_size=1)
            cases |= bodies.map(partial(create_json_case, operation, path_parameters={"slug": "fuzzed"}))

        @settings(max_examples=25 if operation.method.upper() == "GET" else 100)
        @given(cases)
        def validate_case(case):
            headers = {"Accept-Encoding": "identity"}
            if case.operation.method.upper() != "GET":
                headers["Authorization"] = f"Bearer {secret}"
            case.call_and_validate(checks=checks, headers=headers)

        validate_case()
    recorded_actions = SiteChange.objects.filter(author_name="fuzzer").values_list("action", flat=True)
    assert set(recorded_actions) >= {"added", "changed", "downtime"}
