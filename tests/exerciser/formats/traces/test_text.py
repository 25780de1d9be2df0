"""Parsing of GWF and SWF rows and headers."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exerciser.core.errors import GridexError
from exerciser.formats.streams.limits import SkippedRecords
from exerciser.formats.traces.jobs import FLAG_INTERACTIVE, TraceMetadata
from exerciser.formats.traces.text import read_jobs
from tests.exerciser.ingest.samples import (
    DATABASE_COLUMNS,
    START_TIMESTAMP,
    build_gwf_row,
    build_swf_row,
    format_gwf_trace,
    format_swf_trace,
)


def read_trace(text):
    metadata, skipped = TraceMetadata(), SkippedRecords()
    return np.concatenate(list(read_jobs(io.BytesIO(text.encode()), metadata, skipped))), metadata, skipped


@pytest.mark.parametrize(
    ("wait", "run", "status", "expected"),
    [
        (10, 100, 1, (10, 110, True, True, False)),
        (10, 0, 1, (10, 10, True, True, False)),
        (-1, 100, -1, (0, 100, True, True, False)),
        (-60, 100, 1, (-60, 40, True, True, False)),
        (0.6, 99.6, 1, (1, 100, True, True, False)),
        (10, 100, 0, (10, 110, True, False, True)),
        (10, 100, 5, (10, 110, True, False, False)),
        (-1, -1, 0, (0, 0, False, False, True)),
        (10, -1, -1, (0, 0, False, False, False)),
    ],
)
def test_job_fields_derive_from_times_and_status(wait, run, status, expected):
    (job,), _, _ = read_trace(format_gwf_trace([build_gwf_row(1, wait=wait, run=run, status=status)]))
    assert (
        job["start"] - START_TIMESTAMP,
        job["end"] - START_TIMESTAMP,
        job["ran"],
        job["done"],
        job["failed"],
    ) == expected


def test_project_falls_back_to_vo_then_group():
    jobs, metadata, _ = read_trace(
        format_gwf_trace(
            [
                build_gwf_row(1, group="g", vo="v", project="p"),
                build_gwf_row(2, group="g", vo="v"),
                build_gwf_row(3, group="g"),
                build_gwf_row(4),
            ]
        )
    )
    assert [list(metadata.projects.codes)[code] for code in jobs["project"]] == ["p", "v", "g", ""]


def localize_numbers(rows, thousands_separator, decimal_separator):
    translation = str.maketrans(",.", thousands_separator + decimal_separator)
    return [
        [cell if isinstance(cell, str) else f"{cell:,}".translate(translation) for cell in row]
        for row in rows
    ]


ROWS = st.lists(
    st.builds(
        build_gwf_row,
        st.one_of(st.integers(0, 99), st.just("a.7")),
        st.integers(0, 9999),
        st.sampled_from([-1, -30, 0, 2.5]),
        st.sampled_from([-1, 0, 7.25, 5000]),
        site=st.sampled_from(["east", "G1/site6/c1", 3, -1]),
    ),
    min_size=1,
    max_size=5,
)
FORMAT_VARIANTS = {
    "spaces": lambda rows: format_gwf_trace(rows, "  "),
    "commas": lambda rows: format_gwf_trace(rows, ","),
    "decimal commas": lambda rows: format_gwf_trace(rows, ";").replace(".5", ",5").replace(".25", ",25"),
    "quotes": lambda rows: format_gwf_trace([[f'"{cell}"' for cell in row] for row in rows], ","),
    "empty for unknown": lambda rows: format_gwf_trace(
        [["" if cell == -1 else cell for cell in row] for row in rows]
    ),
    "decimals": lambda rows: format_gwf_trace(
        [[float(cell) if isinstance(cell, int) else cell for cell in row] for row in rows]
    ),
    "headings, moved columns": lambda rows: format_gwf_trace(
        [[*row[:5], *row[:4:-1]] for row in [DATABASE_COLUMNS.split(), *rows]], ","
    ),
    "fewer columns": lambda rows: format_gwf_trace(
        [[*row[:11], *row[13:]] for row in [DATABASE_COLUMNS.split(), *rows]]
    ),
    "grouped digits": lambda rows: format_gwf_trace(localize_numbers(rows, ",", ".")),
    "German numbers": lambda rows: format_gwf_trace(localize_numbers(rows, ".", ","), ";"),
    "French numbers": lambda rows: format_gwf_trace(localize_numbers(rows, " ", ",")).replace("-", "\u2212"),
    "old Mac lines": lambda rows: format_gwf_trace(rows).replace("\n", "\r"),
    "title and gaps": lambda rows: (
        "My trace\n# a comment\n" + format_gwf_trace(rows).replace("\n", "\n\t\t\n").rstrip()
    ),
}


@pytest.mark.parametrize("variant", FORMAT_VARIANTS)
@settings(max_examples=20)
@given(ROWS)
def test_format_variants_yield_identical_jobs(variant, rows):
    assert (
        read_trace(FORMAT_VARIANTS[variant](rows))[0].tolist()
        == read_trace(format_gwf_trace(rows))[0].tolist()
    )


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("item_counts", [(40, 1, 3), (1, 40, 3)])
def test_separators_in_extra_column_are_ignored(separator, item_counts):
    rows = [build_swf_row(index, START_TIMESTAMP, cpus=count) for index, count in enumerate(item_counts)]
    extended_rows = [[*row, "{" + separator.join(["17"] * row[4]) + "}", "short"] for row in rows]
    jobs, _, skipped = read_trace(format_swf_trace(extended_rows, start=None))
    assert jobs.tolist() == read_trace(format_swf_trace(rows, start=None))[0].tolist()
    assert not skipped.counts


def test_swf_with_titled_leading_column_is_shifted():
    rows = [build_swf_row(7, 100, cpus=4, status=0, partition=2)]
    titled_rows = [["Row", "Job", "Submit Time", *"x" * 16], [0, *rows[0]]]
    assert (
        read_trace(format_gwf_trace(titled_rows, ","))[0].tolist()
        == read_trace(format_gwf_trace(rows))[0].tolist()
    )


@pytest.mark.parametrize("run", ["1.800", "1,800", "2.000"])
def test_ambiguous_number_is_rejected_with_column_and_line(run):
    with pytest.raises(GridexError, match=f"line 2: the column RunTime is ambiguous, .* in {run} "):
        read_trace(format_gwf_trace([build_gwf_row(1, run=60), build_gwf_row(2, run=run)]))


@pytest.mark.parametrize(
    ("wait", "run", "seconds"),
    [
        ("2,5", "1.800", 1800),
        ("1.000.000", "1.800", 1800),
        ("2.5", "1,800", 1800),
        ("0.000", "1.800", 2),
        ("-1.000", "1.800", 2),
        ("3600,000", "1,800", 2),
    ],
)
def test_unambiguous_number_determines_decimal_separator(wait, run, seconds):
    jobs, _, _ = read_trace(format_gwf_trace([build_gwf_row(1, run=run), build_gwf_row(2, wait=wait)]))
    assert jobs["end"][0] - jobs["start"][0] == seconds


def test_invalid_rows_are_skipped_with_reason_and_line_number():
    rows = [
        build_gwf_row(1),
        build_gwf_row(2, run="1,2,3"),
        build_gwf_row(3, submit=-START_TIMESTAMP - 1),
        build_gwf_row(4, run=10**12),
        build_gwf_row(5, cpus="nan"),
        build_gwf_row(6)[:20],
    ]
    jobs, _, skipped = read_trace(format_gwf_trace(rows))
    assert len(jobs) == 1
    assert dict(skipped.line_numbers) == {
        "a time, processor count or status is not a plain number": [2, 5],
        "no submit time": [3],
        "waited or ran for over 5 years": [4],
        "fewer than 29 fields": [6],
    }


def test_line_numbers_continue_across_blocks():
    assert read_trace(format_gwf_trace([build_gwf_row(1)] * 9000 + [["oops"]]))[2].line_numbers == {
        "fewer than 29 fields": [9001]
    }


def test_oversized_row_is_rejected():
    with pytest.raises(GridexError, match=r"line 2: .* limit of 1 MB"):
        read_trace(format_gwf_trace([build_gwf_row(1), build_gwf_row(2, site="x" * 2**20)]))


def test_swf_header_is_parsed_with_continuation_lines():
    header = ["Computer: Big one", "Acknowledge: The operators", "   of the big one", "MaxProcs: 64"]
    header += ["Partition:  1 a.example.org  ", "Partition: 2 b", "Queue: 0 interactive", "Queue: 1 batch"]
    jobs, metadata, _ = read_trace(
        format_swf_trace([build_swf_row(1, queue=0), build_swf_row(2, queue=1)], *header)
    )
    assert (metadata.computer, metadata.acknowledgement) == ("Big one", "The operators of the big one")
    assert (metadata.start_time, metadata.max_cpus, metadata.partitions) == (
        START_TIMESTAMP,
        64,
        {"1": "a.example.org", "2": "b"},
    )
    assert jobs["flags"].tolist() == [FLAG_INTERACTIVE, 0]


def test_checkpointed_job_parts_are_merged():
    rows_with_summary = [
        build_swf_row(1, run=30),
        build_swf_row(1, run=10, status=2),
        build_swf_row(1, -1, run=20, status=3),
    ]
    rows_without_summary = [
        build_swf_row(2, 5, run=100, status=2),
        build_swf_row(3, run=7),
        build_swf_row(2, -1, run=200, status=4),
    ]
    jobs, _, skipped = read_trace(format_swf_trace(rows_with_summary + rows_without_summary))
    assert jobs[["start", "end", "done", "failed"]].tolist() == [
        (0, 30, True, False),
        (0, 7, True, False),
        (5, 305, False, True),
    ]
    assert not skipped.counts


def test_nonadjacent_summary_row_replaces_job_parts():
    jobs, _, _ = read_trace(
        format_swf_trace(
            [build_swf_row(1, run=30), build_swf_row(2, run=7), build_swf_row(1, run=30, status=3)]
        )
    )
    assert jobs["end"].tolist() == [30, 7]


@pytest.mark.parametrize(
    ("value", "start"),
    [
        ("1000#s", 1000),
        ("1,000 (Thu)", 1000),
        ("1000.0", 1000),
        ("1.024", 1024),
        ("1 024 s", 1024),
        ("UNKNOWN", 0),
        ("-1", 0),
    ],
)
def test_header_number_accepts_comment_or_unknown_value(value, start):
    assert read_trace(format_swf_trace([build_swf_row(1)], start=value))[1].start_time == start


def test_commented_out_row_is_ignored():
    assert (
        len(read_trace(format_gwf_trace([build_gwf_row(1), build_gwf_row("#2"), build_gwf_row(3)]))[0]) == 2
    )


def test_concatenated_traces_are_rejected():
    with pytest.raises(GridexError, match="line 3: a second trace begins"):
        read_trace(
            format_swf_trace([build_swf_row(1)])
            + format_swf_trace([build_swf_row(1)], start=START_TIMESTAMP + 1)
        )
