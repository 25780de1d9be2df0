"""Job history gives usage: each job once, and only where there are no samples."""

import json
import random
from collections import Counter
from xml.sax.saxutils import escape

import pytest

from exerciser.capacity.maintenance import prune_expired_rows
from exerciser.capacity.storage import history_series
from exerciser.core.periods import DAY, HOUR, MINUTE, Period, format_iso_timestamp, get_current_timestamp
from exerciser.models.capacity import CapacitySeries, Project
from exerciser.models.ingests import Ingest
from exerciser.models.job_history import JobHistoryInterval
from exerciser.models.sites import Site
from exerciser.registry.merge import merge_sites
from exerciser.sites.installation import get_installation_id
from tests.exerciser.capacity.support import build_glidein_ads, create_pool, record_snapshot_ads
from tests.exerciser.ingest.samples import (
    START_TIMESTAMP,
    get_capacity_by_site_name,
    get_report_by_site,
    run_management_command,
)

START = START_TIMESTAMP + DAY
PERIOD = Period(START_TIMESTAMP - DAY, START_TIMESTAMP + 40 * DAY)
SITE = "MachineAttrGLIDEIN_ResourceName0"


def build_job(number=1, offset=0, seconds=HOUR, site="A", **attributes):
    """An attribute with the value None is omitted."""
    start = START + offset
    ad = {
        "GlobalJobId": f"ap.example.org#{number}.0#{start - 60}",
        "JobStatus": 4,
        "QDate": start - 60,
        "JobCurrentStartDate": start,
        "CompletionDate": start + seconds,
        "RemoteWallClockTime": float(seconds),
        "NumJobStarts": 1,
        SITE: site,
    }
    return {name: value for name, value in (ad | attributes).items() if value is not None}


def format_long(ads, separator="*** ProcId = 0 ClusterId = 1\n"):
    lines = ([f"{key} = {json.dumps(ad[key], ensure_ascii=False)}\n" for key in ad] for ad in ads)
    return "".join("".join(ad_lines) + separator for ad_lines in lines)


def format_xml(ads):
    tags = {str: "s", int: "i", float: "r"}
    elements = (
        "".join(
            f'<a n="{k}"><{tags[type(v)]}>{escape(str(v))}</{tags[type(v)]}></a>\n' for k, v in ad.items()
        )
        for ad in ads
    )
    return "<classads>\n" + "".join(f"<c>\n{element}</c>\n" for element in elements) + "</classads>\n"


FORMATTERS = {
    "file": format_long,
    "long": lambda ads: format_long(ads, "\n"),
    "per-job": lambda ads: format_long(ads, "\n").rstrip(),
    "windows": lambda ads: "\ufeff" + format_long(ads).replace("\n", " \r\n"),
    "json": lambda ads: json.dumps(ads, indent=2),
    "xml": format_xml,
}


@pytest.fixture
def ingest_text(run_ingest):
    """A function that ingests a file, and returns the id of its ingest, or None if nothing is new."""

    def write_and_ingest(text, *options):
        result = run_ingest(text, *options)
        assert result.stderr == ""
        return None if "nothing new" in result.stdout else Ingest.objects.first().pk

    return write_and_ingest


def get_totals(key="cpu_hours_contributed"):
    names = Site.objects.values_list("name", flat=True)
    totals = {name: get_capacity_by_site_name(name, PERIOD)["totals"][key] for name in names}
    return {name: pytest.approx(value) for name, value in totals.items() if value}


def format_dump(offset, site="A"):
    ad = {"Name": f"slot1@{site}", "State": "Claimed", "Activity": "Busy", "Cpus": 10}
    return format_long([ad | {"GLIDEIN_ResourceName": site, "LastHeardFrom": START + offset}], "\n")


def undo_ingest(ingest_id):
    run_management_command("ingests", "undo", ingest_id)


@pytest.mark.parametrize("format_name", FORMATTERS)
def test_every_format_gives_the_same_hours(ingest_text, format_name):
    jobs = [
        build_job(1, CpusProvisioned=4, RequestCpus=1, GPUsProvisioned=2, MemoryProvisioned=2048),
        build_job(2, 1800, RequestCpus=2, RemoteUserCpu=1700.0, RemoteSysCpu=100.0, ProjectName="Génome"),
    ]
    ingest_text(FORMATTERS[format_name](jobs))
    data = get_capacity_by_site_name("A", PERIOD)
    expected = {"cpu_hours_contributed": 6, "cpu_hours_from_history": 6, "cpu_hours_allocated": None}
    expected |= {"gpu_hours_contributed": 2, "memory_gb_hours_contributed": 2, "peak_cpus_contributed": 6}
    expected |= {"cpu_hours_consumed": 0.5, "cpu_efficiency": 25, "memory_gb_hours_consumed": None}
    assert {key: data["totals"][key] for key in expected} == expected
    assert {row["name"]: row["cpu_hours"] for row in data["projects"]} == {"Unknown": 4, "Génome": 2}
    assert ingest_text(format_long(jobs[::-1])) is None
    assert get_report_by_site(PERIOD) == {"A": (0, 0, 0, 0, 0)}


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"JobStatus": 3, "CompletionDate": 0, "EnteredCurrentStatus": START + 9 * HOUR}, {"A": 1}),
        ({"RemoteWallClockTime": 3 * HOUR}, {"A": 3}),
        ({"RemoteWallClockTime": 3 * HOUR, "NumJobStarts": 2}, {"A": 1, "Unassigned": 2}),
        ({SITE: "Unknown", "MATCH_EXP_JOBGLIDEIN_ResourceName": "B", "GridResource": "arc x"}, {"B": 1}),
        (
            {SITE: None, "GridResource": "batch slurm alice@hpc.example.org"},
            {"batch slurm hpc.example.org": 1},
        ),
        ({SITE: "$$(GLIDEIN_ResourceName)"}, {"Fallback": 1}),
        ({"JobUniverse": 7}, {}),
        ({"JobUniverse": 12}, {}),
        ({"JobStatus": 2}, {}),
        ({"JobCurrentStartDate": None, "RemoteWallClockTime": 0.0}, {}),
        ({"GridexInstallation": "another"}, {"A": 1}),
    ],
)
def test_job_attributes_determine_site_and_hours(ingest_text, attributes, expected):
    ingest_text(format_long([build_job(**attributes)]), "--site", "Fallback")
    assert get_totals() == expected


