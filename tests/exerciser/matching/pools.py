"""Simulated slots in a real collector, and real idle jobs that the negotiator does not match."""

import re
import uuid
from contextlib import contextmanager
from functools import partial
from itertools import islice

import htcondor2
from htcondor2 import classad

from exerciser.matching.presentation import SLOT_CLASS_TITLES
from tests.services import run_private_grid, wait_until


@contextmanager
def run_grid_without_matchmaking(daemons=()):
    with run_private_grid(daemons, config="NEGOTIATOR_JOB_CONSTRAINT = false") as grid:
        yield grid


def build_static_slot(index, default_attributes="", **attributes):
    """Values are ClassAd text. `attributes` and the built-in values override `default_attributes`."""
    texts = {
        "MyType": '"Machine"',
        "TargetType": '"Job"',
        "Name": f'"slot1@simulated-{index}"',
        "Machine": f'"simulated-{index}"',
        "MyAddress": '"<127.0.0.1:9>"',
        "SlotType": '"Static"',
        "State": '"Unclaimed"',
        "Activity": '"Idle"',
        "CondorVersion": '"$CondorVersion: 23.9.6 2024-08-08 $"',
        "Arch": '"X86_64"',
        "OpSys": '"LINUX"',
        "Cpus": 1,
        "Memory": 4096,
        "Disk": 10_000_000,
        "HasFileTransfer": "true",
        "ClassAdLifetime": 86400,
        "Rank": 0,
        "CurrentRank": 0,
        "START": "true",
        "Requirements": "START",
        **attributes,
    }
    return build_classad(default_attributes, **texts)


def build_classad(default_attributes="", /, **texts):
    attributes = ";".join(f"{name}={text}" for name, text in texts.items() if text is not None)
    return classad.ClassAd(f"[{default_attributes}{attributes}]")


def build_busy_attributes(user="carol@localhost"):
    return {"State": '"Claimed"', "Activity": '"Busy"', "RemoteUser": f'"{user}"', "RemoteOwner": f'"{user}"'}


def build_random_slot(index, rng, default_attributes=""):
    """Build a slot with a typical START policy, which may reference an attribute that the job lacks."""
    start_policies = [
        "true",
        "false",
        'TARGET.Owner == "alice" || TARGET.Owner == "bob"',
        'ProjectName =?= "physics" && RequestMemory <= 2048',
        "IsIdle && IsShort",
        'ifThenElse(Department is undefined, TARGET.WantShared, Department == "cs")',
        "TARGET.RequestMemory <= MY.Memory / 2 || IsIdle",
    ]
    return build_static_slot(
        index,
        default_attributes,
        OpSys=rng.choice(['"LINUX"'] * 5 + ['"WINDOWS"', '"linux"']),
        Cpus=rng.choice([1, 2, 8]),
        Memory=rng.choice([512, 2048, 4096, 16384]),
        Disk=rng.randrange(10**5, 10**8),
        HasSingularity=rng.choice(["true", "true", "false", None]),
        KeyboardIdle=rng.randrange(3600),
        IsIdle="KeyboardIdle > 900",
        IsShort="TARGET.MaxHours < 12",
        START=rng.choice(start_policies),
        **(build_busy_attributes() if rng.random() < 0.3 else {}),
    )


def replace_advertised_slots(slots):
    """Invalidate all simulated slots, then advertise `slots`."""
    collector = htcondor2.Collector()
    constraint = 'regexp("^simulated-", Machine)'
    query_simulated_slots = partial(collector.query, htcondor2.AdType.Startd, constraint, ["MyType"])
    # With no slots to invalidate, the arrival of the invalidation could not be detected.
    if query_simulated_slots():
        collector.advertise(
            [build_classad(MyType='"Query"', TargetType='"Machine"', Requirements=constraint)],
            "INVALIDATE_STARTD_ADS",
        )
        wait_until(lambda: not query_simulated_slots())
    advertise_slots(slots)


def advertise_slots(slots):
    """Each ad replaces any existing ad with the same Name."""
    collector = htcondor2.Collector()
    slots = iter(slots)
    while batch := list(islice(slots, 10_000)):
        batch[-1]["Batch"] = batch_id = uuid.uuid4().hex
        collector.advertise(batch, "UPDATE_STARTD_AD")
        wait_until(
            partial(collector.query, htcondor2.AdType.Startd, f'Batch =?= "{batch_id}"', ["MyType"]), 600
        )


def submit_idle_job(grid, **commands):
    description = {
        "executable": "/bin/sleep",
        "arguments": "600",
        "transfer_executable": "false",
        "initialdir": str(grid.jobs_directory),
        "should_transfer_files": "YES",
        "request_memory": "1024",
        "request_disk": "1024",
        **commands,
    }
    return f"{htcondor2.Schedd().submit(htcondor2.Submit(description)).cluster()}.0"


def parse_condor_q_rejections(output):
    """Return (rejected by the job, rejecting the job) from `condor_q -better-analyze` output."""
    phrases = ("are rejected by your job's requirements", "reject your job because of their own requirements")
    return tuple(int(re.search(rf"(\d+) {phrase}", output)[1]) for phrase in phrases)


def parse_match_class_counts(text):
    """Return the count of each SlotClass from `gridex diagnose` output."""
    return [
        int(re.search(rf"([\d,]+)  {title}", text)[1].replace(",", ""))
        for title in SLOT_CLASS_TITLES.values()
    ]
