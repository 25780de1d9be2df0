"""Select and scale the jobs of a workload trace. This module imports NumPy."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from pathlib import PurePath
from typing import Any

import numpy as np
from django.conf import settings

from exerciser.core import periods
from exerciser.core.errors import GridexError
from exerciser.core.text import strip_control_characters
from exerciser.formats.streams.archives import open_source_files, peek_stream
from exerciser.formats.streams.limits import FORMAT_DETECTION_BYTES, SkippedRecords
from exerciser.formats.traces import database, detection, text
from exerciser.formats.traces.jobs import TraceJobArray, TraceMetadata
from exerciser.models.load_tests import LoadTest
from exerciser.models.sites import Site
from exerciser.submission.load_tests import plans
from exerciser.submission.load_tests.plans import LoadTestPlan, ReplayJob, ReplayOptions

STEP_COUNT = 10
# Jobs have at least this long to wait after the time at which the last one would end without waiting.
MIN_COMPLETION_GRACE = 10 * periods.MINUTE


def build_replay_plan(
    site: Site, path: str, options: ReplayOptions, thresholds: dict[str, Any]
) -> LoadTestPlan:
    options.validate_ranges()
    metadata, skipped = TraceMetadata(), SkippedRecords()
    jobs, omitted_counts = _select_jobs(_read_trace(path, metadata, skipped), site, options)
    omitted_counts += skipped.counts
    if not jobs:
        reasons = "; ".join(f"{count:,}: {reason}" for reason, count in omitted_counts.items())
        raise GridexError(f"every job of the trace is left out ({reasons})")
    span = math.floor(max(job.arrival_offset + job.duration for job in jobs)) + 1
    step_seconds = max(math.ceil(span / STEP_COUNT), plans.MIN_STEP_SECONDS)
    max_seconds = span + max(span // 4, MIN_COMPLETION_GRACE)
    try:
        plans.check_run_length(max_seconds)
        step_targets = _compute_step_peaks(jobs, step_seconds, math.ceil(span / step_seconds))
        plans.check_peak_jobs(max(step_targets))
    except GridexError as error:
        raise GridexError(f"{error}; change --speedup, --max-jobs or --window") from None
    values = {
        "kind": LoadTest.Kind.REPLAY,
        "step_targets": step_targets,
        "step_seconds": step_seconds,
        "job_seconds": max(job.duration for job in jobs),
        "max_queue_size": min(len(jobs), settings.GRIDEX_MAX_LOAD_TEST_JOBS),
        "max_seconds": max_seconds,
        # Results are public, and the file name can contain a user name.
        "trace_name": strip_control_characters(metadata.installation or metadata.computer),
        "speedup": options.speedup,
        "omitted_counts": dict(omitted_counts),
    }
    core_hours = sum(job.cpus * job.duration for job in jobs) / periods.HOUR
    return LoadTestPlan(values | thresholds | plans.get_site_values(site), core_hours, jobs)


def _read_trace(path: str, metadata: TraceMetadata, skipped: SkippedRecords) -> TraceJobArray:
    """Return the jobs in order of submission."""
    chunks: list[TraceJobArray] = []
    for source in open_source_files(path, periods.get_current_timestamp(), periods.get_time_zone()):
        head = peek_stream(source.stream, FORMAT_DETECTION_BYTES)
        if detection.is_workload_trace(head):
            if chunks:
                raise GridexError(f"{path} has several workload traces; extract the one to replay")
            reader = database if detection.is_sqlite_database(head) else text
            chunks += reader.read_jobs(source.stream, metadata, skipped)
    if not any(map(len, chunks)):
        raise GridexError(f"{PurePath(path).name} is not a GWF or SWF workload trace with jobs")
    jobs = np.concatenate(chunks)
    skipped.check_majority_accepted(len(jobs))
    return jobs[np.lexsort((jobs["fingerprint"], jobs["submit"]))]


def _select_jobs(
    trace: TraceJobArray, site: Site, options: ReplayOptions
) -> tuple[list[ReplayJob], Counter[str]]:
    offsets = trace["submit"] - trace["submit"][0] - periods.parse_duration(options.skip, "--skip")
    window = periods.parse_duration(options.window, "--window") if options.window else math.inf
    durations = np.rint((trace["end"] - trace["start"]) / options.speedup).astype(int)
    cpus = -(-trace["cpus"] // options.cpu_divisor)
    masks_by_reason = {
        "outside the window": (offsets < 0) | (offsets >= window),
        "never ran": ~trace["ran"],
        "no core count": cpus < 1,
        f"over {options.max_cpus:,} cores (--max-cpus)": cpus > options.max_cpus,
        f"longer than the site's run limit of {site.run_limit:,} s": durations > site.run_limit,
    }
    omitted_counts: Counter[str] = Counter()
    is_selected = np.ones(len(trace), bool)
    for reason, is_omitted in masks_by_reason.items():
        omitted_counts[reason] = int((is_omitted & is_selected).sum())
        is_selected &= ~is_omitted
    indexes = np.flatnonzero(is_selected)
    omitted_counts[f"after the first {options.max_jobs:,} (--max-jobs)"] = len(indexes) - options.max_jobs
    waits = np.maximum(trace["start"] - trace["submit"], 0) / options.speedup
    jobs = [
        ReplayJob(
            float(offsets[index] - offsets[indexes[0]]) / options.speedup,
            int(durations[index]),
            int(cpus[index]),
            float(waits[index]) if trace["wait_is_known"][index] else None,
        )
        for index in indexes[: options.max_jobs]
    ]
    return jobs, +omitted_counts


def _compute_step_peaks(jobs: Sequence[ReplayJob], step_seconds: int, step_count: int) -> list[int]:
    """Return each step's highest number of concurrent jobs, if none waits. A job lasts at least 1 s."""
    deltas = [0] * (step_seconds * step_count + 1)
    for job in jobs:
        deltas[int(job.arrival_offset)] += 1
        deltas[int(job.arrival_offset) + max(job.duration, 1)] -= 1
    counts = list(accumulate(deltas))
    return [max(counts[index * step_seconds : (index + 1) * step_seconds]) for index in range(step_count)]