def test_test_jobs_are_in_no_total(ingest_text):
    ingest_text(format_long([build_job(1), build_job(2, GridexInstallation=get_installation_id())]))
    assert get_totals() == {"A": 1}


def test_last_value_wins_and_expressions_are_evaluated(ingest_text):
    ingest_text(format_long([build_job(RequestCpus=1)], "Factor = 3\nrequestcpus = Factor * 2\n***\n"))
    assert get_totals() == {"A": 6}


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [({}, {"A": 0.5}), ({"CumulativeRemoteUserCpu": 2 * HOUR}, {"A": 1, "Unassigned": 1})],
)
def test_only_cumulative_cpu_time_covers_earlier_attempts(ingest_text, attributes, expected):
    job = build_job(RemoteWallClockTime=2 * HOUR, NumJobStarts=2, RemoteUserCpu=1800, **attributes)
    ingest_text(format_long([job]))
    assert get_totals("cpu_hours_consumed") == expected


def test_invalid_and_incomplete_ads_are_skipped_with_their_lines(run_ingest):
    jobs = [build_job(1), build_job(2, GlobalJobId=None), build_job(3, seconds=10**9), build_job(4)]
    output = run_ingest(format_long(jobs) + format_long([build_job(5)], "")).stdout
    assert "a job with no GlobalJobId (line 10)" in output
    assert "in the future (line 18)" in output
    assert "an incomplete ad (line 36)" in output
    assert get_totals() == {"A": 2}


def test_joined_ads_are_rejected(run_ingest):
    assert "two ads are joined" in run_ingest(format_long([build_job(1), build_job(2)], "")).stderr


def test_site_limit_rejects_the_whole_file(run_ingest, monkeypatch):
    monkeypatch.setattr("exerciser.ingest.job_history.MAX_SITE_COUNT", 1)
    assert "limit of 1 sites" in run_ingest(format_long([build_job(1), build_job(2, site="B")])).stderr
    assert not Site.objects.exists()


def test_job_with_a_routed_originals_id_on_another_schedd_is_counted(ingest_text):
    local_job = build_job(1, 600, GlobalJobId="batch.example.org#1.0#1")
    ingest_text(format_long([build_job(1), build_job(2, RoutedFromJobId="1.0"), local_job]))
    assert get_totals() == {"A": 2}


def test_job_that_ended_in_the_current_quarter_hour_is_counted(ingest_text, client):
    ingest_text(format_long([build_job(offset=get_current_timestamp() - START - HOUR)]))
    assert client.get("/api/v1/sites/a/capacity").json()["totals"]["cpu_hours_contributed"] == 1
    assert client.get("/api/v1/usage?by=site").json()["totals"]["cpu_hours_contributed"] == 1


def test_site_option_takes_jobs_from_unassigned(ingest_text):
    text = format_long([build_job(site=None)])
    ingest_text(text)
    ingest_id = ingest_text(text, "--site", "A")
    assert get_totals() == {"A": 1}
    undo_ingest(ingest_id)
    assert get_totals() == {"Unassigned": 1}


@pytest.mark.parametrize("is_dump_first", [False, True])
def test_samples_win_until_their_dump_is_undone(ingest_text, is_dump_first):
    texts = [format_long([build_job(seconds=2 * HOUR, RequestCpus=4)]), format_dump(7 * MINUTE)]
    ids = {text: ingest_text(text, "--every", "10m") for text in (texts[::-1] if is_dump_first else texts)}
    data = get_capacity_by_site_name("A", PERIOD)
    keys = ("cpu_hours_contributed", "cpu_hours_from_history", "utilisation", "hours_covered")
    assert [data["totals"][key] for key in keys] == [11, 6, 100, 2]
    assert [row["percent"] for row in data["projects"]] == [100]
    undo_ingest(ids[texts[1]])
    assert get_totals() == {"A": 8}


