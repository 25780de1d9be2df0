"""recorded/ holds the user log and the global log that HTCondor 23.9 wrote for five sandbox jobs."""

import json
import time
from datetime import UTC
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.support import event_logs as simulated
from exerciser.core.errors import GridexError
from exerciser.formats import eventlog
from exerciser.formats.eventlog import events as codes
from exerciser.formats.eventlog.events import (
    SKIP_MALFORMED_EVENT,
    SKIP_NON_EVENT_TEXT,
    SKIP_TRUNCATED_EVENT,
    SKIP_UNKNOWN_EVENT,
    normalize_event_text,
)
from exerciser.formats.eventlog.text import TextLogReader
from exerciser.formats.eventlog.timestamps import TimestampParser
from exerciser.formats.eventlog.vectorized import parse_events_vectorized
from exerciser.formats.streams.limits import SkippedRecords
from tests.exerciser.jobs.logs import (
    EVENT_TEMPLATES,
    format_event,
    format_job_events,
    get_counts_by_site,
    get_error_counts,
    get_total_counts,
    ingest_log_text,
    parse_log_text,
)

RECORDED_DIRECTORY = Path(__file__).with_name("recorded")
XML_LOG, JSON_LOG = ((RECORDED_DIRECTORY / name).read_text() for name in ("user.xml", "global.json"))
TEXT_LOG = format_job_events(" ".join(EVENT_TEMPLATES))
SHORT_LOG = format_job_events("submit start size hold exit")


@pytest.fixture(autouse=True, scope="module")
def low_vectorization_threshold():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("exerciser.formats.eventlog.text.MIN_VECTORIZED_BYTES", 500)
        yield


def parse_events(log):
    return parse_log_text(log)[0]


def assert_matches_bindings(path):
    import htcondor2

    expected_events = list(htcondor2.JobEventLog(str(path)).events(0))
    actual_events, skipped, log = parse_log_text(
        path.read_bytes(), zone=time.tzname[0], year=time.gmtime().tm_year
    )
    assert (log.reader.event_count, skipped) == (len(expected_events), {})
    actual_events = [event for event in actual_events if event.code != codes.JOB_AD]
    expected_events = [
        expected for expected in expected_events if int(expected.type) in codes.COUNTED_CODES - {codes.JOB_AD}
    ]
    assert actual_events
    for event, expected in zip(actual_events, expected_events, strict=True):
        assert (event.code, event.job_id[:2]) == (int(expected.type), (expected.cluster, expected.proc))
        # The bindings assign the current year to timestamps without a year.
        assert time.gmtime(event.time)[1:6] == time.gmtime(expected.timestamp)[1:6]
        assert log.start_year or event.time == expected.timestamp
        if event.code == codes.TERMINATED:
            assert event.number == expected.get("TerminatedBySignal" if event.text else "ReturnValue", -1)
        elif event.code == codes.HELD:
            assert (event.text, max(event.number, 0)) == (
                normalize_event_text(expected.get("HoldReason", "")),
                expected.get("HoldReasonCode", 0),
            )
        elif event.code in (codes.GRID_SUBMIT, codes.GRID_DOWN):
            assert event.text == expected["GridResource"]


def test_public_logs_match_bindings(public_data_directory):
    paths = [path for path in (public_data_directory / "eventlogs").iterdir() if path.name != "damaged.log"]
    assert paths
    for path in paths:
        assert_matches_bindings(path)


@pytest.mark.parametrize(
    "generate_events",
    [
        simulated.generate_pool_job_events,
        simulated.generate_glidein_job_events,
        simulated.generate_grid_job_events,
    ],
)
@pytest.mark.parametrize(
    "formatter",
    [
        simulated.format_text_event,
        simulated.format_legacy_text_event,
        simulated.format_xml_event,
        simulated.format_json_event,
    ],
)
def test_simulated_logs_match_bindings(generate_events, formatter, tmp_path):
    simulated.EventLogGenerator("", generate_events, formatter).write_log(tmp_path / "log", 600)
    assert_matches_bindings(tmp_path / "log")


@pytest.mark.parametrize("name", ["user.xml", "global.json"])
def test_recorded_logs_match_bindings(name):
    assert_matches_bindings(RECORDED_DIRECTORY / name)


