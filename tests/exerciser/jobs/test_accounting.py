import json

import pytest

from exerciser.core.periods import Period
from tests.exerciser.jobs.logs import (
    CE_RESOURCE,
    START_TIMESTAMP,
    format_event,
    format_job_events,
    get_counts_by_site,
    get_error_counts,
    get_total_counts,
    ingest_log_text,
)

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("event_specs", "received", "done", "errors", "seconds"),
    [
        ("", 0, 0, 0, 0),
        ("start size exit", 1, 1, 0, 20),
        ("exit", 1, 1, 0, 0),
        ("start exit exit abort", 1, 1, 0, 10),
        ("start exit=3 exit=3", 1, 0, 1, 10),
        ("start signal abort", 1, 0, 1, 10),
        ("start", 1, 0, 0, 0),
        ("start start exit", 1, 1, 0, 20),
        ("start evict size start exit", 1, 1, 0, 20),
        ("start abort", 1, 0, 0, 10),
        ("policy", 0, 0, 1, 0),
        ("start policy", 1, 0, 1, 10),
        ("start hold policy", 1, 0, 1, 10),
        ("start reconnect_failed policy", 1, 0, 1, 10),
        ("hold release policy", 0, 0, 2, 0),
        ("pause policy", 0, 0, 1, 0),
        ("grid grid start exit", 1, 1, 0, 10),
        ("globus", 1, 0, 0, 0),
        ("submit_failed", 0, 0, 1, 0),
        ("start exec_error", 1, 0, 1, 10),
        ("start reconnect_failed start exit", 1, 1, 1, 20),
        ("start message exit", 1, 1, 0, 20),
        ("start error evict hold", 1, 0, 1, 20),
        ("start hold evict shadow", 1, 0, 1, 10),
        ("start shadow hold release shadow hold", 1, 0, 2, 10),
        ("start shadow start shadow", 1, 0, 2, 20),
        ("error shadow error shadow shadow", 0, 0, 3, 0),
        ("start error error evict", 1, 0, 1, 30),
        ("hold release " * 5, 0, 0, 5, 0),
        ("pause release pause=15 release pause=16", 0, 0, 0, 0),
        ("start shadow pause", 1, 0, 1, 10),
        ("down down up down grid down", 1, 0, 3, 0),
    ],
)
def test_event_sequence_gives_expected_counts(event_specs, received, done, errors, seconds):
    ingest_log_text(format_job_events(f"submit {event_specs}"))
    assert get_total_counts() == (1, received, done, errors, seconds)


def test_merged_failure_uses_hold_reason():
    ingest_log_text(format_job_events("submit start error shadow evict hold=Full"))
    assert get_error_counts() == {"Full": 1}


def test_user_hold_without_code_is_not_a_failure():
    log = format_job_events("submit hold=REASON release hold=Broken").replace("\tCode 13 Subcode 2\n", "")
    ingest_log_text(log.replace("REASON", "via condor_hold (by user tester)"))
    assert get_error_counts() == {"Broken": 1}


def test_period_filters_events_and_clips_run_time():
    ingest_log_text(format_event("submit") + format_event("start", 100) + format_event("exit", 100_000))
    assert get_total_counts(Period(START_TIMESTAMP, START_TIMESTAMP + 100)) == (1, 0, 0, 0, 0)
    assert get_total_counts(Period(START_TIMESTAMP + 100, START_TIMESTAMP + 100_000)) == (0, 1, 0, 0, 99_900)
    assert get_total_counts(Period(START_TIMESTAMP + 5000, START_TIMESTAMP + 5007)) == (0, 0, 0, 0, 7)
    assert get_total_counts(Period(START_TIMESTAMP + 100_000, START_TIMESTAMP + 100_001)) == (0, 0, 1, 0, 0)


def test_outage_counts_once_across_jobs_and_logs():
    ingest_log_text(format_job_events("submit down", job=1, start_offset=100))
    ingest_log_text(format_job_events("submit down", job=2))
    ingest_log_text(format_job_events("submit down", job=3, start_offset=200))
    assert (
        get_error_counts()
        == get_error_counts(Period(START_TIMESTAMP, START_TIMESTAMP + 11))
        == {"Grid resource is down": 1}
    )
    ingest_log_text(format_job_events("submit grid", job=4, start_offset=150))
    assert get_error_counts() == {"Grid resource is down": 2}


