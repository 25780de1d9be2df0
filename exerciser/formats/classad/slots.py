"""The slot ad attributes that gridex reads from collectors and pool dumps."""

from collections.abc import Mapping
from functools import lru_cache

from exerciser.core.text import strip_control_characters

SITE_ATTRIBUTES = ("GLIDEIN_ResourceName", "GLIDEIN_Site")
UNKNOWN_PROJECT = "Unknown"
SIZE_ATTRIBUTES = ("Cpus", "Memory", "Disk", "GPUs")
USAGE_ATTRIBUTES = ("CPUsUsage", "MemoryUsage")
USAGE_INPUT_ATTRIBUTES = ("ResidentSetSize", "ProportionalSetSizeKb")
"""MemoryUsage is an expression over one of these."""
SLOT_FIELDS = (
    *("Name", "State", "Activity", "ProjectName", "RemoteGroup", "GlobalJobId", "Arch", "OpSysAndVer"),
    *("SlotType", "PartitionableSlot", "DynamicSlot", "BackfillSlot", "Draining", "GLIDEIN_ToRetire"),
    *SIZE_ATTRIBUTES,
    *(f"TotalSlot{size}" for size in SIZE_ATTRIBUTES),
    *USAGE_ATTRIBUTES,
)
"""Append new names. Stored dumps keep their values by name, and lack those that are added later."""
SLOT_ATTRIBUTES = ("MyType", *SLOT_FIELDS, *SITE_ATTRIBUTES)
OFFLINE_ATTRIBUTES = ("Offline", "Absent")
"""If one is true, the collector keeps the ad of a slot that is not running."""
SLOT_TIMESTAMP_KEYS = ("lastheardfrom", "mycurrenttime")
"""Lowercase names of the attributes that record when a slot ad was current, in order of preference."""
_RECORD_KEYS = [name.lower() for name in (*SLOT_FIELDS, *SITE_ATTRIBUTES)]

SlotRecord = tuple[str, ...]
"""The values of `SLOT_FIELDS`, then `SITE_ATTRIBUTES`, as strings. Undefined values are empty."""


def has_slot_type(ad: Mapping[str, object]) -> bool:
    """Return whether MyType is a slot type or is absent. `ad` has lowercase keys."""
    return str(ad.get("mytype", "machine")).lower() in ("machine", "slot")


def parse_slot_ad(ad: Mapping[str, object]) -> SlotRecord | None:
    """Return the record for `ad` (lowercase keys, evaluated values), or None if it is not a slot."""
    if not has_slot_type(ad) or "name" not in ad or "cpus" not in ad:
        return None
    return tuple([str(ad.get(key, "")) for key in _RECORD_KEYS])


def select_site_label(*values: str) -> str:
    """Return the first of the site attributes' `values` that is not blank."""
    return next(filter(None, map(str.strip, values)), "")


def get_site_label(slot: SlotRecord) -> str:
    return _get_printable_label(slot[len(SLOT_FIELDS) :])


@lru_cache(4096)
def _get_printable_label(values: tuple[str, ...]) -> str:
    return strip_control_characters(select_site_label(*values))


def is_slot_draining(state: str, draining: object, to_retire: object, now: int) -> bool:
    """Return whether a slot accepts no new jobs, given its State, Draining and GLIDEIN_ToRetire."""
    is_retired = isinstance(to_retire, int | float) and 0 < to_retire < now
    return is_retired or draining is True or state == "Drained"


def split_collector_addresses(text: str) -> list[str]:
    """Split a comma-separated list of a pool's redundant collectors."""
    return [address.strip() for address in text.split(",")]
