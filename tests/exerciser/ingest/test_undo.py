import orjson
import pytest
from django.urls import reverse

from exerciser.core.errors import GridexError
from exerciser.ingest.traces.statistics import load_trace_statistics
from exerciser.models.alerts import AlertTarget
from exerciser.models.capacity import CapacitySeries
from exerciser.models.checks import Check, CheckRule
from exerciser.models.ingests import Ingest
from exerciser.models.load_tests import LoadTest
from exerciser.models.sites import Category, Site
from exerciser.registry.history import DEFAULT_AUTHOR, update_sites
from tests.exerciser.ingest.samples import (
    EVENT_LOG,
    START_TIMESTAMP,
    build_gwf_row,
    build_swf_row,
    format_gwf_trace,
    format_swf_trace,
    get_capacity_by_site_name,
    get_report_by_site,
    run_management_command,
)
from tests.exerciser.ingest.test_dumps import LONG_DUMP
from tests.exerciser.ingest.test_showq import MAUI_OUTPUT, format_showq_xml

TRACE = format_gwf_trace([build_gwf_row(1), build_gwf_row(2, site="west")])


def undo_latest_ingest():
    return run_management_command("ingests", "undo", Ingest.objects.first().pk)


def test_ingests_are_listed_newest_first(run_ingest):
    run_ingest(TRACE, name="older")
    run_ingest(EVENT_LOG, name="newer")
    _, newer, older = run_management_command("ingests").stdout.splitlines()
    assert "event log" in newer
    assert "2 jobs at 2 sites" in older


@pytest.mark.parametrize(
    "content", [TRACE, EVENT_LOG, LONG_DUMP, MAUI_OUTPUT], ids=["trace", "log", "dump", "showq"]
)
def test_undo_deletes_all_data_and_allows_reingest(run_ingest, content):
    run_ingest(content, "--at", "2006-01-01")
    before = get_report_by_site()
    undo_latest_ingest()
    assert [model.objects.count() for model in (Ingest, Site, Category, CapacitySeries)] == [0, 0, 0, 0]
    assert "nothing new" not in run_ingest(content, "--at", "2006-01-01").stdout
    assert get_report_by_site() == before


def get_visible_state():
    sites = list(Site.objects.values_list("name", "category__name", "acknowledgement").order_by("name"))
    charts = orjson.dumps(
        [get_capacity_by_site_name(name) for name, *_ in sites], option=orjson.OPT_SERIALIZE_NUMPY
    )
    return (
        sites,
        charts,
        get_report_by_site(),
        load_trace_statistics(Site.objects.values_list("pk", flat=True)),
    )


ROWS = [
    build_gwf_row(1),
    build_gwf_row(2, 60, cpus=4),
    build_gwf_row(3, 120, site="west"),
    build_gwf_row(4, 180, status=0, site="north"),
]
FILE_PAIRS = {
    "grown trace": (format_gwf_trace(ROWS[:2]), format_gwf_trace(ROWS)),
    "overlapping traces": (format_gwf_trace(ROWS[:3]), format_gwf_trace(ROWS[1:])),
    "grown log": (EVENT_LOG[:180], EVENT_LOG),
    "later dump": (
        LONG_DUMP,
        LONG_DUMP.replace(str(START_TIMESTAMP + 3600), str(START_TIMESTAMP + 4000)).replace(
            "EAST", "WEST", 1
        ),
    ),
    "later showq": (format_showq_xml(), format_showq_xml(START_TIMESTAMP + 4000, busy=3)),
}


@pytest.mark.parametrize(("first", "second"), FILE_PAIRS.values(), ids=FILE_PAIRS)
def test_undoing_one_of_two_files_equals_ingesting_the_other(run_ingest, first, second):
    run_ingest(second)
    second_only_state = get_visible_state()
    undo_latest_ingest()
    run_ingest(first)
    first_only_state = get_visible_state()
    run_ingest(second)
    assert get_visible_state() != first_only_state
    undo_latest_ingest()
    assert get_visible_state() == first_only_state
    run_ingest(second)
    run_management_command("ingests", "undo", Ingest.objects.last().pk)
    assert get_visible_state() == second_only_state


