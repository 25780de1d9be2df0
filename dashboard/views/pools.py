"""The page of slot counts by platform and state, from each pool's latest snapshot."""

from collections import Counter, defaultdict
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard.formatting import format_number
from dashboard.views.common import read_only_view
from exerciser.core.periods import get_current_timestamp
from exerciser.models.pools import Pool, PoolSnapshot

STANDARD_SLOT_STATES = ("Unclaimed", "Claimed", "Matched", "Preempting", "Owner", "Drained", "Backfill")


@read_only_view
def show_pool_list(request: HttpRequest) -> HttpResponse:
    snapshots_by_pool = {
        snapshot.pool_id: snapshot
        for snapshot in PoolSnapshot.objects.exclude(pool=None).only("pool_id", "time", "until", "platforms")
    }
    pools = [
        (pool, _build_platform_table(snapshots_by_pool[pool.pk]) if pool.pk in snapshots_by_pool else None)
        for pool in Pool.objects.all()
    ]
    return render(request, "dashboard/matching/pools.html", {"pools": pools})


def _build_platform_table(snapshot: PoolSnapshot) -> dict[str, Any]:
    slots: defaultdict[str, Counter[str]] = defaultdict(Counter)
    cpus: defaultdict[str, float] = defaultdict(float)
    for entry in snapshot.platforms:
        slots[entry["platform"]][entry["state"]] += entry["slots"]
        cpus[entry["platform"]] += entry["cpus"]
    total = sum(slots.values(), Counter[str]())
    states = [state for state in dict.fromkeys([*STANDARD_SLOT_STATES, *sorted(total)]) if state in total]

    def format_cells(counts: Counter[str], cpu_count: float) -> list[str]:
        return [
            format_number(value)
            for value in (*(counts[state] for state in states), counts.total(), cpu_count)
        ]

    platforms = sorted(slots, key=lambda platform: (-slots[platform].total(), platform))
    return {
        "time": snapshot.time,
        "stale": snapshot.until < get_current_timestamp(),
        "states": states,
        "rows": [(platform, format_cells(slots[platform], cpus[platform])) for platform in platforms],
        "total": format_cells(total, sum(cpus.values())),
    }
