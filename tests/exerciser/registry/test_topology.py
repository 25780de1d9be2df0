from contextlib import closing
from datetime import UTC, datetime
from io import StringIO
from itertools import count

import pytest
from django.core import serializers
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from exerciser.core.errors import GridexError
from exerciser.core.periods import HOUR, get_current_timestamp
from exerciser.doctor import check_topology_sync
from exerciser.heartbeats import HeartbeatSnapshot
from exerciser.models.capacity import Project
from exerciser.models.health import Downtime
from exerciser.models.heartbeats import Heartbeat
from exerciser.models.site_history import SiteChange
from exerciser.models.sites import Alias, Institution, Site
from exerciser.models.topology import TopologyDowntime, TopologyResource
from exerciser.registry.merge import merge_sites
from exerciser.registry.topology.sync import read_sources, sync_topology
from exerciser.sites.locks import INGEST_LOCK
from exerciser.sites.resolver import SiteResolver, get_site
from exerciser.tasks.topology import sync_topology_if_due
from tests.dashboard.seeding import UNSAFE_TEXT, add_sample, extract_page_text
from tests.exerciser.registry.topology_data import CONTACT_NAME, SyntheticRegistry, serve_documents

pytestmark = pytest.mark.django_db

MODELS = (Site, Alias, Institution, Project, Downtime, TopologyResource, TopologyDowntime, SiteChange)
PAST_TIMES = {"StartTime": "Jan 1, 2020 00:00", "EndTime": "Jan 2, 2020 00:00"}


@pytest.fixture
def registry():
    registry = SyntheticRegistry()
    registry.add_resource("CE1", ID=1, FQDNAliases=["old.example.org"])
    registry.add_resource("CE2", Active="True")
    registry.add_resource("Île EP", "South", "Sud Université", "Execution Endpoint", FQDN="ep.example.org")
    registry.add_resource("Retired", Active=False)
    registry.add_resource("Proxy", service="Squid")
    registry.add_downtime(1, "CE1")
    registry.add_project("Stars", "North University", "id/North")
    return registry


@pytest.fixture
def sync(registry, tmp_path):
    """Sync from a new checkout, then check that a second sync changes nothing."""
    numbers = count()

    def run_sync():
        sources = registry.write_checkout(tmp_path / str(next(numbers)))
        result, state = sync_topology(sources), dump_database()
        assert (sync_topology(sources).changes, dump_database()) == ([], state)
        return result

    return run_sync


def dump_database():
    rows = [row for model in MODELS for row in model.objects.order_by("pk")]
    return serializers.serialize("json", rows).strip()


def load_sites():
    return {site.name: (site.resource, site.institution_name, site.simul) for site in Site.objects.all()}


def check_sync():
    return list(check_topology_sync(HeartbeatSnapshot(get_current_timestamp())))


def discover_site(name):
    return Site.objects.get(pk=SiteResolver().get_or_create_site_id(name))


def test_all_source_forms_give_the_same_rows(registry, sync, tmp_path):
    with serve_documents(registry.build_documents()) as url:
        sync_topology([url.replace("//", "//user:secret@")])
    assert load_sites() == {
        "CE1": ("ce1.example.org", "North University", 0),
        "CE2": ("ce2.example.org", "North University", 0),
        "Île EP": ("", "Sud Université", 0),
    }
    assert Downtime.objects.get().start == datetime(2090, 3, 1, 15, tzinfo=UTC)
    assert Project.objects.values_list("slug", "field_of_science").get() == ("stars", "Physics")
    assert get_site("old.example.org").name == "CE1"
    state = dump_database()
    assert CONTACT_NAME not in state and "secret" not in state
    assert sync().changes == sync_topology(registry.write_documents(tmp_path / "xml")).changes == []
    assert dump_database() == state


def test_dry_run_lists_changes_and_saves_nothing(registry, tmp_path):
    output = StringIO()
    call_command("topology", "sync", *registry.write_checkout(tmp_path), "--dry-run", stdout=output)
    assert "Added site CE1: institution: North University" in output.getvalue()
    assert "3 sites added, 1 project added, 1 downtime added" in output.getvalue()
    assert (dump_database(), check_sync()) == ("[]", [])


@pytest.mark.parametrize("is_sync_first", [True, False])
def test_slot_labels_resolve_in_either_order(sync, is_sync_first):
    expected = {"CE2": "CE2", "North": "CE1", "South": "Île EP", "Île EP": "Île EP"}
    if is_sync_first:
        sync()
    for label in expected:
        add_sample(discover_site(label))
    sync()
    assert {label: get_site(label).name for label in expected} == expected
    assert Site.objects.count() == Site.objects.exclude(capacity_series=None).count() == 3


def test_resource_name_has_priority_over_group_name(registry, sync):
    sync()
    assert discover_site("North").name == "CE1"
    registry.add_resource("North")
    sync()
    assert discover_site("North").resource == "north.example.org"


