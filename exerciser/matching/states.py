"""Classify slots by state, independently of any job."""

from collections import defaultdict

from exerciser.condor.slot_columns import SlotColumns, concatenate_rows
from exerciser.core.arrays import IntArray
from exerciser.formats.classad.expressions import parse_numeric_literal
from exerciser.formats.classad.slots import is_slot_draining
from exerciser.matching.results import SlotClass

STATE_ATTRIBUTES = ("State", "Activity", "Draining", "GLIDEIN_ToRetire", "Offline")
SHUTDOWN_REASONS = ("draining", "retiring")
OWNER_REASON = "in Owner state"

RowsBySlotState = dict[SlotClass, dict[str, IntArray]]


def group_slots_by_state(columns: SlotColumns, now: int) -> RowsBySlotState:
    """Return the rows of the UNAVAILABLE, BUSY and FREE classes, grouped by reason."""
    groups = defaultdict(list)
    for rows in columns.group_by_attributes(STATE_ATTRIBUTES, columns.rows):
        texts = [columns.get_text(name, rows[0]).strip('"') for name in STATE_ATTRIBUTES]
        groups[_classify_slot_state(texts, now)].append(rows)
    states: RowsBySlotState = {SlotClass.UNAVAILABLE: {}, SlotClass.BUSY: {}, SlotClass.FREE: {}}
    for (slot_class, reason), parts in groups.items():
        states[slot_class][reason] = concatenate_rows(parts)
    return states


def _classify_slot_state(texts: list[str], now: int) -> tuple[SlotClass, str]:
    state, activity, draining, retire_time, offline = map(str.capitalize, texts)
    if is_slot_draining(state, draining == "True", None, now):
        return SlotClass.UNAVAILABLE, "draining"
    if activity == "Retiring" or is_slot_draining(state, False, parse_numeric_literal(retire_time), now):
        return SlotClass.UNAVAILABLE, "retiring"
    if state == "Owner" or offline == "True":
        return SlotClass.UNAVAILABLE, "offline" if offline == "True" else OWNER_REASON
    if state in ("Claimed", "Matched", "Preempting"):
        return SlotClass.BUSY, f"{state} {activity}".strip()
    return SlotClass.FREE, state or "no state given"
