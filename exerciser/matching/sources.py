"""Fetch slot ads, projected to the attributes that a match analysis needs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from exerciser.condor.evaluator import find_referenced_slot_attributes
from exerciser.condor.match_ads import SlotText
from exerciser.formats.classad.expressions import has_dynamic_references
from exerciser.matching.constraints import RESOURCE_LIMITS_ATTRIBUTE, list_job_resources
from exerciser.matching.states import STATE_ATTRIBUTES

_BASE_ATTRIBUTES = (
    "Requirements",
    "START",
    RESOURCE_LIMITS_ATTRIBUTE,
    "PartitionableSlot",
    "SlotType",
    "AssignedGPUs",
    *STATE_ATTRIBUTES,
)


def get_required_slot_attributes(jobs: Iterable[Any]) -> set[str] | None:
    """Return the projection for `jobs`, without indirect references, or None if all are needed."""
    names = set(_BASE_ATTRIBUTES)
    for job in jobs:
        if (referenced := find_referenced_slot_attributes(job)) is None:
            return None
        names |= referenced | {
            prefix + name for name in list_job_resources(job) for prefix in ("", "TotalSlot")
        }
    return names


def fetch_slots_for_jobs(jobs: Sequence[Any], query: Callable[[list[str]], list[SlotText]]) -> list[SlotText]:
    """`query` takes a projection; an empty projection selects all attributes."""
    if names := get_required_slot_attributes(jobs):
        # The collector also returns every attribute that the projected attributes reference.
        slots = query(sorted(names))
        if not any(map(has_dynamic_references, set().union(*slots))):
            return slots
    return query([])
