"""Sites, reports and capacity created by ingesting a workload trace."""

import random

import pytest

from exerciser.core.periods import DAY, HOUR
from exerciser.ingest.traces import aggregation, spool
from exerciser.ingest.traces.statistics import load_trace_statistics
from exerciser.models.ingests import Ingest
from exerciser.models.sites import Category, Site
from exerciser.registry.merge import merge_sites
from tests.exerciser.ingest.samples import (
    START_TIMESTAMP,
    build_gwf_row,
    build_swf_row,
    create_trace_database,
    format_gwf_trace,
    format_swf_trace,
    get_capacity_by_site_name,
    get_report_by_site,
    run_management_command,
)

JOBS = [
    build_gwf_row(1, wait=60, cpus=4, group="physics"),
    build_gwf_row(2, HOUR, run=1800, cpus=2, status=0, group="biology"),
    build_gwf_row(3, HOUR, wait=-1, run=-1, cpus=50, status=5),
    build_gwf_row(4, DAY, wait=600, site="west"),
]
EXPECTED_REPORT = {"east": (3, 2, 1, 1, 1.5), "west": (1, 1, 1, 0, 1.0)}


def load_all_statistics():
    return load_trace_statistics(Site.objects.values_list("pk", flat=True))


def test_trace_creates_category_and_site_per_cluster(run_ingest):
    assert run_ingest(format_gwf_trace(JOBS), name="survey.gwf").stdout.endswith("/report/?category=survey\n")
    assert get_report_by_site() == EXPECTED_REPORT
    assert set(Site.objects.values_list("category__name", "simul", "from_trace")) == {("survey", 0, True)}


def test_cpu_hours_are_integrated_by_project(run_ingest):
    run_ingest(format_gwf_trace(JOBS))
    data = get_capacity_by_site_name("east")
    assert {project["name"]: project["cpu_hours"] for project in data["projects"]} == {
        "physics": 4,
        "biology": 1,
    }
    assert (data["totals"]["cpu_hours_contributed"], data["totals"]["cpu_hours_allocated"]) == (5, None)


def test_single_partition_trace_uses_computer_name_and_max_procs(run_ingest):
    rows = [build_swf_row(1, run=2 * HOUR, partition=1), build_swf_row(2, wait=-1, run=-1, status=5)]
    run_ingest(
        format_swf_trace(
            rows, "Computer: Big one", "MaxProcs: 64", "Partition: 1 main", "Acknowledge: its operators"
        )
    )
    assert get_report_by_site() == {"Big one": (2, 1, 1, 0, 2.0)}
    assert get_capacity_by_site_name("Big one")["totals"]["cpu_hours_allocated"] == 128
    assert Site.objects.get().acknowledgement.endswith("acknowledge its operators.")


def test_partitions_become_sites_without_allocated_cpus(run_ingest):
    rows = [build_swf_row(1, partition=1), build_swf_row(2, partition=2), build_swf_row(3)]
    run_ingest(format_swf_trace(rows, "Installation: Grid", "MaxProcs: 64", "Partition: 1 north"))
    assert set(get_report_by_site()) == {"north", "Grid partition 2", "Unassigned (Grid)"}
    assert get_capacity_by_site_name("north")["totals"]["cpu_hours_allocated"] is None


@pytest.mark.parametrize(("submit", "options"), [(START_TIMESTAMP, []), (0, ["--at", "2006-01-01"])])
def test_swf_without_start_time_uses_unix_times_or_at_option(run_ingest, submit, options):
    run_ingest(
        format_swf_trace([[*build_swf_row(1, submit), "extra", "columns"]], start=None),
        *options,
        name="bare.swf",
    )
    assert get_report_by_site() == {"bare": (1, 1, 1, 0, 1.0)}


def test_start_time_is_not_added_to_unix_times(run_ingest):
    assert (
        "UnixStartTime is not added"
        in run_ingest(format_swf_trace([build_swf_row(1, START_TIMESTAMP)]), name="both").stdout
    )
    assert get_report_by_site() == {"both": (1, 1, 1, 0, 1.0)}


def test_merged_clusters_sum_cpus(run_ingest):
    run_ingest(format_gwf_trace([build_gwf_row(1, cpus=4), build_gwf_row(2, cpus=2, site="west")]))
    merge_sites(Site.objects.get(name="west"), Site.objects.get(name="east"))
    data = get_capacity_by_site_name("east")
    assert (data["series"]["cpus_contributed"][0], data["totals"]["peak_cpus_contributed"]) == (6, 6)
    assert (get_report_by_site(), load_all_statistics().job_count) == ({"east": (2, 2, 2, 0, 2.0)}, 2)


def test_database_joins_checkpointed_job_parts(db, tmp_path):
    run_management_command(
        "ingest",
        create_trace_database(tmp_path / "trace", [build_gwf_row(1, status=2), build_gwf_row(1, status=3)]),
    )
    assert get_report_by_site() == {"east": (1, 1, 1, 0, 2.0)}


def test_database_and_text_give_same_report(db, tmp_path):
    run_management_command(
        "ingest",
        create_trace_database(
            tmp_path / "trace", [[None if cell == -1 else cell for cell in row] for row in JOBS]
        ),
    )
    assert get_report_by_site() == EXPECTED_REPORT


