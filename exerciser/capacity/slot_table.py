"""Store a snapshot's slots in columns: an object for each of 50,000 slots costs more than the query."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, fields
from hashlib import blake2b
from typing import Self

import numpy as np
from django.conf import settings

from exerciser.core.arrays import BoolArray, FloatArray, IntArray, factorize_values
from exerciser.formats.classad.slots import (
    SIZE_ATTRIBUTES,
    SLOT_FIELDS,
    UNKNOWN_PROJECT,
    USAGE_ATTRIBUTES,
    is_slot_draining,
    select_site_label,
)

# Larger values are invalid, and would dominate or overflow the sums.
MAX_AMOUNT = 1e18


@dataclass(frozen=True)
class CategoricalColumn[T: Hashable]:
    """A dictionary-encoded column, so that a function is evaluated once per distinct value."""

    codes: IntArray
    values: list[T]

    @classmethod
    def from_values(cls, column: Iterable[T]) -> Self:
        return cls(*factorize_values(column))

    def __getitem__(self, rows: BoolArray | IntArray) -> CategoricalColumn[T]:
        return CategoricalColumn(self.codes[rows], self.values)

    def build_mask(self, predicate: Callable[[T], bool]) -> BoolArray:
        return np.array([predicate(value) for value in self.values], np.bool_)[self.codes]


@dataclass(frozen=True)
class SlotTable:
    ep: CategoricalColumn[str]
    parent_name: CategoricalColumn[str]
    """The parent's name for a dynamic slot, otherwise the slot's name."""
    site: CategoricalColumn[str]
    project: CategoricalColumn[str]
    candidate_job_id: CategoricalColumn[str]
    """GlobalJobId if ProjectName is empty or GRIDEX_PROJECT_NAME, so that the job may be a test job."""
    platform: CategoricalColumn[str]
    state: CategoricalColumn[str]
    is_partitionable: BoolArray
    is_dynamic: BoolArray
    is_claimed: BoolArray
    is_busy: BoolArray
    is_draining: BoolArray
    size: FloatArray
    """Cores, MiB of memory, KiB of disk and GPUs, or NaN. For a partitionable slot, the remainder."""
    total_size: FloatArray
    consumed: FloatArray
    """The measured cores and MiB of memory, or NaN."""

    def __getitem__(self, rows: BoolArray | IntArray) -> SlotTable:
        return SlotTable(*(getattr(self, field.name)[rows] for field in fields(self)))


def build_slot_table(columns: Sequence[Sequence[str]], now: int) -> SlotTable:
    """Parse one text column per SlotRecord field. Exclude backfill slots and duplicate ads."""
    column = dict(zip(SLOT_FIELDS, columns, strict=False))
    site = _combine_columns(select_site_label, *columns[len(SLOT_FIELDS) :])
    slot_type = CategoricalColumn.from_values(column["SlotType"])
    is_partitionable = slot_type.build_mask("Partitionable".__eq__) | _is_true(column["PartitionableSlot"])
    is_dynamic = ~is_partitionable & (
        slot_type.build_mask("Dynamic".__eq__) | _is_true(column["DynamicSlot"])
    )
    state = CategoricalColumn.from_values(column["State"])
    is_claimed = state.build_mask(lambda name: name in ("Claimed", "Preempting"))
    drain_attributes = CategoricalColumn.from_values(
        zip(column["State"], column["Draining"], column["GLIDEIN_ToRetire"], strict=True)
    )
    candidate_projects = ("", settings.GRIDEX_PROJECT_NAME)
    table = SlotTable(
        ep=CategoricalColumn.from_values(map(get_ep_name, column["Name"])),
        parent_name=CategoricalColumn.from_values(
            map(_get_parent_name, column["Name"], is_dynamic.tolist(), strict=True)
        ),
        site=site,
        project=_combine_columns(_get_project_name, column["ProjectName"], column["RemoteGroup"]),
        candidate_job_id=CategoricalColumn.from_values(
            [
                job if name in candidate_projects else ""
                for name, job in zip(column["ProjectName"], column["GlobalJobId"], strict=True)
            ]
        ),
        platform=_combine_columns(
            lambda *parts: " ".join(parts).strip(), column["Arch"], column["OpSysAndVer"]
        ),
        state=state,
        is_partitionable=is_partitionable,
        is_dynamic=is_dynamic,
        is_claimed=is_claimed,
        is_busy=is_claimed
        & CategoricalColumn.from_values(column["Activity"]).build_mask(
            lambda name: name not in ("Idle", "Suspended")
        ),
        is_draining=drain_attributes.build_mask(
            lambda ad: is_slot_draining(ad[0], ad[1].lower() == "true", _parse_number(ad[2]), now)
        ),
        size=np.column_stack([_parse_number_column(column[size]) for size in SIZE_ATTRIBUTES]),
        total_size=np.column_stack(
            [_parse_number_column(column[f"TotalSlot{size}"]) for size in SIZE_ATTRIBUTES]
        ),
        consumed=np.column_stack([_parse_number_column(column[name]) for name in USAGE_ATTRIBUTES]),
    )
    is_backfill = _is_true(column["BackfillSlot"])
    is_backfill |= np.isin(table.parent_name.codes, table.parent_name.codes[is_backfill & is_partitionable])
    return table[_is_last_duplicate(column["Name"], site) & ~is_backfill]


def hash_names(names: Iterable[str]) -> IntArray:
    digests = (blake2b(name.encode(errors="replace"), digest_size=8).digest() for name in names)
    return np.frombuffer(b"".join(digests), np.int64)


def get_ep_name(slot_name: str) -> str:
    return slot_name.partition("@")[2] or slot_name


def _get_parent_name(name: str, is_dynamic: bool) -> str:
    slot, separator, ep = name.partition("@")
    if not separator:
        # A machine's only slot may lack the "slot1@" prefix, although its children have one.
        return f"slot1@{name}"
    return f"{slot.rpartition('_')[0] or slot}@{ep}" if is_dynamic else name


def _get_project_name(name: str, group: str) -> str:
    return name.strip() or ("" if group == "<none>" else group.strip()) or UNKNOWN_PROJECT


def _combine_columns(combine: Callable[..., str], *columns: Sequence[str]) -> CategoricalColumn[str]:
    tuples = CategoricalColumn.from_values(zip(*columns, strict=True))
    return CategoricalColumn.from_values(combine(*values) for values in tuples.values)[tuples.codes]


def _is_last_duplicate(names: Sequence[str], site: CategoricalColumn[str]) -> BoolArray:
    """Return a mask that selects the last ad of each (name, site) pair."""
    if len(set(names)) == len(names):
        return np.ones(len(names), np.bool_)
    last_row_by_key = {key: row for row, key in enumerate(zip(names, site.codes.tolist(), strict=True))}
    return np.isin(np.arange(len(names)), list(last_row_by_key.values()))


def _is_true(column: Sequence[str]) -> BoolArray:
    return CategoricalColumn.from_values(column).build_mask(lambda text: text.lower() == "true")


def _parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan


def _parse_number_column(column: Sequence[str]) -> FloatArray:
    texts = CategoricalColumn.from_values(column)
    numbers = np.array([_parse_number(text) for text in texts.values], np.float64)
    return np.where((numbers >= 0) & (numbers < MAX_AMOUNT), numbers, np.nan)[texts.codes]