def test_undo_clears_acknowledgement_of_existing_site(run_ingest):
    Site.objects.create(name="mine")
    before = get_visible_state()
    run_ingest(format_swf_trace([build_swf_row(1)], "Acknowledge: them"), "--site", "mine")
    assert Site.objects.get().acknowledgement
    undo_latest_ingest()
    assert get_visible_state() == before


def test_undo_keeps_preexisting_and_edited_sites(run_ingest):
    Site.objects.create(name="mine")
    run_ingest(EVENT_LOG, "--site", "mine")
    undo_latest_ingest()
    run_ingest(TRACE)
    Site.objects.filter(name="west").update(description="Worth keeping")
    undo_latest_ingest()
    assert list(Site.objects.values_list("name", flat=True)) == ["mine", "west"]


def test_discovered_site_is_deleted_with_its_last_ingest(run_ingest):
    run_ingest(EVENT_LOG, "--site", "found")
    run_ingest(EVENT_LOG.replace("(001", "(002"), "--site", "found")
    run_management_command("ingests", "undo", Ingest.objects.last().pk)
    assert get_report_by_site() == {"found": (1, 1, 1, 0, 1.0)}
    undo_latest_ingest()
    assert not Site.objects.exists()


def test_unknown_ingest_id_aborts_undo(run_ingest):
    run_ingest(TRACE)
    with pytest.raises(GridexError, match="there is no ingest 0"):
        run_management_command("ingests", "undo", Ingest.objects.get().pk, 0)
    assert Ingest.objects.exists()


def test_admin_delete_undoes_ingest(run_ingest, client, admin_user):
    run_ingest(TRACE)
    client.force_login(admin_user)
    assert "2 jobs at 2 sites" in client.get(reverse("admin:exerciser_ingest_changelist")).text
    url = reverse("admin:exerciser_ingest_delete", args=[Ingest.objects.get().pk])
    assert "added: 2 jobs at 2 sites" in client.get(url).text
    client.post(url, {"post": "yes"})
    assert not Site.objects.exists()


@pytest.mark.parametrize("scope", ["site", "category"])
def test_undo_keeps_site_or_category_of_alert_target(run_ingest, scope):
    run_ingest(TRACE)
    site = Site.objects.first()
    AlertTarget.objects.create(name="hook", **{scope: site if scope == "site" else site.category})
    undo_latest_ingest()
    assert AlertTarget.objects.exists()


@pytest.mark.parametrize("scope", ["site", "category"])
def test_undo_keeps_site_or_category_of_check_rule(run_ingest, scope):
    run_ingest(TRACE)
    site = Site.objects.first()
    check = Check.objects.create(name="scratch", script="scratch")
    check.rules.create(**{scope: site if scope == "site" else site.category})
    undo_latest_ingest()
    assert CheckRule.objects.exists()


def test_undo_keeps_site_of_load_test(run_ingest):
    run_ingest(EVENT_LOG, "--site", "found")
    Site.objects.get().load_tests.create(
        kind="stress", step_targets=[1], step_seconds=60, job_seconds=30, max_queue_size=1, max_seconds=60,
        max_error_percent=10, created_at=START_TIMESTAMP, finished_at=START_TIMESTAMP + 60,
    )  # fmt: skip
    undo_latest_ingest()
    assert LoadTest.objects.exists()


@pytest.mark.parametrize("content", [TRACE, EVENT_LOG], ids=["trace", "log"])
@pytest.mark.parametrize("field", ["category", "paused", "archived", "memory_mb"])
def test_undo_keeps_site_edited_without_site_change(run_ingest, content, field):
    run_ingest(content)
    site = Site.objects.first()
    values = {"category": Category.objects.create(name="Mine"), "memory_mb": 512}
    Site.objects.filter(pk=site.pk).update(**{field: values.get(field, True)})
    undo_latest_ingest()
    assert list(Site.objects.all()) == [site]


def test_undo_keeps_renamed_sites(run_ingest):
    run_ingest(EVENT_LOG, "--site", "found")
    Site.objects.update(name="unrecorded")
    undo_latest_ingest()
    run_ingest(TRACE)
    update_sites(Site.objects.filter(name="west"), DEFAULT_AUTHOR, name="recorded")
    undo_latest_ingest()
    assert set(Site.objects.values_list("name", flat=True)) == {"recorded", "unrecorded"}
