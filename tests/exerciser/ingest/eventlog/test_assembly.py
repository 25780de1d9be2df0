import random
from collections import Counter

import pytest

from exerciser.core.periods import DAY
from exerciser.ingest.eventlog.accounting import iter_assembled_jobs
from exerciser.ingest.eventlog.fragments import Fragments
from exerciser.ingest.eventlog.job_table import JobEventTable
from exerciser.jobs.accounting import account_job_events
from tests.exerciser.ingest.eventlog.random_logs import generate_log_events, split_into_files
from tests.exerciser.jobs.logs import (
    CE_RESOURCE,
    format_event,
    format_job_events,
    get_counts_by_site,
    ingest_log_text,
    parse_log_text,
)


def assemble_files(*files):
    parts = []
    for source, file in enumerate(files):
        [table] = parse_log_text(file)[2]
        jobs = JobEventTable.from_table(table)
        parts.append(Fragments(jobs, [(source,)] * len(jobs)))
    return sorted(events for events, _ in iter_assembled_jobs(Fragments.concatenate(parts)))


def account_files(*files):
    accountings = map(account_job_events, assemble_files(*files))
    return Counter(item for deltas, failures, _ in accountings for item in (*deltas, *failures))


def list_event_codes(*files):
    return sorted([event.code for event in events] for events in assemble_files(*files))


def test_any_split_overlap_and_order_equals_clean_log():
    for seed in range(150):
        rng = random.Random(seed)
        events = generate_log_events(rng, job_count=2)
        assert account_files(*split_into_files(rng, events)) == account_files("".join(events)), seed


def test_tail_joins_job_with_same_events_although_two_are_unfinished():
    first = format_event("submit") + format_event("start", 10)
    second = format_event("submit=192.0.2.2", 5)
    tail = format_event("start", 10) + format_event("exit", 30)
    assert list_event_codes(first, second, tail) == [[0], [0, 1, 5]]


@pytest.mark.parametrize(
    "other_files",
    [
        [format_job_events("submit exit")],
        [format_event("submit", 5000)],
        [format_event("submit"), format_event("submit=192.0.2.2", 5)],
    ],
    ids=["finished", "submitted later", "two unfinished"],
)
def test_tail_without_unique_unfinished_job_is_separate_job(other_files):
    assert [1, 5] in list_event_codes(*other_files, format_job_events("start exit", start_offset=1000))


def test_concurrent_jobs_with_same_id_keep_their_events():
    first = format_job_events("submit start exit")
    second = format_job_events("submit=192.0.2.2 start hold", start_offset=5)
    assert list_event_codes(first, second, first + second) == [[0, 1, 5], [0, 1, 12]]


def test_job_ad_just_after_rotation_joins_finished_job():
    assert list_event_codes(format_job_events("submit exit"), format_event("ad", 11)) == [[0, 5, 28]]


def test_clock_step_back_does_not_split_job():
    assert list_event_codes(format_event("submit", 3000) + format_job_events("start exit")) == [[0, 1, 5]]


def test_reason_truncated_by_earlier_release_matches_whole_reason():
    old_log, new_log = (format_event("submit") + format_event(f"shadow={text}", 5) for text in ("a", "a\nb"))
    assert [[event.text for event in events] for events in assemble_files(old_log, new_log)] == [["", "a b"]]


@pytest.mark.parametrize("offset", [-2 * DAY, 2 * DAY])
@pytest.mark.parametrize("tail_events", ["start exit", "exit", "start hold release start exit"])
def test_appended_tail_of_other_job_does_not_join_finished_job(offset, tail_events):
    finished, tail = (
        format_job_events("submit start exit"),
        format_job_events(tail_events, start_offset=offset),
    )
    assert len(assemble_files(finished, tail)) == 2
    assert (
        assemble_files(finished + tail) == assemble_files(tail + finished) == assemble_files(finished, tail)
    )


def test_job_that_runs_again_after_its_terminal_event_is_one_job():
    assert list_event_codes(format_job_events("submit start exit start exit")) == [[0, 1, 5, 1, 5]]


@pytest.mark.django_db
@pytest.mark.parametrize("offset", [-2 * DAY, 2 * DAY])
@pytest.mark.parametrize(("tail_events", "site"), [("start exit", "Unassigned"), ("start ad exit", "SITE-A")])
def test_appended_tail_of_other_job_counts_for_its_own_site(offset, tail_events, site):
    tail = format_job_events(tail_events, start_offset=offset)
    ingest_log_text(format_job_events("submit grid start exit") + tail)
    counts = get_counts_by_site()
    assert (counts[CE_RESOURCE], counts[site][:4]) == ((1, 1, 1, 0, 10), (0, 1, 1, 0))