@pytest.mark.django_db
def test_events_in_both_user_and_global_logs_are_counted_once():
    ingest_log_text(XML_LOG)
    assert {site: row[:4] for site, row in get_counts_by_site().items()} == {
        "EXAMPLE-CE1": (3, 3, 1, 2),
        "Unassigned": (2, 0, 0, 1),
    }
    assert get_error_counts()["Job exited with code 3"] == 1
    assert not ingest_log_text(JSON_LOG)[1].is_new


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("grid_universe.log", (10, 6, 4, 5, 29)),
        ("new_year.log", (1, 1, 1, 0, 240)),
        ("hold_then_abort.log", (1, 1, 0, 1, 129)),
        ("reconnect_failed.log", (1, 1, 1, 1, 6102)),
        ("damaged.log", (1, 1, 0, 0, 0)),
        ("one_event.xml", (0, 1, 0, 1, 0)),
    ],
)
def test_public_log_ingest_is_idempotent(public_data_directory, name, expected):
    for _ in range(2):
        ingest_log_text((public_data_directory / "eventlogs" / name).read_bytes())
        assert get_total_counts() == expected


@pytest.mark.parametrize(
    "reformat",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", " \n"),
        lambda text: text.replace("\t", "    "),
        lambda text: text.replace("\n...\n", "\n...\n\n").rstrip(),
    ],
)
@pytest.mark.parametrize("log", [TEXT_LOG, XML_LOG, JSON_LOG], ids=["text", "xml", "json"])
def test_whitespace_changes_do_not_affect_events(log, reformat):
    assert parse_log_text(reformat(log))[:2] == (parse_events(log), {})


@pytest.mark.parametrize("separator", ["\n", ",", ",\n", "\n...\n"])
@pytest.mark.parametrize("indent", [None, 2])
def test_json_arrays_and_json_lines_are_accepted(separator, indent):
    ads = json.loads("[" + JSON_LOG.replace("}\n{", "},{") + "]")
    log = separator.join(json.dumps(ad, indent=indent) for ad in ads)
    assert parse_events(f"[{log}]" if "," in separator else log) == parse_events(JSON_LOG)


def test_xml_prologue_is_accepted():
    prologue = '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n'
    log = f"{prologue}<classads>\n{XML_LOG}</classads>\n"
    assert parse_log_text(log)[:2] == (parse_events(XML_LOG), {})


@pytest.mark.parametrize(
    ("corruption", "reason"),
    [
        (b"-bash: cat: not found\n", SKIP_NON_EVENT_TEXT),
        (b"\0\0\0\xff", SKIP_NON_EVENT_TEXT),
        (b"099 (001.000.000) 2026-06-01 00:00:01 News\n...\n", SKIP_UNKNOWN_EVENT),
        (b"001 (001.000.000) 2026-13-01 00:00:01 Job executing\n...\n", SKIP_MALFORMED_EVENT),
        (b"0?1 (001.000.000) 2026-06-01 00:00:01 Job executing\n...\n", SKIP_MALFORMED_EVENT),
        (b"005 (001.000.000) 2026-06-01 00:00:01 Job terminated.\n...\n", SKIP_MALFORMED_EVENT),
        (b"007 (001.000.000) 2026-06-01 00:00:01 Image size of job updated: 1\n...\n", SKIP_MALFORMED_EVENT),
        (b"006 (001.000.000) 2026-06-01 00:00:01 Image size of job updated: 1\n", SKIP_MALFORMED_EVENT),
        (b"004 (001.000.000) 2026-06-01 00:00:01 Job was evicted.\n\t\tUsr 0 00:0", SKIP_MALFORMED_EVENT),
        (
            b"027 (001.000.000) 2026-06-01 00:00:01 Job submitted to grid resource\n...\n",
            SKIP_MALFORMED_EVENT,
        ),
        (b"004 (001.0", SKIP_NON_EVENT_TEXT),
    ],
)
def test_corrupt_text_is_skipped_with_line_number(corruption, reason):
    first_event = format_event("submit").encode()
    for prefix, line in ((b"", 1), (first_event, 3)):
        log = prefix + corruption + SHORT_LOG.encode()[len(prefix) :]
        assert parse_log_text(log)[:2] == (parse_events(SHORT_LOG), {reason: [line]})


