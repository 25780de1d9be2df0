import pytest

from exerciser.core.periods import HOUR
from exerciser.models.ingests import Ingest
from exerciser.models.sites import Site
from exerciser.registry.merge import merge_sites
from tests.exerciser.ingest.samples import START_TIMESTAMP, get_capacity_by_site_name, run_management_command

SAMPLE_OPTIONS = ("--at", "2006-01-01T01:00", "--site", "cluster")
MAUI_OUTPUT = """\
ACTIVE JOBS--------------------
JOBNAME            USERNAME      STATE  PROC   REMAINING            STARTTIME

71.head                 ann    Running     8   -00:02:10  Sat Dec 31 09:00:00
72[3]                  grid   Wobbling     4    INFINITY  Sat Dec 31 10:00:00

     2 Active Jobs      12 of   16 Processors Active (75.00%)
                         2 of    2 Nodes Active      (100.00%)

IDLE JOBS----------------------
JOBNAME            USERNAME      STATE  PROC     WCLIMIT            QUEUETIME

73                      ann       Idle     8  3:00:00:00  Sat Dec 31 23:00:00
74                     grid       Idle     8     1:00:00  Sun Jan  1 00:30:00

2 Idle Jobs

BLOCKED JOBS----------------
JOBNAME            USERNAME      STATE  PROC     WCLIMIT            QUEUETIME

75                      ann  BatchHold     1     1:00:00  Mon Dec  5 00:00:00

Total Jobs: 5   Active Jobs: 2   Idle Jobs: 2   Blocked Jobs: 1
"""
MOAB_OUTPUT = (
    MAUI_OUTPUT.replace("ACTIVE JOBS", "active jobs")
    .replace("IDLE JOBS", "eligible jobs")
    .replace("BLOCKED JOBS", "blocked jobs")
    .replace("JOBNAME", "JOBID")
    .replace(
        "Active Jobs      12 of   16 Processors Active",
        "active jobs  12 of 16 processors in use by local jobs",
    )
    .replace("2 Idle Jobs", "2 eligible jobs")
    .replace(
        "Total Jobs: 5   Active Jobs: 2   Idle Jobs: 2   Blocked Jobs: 1", "1 blocked job\n\nTotal jobs:  5"
    )
)
CLUSTER_KEYS = [
    f"cluster_{key}" for key in ("cpus_busy", "cpus_total", "jobs_running", "jobs_idle", "jobs_blocked")
]
WORKLOAD_KEYS = [f"{kind}_{key}" for kind in ("grid", "local") for key in ("cpus", "jobs_idle", "wait")]


def format_showq_xml(time=START_TIMESTAMP + HOUR, busy=12, global_id="71"):
    return f"""<Data><Object>queue</Object><cluster LocalAllocProcs="{busy}" LocalUpProcs="16" time="{time}"/>
    <queue count="2" option="active">
      <job JobID="71" GJID="{global_id}" Class="a" ReqProcs="8"
           SubmissionTime="{START_TIMESTAMP}" StartTime="{START_TIMESTAMP + 60}"/>
      <job JobID="72" GJID="72" Class="b" Account="osg" ReqProcs="4"
           SubmissionTime="{START_TIMESTAMP}" StartTime="{START_TIMESTAMP}"/>
    </queue>
    <queue count="2" option="eligible">
      <job JobID="73" GJID="73" Class="b" ReqProcs="8" SubmissionTime="{time - 300}" StartTime="0"/>
      <job JobID="74" GJID="74" Class="c" ReqProcs="8" SubmissionTime="{time - 900}" StartTime="0"/>
    </queue>
    <queue count="1" option="blocked"><job JobID="75" State="Odd" SubmissionTime="5"/></queue></Data>"""


def get_latest_metrics(keys):
    latest_metrics = get_capacity_by_site_name("cluster")["latest"]
    return [latest_metrics[key] for key in keys]


@pytest.mark.parametrize(
    "output", [MAUI_OUTPUT, MOAB_OUTPUT, format_showq_xml()], ids=["maui", "moab", "xml"]
)
def test_showq_sets_cluster_metrics_but_not_ep_capacity(run_ingest, output):
    stdout = run_ingest(output, *SAMPLE_OPTIONS).stdout
    assert "12 of 16 CPUs busy" in stdout
    assert "Skipped" not in stdout
    assert get_latest_metrics([*CLUSTER_KEYS, "cpus_allocated"]) == [12, 16, 2, 2, 1, None]


def test_grid_metrics_are_null_without_classification(run_ingest):
    run_ingest(MAUI_OUTPUT, *SAMPLE_OPTIONS)
    assert get_latest_metrics(WORKLOAD_KEYS) == [None] * 6


def test_text_output_classifies_by_user_and_handles_year_boundary(run_ingest):
    Site.objects.create(name="cluster", account="grid")
    run_ingest(MAUI_OUTPUT, *SAMPLE_OPTIONS)
    assert get_latest_metrics(WORKLOAD_KEYS) == [4, 1, HOUR / 2, 8, 1, 2 * HOUR]


