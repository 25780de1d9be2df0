from datetime import UTC, datetime
from itertools import permutations

import pytest

from exerciser.core.errors import GridexError
from exerciser.formats import eventlog
from tests.exerciser.jobs.logs import format_event, ingest_log_text, parse_log_text


def to_timestamp(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


def parse_event_times(*timestamps, **options):
    events, skipped, _ = parse_log_text(
        "".join(format_event("start", timestamp) for timestamp in timestamps), **options
    )
    assert not skipped
    return [f"{datetime.fromtimestamp(event.time, UTC):%Y-%m-%d %H:%M}" for event in events]


def test_explicit_utc_offset_overrides_zone_option():
    timestamps = "2026-06-01 12:00:00", "2026-06-01 12:00:00Z", "2026-06-01T12:00:00.250+02:00"
    assert parse_event_times(*timestamps, zone="Asia/Kolkata") == [
        "2026-06-01 06:30",
        "2026-06-01 12:00",
        "2026-06-01 10:00",
    ]


def test_decreasing_timestamp_disambiguates_repeated_dst_hour():
    steps = [("start", "02:10"), ("size", "02:50"), ("size", "02:05"), ("exit", "02:20"), ("abort", "03:00")]
    log = "".join(format_event(event_name, f"2026-10-25 {time}:00") for event_name, time in steps)
    start, end, after = (event.time for event in parse_log_text(log, zone="Europe/Berlin")[0])
    assert (start, end - start, after - end) == (to_timestamp("2026-10-25 00:10"), 4200, 2400)


def test_half_hour_dst_transition_is_applied():
    timestamps = "2026-04-05 01:20:00", "2026-04-05 01:55:00", "2026-04-05 01:35:00"
    assert [time[-5:] for time in parse_event_times(*timestamps, zone="Australia/Lord_Howe")] == [
        "14:20",
        "14:55",
        "15:05",
    ]


@pytest.mark.parametrize(
    ("modified_at", "year"),
    [
        ("2027-01-01 00:04", 2026),
        ("2026-12-31 10:04", 2026),
        ("2026-12-30 22:00", 2025),
        ("2027-12-30 22:00", 2026),
    ],
)
def test_inferred_year_puts_last_event_before_mtime_in_some_time_zone(modified_at, year):
    actual = parse_event_times("12/31 23:59:00", "01/01 00:03:00", modified=to_timestamp(modified_at))
    assert actual == [f"{year}-12-31 23:59", f"{year + 1}-01-01 00:03"]


def test_year_option_applies_to_first_event():
    actual = parse_event_times(
        "12/31 23:59:59", "01/01 00:00:01", "12/31 23:59:58", "08/01 00:00:00", "02/01 00:00:00", year=2004
    )
    assert [time[:7] for time in actual] == ["2004-12", "2005-01", "2004-12", "2005-08", "2006-02"]


def test_leap_day_requires_leap_year():
    actual = parse_event_times("12/30 12:00:00", "02/29 12:00:00", modified=to_timestamp("2027-06-01"))
    assert actual == ["2023-12-30 12:00", "2024-02-29 12:00"]


def test_year_option_that_excludes_leap_day_is_rejected():
    with pytest.raises(GridexError, match="29 February"):
        parse_event_times("02/29 12:00:00", year=2023)


def test_year_defaults_to_job_ad_event_time():
    ad = format_event("ad", "01/01 00:00:05", extra_text='\nEventTime = "2015-01-01T00:00:05"')
    log = format_event("submit", "12/31 23:00:00") + ad
    events, _, event_log = parse_log_text(log)
    assert (events[0].time, event_log.start_year.origin) == (
        to_timestamp("2014-12-31 23:00"),
        "its job ad events",
    )
    assert parse_log_text(log, year=2010)[2].start_year.number == 2010


def test_year_is_inferred_from_later_timestamps():
    assert parse_event_times("11/30 08:00:00", "2020-01-15 08:00:00") == [
        "2019-11-30 08:00",
        "2020-01-15 08:00",
    ]


def format_yearless_jobs(dates_by_job):
    return "".join(
        format_event(event_name, f"{date[5:].replace('-', '/')} 10:00:00", job)
        for job, date in dates_by_job
        for event_name in ("submit", "exit")
    )


def parse_job_dates(log, modified_at):
    events = parse_log_text(log, modified=to_timestamp(modified_at))[0]
    return {(event.job_id[0], f"{datetime.fromtimestamp(event.time, UTC):%Y-%m-%d}") for event in events}


@pytest.mark.parametrize(
    "dates", [("2026-03-01", "2026-05-01", "2026-08-01"), ("2025-11-01", "2025-12-25", "2026-01-05")]
)
def test_yearless_logs_concatenated_in_any_order_keep_their_years(dates):
    for jobs in permutations(enumerate(dates, 1)):
        assert parse_job_dates(format_yearless_jobs(jobs), "2026-09-01") == set(jobs)


def test_reordered_logs_are_detected_across_blocks(monkeypatch):
    monkeypatch.setattr(eventlog, "BLOCK_BYTES", 4096)
    jobs = [(job, "2026-06-01") for job in range(101, 200)] + [(job, "2026-03-01") for job in range(1, 100)]
    assert parse_job_dates(format_yearless_jobs(jobs), "2026-09-01") == set(jobs)


def test_gap_of_over_half_a_year_is_kept_if_cluster_ids_increase():
    jobs = [(1, "2025-06-01"), (2, "2026-03-01")]
    assert parse_job_dates(format_yearless_jobs(jobs), "2026-09-01") == set(jobs)


@pytest.mark.django_db
@pytest.mark.parametrize("job_count", [1, 200])
@pytest.mark.parametrize(
    ("second_date", "expected_year"), [("2025-02-01", 2026), ("2024-12-31", 2025), ("2025-11-15", None)]
)
def test_ingest_reports_line_and_year_of_date_gap(job_count, second_date, expected_year):
    first_log = format_yearless_jobs((job, "2025-11-01") for job in range(1, job_count + 1))
    _, summary = ingest_log_text(first_log + format_yearless_jobs([(900, second_date)]), year=2025)
    notes = [note for note in summary.notes if "ambiguous" in note]
    assert len(notes) == bool(expected_year)
    for note in notes:
        assert f": line {len(first_log.splitlines()) + 1} is read as {expected_year}. " in note
        assert "--year" in note


def test_year_rollover_is_not_a_date_gap():
    log = format_yearless_jobs([(1, "2025-12-31"), (2, "2026-01-01")])
    assert parse_log_text(log)[2].start_year.date_gaps == ()
