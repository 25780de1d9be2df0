"""Small, deterministic page data, stored through the production write paths."""

import json
import re

import numpy as np

from exerciser.capacity.rollups import UsageIntervals
from exerciser.capacity.sampling.dumps import record_pool_dumps
from exerciser.capacity.storage.cluster import record_cluster_samples
from exerciser.core.periods import HOUR, Period, get_current_timestamp
from exerciser.formats.classad.dump_splitting import ParsedDump
from exerciser.formats.classad.slots import parse_slot_ad
from exerciser.ingest.traces.capacity import TraceCapacityWriter
from exerciser.jobs.rollups.bulk import record_trace_jobs
from exerciser.models.ingests import Ingest
from exerciser.models.sites import Site
from exerciser.models.traces import TraceStatistics
from exerciser.sites.institutions import get_or_create_institution
from exerciser.sites.resolver import get_or_create_category

UNITS_PER_GB = {"memory": 1024, "disk": 1024**2}
UNSAFE_TEXT = '=1+1<a href="/healthz">x</a></script><b>&amp;%{y}'
TRACE_PERIOD = Period(1132358400, 1132358400 + 48 * HOUR)


def create_site(name, category="", institution="", **fields):
    fields["institution"] = get_or_create_institution(institution)
    return Site.objects.create(name=name, category=get_or_create_category(category), **fields)


def create_ingest():
    return Ingest.objects.create(name="seed", format="seed").pk


def add_sample(site, time=None, projects=("Physics",), gpus=0, disk_gb=64, interval=HOUR):
    """Record one EP of 8 cores and 32 GB; each project uses 2 cores, 4 GB of memory and 4 GB of disk."""
    size = {
        "cpus": 8,
        "memory": 32 * UNITS_PER_GB["memory"],
        "disk": disk_gb * UNITS_PER_GB["disk"],
        "gpus": gpus,
    }
    job = {"cpus": 2, "memory": 4 * UNITS_PER_GB["memory"], "disk": 4 * UNITS_PER_GB["disk"], "gpus": 0}
    parent = {
        **{f"totalslot{key}": value for key, value in size.items()},
        **{key: value - job[key] * len(projects) for key, value in size.items()},
        "name": f"slot1@{site.slug}",
        "partitionableslot": True,
        "state": "Unclaimed",
        "activity": "Idle",
    }
    claimed = {**job, "dynamicslot": True, "state": "Claimed", "activity": "Busy"}
    children = [
        {**claimed, "name": f"slot1_{index}@{site.slug}", "projectname": project}
        for index, project in enumerate(projects, 1)
    ]
    slots = [parse_slot_ad(ad) for ad in (parent, *children)]
    time = time or get_current_timestamp() - 300
    dump = ParsedDump(slots, [time] * len(slots))
    record_pool_dumps([dump], {"": site.pk}, ingest_id=create_ingest(), interval=interval, has_site=True)


def add_jobs(site, done=0, failed=0, message="Job failed", end=None):
    """Record `done` successful and `failed` failed jobs, each with a run time of 30 minutes."""
    is_done = np.arange(done + failed) < done
    end_times = np.full(len(is_done), end or get_current_timestamp() - HOUR)
    times = {"submit": end_times - 1900, "start": end_times - 1800, "end": end_times}
    outcomes = {"ran": np.ones_like(is_done), "done": is_done, "failed": ~is_done}
    record_trace_jobs(None, site=np.full(len(is_done), site.pk), message=message, **times, **outcomes)


def add_showq_sample(site):
    metrics = {"cluster_cpus_total": 2000, "cluster_cpus_busy": 1500, "grid_cpus": 300, "local_cpus": 1200}
    metrics |= {"cluster_jobs_running": 90, "cluster_jobs_idle": 7, "cluster_jobs_blocked": 2}
    metrics |= {"grid_wait": 600, "local_wait": 90}
    record_cluster_samples(
        site.pk, {get_current_timestamp() - 300: metrics}, interval=HOUR, ingest_id=create_ingest()
    )


def create_trace_site(name="Orsay"):
    site = create_site(name, "Old Grid", from_trace=True, acknowledgement="Thanks to the Old Grid team")
    ingest_id = create_ingest()
    job = {"start": TRACE_PERIOD.since, "end": TRACE_PERIOD.since + 5 * HOUR, "cpus": 4.0, "project": 0}
    arrays = {key: np.array([value]) for key, value in job.items()}
    writer = TraceCapacityWriter(ingest_id, ["Atlas"])
    writer.add_jobs(site.pk, TRACE_PERIOD, UsageIntervals(**arrays), allocated=None)
    writer.flush()
    add_jobs(site, done=1, end=job["end"])
    counts = {"job_count": 1, "reservation_count": 1234, "interactive_count": 56, "coallocated_count": None}
    TraceStatistics.objects.create(
        ingest_id=ingest_id, site=site, wait_histogram=[[100, 1]], wait_seconds=100, **counts
    )
    return site


def create_site_with_all_charts(name="Example CE"):
    site = create_site(name, institution="Example University", description="A small cluster")
    add_sample(site, get_current_timestamp() - 30 * HOUR, gpus=2)
    add_sample(site, projects=("Physics", UNSAFE_TEXT), gpus=2)
    add_jobs(site, done=5, failed=2)
    add_showq_sample(site)
    return site


def extract_page_text(response):
    """Return the text of the page without markup, with whitespace collapsed."""
    assert response.status_code == 200
    html = re.sub(r"<script.*?</script>", "", response.text, flags=re.DOTALL)
    return " ".join(re.sub(r"<[^>]*>", " ", html).split())


def extract_page_figures(response):
    return json.loads(re.search(r'<script id="figures"[^>]*>(.*?)</script>', response.text)[1])