@pytest.mark.parametrize(
    ("global_id", "site_fields", "expected"),
    [
        ("71", {}, [0, 0, None, 12, 2, 315]),
        ("hub.9", {}, [8, 0, 60, 4, 2, 400]),
        ("71", {"account": "osg"}, [4, 0, 0, 8, 2, 420]),
        ("71", {"queue": "b"}, [4, 1, 150, 8, 1, 480]),
    ],
)
def test_xml_output_classifies_by_global_id_account_or_queue(run_ingest, global_id, site_fields, expected):
    Site.objects.create(name="cluster", **site_fields)
    run_ingest(format_showq_xml(global_id=global_id), "--site", "cluster")
    assert get_latest_metrics(WORKLOAD_KEYS) == expected


def test_concatenated_xml_outputs_form_one_deduplicated_series(run_ingest):
    concatenated = format_showq_xml() + "\n" + format_showq_xml(START_TIMESTAMP + 2 * HOUR, busy=3)
    run_ingest(concatenated, "--site", "cluster")
    assert "nothing new" in run_ingest(concatenated, "--site", "cluster").stdout
    assert {
        value for value in get_capacity_by_site_name("cluster")["series"]["cluster_cpus_busy"] if value >= 0
    } == {3, 12}


def test_concatenated_text_outputs_are_rejected(run_ingest):
    assert (
        "line 24: a second showq output begins"
        in run_ingest(MAUI_OUTPUT + MAUI_OUTPUT, *SAMPLE_OPTIONS).stderr
    )
    assert not Ingest.objects.exists()


def test_truncated_sections_are_null(run_ingest):
    run_ingest(MAUI_OUTPUT[: MAUI_OUTPUT.index("74 ")], *SAMPLE_OPTIONS)
    assert get_latest_metrics(CLUSTER_KEYS) == [12, 16, 2, None, None]


@pytest.mark.parametrize(
    ("original", "variant"),
    [
        ("3:00:00:00", "110days"),
        ("JOBS--", "JOBS\n--"),
        ("BLOCKED JOBS", "NON-QUEUED JOBS"),
        ("Blocked Jobs", "Non-Queued Jobs"),
        ("73  ", "73* "),
        ("\n", "\n\t"),
    ],
)
def test_format_variants_give_same_metrics(run_ingest, original, variant):
    Site.objects.create(name="cluster", account="grid")
    assert "Skipped" not in run_ingest(MAUI_OUTPUT.replace(original, variant), *SAMPLE_OPTIONS).stdout
    assert get_latest_metrics(CLUSTER_KEYS + WORKLOAD_KEYS) == [
        12,
        16,
        2,
        2,
        1,
        4,
        1,
        HOUR / 2,
        8,
        1,
        2 * HOUR,
    ]


RUNNING_LIST = """\
JobName  S Par  Effic  XFactor  Q  User  Group  MHost Procs  Remaining  StartTime
71       R DEF  99.50      1.0  -  grid    osg  node1    12    1:00:00  Sat Dec 31 09:00:00

 1 Job   12 of 16 Processors Active (75.00%)
"""
IDLE_LIST = """\
JobName  Priority  XFactor  Q  User  Group  Procs  WCLimit  Class  SystemQueueTime
73*            20      1.0  -   ann  staff      8  1:00:00   long  Sun Jan  1 00:00:00

Jobs: 1  Total Backlog: 8.00 ProcHours (0.50 Hours)
"""


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (IDLE_LIST, [None, None, None, 1, None, None, 1, HOUR, None, 0, None]),
        (RUNNING_LIST + IDLE_LIST, [12, 16, 1, 1, None, 12, 1, HOUR, 0, 0, None]),
    ],
    ids=["idle", "both"],
)
def test_detailed_lists_set_only_their_metrics(run_ingest, output, expected):
    Site.objects.create(name="cluster", account="grid", queue="long")
    assert "Skipped" not in run_ingest(output, *SAMPLE_OPTIONS).stdout
    assert get_latest_metrics(CLUSTER_KEYS + WORKLOAD_KEYS) == expected


@pytest.mark.parametrize("step", [1, -1])
def test_lists_in_separate_files_form_one_sample(run_ingest, step):
    for output in (RUNNING_LIST, IDLE_LIST)[::step]:
        run_ingest(output, *SAMPLE_OPTIONS)
    assert get_latest_metrics(CLUSTER_KEYS) == [12, 16, 1, 1, None]
    run_management_command("ingests", "undo", Ingest.objects.last().pk)
    expected = [None, None, None, 1, None] if step == 1 else [12, 16, 1, None, None]
    assert get_latest_metrics(CLUSTER_KEYS) == expected


def test_output_read_again_after_merge_counts_once(run_ingest):
    run_ingest(format_showq_xml(), "--site", "old")
    merge_sites(Site.objects.get(), Site.objects.create(name="cluster"))
    run_ingest(format_showq_xml(), "--site", "old")
    assert get_latest_metrics(CLUSTER_KEYS) == [12, 16, 2, 2, 1]


def test_completed_jobs_output_does_not_overwrite_metrics(run_ingest):
    completed = (
        format_showq_xml().split("<queue")[0]
        + '<queue count="1" option="completed"><job JobID="9"/></queue></Data>'
    )
    run_ingest(format_showq_xml() + completed, *SAMPLE_OPTIONS)
    assert get_latest_metrics(CLUSTER_KEYS) == [12, 16, 2, 2, 1]