def test_site_page_and_api_say_which_hours_are_from_history(ingest_text, client):
    ingest_text(format_long([build_job(RequestCpus=12)]))
    query = {"since": format_iso_timestamp(PERIOD.since), "until": format_iso_timestamp(PERIOD.until)}
    assert "12.00 of the CPU-hours contributed are from job history" in client.get("/sites/a/", query).text
    assert client.get("/api/v1/sites/a/capacity", query).json()["totals"]["cpu_hours_from_history"] == 12


@pytest.mark.parametrize("is_sample_first", [False, True])
def test_live_samples_win_also_after_pruning(ingest_text, is_sample_first):
    steps = [
        lambda: ingest_text(format_long([build_job(seconds=2 * HOUR)])),
        lambda: record_snapshot_ads(create_pool(interval=600), START + HOUR, build_glidein_ads("ep")),
    ]
    for step in steps[::-1] if is_sample_first else steps:
        step()
    assert get_totals() == {"A": 1.5}
    prune_expired_rows(get_current_timestamp())
    ingest_text(format_long([build_job(2, seconds=2 * HOUR)]))
    assert get_totals() == {"A": 3}


@pytest.mark.parametrize("names", ["AB", "BA"])
def test_merge_excludes_the_other_sites_sampled_time(ingest_text, names):
    history_id = ingest_text(format_long([build_job(seconds=2 * HOUR)]))
    ingest_text(format_dump(0, "B"), "--every", "20m")
    merge_sites(*(Site.objects.get(name=name) for name in names))
    assert get_totals() == {names[1]: 11}
    undo_ingest(history_id)
    assert get_totals() == {names[1]: 10}


def test_ingest_restores_a_deleted_site(ingest_text):
    text = format_long([build_job(RemoteWallClockTime=3 * HOUR, NumJobStarts=2), build_job(2, site="B")])
    ingest_text(text)
    Site.objects.get(name="A").delete()
    assert get_totals() == {"B": 1, "Unassigned": 2}
    ingest_text(text)
    assert get_totals() == {"A": 1, "B": 1, "Unassigned": 2}


def build_random_jobs(generator):
    """Return records by job. A routed job has two, which give the same hours."""
    records = []
    for number in range(1, 15):
        offset = generator.choice([0, 0, 20 * DAY]) + generator.randrange(DAY)
        fields = (offset, generator.randrange(1, generator.choice([HOUR, 2 * DAY])), generator.choice("AB"))
        attributes = {"RequestCpus": generator.randint(1, 8), "ProjectName": generator.choice("pq")}
        records.append((number, build_job(number, *fields, **attributes)))
        if generator.random() < 0.4:
            records[-1][1]["RoutedToJobId"] = f"{100 + number}.0"
            copy = build_job(100 + number, *fields, RoutedFromJobId=f"{number}.0", **attributes)
            records.append((number, copy))
    return records


def get_visible_state():
    responses = {name: get_capacity_by_site_name(name, PERIOD) for name in get_totals()}
    return {
        name: (data["totals"], data["projects"], data["series"]["cpus_contributed"].tobytes())
        for name, data in responses.items()
    }


@pytest.mark.parametrize("seed", range(4))
def test_totals_depend_only_on_the_jobs_in_the_ingests_that_stand(ingest_text, settings, monkeypatch, seed):
    generator = random.Random(seed)
    settings.TIME_ZONE = generator.choice(["UTC", "Asia/Kolkata", "America/Chicago"])
    records, files = build_random_jobs(generator), {}
    for _ in range(8):
        if len(files) > 1 and generator.random() < 0.3:
            undo_ingest(ingest_id := generator.choice(list(files)))
            del files[ingest_id]
            continue
        chosen = generator.choices(records, k=generator.randint(1, 9))
        if ingest_id := ingest_text(generator.choice(list(FORMATTERS.values()))([ad for _, ad in chosen])):
            files[ingest_id] = chosen
    standing = [record for chosen in files.values() for record in chosen]
    expected = Counter()
    for ad in dict(standing).values():
        expected[ad[SITE]] += ad["RequestCpus"] * ad["RemoteWallClockTime"] / HOUR
    assert get_totals() == expected
    state = get_visible_state()
    for ingest_id in files:
        undo_ingest(ingest_id)
    assert not any(model.objects.exists() for model in (Site, CapacitySeries, JobHistoryInterval))
    # The result is also independent of how the work is split to bound memory.
    monkeypatch.setattr(history_series, "_MAX_JOBS_PER_CHUNK", 2 + seed)
    ingest_text(format_long([ad for _, ad in standing]))
    assert get_visible_state() == state


def test_project_of_superseded_record_cannot_be_deleted(ingest_text, admin_client):
    ingest_text(format_long([build_job(ProjectName="first")]))
    ingest_text(format_long([build_job(seconds=2 * HOUR, ProjectName="second")]))
    project = Project.objects.get(name="first")
    assert not project.daily_usage.exists()
    response = admin_client.post(f"/admin/exerciser/project/{project.pk}/delete/", {"post": "yes"})
    assert "The recorded usage of first" in response.text
    assert Project.objects.contains(project)
