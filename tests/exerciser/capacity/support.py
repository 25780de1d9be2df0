"""Helpers that build slot ads, record them and read the resulting capacity data."""

import orjson

from exerciser.capacity.queries.site import get_site_capacity
from exerciser.capacity.sampling.dumps import record_pool_dumps
from exerciser.capacity.sampling.snapshots import record_pool_snapshot
from exerciser.capacity.slot_table import build_slot_table
from exerciser.core.periods import DAY, HOUR, Period, parse_timestamp
from exerciser.formats.classad.dump_splitting import ParsedDump
from exerciser.formats.classad.slots import SLOT_ATTRIBUTES, get_site_label, parse_slot_ad
from exerciser.models.ingests import Ingest
from exerciser.models.pools import Pool
from exerciser.sites.resolver import SiteResolver, get_site

START_TIMESTAMP = parse_timestamp("2025-03-03T00:00Z", "")


def build_size_attributes(cpus, memory, disk, gpus=0, prefix=""):
    """`memory` and `disk` are in GB."""
    sizes = {"Cpus": cpus, "Memory": int(memory * 1024), "Disk": int(disk * 1024**2), "GPUs": gpus}
    return {prefix + name: value for name, value in sizes.items()}


def build_claimed_attributes(cpus=1, memory=1, disk=1, gpus=0, **attributes):
    return {
        "State": "Claimed",
        "Activity": "Busy",
        **build_size_attributes(cpus, memory, disk, gpus),
        **attributes,
    }


def build_glidein_ads(ep, cpus=8, memory=16, disk=16, gpus=0, jobs=(), site="A", **attributes):
    """Return the ad of a partitionable slot, and of a dynamic slot for each of `jobs`."""
    common = {"MyType": "Machine", "GLIDEIN_ResourceName": site, **attributes}
    remainder = {
        name: size - sum(ad[name] for ad in jobs)
        for name, size in build_size_attributes(cpus, memory, disk, gpus).items()
    }
    parent = {"Name": f"slot1@{ep}", "SlotType": "Partitionable", "State": "Unclaimed", "Activity": "Idle"}
    return [
        {**parent, **remainder, **build_size_attributes(cpus, memory, disk, gpus, "TotalSlot"), **common},
        *(
            {"Name": f"slot1_{number}@{ep}", "SlotType": "Dynamic", **common, **ad}
            for number, ad in enumerate(jobs, 1)
        ),
    ]


def parse_slot_ads(ads):
    return [parse_slot_ad({name.lower(): value for name, value in ad.items()}) for ad in ads]


def create_pool(name="pool", interval=60, **fields):
    return Pool.objects.create(name=name, **{"collector": f"{name}.invalid", "interval": interval, **fields})


def record_snapshot_ads(pool, time, ads):
    """Record `ads` as the collector's response at `time`."""
    columns = list(zip(*parse_slot_ads(ads), strict=True)) or [()] * (len(SLOT_ATTRIBUTES) - 1)
    record_pool_snapshot(pool, build_slot_table(columns, time), time)


def record_dump_ads(ads, time=START_TIMESTAMP, interval=HOUR, site_id=None):
    """Record `ads` as a pool dump, and return the ingest id."""
    ingest = Ingest.objects.create(name="slots")
    slots, resolver = parse_slot_ads(ads), SiteResolver()
    site_ids = {
        label: site_id or resolver.get_or_create_site_id(label or "the pool")
        for label in map(get_site_label, slots)
    }
    record_pool_dumps(
        [ParsedDump(slots, [time] * len(slots))], site_ids, ingest_id=ingest.pk, interval=interval
    )
    return ingest.pk


def get_capacity_json(site="A", since=START_TIMESTAMP, until=START_TIMESTAMP + DAY):
    data = get_site_capacity(get_site(site).pk, Period(since, until))
    return orjson.loads(orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY))


def get_series_value(data, time, name="cpus_allocated"):
    index = max(index for index, start in enumerate(data["time"]) if start <= time)
    return data["series"][name][index]


def get_project_cpu_hours(data):
    return {project["name"]: project["cpu_hours"] for project in data["projects"]}