@pytest.mark.parametrize("resource", ["CE1.example.org:9620", "condor ce1.example.org ce1.example.org:9619"])
def test_configured_site_is_joined_by_host(sync, resource):
    site = Site.objects.create(name="Mine", resource=resource, simul=3)
    add_sample(discover_site("CE1"))
    sync()
    assert get_site("CE1") == site and site.capacity_series.exists()
    assert load_sites()["Mine"] == (resource, "North University", 3)
    assert Site.objects.count() == 3


def test_two_resources_on_one_host_stay_two_sites(registry, sync):
    site = discover_site("ce1.example.org")
    registry.add_resource("CE2", FQDN="CE1.example.org")
    sync()
    assert get_site("CE1") == site != get_site("CE2")
    assert Site.objects.filter(resource="ce1.example.org").count() == 2


def test_registry_changes_are_applied(registry, sync):
    sync()
    site = get_site("CE1")
    registry.groups.clear()
    registry.add_resource("First", facility="North College", ID=1)
    registry.add_resource("CE2", facility="North College", Active=False)
    registry.add_downtime(1, "First")
    sync()
    assert get_site("First") == get_site("CE1") == site == Downtime.objects.get().site
    assert load_sites()["First"] == ("first.example.org", "North College", 0)
    assert Institution.objects.get(name="North College").slug == "north-university"
    statuses = dict(TopologyResource.objects.values_list("site__name", "status"))
    assert statuses == {"First": "active", "CE2": "inactive", "Île EP": "removed"}
    assert site.changes.first().values["resource"] == ["ce1.example.org", "first.example.org"]


def test_operator_edits_survive(registry, sync):
    registry.add_downtime(2, "CE1")
    sync()
    Site.objects.filter(name="CE1").update(name="Mine", resource="mine.example.org", institution=None)
    Site.objects.filter(name="Île EP").delete()
    Institution.objects.filter(slug="north-university").update(name="NU")
    Institution.objects.filter(name="Sud Université").delete()
    Alias.objects.filter(name="old.example.org").delete()
    Project.objects.update(organization="Edited")
    Downtime.objects.order_by("pk").last().delete()
    Downtime.objects.update(reason="Edited")
    registry.add_resource("CE1", ID=1, FQDN="new.example.org", FQDNAliases=["old.example.org"])
    registry.add_project("Stars", "Other", "id/Other", "Astronomy")
    registry.add_downtime(1, "CE1", Class="UNSCHEDULED", Description="New")
    sync()
    assert load_sites() == {"Mine": ("mine.example.org", "", 0), "CE2": ("ce2.example.org", "NU", 0)}
    assert Institution.objects.count() == 1 and not Alias.objects.filter(name="old.example.org")
    assert Project.objects.values_list("organization", "field_of_science").get() == ("Edited", "Astronomy")
    assert Downtime.objects.values_list("reason", "is_unscheduled").get() == ("Edited", True)


def test_merged_sites_stay_merged(sync):
    sync()
    merge_sites(get_site("CE1"), get_site("CE2"))
    assert sync().changes == []
    assert get_site("CE2").topology_resources.count() == 2


def test_only_downtimes_that_stop_the_service_count(registry, sync):
    registry.add_downtime(2, "CE2", Severity="Severe", Class="UNSCHEDULED")
    registry.add_downtime(3, "CE2", Severity="Intermittent Outage")
    registry.add_downtime(4, "CE2", Severity="No Significant Outage Expected")
    registry.add_downtime(5, "CE2", Services=["Squid"])
    registry.add_downtime(6, "Île EP", Services=["Execution Endpoint"])
    registry.add_downtime(7, "Proxy")
    sync()
    downtimes = Downtime.objects.values_list("site__name", "is_unscheduled")
    assert sorted(downtimes) == [("CE1", False), ("CE2", True), ("Île EP", False)]


def test_downtimes_follow_changes_and_withdrawals(registry, sync):
    for downtime_id in (2, 3, 4):
        registry.add_downtime(downtime_id, "CE2", Description=str(downtime_id))
    sync()
    registry.add_downtime(1, "CE2", EndTime="Mar 05, 2090 12:00 -0700")
    del registry.downtimes[2]
    registry.add_downtime(3, "CE2", Severity="Intermittent Outage")
    registry.add_downtime(4, "CE2", EndTime="soon")
    assert "skipped downtime 4 of CE2: 'soon' is not a time" in sync().warnings[0]
    assert dict(get_site("CE2").downtimes.values_list("reason", "end")) == {
        "Power work": datetime(2090, 3, 5, 19, tzinfo=UTC),
        "4": datetime(2090, 3, 2, 15, tzinfo=UTC),
    }


