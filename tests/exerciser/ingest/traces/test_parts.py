"""A trace's totals do not depend on how its rows are split into files."""

import getpass
import random

import pytest

from exerciser.core.periods import DAY, HOUR
from exerciser.formats.traces.jobs import TraceMetadata
from exerciser.ingest.traces import spool
from exerciser.ingest.traces.sites import derive_trace_title
from exerciser.ingest.traces.statistics import load_trace_statistics
from exerciser.models.ingests import Ingest
from exerciser.models.sites import Site
from tests.exerciser.ingest.samples import (
    build_gwf_row,
    build_swf_row,
    format_gwf_trace,
    format_swf_trace,
    get_capacity_by_site_name,
    get_report_by_site,
    run_management_command,
)


def format_named_swf_trace(rows):
    return format_swf_trace(rows, "Computer: Big one", "MaxProcs: 64", "Partition: 1 north")


def generate_rows(rng, build_row, cluster_field, clusters):
    return [
        build_row(
            number, rng.randrange(DAY), rng.choice([-1, 0, 90]), rng.choice([-1, 600, 9 * HOUR]),
            rng.randint(1, 8), rng.choice([0, 1, 5]), **{cluster_field: rng.choice(clusters)},
        )
        for number in range(6)
    ]  # fmt: skip


def load_totals():
    """Return each site's report row, capacity totals and statistics, in a name-independent order."""
    return sorted(
        repr(
            (
                row,
                get_capacity_by_site_name(name)["totals"],
                load_trace_statistics([Site.objects.get(name=name).pk]),
            )
        )
        for name, row in get_report_by_site().items()
    ), Site.objects.count()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("format_trace", "row_arguments"),
    [
        (format_gwf_trace, (build_gwf_row, "site", ["east", "west"])),
        (format_named_swf_trace, (build_swf_row, "partition", [-1, 1, 1, 2])),
    ],
    ids=["gwf", "swf"],
)
def test_any_split_overlap_order_repetition_and_undo_gives_totals_of_one_file(
    run_ingest, format_trace, row_arguments, seed
):
    rng = random.Random(seed)
    rows, parts = generate_rows(rng, *row_arguments), {}
    for index in range(4):
        part = rng.choices(rows, k=rng.randint(1, 4))
        stdout = run_ingest(format_trace(part), name=f"part-{index}").stdout
        if "nothing new" not in stdout:
            parts[Ingest.objects.first().pk] = part
    if len(parts) > 1:
        undone_id = rng.choice(list(parts))
        run_management_command("ingests", "undo", undone_id)
        del parts[undone_id]
    actual = load_totals()

    run_management_command("ingests", "undo", *parts)
    assert not Site.objects.exists()
    run_ingest(format_trace([row for row in rows if any(row in part for part in parts.values())]))
    assert actual == load_totals()


def test_later_part_gives_sites_the_names_of_one_file(run_ingest):
    run_ingest(format_named_swf_trace([build_swf_row(1, partition=1), build_swf_row(2)]))
    assert set(get_report_by_site()) == {"Big one"}
    run_ingest(format_named_swf_trace([build_swf_row(3, partition=2)]))
    assert get_report_by_site() == dict.fromkeys(
        ["north", "Big one partition 2", "Unassigned (Big one)"], (1, 1, 1, 0, 1)
    )


@pytest.mark.parametrize(("job_id", "expected_count"), [(1, 1), (-1, 3)])
def test_identical_rows_are_one_job_only_if_they_have_an_id(run_ingest, job_id, expected_count):
    run_ingest(format_gwf_trace([build_gwf_row(job_id)] * 3))
    assert get_report_by_site()["east"][0] == expected_count


def test_repeated_rows_are_dropped_across_chunks(run_ingest, monkeypatch):
    monkeypatch.setattr(spool, "JOBS_PER_CHUNK", 1000)
    run_ingest(format_gwf_trace([build_gwf_row(number, number) for number in range(9000)]) * 2)
    assert get_report_by_site()["east"][0] == 9000


