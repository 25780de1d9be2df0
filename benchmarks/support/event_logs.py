"""Write simulated job event logs in HTCondor's formats."""

import heapq
import json
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple

START_TIMESTAMP = 1767225600
SITE_COUNT = 200
_SUBMIT_HOST = "<192.0.2.1:9618?addrs=192.0.2.1-9618&alias=ap.example.org&noUDP&sock=schedd_1499_c48e>"
_EVENT_TYPE_NAMES = {
    0: "SubmitEvent", 1: "ExecuteEvent", 4: "JobEvictedEvent", 5: "JobTerminatedEvent",
    6: "JobImageSizeEvent", 12: "JobHeldEvent", 13: "JobReleasedEvent", 21: "RemoteErrorEvent",
    27: "GridSubmitEvent", 28: "JobAdInformationEvent", 40: "FileTransferEvent",
}  # fmt: skip

SimulatedEvent = tuple[int, int, str, dict]
"""(seconds since the job's previous event, event code, text, attributes)."""


class SimulatedJob:
    """Generates one job's events. 10% of jobs are first evicted or held, and 5% fail."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.site = rng.randrange(SITE_COUNT)
        self.node = f"wn{rng.randrange(500)}.site{self.site}.example.org"
        self.slot = f"slot1_{rng.randrange(1, 64)}@{self.node}"
        address = f"198.51.{self.site}.{rng.randrange(255)}"
        self.host = (
            f"<{address}:9618?addrs={address}-9618&alias={self.node}&noUDP&sock=startd_{self.sample_size()}>"
        )

    def sample_size(self) -> int:
        return self.rng.getrandbits(20)

    def sample_delay(self) -> int:
        return int(self.rng.expovariate(1 / 600))

    def build_submit_event(self, note: str = "") -> SimulatedEvent:
        text = f"Job submitted from host: {_SUBMIT_HOST}" + (note and f"\n    {note}")
        return 0, 0, text, {"SubmitHost": _SUBMIT_HOST}

    def build_grid_submit_event(self) -> SimulatedEvent:
        resource = f"condor ce{self.site}.example.org ce{self.site}.example.org:9619"
        ids = {"GridResource": resource, "GridJobId": f"{resource} {self.sample_size()}.0"}
        return 15, 27, "Job submitted to grid resource" + _format_lines(ids, "    {}: {}"), ids

    def build_execute_event(self) -> SimulatedEvent:
        scratch_directory = f'"/var/lib/condor/execute/dir_{self.sample_size()}"'
        provisioned = {
            "CondorScratchDir": scratch_directory,
            "Cpus": 1,
            "Disk": self.sample_size(),
            "GPUs": 0,
            "Memory": 2048,
        }
        text = f"Job executing on host: {self.host}\n\tSlotName: {self.slot}" + _format_lines(
            provisioned, "\t{} = {}"
        )
        return self.sample_delay(), 1, text, {"ExecuteHost": self.host, "SlotName": self.slot}

    def generate_transfer_events(self, direction: str) -> Iterator[SimulatedEvent]:
        target = f"\n\tTransferring to host: {self.host}" if direction == "input" else ""
        yield 1, 40, f"Started transferring {direction} files{target}", {"Type": 2 if target else 5}
        yield 2, 40, f"Finished transferring {direction} files", {"Type": 3 if target else 6}

    def build_image_size_event(self) -> SimulatedEvent:
        size_kb = self.sample_size()
        text = (
            f"Image size of job updated: {size_kb}\n\t{size_kb >> 10}  -  MemoryUsage of job (MB)"
            f"\n\t{size_kb}  -  ResidentSetSize of job (KB)"
        )
        return 300, 6, text, {"Size": size_kb, "MemoryUsage": size_kb >> 10, "ResidentSetSize": size_kb}

    def generate_interruption_events(self) -> Iterator[SimulatedEvent]:
        random_value = self.rng.random()
        if random_value >= 0.1:
            return
        yield self.build_execute_event()
        evicted = "Job was evicted.\n\t(0) CPU times" + self._format_usage(["Run"]), {"Checkpointed": False}
        if random_value >= 0.04:
            yield self.sample_delay(), 4, *evicted
            return
        reason = (
            f"Transfer output files failure at execution point {self.slot} while sending files to access "
            f"point ap. Details: reading from file /var/lib/condor/execute/dir_{self.sample_size()}/out.dat: "
            "(errno 2) No such file or directory"
        )
        codes = "\n\tCode 12 Subcode 2"
        error = {"Daemon": "starter", "ExecuteHost": self.slot, "ErrorMsg": reason}
        yield self.sample_delay(), 21, f"Error from starter on {self.slot}:\n\t{reason}{codes}", error
        yield 0, 4, *evicted
        yield 0, 12, f"Job was held.\n\t{reason}{codes}", {"HoldReason": reason, "HoldReasonCode": 12}
        yield 300, 13, "Job was released.\n\tvia condor_release (by user tester)", {}

    def build_terminated_event(self) -> SimulatedEvent:
        code = self.rng.randrange(1, 4) if self.rng.random() < 0.05 else 0
        text = f"Job terminated.\n\t(1) Normal termination (return value {code})"
        ad = {"TerminatedNormally": True, "ReturnValue": code}
        for scope in ("Run", "Total"):
            ad |= {
                f"{scope}{location}Usage": "Usr 0 00:00:05, Sys 0 00:00:00"
                for location in ("Remote", "Local")
            }
        ad |= {name: float(self.sample_size()) for name in ("SentBytes", "ReceivedBytes", "TotalSentBytes")}
        return self.sample_delay(), 5, text + self._format_usage(["Run", "Total"]), ad

    def _format_usage(self, scopes: list[str]) -> str:
        cpu_time, sent, received = (
            f"{self.rng.randrange(60):02}:{self.rng.randrange(60):02}",
            self.sample_size(),
            57,
        )
        times = "\n\t\tUsr 0 00:{1}, Sys 0 00:00:00  -  {0} Remote Usage"
        times += "\n\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  {0} Local Usage"
        transfers = "\n\t{1}  -  {0} Bytes Sent By Job\n\t{2}  -  {0} Bytes Received By Job"
        return (
            "".join(times.format(scope, cpu_time) for scope in scopes)
            + "".join(transfers.format(scope, sent, received) for scope in scopes)
            + "\n\tPartitionable Resources :    Usage  Request Allocated "
            + "\n\t   Cpus                 :        0        1         1 "
            + f"\n\t   Disk (KB)            : {self.sample_size():8}  1048576   1049600 "
            + f"\n\t   Memory (MB)          : {self.sample_size() >> 9:8}     2048      2048 "
        )


def _format_lines(values: dict, template: str) -> str:
    return "".join(f"\n{template.format(*item)}" for item in values.items())


def generate_pool_job_events(job: SimulatedJob) -> list[SimulatedEvent]:
    """Events of a user log, which contain no site name."""
    started = [
        *job.generate_interruption_events(),
        *job.generate_transfer_events("input"),
        job.build_execute_event(),
    ]
    return [
        job.build_submit_event(),
        *started,
        job.build_image_size_event(),
        job.build_image_size_event(),
        *job.generate_transfer_events("output"),
        job.build_terminated_event(),
    ]


def generate_glidein_job_events(job: SimulatedJob) -> list[SimulatedEvent]:
    """A job ad event follows each event, and contains the site name from the first match on."""
    events = []
    for event in generate_pool_job_events(job):
        _, code, _, attributes = event
        site = f"SITE-{job.site}" if code else "$$(GLIDEIN_ResourceName:Unknown)"
        ad = {"JOB_GLIDEIN_ResourceName": site, **attributes, "TriggerEventTypeNumber": code}
        formatted = {name: json.dumps(value) for name, value in sorted(ad.items())}
        events += (
            event,
            (0, 28, "Job ad information event triggered." + _format_lines(formatted, "{} = {}"), ad),
        )
    return events


def generate_grid_job_events(job: SimulatedJob) -> list[SimulatedEvent]:
    return [
        job.build_submit_event(),
        job.build_grid_submit_event(),
        *job.generate_interruption_events(),
        job.build_execute_event(),
        job.build_terminated_event(),
    ]


def generate_dag_node_events(job: SimulatedJob) -> list[SimulatedEvent]:
    """A DAGMan log has no ignorable events, so it takes the most work per byte."""
    return [
        job.build_submit_event(f"DAG Node: step_{job.sample_size()}"),
        *job.generate_interruption_events(),
        job.build_execute_event(),
        job.build_terminated_event(),
    ]


def generate_unique_hold_events(job: SimulatedJob) -> list[SimulatedEvent]:
    """Each job has a distinct hold reason."""
    words = " ".join("".join(job.rng.choices(ascii_lowercase, k=6)) for _ in range(12))
    reason = f"Error from {job.slot}: {words} in /var/lib/condor/execute/dir_{job.sample_size()}"
    return [
        job.build_submit_event(),
        job.build_grid_submit_event(),
        (60, 12, f"Job was held.\n\t{reason}\n\tCode 6 Subcode 0", {}),
    ]


def format_text_event(
    timestamp: int, cluster: int, proc: int, event: SimulatedEvent, time_format: str = "%Y-%m-%d %H:%M:%S"
) -> str:
    _, code, text, _ = event
    formatted = time.strftime(time_format, time.gmtime(timestamp))
    if code == 28:
        event_time = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(timestamp))
        text += (
            f'\nCluster = {cluster}\nEventTime = "{event_time}"'
            f"\nEventTypeNumber = 28\nProc = {proc}\nSubproc = 0"
        )
    return f"{code:03} ({cluster:03}.{proc:03}.000) {formatted} {text}\n...\n"


def format_legacy_text_event(timestamp: int, cluster: int, proc: int, event: SimulatedEvent) -> str:
    return format_text_event(timestamp, cluster, proc, event, "%m/%d %H:%M:%S")


def format_json_event(*arguments) -> str:
    return json.dumps(_build_event_ad(*arguments), indent=2) + "\n"


def format_xml_event(*arguments) -> str:
    values = {name: _format_xml_value(value) for name, value in _build_event_ad(*arguments).items()}
    return "<c>" + _format_lines(values, '    <a n="{}">{}</a>') + "\n</c>\n"


def _format_xml_value(value: object) -> str:
    if isinstance(value, bool):
        return f'<b v="{"t" if value else "f"}"/>'
    tag = {int: "i", float: "r", str: "s"}[type(value)]
    return f"<{tag}>{escape(str(value), quote=False)}</{tag}>"


def _build_event_ad(timestamp: int, cluster: int, proc: int, event: SimulatedEvent) -> dict:
    _, code, _, attributes = event
    event_time = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(timestamp))
    header = {
        "Cluster": cluster,
        "Proc": proc,
        "Subproc": 0,
        "EventTime": event_time,
        "EventTypeNumber": code,
    }
    return dict(sorted({**header, "MyType": _EVENT_TYPE_NAMES[code], **attributes}.items()))


class JobCounts(NamedTuple):
    submitted: int
    done: int
    errors: int


@dataclass(frozen=True)
class EventLogGenerator:
    name: str
    event_generator: Callable[[SimulatedJob], list[SimulatedEvent]]
    event_formatter: Callable[[int, int, int, SimulatedEvent], str] = format_text_event
    jobs_per_cluster: int = 10

    def write_log(self, path: Path, event_count: int, first_job: int = 0) -> JobCounts:
        """Submit three jobs per second, as 200 sites with ten test jobs would, so that events interleave."""
        rng, job_index, pending = random.Random(first_job), first_job, []
        done = errors = 0
        with path.open("w") as file:
            while event_count > 0:
                timestamp = submitted = START_TIMESTAMP + job_index // 3
                cluster, proc = divmod(job_index, self.jobs_per_cluster)
                for event in self.event_generator(SimulatedJob(rng)):
                    timestamp += event[0]
                    heapq.heappush(
                        pending,
                        (timestamp, -event_count, self.event_formatter(timestamp, cluster + 1, proc, event)),
                    )
                    event_count -= 1
                    if event[1] in (5, 12):
                        failed = event[3].get("ReturnValue") != 0
                        done, errors = done + (not failed), errors + failed
                while pending and (pending[0][0] <= submitted or event_count <= 0):
                    file.write(heapq.heappop(pending)[2])
                job_index += 1
        return JobCounts(job_index - first_job, done, errors)
