"""The rows of breakdown.html, which shows where Allocated CPU-hours were lost."""

from collections.abc import Mapping
from typing import NamedTuple

from exerciser.core.cpu_breakdown import compute_cpu_breakdown

BREAKDOWN_PARTS = {
    "consumed": ("Consumed", "CPU time that jobs really used"),
    "unmeasured": ("Claimed, not measured", "Claimed by jobs whose slots report no CPU usage"),
    "claimed_idle": ("Claimed and idle", "Claimed by jobs that did not use it"),
    "stranded": ("Stranded", "Free, but without memory or disk, or on a draining EP"),
    "unclaimed": ("Unclaimed", "Without a job, or running only a test job"),
}
# Smaller fractions are floating-point error.
_MIN_FRACTION = 1e-9


class BreakdownRow(NamedTuple):
    key: str
    label: str
    description: str
    hours: float | None
    fraction: float | None
    offset: float
    """The sum of the preceding rows' fractions."""


def build_breakdown_rows(hours: Mapping[str, float | None]) -> list[BreakdownRow]:
    """`hours` has keys of HOUR_METRICS. The result is empty if nothing was allocated."""
    return format_breakdown_parts(compute_cpu_breakdown(hours) or {})


def format_breakdown_parts(parts: Mapping[str, float | None]) -> list[BreakdownRow]:
    total, offset, rows = sum(filter(None, parts.values())), 0.0, []
    for key, value in parts.items():
        fraction = None if value is None else value / total
        if key != "unmeasured" or (fraction or 0) > _MIN_FRACTION:
            rows.append(BreakdownRow(key, *BREAKDOWN_PARTS[key], value, fraction, offset))
        offset += fraction or 0
    return rows
