"""Deduplication of event logs that repeat, grow, overlap and are undone."""

import random
from collections import defaultdict

import pytest
from django.core.management import call_command
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.support import event_logs as simulated
from exerciser.core.errors import GridexError
from exerciser.core.periods import Period
from exerciser.formats import eventlog
from exerciser.ingest.eventlog import importer
from exerciser.ingest.eventlog import storage as event_storage
from exerciser.ingest.undo import undo_ingest
from exerciser.jobs import accounting
from exerciser.jobs.rollups import storage
from exerciser.models.ingests import Ingest
from exerciser.models.jobs import FailureRecord, JobEventGroup, JobRollup, ResourceStatusEvents
from exerciser.models.sites import Site
from exerciser.registry.merge import merge_sites
from tests.exerciser.ingest.eventlog.random_logs import generate_log_events, split_into_files
from tests.exerciser.jobs.logs import (
    CE_RESOURCE,
    EVENT_TEMPLATES,
    START_TIMESTAMP,
    format_event,
    format_job_events,
    get_counts_by_site,
    get_error_counts,
    get_total_counts,
    ingest_log_text,
    parse_log_text,
    rollback_transaction,
)

pytestmark = pytest.mark.django_db

EVENT_SPECS = [
    *(name for name in EVENT_TEMPLATES if name != "submit"),
    "exit=2",
    "ad=SITE-B",
    "down=arc b",
    "up=arc b",
]


@st.composite
def generate_events(draw):
    """Generate interleaved events of four jobs. Job 4 has no submit event."""
    steps = draw(
        st.lists(st.tuples(st.sampled_from(EVENT_SPECS), st.integers(1, 4), st.integers(0, 700)), max_size=25)
    )
    events, at = [format_event("submit", job=job) for job in (1, 2, 3)], 0
    for event_spec, job, gap in steps:
        at += gap
        events.append(format_event(event_spec, at, job))
    return events


def get_report_state():
    periods = Period(0, 2**32), Period(START_TIMESTAMP + 333, START_TIMESTAMP + 2222)
    return [
        ({site: row for site, row in get_counts_by_site(p).items() if any(row)}, get_error_counts(p))
        for p in periods
    ]


def compute_report_state(*files):
    with rollback_transaction():
        for file in files:
            ingest_log_text(file)
        return get_report_state()


def test_repeated_log_adds_nothing():
    log = format_job_events("submit start hold release start exit") + format_job_events("start exit=1", job=2)
    assert ingest_log_text(log)[1].is_new
    assert not ingest_log_text(log.replace("\n", "\r\n"), year=2020)[1].is_new
    assert get_counts_by_site() == {"Unassigned": (1, 2, 1, 2, 30)}


def test_equal_job_ids_with_different_origins_are_distinct():
    ingest_log_text(
        format_job_events("submit start exit") + format_job_events("submit start exit", start_offset=50)
    )
    ingest_log_text(format_job_events("submit=192.0.2.2 start exit"))
    ingest_log_text(format_job_events("start exit", start_offset=200))
    assert get_total_counts() == (3, 4, 4, 0, 40)


def test_identical_events_count_per_occurrence():
    log = format_event("submit") + format_event("hold", 5) + format_event("release", 5)
    ingest_log_text(log)
    ingest_log_text(log + format_event("hold", 5))
    assert get_error_counts() == {"Transfer failed": 2}


def test_node_log_and_job_log_are_merged():
    ingest_log_text(
        format_event("submit")
        + format_event("start", 10)
        + format_event("shadow", 20)
        + format_event("exit", 60)
    )
    ingest_log_text(
        format_event("submit") + format_event("start", 10) + format_event("ad", 10) + format_event("hold", 20)
    )
    assert get_counts_by_site() == {"SITE-A": (1, 1, 1, 1, 10)}
    assert get_error_counts() == {"Transfer failed": 1}


def test_truncated_then_complete_log_equals_complete_log():
    log = format_job_events("submit grid shadow hold") + format_event("down", 99, job=2)
    with rollback_transaction():
        ingest_log_text(log)
        complete = get_counts_by_site(), get_error_counts()
    # Truncations within one line are equivalent for storage; the parser's tests cover every byte.
    for length in [*range(60, len(log), 53), *range(log.index("026 (") - 6, log.index("026 (") + 2)]:
        with rollback_transaction():
            if eventlog.is_event_log(log[:length].encode()):
                ingest_log_text(log[:length])
            ingest_log_text(log)
            assert (get_counts_by_site(), get_error_counts()) == complete


