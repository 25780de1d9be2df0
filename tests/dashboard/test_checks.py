"""Worker-node checks from their configuration and recording to pages, API and commands."""

import getpass
import json
from io import StringIO

import pytest
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from exerciser.core.errors import GridexError
from exerciser.core.periods import DAY, HOUR, get_current_timestamp
from exerciser.health.remedies import is_connection_error
from exerciser.jobs.live.checks import CheckOutcome, record_check_outcomes
from exerciser.jobs.maintenance import prune_expired_rows
from exerciser.models.checks import Check, CheckRollup, CheckStatus, LatestCheckResult, NodeCheckFailure
from exerciser.models.editors import EditorLimit
from exerciser.models.jobs import Job
from exerciser.registry.history import DEFAULT_AUTHOR, delete_sites
from exerciser.registry.merge import merge_sites
from exerciser.sites.checks import CheckResolver
from exerciser.sites.identities import record_identities
from tests.dashboard.seeding import UNSAFE_TEXT, create_site
from tests.exerciser.admin.forms import extract_text, get_admin_url, read_form_data

pytestmark = pytest.mark.django_db

RESULT_MODELS = (LatestCheckResult, NodeCheckFailure, CheckRollup)
URLS = ["/checks/", "/api/v1/checks", "/sites/alpha/"]


def run_command(command):
    call_command("checks", *command.split(), stdout=(output := StringIO()))
    return output.getvalue()


def create_tested_site(name, *category):
    return create_site(name, *category, resource=f"pool {name}", simul=1)


def record_results(site, *results, name="cvmfs", age=60):
    """Record `(worker, status, message)` tuples, one second apart."""
    start = get_current_timestamp() - age
    record_check_outcomes(
        [
            (
                Job(site=site, worker=worker, ended=start + index),
                CheckOutcome(name, CheckStatus(status), message),
            )
            for index, (worker, status, message) in enumerate(results)
        ]
    )


def get_modes(site):
    return {check.name: check.is_required for check in CheckResolver().resolve_checks(site)}


@pytest.fixture
def site():
    run_command("add cvmfs")
    run_command("enable cvmfs --all")
    return create_tested_site("alpha")


def test_most_specific_rule_applies(site):
    sites = [site, create_tested_site("beta", "GPU"), create_tested_site("gamma", "GPU")]
    run_command("enable cvmfs --category gpu --required")
    run_command("disable cvmfs --site gamma")
    assert list(map(get_modes, sites)) == [{"cvmfs": False}, {"cvmfs": True}, {}]
    run_command("disable cvmfs --all")
    run_command("enable cvmfs --category Default --required")
    assert list(map(get_modes, sites)) == [{"cvmfs": True}, {}, {}]
    assert "category Default (required)" in run_command("list")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("add other", "neither a file"),
        ("add other --script ../secret", "neither a file"),
        ("add probe --script gpu", "reserved"),
        ("add a/b --script gpu", "lowercase"),
        ("add gpu --arguments='", "No closing quotation"),
        ("add gpu --timeout 2h", "3600"),
        ("enable absent --all", "no check"),
        ("enable cvmfs", "either"),
        ("enable cvmfs --site alpha --category absent", "no category"),
    ],
)
def test_invalid_command_changes_nothing(site, command, message):
    before = run_command("list")
    with pytest.raises((GridexError, ValidationError), match=message):
        run_command(command)
    assert run_command("list") == before


def test_admin_adds_and_edits_check_with_rules(admin_client, site):
    url = "/admin/exerciser/check/add/"
    values = {"name": "gpus", "script": "builtin:gpu", "rules-0-site": site.pk, "rules-0-mode": "required"}
    assert admin_client.post(url, read_form_data(admin_client.get(url)) | values).status_code == 302
    assert get_modes(site) == {"cvmfs": False, "gpus": True}
    url = get_admin_url(Check.objects.get(name="gpus"))
    form_data = read_form_data(admin_client.get(url))
    assert "valid choice" in admin_client.post(url, form_data | {"script": "/bin/sh"}).text
    assert admin_client.post(url, form_data | {"rules-1-site": site.pk}).status_code == 200
    assert admin_client.post(url, form_data | {"rules-0-mode": "optional", "timeout": 5}).status_code == 302
    assert get_modes(site)["gpus"] is False and "alpha (optional)" in run_command("list")
    record_results(site, ("n1", 2, "down"), name="gpus")
    admin_client.post(url.replace("change", "delete"), {"post": "yes"})
    assert get_modes(site) == {"cvmfs": False} and not LatestCheckResult.objects.exists()


def test_admin_adds_rule_for_all_sites_with_default_mode(admin_client, site):
    url = "/admin/exerciser/check/add/"
    values = {"name": "gpus", "script": "builtin:gpu", "rules-0-mode": "optional"}
    admin_client.post(url, read_form_data(admin_client.get(url)) | values)
    assert get_modes(site) == {"cvmfs": False, "gpus": False}


