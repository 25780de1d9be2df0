"""Generate one synthetic input file per ingest format."""

import json
import random
from datetime import UTC, datetime
from html import escape

from tests.capacity.support import glidein, job
from tests.files import samples, test_showq
from tests.jobs import logs

HOUR = 3600
DAY = 24 * HOUR
RESOURCE = "condor logged.example.org logged.example.org:9619"
EVENT_SEQUENCES = [
    "start exit",
    "start exit=2",
    "start evict start exit",
    "hold release start exit",
    "start shadow abort",
    "start signal",
]


def generate_slot_ads(rng, site, projects, gpus=0):
    ads = []
    for index in range(rng.randint(2, 4)):
        jobs = [
            job(rng.randint(1, 3), rng.uniform(1, 7), rng.uniform(1, 9), ProjectName=rng.choice(projects))
            for _ in range(rng.randint(0, 4))
        ]
        if jobs and gpus:
            jobs[0]["GPUs"] = 1
        host = f"wn{index}.{site.lower()}.example.org"
        ads += glidein(host, 12, 30, 100, gpus, jobs, site, OpSys="LINUX", Arch="X86_64")
    return ads


def _generate_text_events(start_time):
    """Return 60 jobs' events in time order, with two outages of RESOURCE."""
    events = []
    for cluster in range(1, 61):
        outage = [f"down={RESOURCE}", f"up={RESOURCE}"] if cluster in (10, 30) else []
        names = ["submit", f"grid={RESOURCE}", *outage, *EVENT_SEQUENCES[cluster % 6].split()]
        for index, name in enumerate(names):
            timestamp = start_time + cluster * 2003 + index * 1201
            events.append((timestamp, logs.event(name, timestamp - logs.START, cluster)))
    return [text for _, text in sorted(events)]


def _generate_event_ads(start_time, first_cluster, site):
    for cluster in range(first_cluster, first_cluster + 6):
        events = [
            (0, "SubmitEvent", {"SubmitHost": "<192.0.2.1:9618>"}),
            (27, "GridSubmitEvent", {"GridResource": f"condor {site} {site}:9619"}),
            (1, "ExecuteEvent", {"ExecuteHost": "<192.0.2.9:9618>"}),
            (5, "JobTerminatedEvent", {"TerminatedNormally": True, "ReturnValue": int(cluster % 3 == 0)}),
        ]
        for index, (code, event_type, attributes) in enumerate(events):
            time = datetime.fromtimestamp(start_time + (cluster - first_cluster) * HOUR + index * 701, UTC)
            yield {
                "MyType": event_type, "EventTypeNumber": code, "EventTime": f"{time:%Y-%m-%dT%H:%M:%S}",
                "Cluster": cluster, "Proc": 0, "Subproc": 0, **attributes,
            }  # fmt: skip


def _format_xml_ad(ad):
    templates = {bool: '<b v="t"/>', int: "<i>{}</i>", str: "<s>{}</s>"}
    lines = [f'    <a n="{k}">{templates[type(v)].format(escape(str(v)))}</a>\n' for k, v in ad.items()]
    return f"<c>\n{''.join(lines)}</c>\n"


def _format_long_ad(ad):
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in ad.items()) + "\n"


def _generate_trace_jobs(rng):
    for number in range(1, 81):
        yield {
            "number": number, "submit": number * 3001, "wait": rng.randint(0, 4000),
            "run": rng.randint(60, 30000), "cpus": rng.randint(1, 8),
            "status": rng.choice([1, 1, 1, 0, 5]), "group": rng.randint(1, 3),
        }  # fmt: skip


def generate_input_files(now):
    """Return `{file name: (text, options of gridex ingest, slugs of the sites with capacity data)}`."""
    rng = random.Random(1)
    events = _generate_text_events(now - 20 * DAY)
    xml_log = "".join(map(_format_xml_ad, _generate_event_ads(now - 3 * DAY, 100, "xml.example.org")))
    json_ads = _generate_event_ads(now - 2 * DAY, 200, "alpha.example.org")
    json_log = "".join(json.dumps(ad, indent=2) + "\n" for ad in json_ads)
    old_slots, new_slots = (
        [{**ad, "LastHeardFrom": timestamp} for ad in generate_slot_ads(rng, "dumped", ["Physics", "Maps"])]
        for timestamp in (now - 18 * DAY, now - 600)
    )
    swf_rows = [samples.swf_job(**fields) for fields in _generate_trace_jobs(rng)]
    swf_header = ["Computer: Synthetic SWF", "Acknowledge: The synthetic trace generator", "MaxProcs: 64"]
    gwf_rows = [
        samples.job(**fields, site=rng.choice(["east", "west"]), vo=rng.choice(["vo1", "vo2"]))
        for fields in _generate_trace_jobs(rng)
    ]
    in_utc = ["--timezone", "UTC"]
    maui_options = ["--site", "maui", "--at", "2006-01-01T01:00"]
    return {
        # The middle third is in both logs, and each boundary splits some jobs' events.
        "overlap-first.log": ("".join(events[: len(events) * 2 // 3]), in_utc, []),
        "overlap-second.log": ("".join(events[len(events) // 3 :]), in_utc, []),
        "events.xml": (xml_log, in_utc, []),
        "events.json": (json_log, [], []),
        "slots.ads": ("".join(map(_format_long_ad, old_slots)), ["--every", "1h"], ["dumped"]),
        "slots.json": (json.dumps(new_slots, indent=1) + "\n", [], ["dumped"]),
        "trace.swf": (samples.swf(swf_rows, *swf_header), [], ["synthetic-swf"]),
        "trace.gwf": (samples.gwf(gwf_rows), [], ["east", "west"]),
        "showq.txt": (test_showq.MAUI, maui_options, ["maui"]),
        "showq.xml": (test_showq.xml(now - 300, global_id="grid.71") + "\n", ["--site", "alpha"], ["alpha"]),
    }
