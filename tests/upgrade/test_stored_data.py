import json
import re
from html import unescape

import pytest

from tests.upgrade.recording import (
    RECORDING,
    assert_responses_match,
    find_differences,
    parse_csv,
    run_command,
)

# A migration may replace these tables. The capacity responses verify their contents.
CAPACITY_TABLES = {"exerciser_sample", "exerciser_day"}
# Their rows follow the list of models.
MODEL_METADATA_TABLES = {"django_content_type", "auth_permission"}

EXPECTED_REPLACEMENTS = {
    # A downtime counts for its declared 5 hours. 0.1.0 counted the 6 hours until the next assessment.
    "/availability.csv?month=2026-04": (
        "0.9884469119558416,1.0,1.0,513.3416666666667,0.0,0.0,6.0,0.0,0.0",
        "0.990353852831948,1.0,0.9980744853259735,513.3416666666667,0.0,0.0,5.0,0.0,1.0",
    ),
}
# The ranking now starts with the sites that fit, omits Unassigned, and has the room at simulated sites.
EXPECTED_RANKINGS = {
    "/api/v1/where": (["alpha", "simulated-001", "dumped", "gamma"], 598),
    "/api/v1/where?cpus=4&memory_gb=8&gpus=1": (["alpha", "simulated-001"], 8),
}

JOB_URLS = RECORDING["job_urls"]
EXPECTED_PAGE_TEXT = {
    "/sites/alpha/": ["Université d'Exemple", "Synthetic CE", "Économie", "Example Institute"],
    "/sites/beta/": ["Kernel update", "Transfer failed"],
    "/sites/gamma/": ["HasSyntheticLicense"],
    "/sites/synthetic-swf/": ["The synthetic trace generator"],
    "/pools/": ["campus"],
    JOB_URLS["alpha done"]: ["synthetic output of alpha", "wn1.example.org"],
    JOB_URLS["beta held"]: ["Transfer failed"],
    "/admin/exerciser/alert/": ["beta", "Synthetic delivery error"],
    "/admin/exerciser/alerttarget/": ["Operators", "Beta admins", "Managers", "Unreachable"],
    "/admin/exerciser/alerttarget/2/change/": ["json://127.0.0.1:9/beta"],
    "/admin/exerciser/downtime/": ["Power work", "Kernel update"],
    "/admin/exerciser/editorlimit/": ["limited-editor"],
    "/admin/exerciser/ingest/": list(RECORDING["ingests"]),
    "/admin/exerciser/pool/": ["collector.example.org"],
    "/admin/exerciser/project/?q=Example": ["Genomics", "Example Institute"],
}


def get_page(client, url):
    response = client.get(url, follow=True)
    assert response.status_code == 200, url
    assert "login" not in response.request["PATH_INFO"], url
    return unescape(response.text)


def rerank_recorded_sites(text, fitting_slugs, simulated_room):
    ranking = json.loads(text)
    sites = {site["slug"]: site for site in ranking["sites"] if site["slug"] != "unassigned"}
    sites["simulated-001"]["room"] = simulated_room
    fitting_sites = [sites.pop(slug) for slug in fitting_slugs]
    # A room of 0 and an unknown room now tie, so those sites are in order of wait and name.
    other_sites = sorted(
        sites.values(),
        key=lambda site: (
            site["health"] == "Failing",
            site["wait_seconds"] is None,
            site["wait_seconds"],
            site["name"],
        ),
    )
    return json.dumps(ranking | {"sites": fitting_sites + other_sites})


def test_migration_preserves_table_rows(upgrade):
    row_counts = {oid: table.row_count for oid, table in upgrade.tables_after.items()}
    losses = {
        table.name: (table.row_count, row_counts.get(oid, 0))
        for oid, table in upgrade.tables_before.items()
        if table.name not in CAPACITY_TABLES | MODEL_METADATA_TABLES
        and row_counts.get(oid, 0) < table.row_count
    }
    # The recount of event logs drops a double-counted error, and gives all logs shared rollups.
    assert losses == {"exerciser_problem": (98, 97), "exerciser_tally": (1832, 1799)}


def test_backup_has_rows_in_every_project_table(upgrade):
    tables = [table for table in upgrade.tables_before.values() if table.name.startswith("exerciser_")]
    assert tables
    assert [table.name for table in tables if not table.row_count] == []


@pytest.mark.parametrize(
    "prefix", sorted({re.match(r"(/api/v1)?/\w+", u)[0] for u in RECORDING["responses"]})
)
def test_responses_match_recording(superuser_client, prefix):
    responses = {url: response for url, response in RECORDING["responses"].items() if url.startswith(prefix)}
    for url in responses.keys() & EXPECTED_REPLACEMENTS:
        responses[url] = responses[url] | {
            "text": responses[url]["text"].replace(*EXPECTED_REPLACEMENTS[url])
        }
    for url in responses.keys() & EXPECTED_RANKINGS:
        responses[url] = responses[url] | {
            "text": rerank_recorded_sites(responses[url]["text"], *EXPECTED_RANKINGS[url])
        }
    assert_responses_match(superuser_client, responses)


def test_site_export_matches_recording(upgraded_database):
    expected, actual = parse_csv(RECORDING["site_export"]), parse_csv(run_command("sites", "export"))
    assert list(find_differences(expected, actual)) == []


def test_dashboard_pages_open(superuser_client):
    urls = ["/", "/sites/", "/report/", "/availability/", "/where/", "/pools/", *JOB_URLS.values()]
    for slug in RECORDING["site_ids"]:
        urls += [f"/sites/{slug}/", f"/sites/{slug}/jobs/"]
    for url in urls:
        get_page(superuser_client, url)


def test_admin_lists_and_change_forms_open(superuser_client):
    list_urls = set(re.findall(r'href="(/admin/\w+/\w+/)"', get_page(superuser_client, "/admin/")))
    assert "/admin/exerciser/site/" in list_urls
    for list_url in sorted(list_urls):
        if change_url := re.search(rf"{list_url}\d+/change/", get_page(superuser_client, list_url)):
            get_page(superuser_client, change_url[0])


def test_pages_show_stored_text(superuser_client):
    missing = []
    for url, texts in EXPECTED_PAGE_TEXT.items():
        page = get_page(superuser_client, url)
        missing += [(url, text) for text in texts if text not in page]
    assert missing == []
