"""Run the sandbox at the usual load for SOAK_MINUTES, 30 by default.

200 sites keep 10 jobs each in the sandbox's schedd and share its few slots. A second collector has 50,000
slots, sampled every minute. 20 clients each load a page about every five seconds. Afterwards the queue is
drained, and the stored events are compared with the logs and the schedd's history.
"""

import os
import random
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event

import htcondor2
import numpy as np
import psutil
from django.db import connection
from django.db.models import Max

from benchmarks.harness import BenchmarkResult, measure_seconds
from benchmarks.support.slots import fill_collector
from benchmarks.support.web import BROWSER_HEADERS, HttpClient
from exerciser.formats.eventlog import events as codes
from exerciser.jobs.live.state import get_job_events
from exerciser.models.capacity import Sample
from exerciser.models.jobs import Job
from exerciser.models.pools import Pool
from tests.services import run_private_grid, wait_until
from tests.stacks import StackProcess, run_temporary_stack

SITE_COUNT, SIMUL, SLOT_COUNT, CLIENT_COUNT = 200, 10, 50_000, 20
DURATION_MINUTES = int(os.environ.get("SOAK_MINUTES", 30))
SITE_NAMES = [f"SIMULATED-{number:03}" for number in range(1, SITE_COUNT + 1)]
SERVICE_NAMES = ("web", "worker", "slow-worker", "beat")
COMPARED_EVENTS = (codes.SUBMIT, codes.EXECUTE, codes.TERMINATED, codes.ABORTED, codes.HELD, codes.RELEASED)
TEST_JOB_CONSTRAINT = 'GridexResource == "pool SANDBOX-POOL"'


def run_benchmark(scale: int, scratch_directory: Path) -> Iterator[BenchmarkResult]:
    with ExitStack() as exit_stack:
        collector = exit_stack.enter_context(run_private_grid(collector_only=True)).collector_address
        fill_collector(SLOT_COUNT * scale, SITE_COUNT)
        stack = exit_stack.enter_context(run_temporary_stack("--sandbox"))
        exit_stack.enter_context(stack.connect_test_process())
        stack.run_gridex("sites", "pause", "sandbox-pool")
        rows = "".join(f"{name},pool SANDBOX-POOL,{SIMUL},5\n" for name in SITE_NAMES)
        stack.run_gridex("sites", "import", "-", input=f"name,resource,simul,duration\n{rows}")
        stack.run_gridex("pools", "add", collector, "--name=large")
        fill_seconds = measure_seconds(
            lambda: wait_until(lambda: _count_queued_jobs().total() == SITE_COUNT * SIMUL, 600)
        )
        yield BenchmarkResult("Soak: filling the queue", fill_seconds, note=f"{SITE_COUNT * SIMUL:,} jobs")
        yield from _apply_load(stack)
        yield _drain_and_verify_events(stack)


def _apply_load(stack: StackProcess) -> Iterator[BenchmarkResult]:
    stop_event = Event()
    with ThreadPoolExecutor(CLIENT_COUNT + 3) as executor:
        client_futures = [
            executor.submit(_request_random_pages, stack, stop_event, random.Random(seed))
            for seed in range(CLIENT_COUNT)
        ]
        monitor_futures = [
            executor.submit(monitor, stack, stop_event)
            for monitor in (_monitor_queue, _monitor_lag, _monitor_memory)
        ]
        try:
            time.sleep(DURATION_MINUTES * 60)
        finally:
            stop_event.set()
    queues, lags, memory = (monitor.result() for monitor in monitor_futures)
    latencies = [latency for future in client_futures for latency in future.result()]

    assert max(max(queue.values()) for queue in queues) == SIMUL
    fill_ratios = [queue.total() / (SITE_COUNT * SIMUL) for queue in queues]
    note = f"mean {statistics.mean(fill_ratios):.2%}, min {min(fill_ratios):.2%}, never over; "
    note += f"{len(fill_ratios)} samples"
    yield BenchmarkResult("Soak: share of Simul held", DURATION_MINUTES * 60, note=note)
    yield _summarize_durations(
        "Soak: job's end to its row, from a stamp rounded down to the second", lags, "jobs"
    )
    yield _summarize_durations("Soak: page with its data", latencies, "loads with no error")
    yield _summarize_sample_intervals()
    for service, sizes in zip(SERVICE_NAMES, np.array(memory).T, strict=True):
        medians = (f"{np.median(window):.0f}" for window in np.array_split(sizes, 6))
        note = f"median MB in each sixth: {', '.join(medians)}"
        yield BenchmarkResult(
            f"Soak: memory (PSS) of {service}", DURATION_MINUTES * 60, peak_mb=sizes.max(), note=note
        )


def _summarize_durations(description: str, times: list[float], unit: str) -> BenchmarkResult:
    median, p95 = np.percentile(times, [50, 95])
    return BenchmarkResult(
        description, median, note=f"95% within {p95:.2f} s, worst {max(times):.2f} s; {len(times):,} {unit}"
    )


