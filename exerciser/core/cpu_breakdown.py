"""Split Allocated CPU-hours into what jobs consumed and where the rest was lost."""

from collections.abc import Mapping


def compute_cpu_breakdown(hours: Mapping[str, float | None]) -> dict[str, float | None] | None:
    """Return parts that add up to Allocated, or None if nothing was allocated.

    `hours` has keys of HOUR_METRICS. A part that the source does not report is None.
    """
    allocated, contributed, consumed, measured, stranded = (
        hours.get(f"cpu_hours_{name}")
        for name in ("allocated", "contributed", "consumed", "measured", "stranded")
    )
    if not allocated or contributed is None:
        return None
    measured, unused = measured or 0, max(allocated - contributed, 0)
    return {
        # Jobs can consume more cores than they claimed.
        "consumed": None if consumed is None else min(consumed, measured),
        "unmeasured": max(contributed - measured, 0),
        "claimed_idle": None if consumed is None else max(measured - consumed, 0),
        "stranded": None if stranded is None else min(stranded, unused),
        "unclaimed": max(unused - (stranded or 0), 0),
    }