def test_limited_editor_cannot_edit_checks(admin_client, admin_user, site):
    admin_user.user_permissions.set(admin_user.user_permissions.model.objects.all())
    admin_user.is_superuser = False
    admin_user.save()
    EditorLimit.objects.create(user=admin_user).sites.add(site)
    assert admin_client.get("/admin/exerciser/check/add/").status_code == 403
    assert admin_client.get(get_admin_url(Check.objects.get())).status_code == 302


def test_site_page_lists_counts_and_nodes_whose_latest_result_failed(client, site):
    record_results(site, ("n1", 2, "first"), ("n2", 1, "slow"), ("n3", 2, "down"), age=2 * HOUR)
    record_results(site, ("n1", 0, "mounted"))
    record_results(site, ("n3", 0, "late arrival"), age=3 * HOUR)
    text = extract_text(client.get("/sites/alpha/"), "#checks")
    assert " 2 1 2 0 History and counts" in text and "mounted" in text
    assert "n2 warning slow" in text and "n3 critical down" in text and "n1" not in text
    assert "alpha ok 2 failing nodes" in extract_text(client.get("/checks/"), "tbody")


def test_matrix_lists_worst_site_first_and_only_enabled_checks(client, site):
    beta, gamma = create_tested_site("beta"), create_tested_site("gamma")
    record_results(beta, ("", 2, "down"))
    record_results(gamma, ("", 2, "down"))
    run_command("disable cvmfs --site gamma")
    assert extract_text(client.get("/checks/"), "tbody") == "beta critical down alpha no result yet"
    assert extract_text(client.get("/checks/?sort=name"), "tbody").startswith("alpha")
    assert [entry["site"] for entry in client.get("/api/v1/checks").json()["checks"]] == ["beta"]


def test_api_equals_command_and_selects_repeated_sites(admin_client, site):
    for other_site in (site, create_tested_site("beta"), create_tested_site("gamma")):
        record_results(other_site, ("n1", 1, "7 MB free"))
    body = admin_client.get("/api/v1/checks?site=alpha&site=beta").json()
    assert body == json.loads(run_command("results --site alpha --site beta --format json"))
    assert [list(entry.values())[:4] for entry in body["checks"]] == [
        [name, "cvmfs", "warning", "7 MB free"] for name in ("alpha", "beta")
    ]
    assert admin_client.get("/api/v1/checks?site=absent").status_code == 404


@pytest.mark.parametrize("url", URLS)
def test_only_staff_read_private_text(client, admin_client, site, url, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "zelda")
    record_identities()
    record_results(site, ("n1", 2, f"zelda cannot read /home/secret {UNSAFE_TEXT}"))
    visitor_text, staff_text = client.get(url).text, admin_client.get(url).text
    assert "cannot read" in visitor_text and "zelda" not in visitor_text and "secret" not in visitor_text
    assert "zelda cannot read /home/secret" in staff_text
    assert "api" in url or "<b>" not in staff_text + visitor_text


def test_query_count_is_independent_of_site_count(client, site):
    def count_queries(names):
        for name in names:
            record_results(create_tested_site(name), ("n1", 2, "down"))
        with CaptureQueriesContext(connection) as captured:
            assert {client.get(url).status_code for url in URLS[:2]} == {200}
        return len(captured)

    count_queries("a")
    assert count_queries("b") == count_queries("cdefg")


def test_check_output_is_never_taken_for_a_connection_error():
    message = "token has expired"
    assert is_connection_error(message)
    assert not is_connection_error(f"Check http is critical: {message}")
    assert not is_connection_error(f"Job exited with code 2: {message}")


def test_merge_keeps_later_results_all_counts_and_rules(site):
    source = create_tested_site("beta")
    run_command("add gpu")
    run_command("enable gpu --site beta")
    run_command("enable cvmfs --site alpha --required")
    run_command("disable cvmfs --site beta")
    record_results(site, ("n1", 2, "old"), age=90)
    record_results(source, ("n1", 2, "new"), ("n2", 1, "newest"))
    merge_sites(source, site)
    assert get_modes(site) == {"cvmfs": True, "gpu": False}
    assert LatestCheckResult.objects.get().message == "newest"
    assert dict(NodeCheckFailure.objects.values_list("worker", "message")) == {"n1": "new", "n2": "newest"}
    assert sum(CheckRollup.objects.filter(site=site).values_list("result_count", flat=True)) == 3
    delete_sites([site.pk], DEFAULT_AUTHOR)
    assert not any(model.objects.exists() for model in RESULT_MODELS)


def test_pruning_deletes_only_expired_results(site):
    record_results(site, ("n1", 2, "old"), name="expired", age=15 * DAY)
    record_results(site, ("n1", 2, "recent"), age=13 * DAY)
    prune_expired_rows(get_current_timestamp())
    assert [model.objects.get().name for model in RESULT_MODELS] == ["cvmfs"] * 3