@pytest.mark.parametrize("deleted_names", [["east"], ["east", "west"]])
def test_trace_is_read_again_after_its_site_was_deleted(run_ingest, deleted_names):
    trace = format_gwf_trace([build_gwf_row(1), build_gwf_row(2, cpus=4, site="west")])
    run_ingest(trace)
    expected = get_report_by_site(), load_totals()
    Site.objects.filter(name__in=deleted_names).delete()
    run_ingest(trace)
    assert (get_report_by_site(), load_totals()) == expected
    assert "nothing new" in run_ingest(trace).stdout


def test_part_without_header_and_start_time_is_rejected(run_ingest):
    first_part, second_part = (
        format_named_swf_trace([build_swf_row(1)]),
        format_gwf_trace([build_swf_row(2)], " "),
    )
    run_ingest(first_part)
    result = run_ingest(second_part)
    assert result.exit_status == 1 and "without its header" in result.stderr
    assert (Site.objects.count(), Ingest.objects.count()) == (1, 1)
    run_ingest(first_part + second_part)
    assert get_report_by_site() == {"Big one": (2, 2, 2, 0, 2.0)}
    assert run_ingest(second_part, "--at", "2006-01-01").exit_status == 0


@pytest.mark.parametrize(("file_name", "expected"), [("Zelda_jobs.swf", "jobs"), ("zelda.swf", "Trace")])
def test_title_from_file_name_omits_known_users(run_ingest, monkeypatch, file_name, expected):
    monkeypatch.setattr(getpass, "getuser", lambda: "zelda")
    run_ingest(format_swf_trace([build_swf_row(1)]), name=file_name)
    assert list(Site.objects.values_list("name", "category__name")) == [(expected, expected)]


def test_title_from_file_name_omits_owner_of_home_directory(db):
    assert derive_trace_title(TraceMetadata(), "/home/quux/traces/grid-quux-2006.swf.gz") == "grid-2006"


def build_checkpointed_rows(continuation_submit=-1):
    return [
        build_swf_row(2, 0, status=2),
        build_swf_row(2, continuation_submit, wait=5, status=2),
        build_swf_row(2, continuation_submit, wait=9, status=3),
    ]


@pytest.mark.parametrize("continuation_submit", [-1, 0])
@pytest.mark.parametrize("split_index", [2, 3])
def test_files_that_split_a_checkpointed_job_are_rejected(run_ingest, split_index, continuation_submit):
    rows = [build_swf_row(1), *build_checkpointed_rows(continuation_submit), build_swf_row(3)]
    parts = [format_named_swf_trace(part) for part in (rows[:split_index], rows[split_index:])]
    for part, verb in zip(parts, ("ends", "starts"), strict=True):
        result = run_ingest(part)
        assert result.exit_status == 1 and f"{verb} with a part of a checkpointed job" in result.stderr
    run_ingest("".join(parts))
    assert get_report_by_site() == {"Big one": (3, 3, 3, 0, 5.0)}


def test_checkpointed_job_is_not_counted_again_after_file_with_its_summary_row(run_ingest):
    run_ingest(format_named_swf_trace([build_swf_row(2, run=4 * HOUR)]))
    assert run_ingest(format_named_swf_trace(build_checkpointed_rows())).exit_status == 1
    assert get_report_by_site() == {"Big one": (1, 1, 1, 0, 4.0)}


def test_repeated_checkpointed_job_counts_once(run_ingest):
    run_ingest(format_named_swf_trace([build_swf_row(1), *build_checkpointed_rows()] * 2))
    assert get_report_by_site() == {"Big one": (2, 2, 2, 0, 4.0)}


def test_incomplete_checkpointed_job_between_other_jobs_is_skipped(run_ingest):
    rows = [build_swf_row(1), build_swf_row(2, status=2), build_swf_row(3)]
    assert "without its first or last part" in run_ingest(format_named_swf_trace(rows)).stdout
    assert get_report_by_site() == {"Big one": (2, 2, 2, 0, 2.0)}