@given(st.data())
def test_vectorized_parser_matches_sequential_parser(data):
    timestamps = st.sampled_from(
        [0, 4000, "2026-06-01T03:00:00.250+02:00", "2026-06-01 01:00:00Z", "06/02 10:11:12"]
    )
    job_ids = st.sampled_from([-1, 1, 12345, 2**31 - 1])
    extra_texts = st.sampled_from(
        ["", "\n    DAG Node: A", "\n    gridex a site 1 test b", "\nTriggerEventTypeNumber = 1"]
    )
    log = "".join(
        data.draw(
            st.lists(
                st.builds(
                    format_event, st.sampled_from(list(EVENT_TEMPLATES)), timestamps, job_ids, extra_texts
                ),
                min_size=1,
            )
        )
    )
    table, is_counted = parse_events_vectorized(log.encode(), TimestampParser(2026, zone=UTC))
    reader = TextLogReader(TimestampParser(2026, zone=UTC), SkippedRecords())
    expected_events = [
        event._replace(text="") if event.code == 1 else event
        for event in reader.parse_events_sequentially(log, 1)
    ]
    assert (table.to_events(), len(is_counted)) == (expected_events, reader.event_count)


def test_invalid_byte_in_reason_is_replaced():
    [event], skipped, _ = parse_log_text(format_event("hold=a?b").encode().replace(b"?", b"\xe9"))
    assert (event.text, skipped) == ("a\ufffdb", {})


def test_header_quoted_in_reason_does_not_start_event():
    quoted = format_event("start", job=2).split("\n")[0]
    assert [(event.code, event.text) for event in parse_events(format_event(f"hold=It said {quoted}"))] == [
        (12, f"It said {quoted}")
    ]


@pytest.mark.parametrize("log", [SHORT_LOG, XML_LOG[:2600], JSON_LOG[:1700]], ids=["text", "xml", "json"])
def test_truncated_log_yields_preceding_events(log):
    expected = parse_events(log)
    for length in range(len(log) - 900 if len(log) > 900 else 0, len(log)):
        actual = parse_events(log[:length])
        assert actual == expected[: len(actual)]
    assert actual == expected


@pytest.mark.parametrize(
    ("log", "start"),
    [(TEXT_LOG, "005 ("), (XML_LOG, "<c>\n    <a"), (JSON_LOG, "{\n  ")],
    ids=["text", "xml", "json"],
)
def test_events_after_truncated_event_are_parsed(log, start):
    truncated_event = log[log.index(start) :][:62]
    assert list(parse_log_text(log + truncated_event)[1]) == [SKIP_TRUNCATED_EVENT]
    assert parse_events(f"{log}{truncated_event}{log}") == parse_events(log) * 2


@pytest.mark.parametrize("log", [TEXT_LOG, XML_LOG, JSON_LOG], ids=["text", "xml", "json"])
@pytest.mark.parametrize("size", [61, 700])
def test_result_is_independent_of_block_size(log, size, monkeypatch):
    log += "junk\n" + log
    expected = parse_log_text(log)[:2]
    monkeypatch.setattr(eventlog, "BLOCK_BYTES", size)
    assert parse_log_text(log)[:2] == expected


@pytest.mark.parametrize("log", [TEXT_LOG, XML_LOG, JSON_LOG], ids=["text", "xml", "json"])
def test_event_size_limit_is_one_megabyte(log):
    reason = "Transfer failed" if log is TEXT_LOG else "Cannot expand"
    assert len(parse_events(log.replace(reason, "x" * 1_000_000, 1))) == len(parse_events(log))
    with pytest.raises(GridexError, match="limit of 1 MB"):
        parse_log_text(log.replace(reason, "x" * 2**20, 1))


@given(st.sampled_from([TEXT_LOG, XML_LOG[:5000], JSON_LOG[:5000]]), st.data())
def test_random_splice_preserves_preceding_events(log, data):
    start = data.draw(st.integers(1000, len(log)))
    spliced = (
        log[:start].encode()
        + data.draw(st.binary(max_size=9))
        + log[data.draw(st.integers(0, len(log))) :].encode()
    )
    prefix = parse_events(log[:start])[:-1]
    assert parse_events(spliced)[: len(prefix)] == prefix
