"""Result types of a match analysis."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

# Number of groups displayed per class. Attribute values are collected only for these.
MAX_GROUPS = 10


class SlotClass(Enum):
    """A slot is assigned to the first applicable member, in definition order."""

    INSUFFICIENT_RESOURCES = auto()
    REJECTED_BY_JOB = auto()
    REJECTING_JOB = auto()
    UNAVAILABLE = auto()
    BUSY = auto()
    FREE = auto()


class RequirementClause(NamedTuple):
    text: str
    path: tuple[str, ...]
    """The chain of attribute references from Requirements to the clause."""
    is_in_job: bool


@dataclass
class AttributeValues:
    """An attribute that a clause references. `values` and `formulas` contain ClassAd source text."""

    name: str
    is_job_attribute: bool
    values: set[str] = field(default_factory=set)
    formulas: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class SlotGroup:
    """Slots of one class with the same reason: a failing clause, an insufficient resource or a state."""

    reason: RequirementClause | str
    slot_count: int
    attribute_values: list[AttributeValues] = field(default_factory=list)


class RequestReduction(NamedTuple):
    """A lower resource request, which satisfies both the job's clause and the slot's."""

    resource: str
    amount: int


@dataclass(frozen=True)
class MatchSuggestion:
    target: RequirementClause | RequestReduction
    freed_count: int
    match_count: int
    """Number of slots that would match, including busy and unavailable ones."""


@dataclass(frozen=True)
class MatchAnalysis:
    counts: dict[SlotClass, int]
    groups: dict[SlotClass, list[SlotGroup]]
    suggestion: MatchSuggestion | None
    unavailable_candidate_count: int
    """Number of slots that meet the job's Requirements if all of them are unavailable, otherwise 0."""
    unavailable_rejecting_count: int
    """Number of unavailable slots that reject the job, possibly only because of their state."""
    no_policy_count: int
    """Number of slots with neither Requirements nor START, which are assumed to accept the job."""
    last_rejection_reason: str
    """The job's LastRejMatchReason."""

    @property
    def slot_count(self) -> int:
        return sum(self.counts.values())
