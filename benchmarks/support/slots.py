"""Fill a real collector with simulated glideins, modeled on those of a large shared pool."""

import random
from collections.abc import Iterator
from itertools import accumulate, islice

import htcondor2
from htcondor2 import classad

from tests.services import wait_until

PROJECT_COUNT = 250
PROJECTS_PER_SITE = 30
JOBS_PER_EP = 9
_BATCH_SIZE = 5000
# Without ClassAdLifetime, a collector expires an ad after 15 minutes.
_COMMON_ATTRIBUTES = """MyType = "Machine"; TargetType = "Job"; ClassAdLifetime = 86400;
    MyAddress = "<127.0.0.1:9>"; Arch = "X86_64"; OpSys = "LINUX"; START = false; Requirements = START"""


def fill_collector(slot_count: int, site_count: int = 200, address: str | None = None) -> None:
    """Advertise slots that reject all jobs and expire after a day, at sites SIMULATED-001 and up.

    Call it inside `run_private_grid`, which provides the authentication token.
    """
    collector = htcondor2.Collector(address)
    ads = islice(_generate_slot_ads(site_count), slot_count)
    while batch := list(islice(ads, _BATCH_SIZE)):
        collector.advertise(batch, "UPDATE_STARTD_AD")
        # Updates are asynchronous, so wait for the last ad of a batch before sending the next.
        constraint = f'Name == "{batch[-1]["Name"]}"'
        wait_until(
            lambda constraint=constraint: collector.query(htcondor2.AdType.Startd, constraint, ["Name"]), 600
        )


def _generate_slot_ads(site_count: int) -> Iterator[classad.ClassAd]:
    """Give each site one EP, then assign the rest with weights that decrease with the site index."""
    rng = random.Random(1)
    projects = [rng.sample(range(PROJECT_COUNT), PROJECTS_PER_SITE) for _ in range(site_count)]
    weights = list(accumulate(1 / (rank + 10) for rank in range(site_count)))
    for ep_index in range(10**9):
        site = ep_index if ep_index < site_count else rng.choices(range(site_count), cum_weights=weights)[0]
        yield from _generate_glidein_ads(ep_index, site, projects[site], rng)


def _generate_glidein_ads(
    ep_index: int, site: int, projects: list[int], rng: random.Random
) -> Iterator[classad.ClassAd]:
    machine = f"node{ep_index}.simulated-{site + 1}.invalid"
    ep = f"glidein_{rng.randrange(10**6)}_{rng.randrange(10**9)}@{machine}"
    os_name = rng.choice(["AlmaLinux9", "Debian13"])
    common = f"""{_COMMON_ATTRIBUTES}; Machine = "{machine}"; OpSysAndVer = "{os_name}";
        GLIDEIN_ResourceName = "SIMULATED-{site + 1:03}"; GLIDEIN_Site = "SIMULATED-CAMPUS-{site // 2 + 1}";
        GLIDEIN_ToRetire = {4 * 10**9 + rng.randrange(10**6)}; GPUs = 0; TotalSlotGPUs = 0"""
    jobs = [
        (rng.choice([1, 1, 1, 2, 4]), 128 * rng.randint(4, 32), 1024 * rng.randint(500, 8000))
        for _ in range(JOBS_PER_EP)
    ]
    free_size = (rng.randint(0, 4), 128 * rng.randint(0, 64), rng.randrange(10**8))
    total_size = tuple(map(sum, zip(free_size, *jobs, strict=True)))
    yield classad.ClassAd(
        f"""[{common}; Name = "slot1@{ep}"; SlotType = "Partitionable"; PartitionableSlot = true;
            State = "Unclaimed"; Activity = "Idle"; {_format_size_attributes(free_size, total_size)}]"""
    )
    for index, job in enumerate(jobs, 1):
        yield classad.ClassAd(
            f"""[{common}; Name = "slot1_{index}@{ep}"; SlotType = "Dynamic"; DynamicSlot = true;
                State = "Claimed"; Activity = "{"Idle" if rng.random() < 0.02 else "Busy"}";
                ProjectName = "simulated-project-{rng.choice(projects)}"; RemoteGroup = "<none>";
                GlobalJobId = "ap.invalid#{ep_index}.{index}#1700000000";
                CPUsUsage = {job[0] * rng.random()}; ResidentSetSize = {rng.randrange(1024 * job[1])};
                MemoryUsage = ((ResidentSetSize + 1023) / 1024);
                {_format_size_attributes(job, job)}]"""
        )


def _format_size_attributes(size: tuple[int, ...], total: tuple[int, ...]) -> str:
    return (
        f"Cpus = {size[0]}; Memory = {size[1]}; Disk = {size[2]}; "
        f"TotalSlotCpus = {total[0]}; TotalSlotMemory = {total[1]}; TotalSlotDisk = {total[2]}.0"
    )