def _summarize_sample_intervals() -> BenchmarkResult:
    samples = Sample.objects.filter(source=Pool.objects.get(name="large").source_key)
    assert not samples.filter(outcome__lte=Sample.Outcome.FAILED).exists()
    times = sorted(set(samples.values_list("time", flat=True)))
    return _summarize_durations(
        "Soak: time between samples", list(np.diff(times)), "intervals with no failure"
    )


def _request_random_pages(stack: StackProcess, stop_event: Event, rng: random.Random) -> list[float]:
    """Return the latency of each page load. Any status other than 200 raises."""
    client, latencies = HttpClient(stack.port), []
    while not stop_event.wait(rng.uniform(0, 10)):
        site = f"/sites/{rng.choice(SITE_NAMES).lower()}"
        site_page = [f"{site}/", f"/api/v1{site}/capacity"]
        paths = rng.choice([site_page, site_page, ["/sites/"], ["/report/"], [f"{site}/jobs/"]])
        start = time.perf_counter()
        for path in paths:
            client.get(path, BROWSER_HEADERS)
        latencies.append(time.perf_counter() - start)
    return latencies


def _count_queued_jobs() -> Counter[int]:
    return Counter(
        ad["GridexSiteId"] for ad in htcondor2.Schedd().query(TEST_JOB_CONSTRAINT, ["GridexSiteId"])
    )


def _monitor_queue(stack: StackProcess, stop_event: Event) -> list[Counter[int]]:
    queues = []
    while not stop_event.wait(4.7):
        queues.append(_count_queued_jobs())
    return queues


def _monitor_lag(stack: StackProcess, stop_event: Event) -> list[float]:
    start, lags = time.time(), {}
    newest = Job.objects.aggregate(newest=Max("ended", default=0))["newest"]
    while not stop_event.wait(0.25):
        for pk, ended in Job.objects.filter(ended__gt=max(start, newest - 120)).values_list("pk", "ended"):
            lags.setdefault(pk, time.time() - ended)
            newest = max(newest, ended)
    connection.close()
    return list(lags.values())


def _monitor_memory(stack: StackProcess, stop_event: Event) -> list[list[float]]:
    totals = []
    while not stop_event.wait(10):
        with suppress(psutil.NoSuchProcess):
            process_trees = [stack.find_processes(service) for service in SERVICE_NAMES]
            totals.append(
                [
                    sum(process.memory_full_info().pss for process in process_tree) / 2**20
                    for process_tree in process_trees
                ]
            )
    return totals


def _drain_and_verify_events(stack: StackProcess) -> BenchmarkResult:
    stack.run_gridex("sites", "pause", "--all")
    schedd = htcondor2.Schedd()
    drain_seconds = measure_seconds(
        lambda: wait_until(lambda: not schedd.query("GridexSiteId > 0", ["ProcId"]), 600)
    )
    wait_until(lambda: not Job.objects.filter(ended=None).exists())

    logged, succeeded, late_events = _read_logs(stack)
    stored = Counter(
        (job.cluster, job.proc, event.code)
        for job in Job.objects.all()
        for event in get_job_events(job)
        if event.code in COMPARED_EVENTS
    )
    assert stored == logged, (logged - stored, stored - logged)

    history = list(schedd.history(TEST_JOB_CONSTRAINT, ["ClusterId", "ProcId"]))
    done = sum((ad["ClusterId"], ad["ProcId"]) in succeeded for ad in history)
    rows = [
        row
        for row in stack.fetch_json("/api/v1/report")["sites"]
        if row["site"] in (*SITE_NAMES, "sandbox-pool")
    ]
    assert [sum(row[column] for row in rows) for column in ("submitted", "done")] == [len(history), done]
    note = (
        f"{logged.total():,} events stored once; Submit {len(history):,} as in the history, Done {done:,} "
        f"as in the logs; after a job's end: {', '.join(late_events) or 'none'}"
    )
    return BenchmarkResult("Soak: draining the queue", drain_seconds, note=note)


def _read_logs(stack: StackProcess) -> tuple[Counter[tuple[int, int, int]], set[tuple[int, int]], list[str]]:
    """A job removed as it terminates can log both events. Events after the first of them are ignored."""
    logged, end_codes, succeeded, late_events = Counter(), {}, set(), []
    for log in sorted(stack.state_directory.glob("access-points/*/logs/*")):
        for event in htcondor2.JobEventLog(str(log)).events(0):
            job, code = (event.cluster, event.proc), int(event.type)
            if code in COMPARED_EVENTS and job in end_codes:
                late_events.append(f"{code:03} after {end_codes[job]:03}")
            elif code in COMPARED_EVENTS:
                logged[*job, code] += 1
                if code in (codes.TERMINATED, codes.ABORTED):
                    end_codes[job] = code
                if code == codes.TERMINATED and event.get("ReturnValue") == 0:
                    succeeded.add(job)
    return logged, succeeded, late_events