def test_past_downtimes_survive_sources_that_omit_them(registry, sync, tmp_path):
    registry.add_downtime(2, "CE2", **PAST_TIMES)
    sync()
    registry.downtimes.clear()
    sync_topology(registry.write_documents(tmp_path / "xml"))
    assert Downtime.objects.get().site.name == "CE2"
    del registry.groups["North University", "North"]["CE2"]
    sync()
    assert Downtime.objects.get().site.name == "CE2"


def test_organizations_are_grouped_by_id(registry, sync):
    Project.objects.create(name="STARS")
    registry.add_project("a", "North University", "id/North")
    registry.add_project("b", "Univ. of the North", "id/North")
    registry.add_project("c", "Univ. of the North")
    registry.add_project("d", "North University", "id/Other")
    sync()
    expected = dict.fromkeys(["Stars", "STARS", "a", "b", "c"], "North University")
    assert dict(Project.objects.values_list("name", "organization")) == expected | {
        "d": "North University (Other)"
    }


@pytest.mark.parametrize(
    ("body", "expected_error"),
    [
        (None, "HTTP status 503"),
        (b"", "it is empty"),
        (b"<Projects/>", "it is empty"),
        (b"<Projects><Project><Name>a</Name></Project>", "truncated"),
        (b"<html></html>", "not Projects"),
    ],
)
def test_failed_response_changes_nothing_and_is_reported(registry, sync, body, expected_error):
    documents = registry.build_documents() | {"/miscproject/xml": body}
    documents = {path: data for path, data in documents.items() if data is not None}
    with serve_documents(documents) as url, pytest.raises(GridexError, match=expected_error):
        sync_topology([url])
    [result] = check_sync()
    assert dump_database() == "[]" and expected_error in result.message and result.remedy
    sync()
    assert not check_sync()[0].remedy


def test_task_syncs_hourly_only_with_url(registry, settings):
    sync_topology_if_due()
    assert check_sync() == []
    with serve_documents(registry.build_documents()) as settings.GRIDEX_TOPOLOGY_URL:
        Heartbeat.objects.create(name="topology", recorded_at=get_current_timestamp())
        sync_topology_if_due()
        assert not load_sites()
        Heartbeat.objects.update(recorded_at=get_current_timestamp() - HOUR)
        sync_topology_if_due()
    assert len(load_sites()) == 3 and "was synced" in check_sync()[0].message


def test_query_count_does_not_grow_with_the_registry(registry, tmp_path):
    query_counts = []
    for size in (2, 20):
        for index in range(size):
            registry.add_resource(f"ce{size}-{index}", f"g{index}", f"f{size}-{index}")
            registry.add_downtime(100 * size + index, f"ce{size}-{index}")
            registry.add_project(f"p{size}-{index}", "Lab")
        with CaptureQueriesContext(connection) as queries:
            sync_topology(registry.write_documents(tmp_path))
        query_counts.append(len(queries))
    assert query_counts[1] <= query_counts[0] + 2


def test_site_page_shows_entry_downtimes_and_group_capacity(client, registry, sync):
    registry.add_downtime(2, "CE2", StartTime=PAST_TIMES["StartTime"], Description=UNSAFE_TEXT)
    sync()
    assert "whole resource group" not in client.get("/sites/ce1/").text
    add_sample(discover_site("North"))
    response = client.get("/sites/ce1/")
    assert 'topology/North%20University/Campus/North.yaml"' in response.text
    for text in ("Support center: Help Desk", "Coming: Downtime from", "includes slots that name the whole"):
        assert text in extract_page_text(response)
    response = client.get("/sites/ce2/")
    assert "resource group North count for CE1" in extract_page_text(response)
    assert "Now:" in response.text and UNSAFE_TEXT not in response.text


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("attempt_times", [[], [1]])
def test_task_retries_if_ingest_starts_during_download(registry, settings, monkeypatch, attempt_times):
    for recorded_at in attempt_times:
        Heartbeat.objects.create(name="topology", recorded_at=recorded_at)
    with (
        serve_documents(registry.build_documents()) as settings.GRIDEX_TOPOLOGY_URL,
        closing(connection.copy()) as ingest_connection,
        ingest_connection.cursor() as cursor,
    ):

        def read_sources_during_ingest(*arguments):
            # The timeout releases the lock, so that a blocking sync fails the test instead of hanging.
            cursor.execute("SET idle_session_timeout = '30s'")
            cursor.execute("SELECT pg_advisory_lock(hashtextextended(%s, 0))", [INGEST_LOCK])
            return read_sources(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr("exerciser.registry.topology.sync.read_sources", read_sources_during_ingest)
            sync_topology_if_due()
        assert not load_sites()
        assert list(Heartbeat.objects.values_list("recorded_at", flat=True)) == attempt_times
        cursor.execute("SELECT pg_advisory_unlock_all()")
        sync_topology_if_due()
    assert len(load_sites()) == 3