@settings(max_examples=12)
@given(generate_events(), st.data())
def test_growth_and_undo_equal_single_ingest(events, data):
    prefix, complete = "".join(events[: data.draw(st.integers(1, len(events)))]), "".join(events)
    expected_states = [compute_report_state(prefix), compute_report_state(complete)]
    with rollback_transaction():
        first, _ = ingest_log_text(prefix)
        second, summary = ingest_log_text(complete)
        assert get_report_state() == expected_states[1]
        if summary.is_new:
            with rollback_transaction():
                undo_ingest(second)
                assert get_report_state() == expected_states[0]
            undo_ingest(first)
            assert get_report_state() == expected_states[1]


@settings(max_examples=12)
@given(generate_events())
def test_batch_size_does_not_change_result(events):
    log = "".join(events) + format_job_events("submit start exit", start_offset=30_000)
    complete = compute_report_state(log)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(eventlog, "BLOCK_BYTES", 300)
        patch.setattr(importer, "BATCH_EVENT_COUNT", 3)
        assert compute_report_state(log) == complete


@pytest.mark.parametrize(
    "generate_job_events", [simulated.generate_glidein_job_events, simulated.generate_grid_job_events]
)
def test_batch_accounting_equals_per_job_accounting(generate_job_events, tmp_path, monkeypatch):
    simulated.EventLogGenerator("", generate_job_events).write_log(tmp_path / "log", 3000)
    log = (tmp_path / "log").read_bytes()
    by_job = defaultdict(list)
    for event in parse_log_text(log)[0]:
        by_job[event.job_id].append(event)
    expected = defaultdict(lambda: [0] * 5)
    for deltas, failures, _ in map(accounting.account_job_events, by_job.values()):
        for site, time, kind in [*deltas, *((failure.site, 0, accounting.ERROR) for failure in failures)]:
            change = {accounting.STARTED: -time, accounting.STOPPED: time}.get(kind, 1)
            expected[site][min(kind, accounting.STARTED) - 1] += change
    monkeypatch.setattr(eventlog, "BLOCK_BYTES", 2**16)
    monkeypatch.setattr(importer, "BATCH_EVENT_COUNT", 700)
    monkeypatch.setattr(storage, "MAX_SPARSE_BUCKET_DELTAS", 300)
    partial_ingest, _ = ingest_log_text(log[: len(log) // 2])
    ingest_log_text(log)
    assert {site: list(row) for site, row in get_counts_by_site().items()} == expected
    undo_ingest(partial_ingest)
    assert not ingest_log_text(log)[1].is_new
    assert {site: list(row) for site, row in get_counts_by_site().items()} == expected


def test_concatenated_logs_count_shared_job_once():
    ingest_log_text(
        format_job_events("submit start hold") + format_job_events("submit start hold release start exit")
    )
    assert get_total_counts() == (1, 1, 1, 1, 20)


def test_jobs_with_different_subproc_are_distinct():
    """DAGMan assigns such ids to no-op nodes."""
    ingest_log_text(
        "".join(format_job_events("submit exit").replace(".000)", f".{node:03})") for node in (1, 2))
    )
    assert get_total_counts()[:3] == (2, 2, 2)


def test_undoing_all_ingests_deletes_all_rows():
    ingests = [
        ingest_log_text(format_job_events(event_specs))[0]
        for event_specs in ("submit down", "submit down grid hold")
    ]
    for ingest in ingests:
        undo_ingest(ingest)
    assert not any(
        model.objects.exists()
        for model in (JobRollup, FailureRecord, JobEventGroup, ResourceStatusEvents, Site)
    )


def test_correction_applies_to_merged_site():
    ingest_log_text(format_job_events("submit ad=A start shadow"))
    merge_sites(Site.objects.get(name="A"), Site.objects.create(name="B"))
    ingest_log_text(format_job_events("submit ad=A start shadow hold"))
    assert (get_counts_by_site(), get_error_counts()) == ({"B": (1, 1, 0, 1, 10)}, {"Transfer failed": 1})


def test_site_merge_combines_overlapping_outages():
    ingest_log_text(
        format_job_events("submit down")
        + format_event("submit", job=2)
        + format_event("down=arc b", 15, job=2)
    )
    merge_sites(Site.objects.get(name="arc b"), Site.objects.get(name=CE_RESOURCE))
    assert get_counts_by_site() == {CE_RESOURCE: (2, 0, 0, 1, 0)}


@pytest.mark.parametrize("seed", range(8))
def test_any_split_overlap_order_and_undo_equals_clean_log(seed, monkeypatch):
    monkeypatch.setattr(event_storage, "MAX_PAGE_EVENT_COUNT", 1)
    rng = random.Random(seed)
    events = generate_log_events(rng)
    files = split_into_files(rng, events)
    expected_state = compute_report_state("".join(events))
    results = [(*ingest_log_text(file), file) for file in files]
    assert get_report_state() == expected_state
    standing = [(ingest, file) for ingest, summary, file in results if summary.is_new]
    rng.shuffle(standing)
    for ingest, _ in standing[::2]:
        undo_ingest(ingest)
    state_after_undo = get_report_state()
    for ingest, _ in standing[1::2]:
        undo_ingest(ingest)
    assert not JobRollup.objects.exists()
    assert state_after_undo == compute_report_state(*(file for _, file in standing[1::2]))


def test_log_within_another_log_stands_after_its_undo():
    whole_log, _ = ingest_log_text(format_job_events("submit start exit"))
    ingest_log_text(format_job_events("start exit", start_offset=10))
    undo_ingest(whole_log)
    assert get_total_counts() == (0, 1, 1, 0, 10)


@pytest.mark.parametrize("site_names", [(None, "Given"), ("Given", None)])
def test_site_option_applies_in_either_order(site_names):
    for site_name in site_names:
        ingest_log_text(format_job_events("submit start exit"), site_name=site_name)
    assert get_counts_by_site() == {"Given": (1, 1, 1, 0, 10)}


def test_rotation_within_one_second_keeps_order_of_status_events():
    first = format_job_events("submit down") + format_event("up", 20)
    second = format_event("down", 20) + format_event("up", 30)
    assert compute_report_state(first, second) == compute_report_state(first + second)


@pytest.mark.parametrize("site_spec", ["ad=A", "grid=A", "size"])
def test_log_is_counted_again_after_its_site_is_deleted(site_spec):
    log = format_job_events(f"submit {site_spec} start shadow") + format_job_events("submit ad=B", job=2)
    ingest_log_text(log, site_name="A")
    expected_state = get_report_state()
    Site.objects.get(name="A").delete()
    state_after_deletion = get_report_state()
    ingest, _ = ingest_log_text(log, site_name="A")
    assert get_report_state() == expected_state
    assert not ingest_log_text(log, site_name="A")[1].is_new
    undo_ingest(ingest)
    assert get_report_state() == state_after_deletion


def test_continuation_of_job_at_deleted_site_adds_no_negative_counts():
    ingest_log_text(format_job_events("submit ad start shadow"))
    Site.objects.all().delete()
    ingest_log_text(format_event("hold", 40) + format_job_events("submit ad", job=2))
    assert get_counts_by_site() == {"SITE-A": (1, 0, 0, 0, 0)}


def test_migrate_recounts_logs_without_fingerprint():
    logs = format_job_events("submit down grid start"), format_event("exit=1", 100)
    ingests = [ingest_log_text(log)[0] for log in logs]
    expected_state = get_report_state()
    JobRollup.objects.update(source=ingests[0].pk, done_count=7)
    Ingest.objects.update(fingerprint="")
    call_command("migrate", verbosity=0)
    assert get_report_state() == expected_state
    assert not any(ingest_log_text(log)[1].is_new for log in logs)


def test_rejected_log_stores_nothing():
    with pytest.raises(GridexError, match=r"line 6: .* limit of 1 MB"):
        ingest_log_text(format_job_events("submit start") + format_event(f"hold={'x' * 2**20}"))
    assert get_counts_by_site() == {}
