"""Validate the parameters of a run, and state what it will use before anything is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import pairwise
from typing import Any, NamedTuple, Self

from django.conf import settings

from exerciser.core.errors import GridexError
from exerciser.core.periods import DAY, HOUR, get_current_timestamp, parse_duration, to_local_datetime
from exerciser.core.text import format_count
from exerciser.models.load_tests import LoadTest
from exerciser.models.sites import Site

MAX_RUN_SECONDS = DAY
MAX_STEP_COUNT = 50
MAX_REPLAY_JOBS = 100_000
MIN_STEP_SECONDS = 5
DEFAULT_MAX_ERROR_PERCENT = 10


class ReplayJob(NamedTuple):
    arrival_offset: float
    duration: int
    cpus: int
    trace_wait: float | None


@dataclass(frozen=True)
class LoadTestPlan:
    """All values are JSON-serializable, since the admin passes a plan through its confirmation form."""

    values: dict[str, Any]
    """Field values of a LoadTest."""
    core_hours: float
    jobs: Sequence[ReplayJob] = field(default_factory=list)


@dataclass(frozen=True)
class ReplayOptions:
    """The command's options and the admin's fields are generated from these."""

    speedup: float = field(default=1.0, metadata={"help": "divide arrival and run times by this"})
    max_jobs: int = field(default=1000, metadata={"help": "replay only the first jobs of the window"})
    max_cpus: int = field(default=8, metadata={"help": "leave out jobs with more cores, after scaling"})
    cpu_divisor: int = field(default=1, metadata={"help": "divide core counts by this, rounding up"})
    skip: str = field(default="0s", metadata={"help": "trace time from the first job to the window"})
    window: str = field(default="", metadata={"help": "the length of the window, in trace time"})

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        return cls(**{option.name: values[option.name] for option in fields(cls)})

    def validate_ranges(self) -> None:
        for name, value, minimum, maximum in (
            ("--speedup", self.speedup, 0.01, 10**9),
            ("--max-jobs", self.max_jobs, 1, MAX_REPLAY_JOBS),
            ("--max-cpus", self.max_cpus, 1, 4096),
            ("--cpu-divisor", self.cpu_divisor, 1, 10**6),
        ):
            if not minimum <= value <= maximum:
                raise GridexError(f"{name}: {value} is not from {minimum:,} to {maximum:,}")


def parse_thresholds(
    max_errors: float | None = None, max_wait: str | None = None, min_running: int | None = None
) -> dict[str, Any]:
    if max_errors is not None and not 0 <= max_errors < 100:
        raise GridexError(f"--max-errors: {max_errors:g} is not a percentage from 0 to under 100")
    if min_running is not None and not 1 <= min_running <= settings.GRIDEX_MAX_LOAD_TEST_JOBS:
        raise GridexError(
            f"--min-running: {min_running} is not from 1 to {settings.GRIDEX_MAX_LOAD_TEST_JOBS:,}"
        )
    return {
        "max_error_percent": DEFAULT_MAX_ERROR_PERCENT if max_errors is None else max_errors,
        "max_wait_seconds": min(parse_duration(max_wait, "--max-wait"), DAY) if max_wait else None,
        "min_running": min_running,
    }


def build_stress_plan(
    site: Site, jobs: str, step: str, duration: str | None, thresholds: dict[str, Any]
) -> LoadTestPlan:
    try:
        targets = [int(text) for text in jobs.split(",")]
    except ValueError:
        raise GridexError(f"--jobs: {jobs!r} is not a list of numbers such as 4,8,16") from None
    if any(lower >= higher for lower, higher in pairwise([0, *targets])) or len(targets) > MAX_STEP_COUNT:
        raise GridexError(f"--jobs: {jobs!r} is not an increasing list of 1 to {MAX_STEP_COUNT} job counts")
    if (step_seconds := parse_duration(step, "--step")) < MIN_STEP_SECONDS:
        raise GridexError(f"--step: {step} is under the minimum of {MIN_STEP_SECONDS}s")
    max_seconds = step_seconds * len(targets)
    job_seconds = (
        parse_duration(duration, "--duration") if duration else min(site.duration, step_seconds // 2)
    )
    if job_seconds >= max_seconds:
        raise GridexError(f"--duration: no job of {duration} can end in a run of {max_seconds:,} seconds")
    check_peak_jobs(targets[-1])
    check_run_length(max_seconds)
    values = {
        "kind": LoadTest.Kind.STRESS,
        "step_targets": targets,
        "step_seconds": step_seconds,
        "job_seconds": job_seconds,
        "max_queue_size": targets[-1],
        "max_seconds": max_seconds,
    }
    core_hours = sum(targets) * site.cpus * step_seconds / HOUR
    return LoadTestPlan(values | thresholds | get_site_values(site), core_hours)


def get_site_values(site: Site) -> dict[str, Any]:
    return {"site_id": site.pk, "resource": site.resource}


def check_peak_jobs(peak_jobs: int) -> None:
    if peak_jobs > settings.GRIDEX_MAX_LOAD_TEST_JOBS:
        raise GridexError(
            f"a peak of {peak_jobs:,} jobs is over the limit of {settings.GRIDEX_MAX_LOAD_TEST_JOBS:,} "
            "(GRIDEX_MAX_LOAD_TEST_JOBS)"
        )


def check_run_length(max_seconds: int) -> None:
    if max_seconds > MAX_RUN_SECONDS:
        raise GridexError(
            f"a run of {max_seconds / HOUR:,.1f} hours is over the limit of {MAX_RUN_SECONDS // HOUR} hours"
        )


def describe_plan(plan: LoadTestPlan) -> list[str]:
    run = LoadTest(**plan.values)
    end_time = to_local_datetime(get_current_timestamp() + run.max_seconds)
    peak = format_count(run.max_queue_size, "jobs")
    if run.is_replay:
        peak = f"{format_count(max(run.step_targets), 'jobs')} if none waits, and at most {peak}"
    return [
        f"{describe_workload(run, len(plan.jobs))} at {run.site.name}",
        *describe_omissions(run),
        f"Peak: {peak}",
        f"Core-hours: up to {plan.core_hours:,.2f}",
        f"Ends by: {end_time:%Y-%m-%d %H:%M:%S %Z}",
        f"Passes with: {describe_thresholds(run)}",
    ]


def describe_workload(run: LoadTest, job_count: int | None = None) -> str:
    if run.is_replay:
        jobs = "a trace" if job_count is None else format_count(job_count, "jobs")
        return f"Replay of {jobs} with a speedup of {run.speedup:g}"
    targets = ", ".join(map(str, run.step_targets))
    return f"Stress run of {targets} jobs of {run.job_seconds:,} s, in steps of {run.step_seconds:,} s"


def describe_omissions(run: LoadTest) -> list[str]:
    return [
        f"Left out {format_count(count, 'jobs')}: {reason}" for reason, count in run.omitted_counts.items()
    ]


def describe_thresholds(run: LoadTest) -> str:
    thresholds = [f"errors in at most {run.max_error_percent:g}% of jobs"]
    if run.max_wait_seconds is not None:
        thresholds.append(f"a 95th percentile wait of at most {run.max_wait_seconds:,} s in each step")
    if run.min_running:
        thresholds.append(f"at least {format_count(run.min_running, 'jobs')} running at once")
    return "; ".join(thresholds)