JOB_TYPE_TABLES = (
    "CREATE TABLE Jobs_Reservation AS SELECT 4 AS JobID, 0 AS StartTime, -1 AS StopTime",
    "CREATE TABLE Jobs_Interactive AS SELECT '1' AS Number UNION SELECT '2' UNION SELECT '99'",
    "CREATE TABLE CoAllocatedJobs AS SELECT 3 AS GridJobID, '1,2,4' AS JobIDs",
)


def test_database_job_types_exclude_reservations_from_waits(run_ingest, tmp_path):
    run_ingest(format_gwf_trace(JOBS))
    assert (
        load_all_statistics().reservation_count,
        load_all_statistics().mean_wait,
        load_all_statistics().median_wait,
        load_all_statistics().p95_wait,
    ) == (
        None,
        220,
        60,
        600,
    )
    stdout = run_management_command(
        "ingest", create_trace_database(tmp_path / "trace", JOBS, *JOB_TYPE_TABLES)
    ).stdout
    assert "1 reservation, 2 interactive jobs, 3 co-allocated jobs" in stdout
    assert (load_all_statistics().mean_wait, load_all_statistics().wait_histogram[:2]) == (
        30,
        [("under a minute", 1), ("1 to 10 minutes", 1)],
    )
    assert get_report_by_site() == EXPECTED_REPORT


def test_job_type_table_with_ambiguous_columns_is_reported(db, tmp_path):
    path = create_trace_database(
        tmp_path / "trace", JOBS, "CREATE TABLE CoAllocatedJobs AS SELECT 1 AS a, 2 AS b"
    )
    assert "CoAllocatedJobs has 1 row" in run_management_command("ingest", path).stdout
    assert load_all_statistics().coallocated_count is None


def test_database_without_jobs_table_is_rejected(db, tmp_path):
    path = create_trace_database(
        tmp_path / "trace", JOBS, "ALTER TABLE Jobs RENAME TO Other", "CREATE VIEW Jobs AS SELECT 1"
    )
    assert "has no table Jobs" in run_management_command("ingest", path).stderr


def test_grid5000_site_has_acknowledgement(run_ingest):
    run_ingest(format_gwf_trace([build_gwf_row(1, site="G1/site6/c1")]))
    site = Site.objects.get()
    assert site.category_name == "Grid'5000"
    assert all(
        name in site.acknowledgement for name in ("Grid'5000 team", "OAR team", "Grid Workloads Archive")
    )


@pytest.mark.parametrize("rows", [JOBS, JOBS[::-1], JOBS[1:3]], ids=["whole", "reordered", "part"])
def test_duplicate_jobs_are_ignored(run_ingest, rows):
    run_ingest(format_gwf_trace(JOBS))
    assert "nothing new" in run_ingest(format_gwf_trace(rows, " "), name="renamed").stdout
    assert (get_report_by_site(), Ingest.objects.count()) == (EXPECTED_REPORT, 1)


@pytest.mark.parametrize("truncated_length", [100, 150, 235, 260, 330])
def test_truncated_then_complete_trace_counts_once(run_ingest, truncated_length):
    run_ingest(format_gwf_trace(JOBS)[:truncated_length])
    Site.objects.update(name="renamed")
    run_ingest(format_gwf_trace(JOBS), name="grown")
    assert get_report_by_site() == {"renamed": EXPECTED_REPORT["east"], "west": EXPECTED_REPORT["west"]}
    assert get_capacity_by_site_name("renamed")["totals"]["cpu_hours_contributed"] == 5
    assert Category.objects.count() == 1


def test_overlapping_traces_count_each_job_once(run_ingest):
    run_ingest(format_gwf_trace(JOBS[:3]))
    assert "2 jobs came before" in run_ingest(format_gwf_trace(JOBS[1:])).stdout
    assert get_report_by_site() == EXPECTED_REPORT


def test_equal_names_in_different_traces_create_distinct_sites(run_ingest):
    Site.objects.create(name="west")
    run_ingest(format_gwf_trace(JOBS), name="trace")
    run_ingest(format_swf_trace([build_swf_row(1, 5)], "Computer: east"), name="trace")
    assert get_report_by_site() == {
        "west": (0, 0, 0, 0, 0),
        "east": EXPECTED_REPORT["east"],
        "west (trace)": EXPECTED_REPORT["west"],
        "east (east)": (1, 1, 1, 0, 1.0),
    }


def test_chunk_and_window_sizes_do_not_change_totals(run_ingest, monkeypatch):
    monkeypatch.setattr(spool, "JOBS_PER_CHUNK", 2000)
    monkeypatch.setattr(aggregation, "JOBS_PER_WINDOW", 1000)
    randrange = random.Random(1).randrange
    rows = [
        build_gwf_row(
            n, randrange(9 * DAY), randrange(HOUR), randrange(2 * DAY), randrange(9), site=f"s{n % 2}"
        )
        for n in range(8000)
    ]
    run_ingest(format_gwf_trace(rows))
    site_rows = [row for row in rows if row[17] == "s0"]
    assert get_report_by_site()["s0"] == (
        4000,
        4000,
        4000,
        0,
        round(sum(row[3] for row in site_rows) / HOUR, 2),
    )
    expected = sum(row[3] * row[4] for row in site_rows) / HOUR
    data = get_capacity_by_site_name("s0")
    assert data["totals"]["cpu_hours_contributed"] == pytest.approx(expected)
    assert data["projects"][0]["cpu_hours"] == pytest.approx(expected)
    assert "nothing new" in run_ingest(format_gwf_trace(rows[::-1])).stdout
