"""Generate a site's history, with daily and weekly cycles, varying project demand and outages."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from exerciser.capacity.metrics import TEST_JOBS_PROJECT_ID, build_metric_rows
from exerciser.capacity.storage.samples import FAILED, MEASURED, SAMPLE_TTL_INTERVALS, SampleTable
from exerciser.core.arrays import FloatArray, IntArray, divide_or_nan, sum_reported_by_group
from exerciser.core.metric_definitions import CONSUMPTION_METRICS, PROJECT_METRICS, SAMPLE_METRICS
from exerciser.core.periods import DAY, HOUR, MINUTE, QUARTER_HOUR, Period, floor_timestamp
from exerciser.health.states import DiagnosisCause, HealthState
from exerciser.models.health import StateChange
from exerciser.models.simulations import Simulation
from exerciser.simulation.incidents import EXPIRED_CREDENTIAL, INSTITUTION_OUTAGE, WIDESPREAD_ERROR
from exerciser.simulation.signals import RandomSignals

# Older samples are pruned immediately, so only one per quarter hour is generated.
_FULL_RESOLUTION_SECONDS = 16 * DAY
_JOB_BATCH_SECONDS, _UNBATCHED_SECONDS = 16 * HOUR, 35 * DAY
_ERROR_MESSAGES = (
    "Job exited with code 1",
    "Job ran past its time limit",
    "Error from <host>: Job has gone over its memory limit",
    "Transfer output files failure: (errno 28) No space left on device",
)
_WIDESPREAD_ERROR_INDEX = 3
_GOOD, _DEGRADED, _DOWN, _JOBS_FAIL, _CREDENTIAL_EXPIRED = range(5)
_HEALTH_BY_CONDITION = {
    _GOOD: (HealthState.GOOD, DiagnosisCause.NONE, "its simulated test jobs succeed"),
    _DEGRADED: (HealthState.DEGRADED, DiagnosisCause.JOBS_FAIL, "some of its simulated test jobs fail"),
    _DOWN: (HealthState.FAILING, DiagnosisCause.UNREACHABLE, "it has a simulated outage"),
    _JOBS_FAIL: (HealthState.FAILING, DiagnosisCause.JOBS_FAIL, "all its simulated test jobs fail"),
    _CREDENTIAL_EXPIRED: (
        HealthState.UNKNOWN,
        DiagnosisCause.SYSTEM_ERROR,
        "its simulated credential has expired",
    ),
}


class SimulatedSite:
    """The history at the sample times within `period`, both edges included.

    Every value depends only on `simulation` and the time. Sites cycle by `simulation.number` through three
    sizes: large with GPUs, medium and small.
    """

    def __init__(self, simulation: Simulation, period: Period, project_ids: IntArray) -> None:
        self._simulation, self._project_ids = simulation, project_ids
        self._signals = RandomSignals(simulation.seed, simulation.number)
        fine_since = max(period.since, floor_timestamp(simulation.created_at - _FULL_RESOLUTION_SECONDS))
        coarse = np.arange(period.since, fine_since, QUARTER_HOUR)
        self._time = np.concatenate([coarse, np.arange(fine_since, period.until + 1, simulation.interval)])
        self._interval = np.where(self._time < fine_since, QUARTER_HOUR, simulation.interval)
        self._scale = (1.0, 0.3, 0.08)[(simulation.number - 1) % 3]
        self._is_down = self._generate_conditions(self._time) == _DOWN
        self._is_unsampled = self._signals.generate_episode_mask(
            "gap", self._time, 30 * DAY, 4 * HOUR, Period(simulation.created_at - HOUR, period.until + DAY)
        )

    def generate_samples(self) -> SampleTable:
        metrics, contributed = self._generate_metrics()
        metrics[self._is_unsampled] = np.nan
        cpus, project_ids = self._generate_project_cpus(np.where(self._is_unsampled, 0, contributed))
        sample, column = np.nonzero(cpus)
        amounts = self._generate_project_amounts(metrics, cpus, project_ids)
        is_contributed = project_ids[column] != TEST_JOBS_PROJECT_ID
        consumption = np.column_stack([amounts[name][sample, column] for name in CONSUMPTION_METRICS])
        metrics[:, [SAMPLE_METRICS.index(name) for name in CONSUMPTION_METRICS]] = sum_reported_by_group(
            sample[is_contributed], consumption[is_contributed], len(metrics)
        )
        usage = [values[sample, column] for values in (cpus, *(amounts[name] for name in PROJECT_METRICS))]
        return SampleTable(
            source=np.zeros_like(self._time),
            time=self._time,
            until=self._time + SAMPLE_TTL_INTERVALS * self._interval,
            outcome=np.where(self._is_unsampled, FAILED, MEASURED),
            metrics=metrics,
            usage_sample_index=sample,
            project_usage=np.column_stack([project_ids[column], *usage]),
        )

    def generate_test_jobs(self, since: int) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield `(error_message, job_columns)` for one job per quarter hour that ends after `since`."""
        first, last = floor_timestamp(since), floor_timestamp(int(self._time[-1]))
        submit = np.arange(first, last, QUARTER_HOUR)
        submit = submit[self._generate_conditions(submit) != _CREDENTIAL_EXPIRED]
        conditions = self._generate_conditions(submit)
        wait, outcome, message_choice = (
            self._signals.generate_uniform(name, submit // QUARTER_HOUR)
            for name in ("wait", "outcome", "message")
        )
        # Batch old jobs: this needs far fewer rows, and is not visible in a year's chart.
        batched = np.maximum(submit // _JOB_BATCH_SECONDS * _JOB_BATCH_SECONDS, first)
        submit = np.where(submit < self._simulation.created_at - _UNBATCHED_SECONDS, batched, submit)
        start = submit + 5 + (wait * 4 * MINUTE).astype(np.int64)
        is_down = conditions == _DOWN
        failed = (
            is_down | (conditions == _JOBS_FAIL) | (outcome < np.where(conditions == _DEGRADED, 0.35, 0.004))
        )
        jobs = {
            "submit": submit,
            "start": start,
            "end": np.where(is_down, submit, start + 10 * MINUTE),
            "ran": ~is_down,
            "done": ~failed,
            "failed": failed,
        }
        message_index = np.where(failed, (message_choice * len(_ERROR_MESSAGES)).astype(np.int64), 0)
        message_index[conditions == _JOBS_FAIL] = _WIDESPREAD_ERROR_INDEX
        for index, message in enumerate((*_ERROR_MESSAGES, "Grid resource is down")):
            rows = np.where(is_down, len(_ERROR_MESSAGES), message_index) == index
            if rows.any():
                yield message, {name: column[rows] for name, column in jobs.items()}

    def generate_state_changes(self) -> list[StateChange]:
        """Return the health intervals from the first sample until the one after the last is due."""
        conditions = self._generate_conditions(self._time)
        start_indices = np.flatnonzero(np.diff(conditions, prepend=-1))
        edges = [*self._time[start_indices].tolist(), int(self._time[-1] + self._interval[-1])]
        return [
            StateChange(
                site_id=self._simulation.pk,
                state=state,
                cause=cause,
                evidence=evidence,
                since=since,
                until=until,
            )
            for condition, (since, until) in zip(conditions[start_indices], pairwise(edges), strict=True)
            for state, cause, evidence in [_HEALTH_BY_CONDITION[condition]]
        ]

    def _generate_conditions(self, time: IntArray) -> IntArray:
        """Return the condition at each `time`, which drives capacity, jobs and health. A new site is good."""
        creation = Period(self._simulation.created_at - HOUR, self._simulation.created_at + HOUR)
        is_down = self._signals.generate_episode_mask("outage", time, 7 * DAY, 3 * HOUR, creation)
        is_degraded = self._signals.generate_episode_mask("errors", time, 9 * DAY, 5 * HOUR, creation)
        masks = {
            _JOBS_FAIL: WIDESPREAD_ERROR.build_mask(self._simulation, time),
            _CREDENTIAL_EXPIRED: EXPIRED_CREDENTIAL.build_mask(self._simulation, time),
            _DOWN: is_down | INSTITUTION_OUTAGE.build_mask(self._simulation, time),
            _DEGRADED: is_degraded,
        }
        return np.select(list(masks.values()), list(masks), _GOOD)

    def _generate_metrics(self) -> tuple[FloatArray, FloatArray]:
        random = np.random.default_rng([self._simulation.seed, self._simulation.number])
        cores, memory, disk = (
            random.choice([8, 16, 32]),
            random.choice([2, 3, 4, 6]),
            random.choice([3, 8, 20]),
        )
        daily_cycle = np.cos(2 * np.pi * (self._time / DAY - random.uniform(0.2, 0.4)))
        weekly_cycle = np.interp((self._time / DAY + 3) % 7, [0, 0.4, 4.7, 5.1, 7], [1, 0, 0, 1, 1])
        load_factor = (1 + 0.22 * daily_cycle + 0.2 * weekly_cycle) * np.exp(
            0.25 * self._generate_noise("load", 6 * DAY)
            + 0.05 * self._generate_noise("load jitter", 2 * HOUR)
        )
        eps = np.ceil(load_factor * self._scale * random.uniform(1200, 3000) / cores) * ~self._is_down
        cpu_fraction = np.clip(
            0.8 + 0.08 * self._generate_noise("cpus", DAY) + 0.025 * self._generate_noise("cpu jitter", HOUR),
            0.2,
            0.98,
        )
        memory_fraction = np.clip(
            cpu_fraction * (0.85 + 0.12 * self._generate_noise("memory", 2 * DAY)), 0.1, 0.98
        )
        disk_fraction = np.clip(
            cpu_fraction * (0.55 + 0.1 * self._generate_noise("disk", 3 * DAY)), 0.05, 0.98
        )
        allocated, contributed = eps * cores, np.floor(eps * cores * cpu_fraction)
        gpus = np.ceil(eps / 6) * (self._scale == 1)
        gpus_busy = np.floor(gpus * np.clip(0.65 + 0.2 * self._generate_noise("gpus", DAY), 0, 1))
        metrics = build_metric_rows(
            len(eps),
            cpus_allocated=allocated,
            cpus_contributed=contributed,
            memory_allocated=allocated * memory,
            memory_contributed=np.floor(allocated * memory * memory_fraction * 8) / 8,
            disk_allocated=allocated * disk,
            disk_contributed=np.floor(allocated * disk * disk_fraction * 2**10) / 2**10,
            gpus_allocated=gpus,
            gpus_contributed=gpus_busy,
            disk_cpus_allocated=allocated,
            disk_cpus_contributed=contributed,
            eps=eps,
            sized_eps=eps,
            shared_disk_eps=0,
            stranded_cpus=np.floor((allocated - contributed) * memory_fraction**2 / 2),
            limited_cpus=np.floor(eps * cpu_fraction**3),
            limited_memory=np.floor(eps * memory_fraction**4),
            limited_disk=np.floor(eps * disk_fraction**4),
            limited_gpus=gpus_busy,
        )
        return metrics, contributed

    def _generate_project_cpus(self, contributed: FloatArray) -> tuple[FloatArray, IntArray]:
        """Return integer CPUs by sample and project, and the project ids.

        The projects sum to `contributed`. An extra last column has the test job's one CPU.
        """
        project_count = min(int(6 + 38 * self._scale), len(self._project_ids))
        popularity = 1 / np.arange(1, len(self._project_ids) + 1)
        project_ids = np.random.default_rng([self._simulation.seed, self._simulation.number]).choice(
            self._project_ids, project_count, replace=False, p=popularity / popularity.sum()
        )
        demand = [
            np.maximum(self._generate_noise(f"project {rank}", 3 * DAY) + 0.6, 0) / rank
            for rank in range(1, project_count + 1)
        ]
        demand[0] += 0.05
        cpus = _apportion_integers(contributed, np.column_stack(demand))
        return np.column_stack([cpus, contributed > 0]), np.append(project_ids, TEST_JOBS_PROJECT_ID)

    def _generate_project_amounts(
        self, metrics: FloatArray, cpus: FloatArray, project_ids: IntArray
    ) -> dict[str, FloatArray]:
        """Return each of PROJECT_METRICS by sample and project. A project behaves alike at every site."""
        signals = RandomSignals(self._simulation.seed, 0)
        # Positions in the list of projects, unlike ids, are the same in every database.
        positions = np.argmax(project_ids[:, None] == self._project_ids, axis=1)
        memory_demand, gpu_demand, cpu_efficiency, memory_efficiency = (
            signals.generate_uniform(name, positions)
            for name in ("memory demand", "gpu demand", "cpu efficiency", "memory efficiency")
        )
        weights = cpus * (project_ids != TEST_JOBS_PROJECT_ID)
        totals = dict(zip(SAMPLE_METRICS, np.nan_to_num(metrics).T, strict=True))
        memory = _apportion_integers(8 * totals["memory_contributed"], weights * (0.5 + memory_demand)) / 8
        activity = np.clip(0.95 + 0.04 * self._generate_noise("efficiency", 6 * HOUR), 0.8, 1)[:, None]
        return {
            "gpus_contributed": _apportion_integers(totals["gpus_contributed"], weights * gpu_demand**8),
            "memory_contributed": memory,
            "cpus_consumed": weights * activity * (1 - 0.8 * cpu_efficiency**3),
            "cpus_measured": cpus,
            "memory_consumed": np.floor(memory * activity * (0.2 + 0.7 * memory_efficiency) * 2**10) / 2**10,
            "memory_measured": memory,
        }

    def _generate_noise(self, name: str, knot_interval: int) -> FloatArray:
        return self._signals.generate_noise(name, self._time, knot_interval)


def _apportion_integers(totals: FloatArray, weights: FloatArray) -> FloatArray:
    """Split each of `totals` into integers, in proportion to its row of `weights`."""
    cumulative = np.cumsum(weights, axis=1)
    fractions = np.nan_to_num(divide_or_nan(cumulative, cumulative[:, -1:]))
    return np.diff(np.rint(fractions * totals[:, None]), axis=1, prepend=0)
