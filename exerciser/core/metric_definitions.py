"""The capacity metrics and the names of their database columns.

To add a metric, define it in METRICS and run `gridex makemigrations`. Existing rows report it as null.
"""

from collections.abc import Mapping
from typing import NamedTuple


class Metric(NamedTuple):
    name: str
    is_sampled: bool = True
    """Stored in samples and additive over EPs and sources. Otherwise derived from sampled metrics."""
    is_from_slots: bool = True
    """It is 0, not null, at a site that has no slots."""
    has_mean: bool = True
    """Rollups store its integral over time and the seconds covered, and the API returns it as a series."""
    has_peak: bool = False
    """Rollups store its maximum."""


RESOURCES = ("cpus", "memory", "disk", "gpus")
USAGE_TYPES = ("allocated", "contributed")
LIMITED_METRICS = tuple(f"limited_{resource}" for resource in RESOURCES)
"""EP counts in samples, and percentages of `sized_eps` in rollups."""
CONSUMPTION_METRICS = ("cpus_consumed", "cpus_measured", "memory_consumed", "memory_measured")
"""`measured` is the Contributed of the slots that report `consumed`. Both are null where none does."""
PROJECT_METRICS = ("gpus_contributed", "memory_contributed", *CONSUMPTION_METRICS)
"""Stored per project, in addition to its CPUs. Append new names: samples store them by position."""
_CLUSTER_METRICS = (
    *("cluster_cpus_total", "cluster_cpus_busy"),
    *("cluster_jobs_running", "cluster_jobs_idle", "cluster_jobs_blocked", "cluster_wait"),
    *("grid_cpus", "local_cpus", "grid_jobs_idle", "local_jobs_idle", "grid_wait", "local_wait"),
)
METRICS = (
    *(Metric(f"{name}_{usage}", has_peak=name == "cpus") for usage in USAGE_TYPES for name in RESOURCES),
    Metric("eps"),
    Metric("stranded_cpus"),
    Metric("shared_disk_eps", has_peak=True),
    # The cores of the EPs that are included in the disk totals.
    *(Metric(f"disk_cpus_{usage}") for usage in USAGE_TYPES),
    *(Metric(name, is_from_slots=False) for name in (*CONSUMPTION_METRICS, *_CLUSTER_METRICS)),
    *(Metric(f"bcus_{usage}", is_sampled=False, is_from_slots=False) for usage in USAGE_TYPES),
    Metric("sized_eps", has_mean=False),
    *(Metric(name, has_mean=False, has_peak=True) for name in LIMITED_METRICS),
)

SAMPLE_METRICS = tuple(metric.name for metric in METRICS if metric.is_sampled)
SLOT_METRICS = tuple(metric.name for metric in METRICS if metric.is_from_slots)
MEAN_METRICS = tuple(metric.name for metric in METRICS if metric.has_mean)
PEAK_METRICS = tuple(metric.name for metric in METRICS if metric.has_peak)
ROLLUP_COLUMNS = (
    *(f"{name}_{statistic}" for statistic in ("sum", "seconds") for name in MEAN_METRICS),
    *(f"{name}_peak" for name in PEAK_METRICS),
)
PROJECT_SUM_COLUMNS = tuple(f"{name}_sum" for name in PROJECT_METRICS)
HOUR_METRICS = {
    f"{unit}_hours_{usage}": f"{resource}_{usage}"
    for unit, resource in (("cpu", "cpus"), ("gpu", "gpus"), ("memory_gb", "memory"))
    for usage in (*USAGE_TYPES, "consumed", "measured")
    if f"{resource}_{usage}" in MEAN_METRICS
} | {"cpu_hours_stranded": "stranded_cpus"}
"""The API's name of each integral in hours, and its metric."""
TREND_COLUMNS = tuple(
    f"cpus_{usage}_{statistic}" for statistic in ("sum", "seconds") for usage in USAGE_TYPES
)
"""The ROLLUP_COLUMNS that sparklines need."""


def compute_utilisation(contributed: float | None, allocated: float | None, scale: int = 1) -> float | None:
    """Return Contributed over Allocated: a fraction, or a percentage with `scale=100`."""
    return scale * contributed / allocated if allocated and contributed is not None else None


def compute_efficiencies(hours: Mapping[str, float | None]) -> dict[str, float | None]:
    """Return Consumed as a percentage of the same slots' Contributed. `hours` has keys of HOUR_METRICS."""
    return {
        f"{resource}_efficiency": compute_utilisation(
            hours.get(f"{unit}_hours_consumed"), hours.get(f"{unit}_hours_measured"), scale=100
        )
        for resource, unit in (("cpu", "cpu"), ("memory", "memory_gb"))
    }