def test_status_events_within_one_second_keep_order():
    ingest_log_text(
        format_event("submit")
        + format_event("grid", 5)
        + format_event("down", 5)
        + format_event("down", 6, job=2)
    )
    assert get_error_counts() == {"Grid resource is down": 1}


def test_submit_counts_at_first_site_and_each_attempt_at_its_site():
    ingest_log_text(format_job_events("submit start ad=A evict start size ad=B exit=1"))
    assert get_counts_by_site() == {"A": (1, 1, 0, 0, 20), "B": (0, 0, 0, 1, 30)}


def test_ad_for_next_attempt_does_not_apply_to_previous():
    transfer = format_event("ad=B", 50, extra_text="\nTriggerEventTypeNumber = 40")
    ingest_log_text(format_job_events("submit ad=A start evict") + transfer + format_event("hold", 60))
    assert get_counts_by_site() == {"A": (1, 1, 0, 0, 10), "B": (0, 0, 0, 1, 0)}


def test_site_precedence_is_grid_resource_then_ad_then_option():
    log = (
        format_job_events("submit ad grid", 1)
        + format_job_events("submit ad", 2)
        + format_job_events("submit ad=$$(GLIDEIN_ResourceName)", 3)
    )
    ingest_log_text(log, site_name="Given")
    assert {site: row[0] for site, row in get_counts_by_site().items()} == {
        CE_RESOURCE: 1,
        "SITE-A": 1,
        "Given": 1,
    }


def test_site_is_not_derived_from_host():
    ingest_log_text(format_job_events("submit start exit"))
    assert list(get_counts_by_site()) == ["Unassigned"]


def test_execute_event_logged_before_submit_belongs_to_same_job():
    ingest_log_text(format_event("start", 1) + format_event("submit", 0) + format_event("exit", 11))
    assert get_total_counts() == (1, 1, 1, 0, 10)


@pytest.mark.parametrize(
    ("event_specs", "expected_counts"),
    [
        (
            "start ad=A evict ad=A start ad=Unknown exit=1",
            {"A": (1, 1, 0, 0, 20), "Unassigned": (0, 0, 0, 1, 20)},
        ),
        ("ad=Unknown start ad=Unknown exit ad=A", {"A": (1, 1, 1, 0, 20)}),
        ("start ad=A exit ad=Unknown", {"A": (1, 1, 1, 0, 20)}),
    ],
)
def test_attempt_is_unassigned_if_its_ads_report_only_unknown(event_specs, expected_counts):
    ingest_log_text(format_job_events(f"submit {event_specs}"))
    assert get_counts_by_site() == expected_counts


@pytest.mark.parametrize("job_count", [1, 100], ids=["sequential", "vectorized"])
@pytest.mark.parametrize("event_name", ["shadow", "hold", "error", "submit_failed", "policy"])
def test_multiline_reason_is_complete(event_name, job_count):
    ingest_log_text(
        "".join(
            format_event("submit", job=job) + format_event(f"{event_name}=first\nsecond\n\tthird", 5, job)
            for job in range(job_count)
        )
    )
    [(message, count)] = get_error_counts().items()
    assert ("first second third" in message, "Bytes" in message, count) == (True, False, job_count)


@pytest.mark.parametrize(("code", "attribute"), [(7, "Message"), (9, "Reason"), (24, "Reason")])
@pytest.mark.parametrize("is_xml", [False, True])
def test_multiline_reason_is_complete_in_structured_log(code, attribute, is_xml):
    reason = "Stopped by PeriodicRemove\nsecond line"
    xml_ad = (
        f'<c>\n<a n="EventTypeNumber"><i>{code}</i></a>\n<a n="EventTime"><s>2026-06-01T00:00:00</s></a>\n'
        f'<a n="{attribute}"><s>{reason}</s></a>\n</c>\n'
    )
    json_ad = json.dumps({"EventTypeNumber": code, "EventTime": "2026-06-01T00:00:00", attribute: reason})
    ingest_log_text(xml_ad if is_xml else json_ad)
    [message] = get_error_counts()
    assert message.endswith("Stopped by PeriodicRemove second line")
