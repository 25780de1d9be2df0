"""Assign each slot to the first applicable SlotClass, and group each class by reason."""

from collections.abc import Mapping, Sequence
from typing import Any

from exerciser.condor.evaluator import MatchEvaluator, get_attribute_text
from exerciser.condor.match_ads import SlotText
from exerciser.condor.slot_columns import NO_ROWS
from exerciser.core.arrays import IntArray
from exerciser.matching.clauses import collect_attribute_values
from exerciser.matching.constraints import MatchFailures, mask_slots_without_policy
from exerciser.matching.results import (
    MAX_GROUPS,
    AttributeValues,
    MatchAnalysis,
    RequirementClause,
    SlotClass,
    SlotGroup,
)
from exerciser.matching.states import SHUTDOWN_REASONS, group_slots_by_state
from exerciser.matching.suggestions import find_best_suggestion

SHORTAGE_PREFIX = "short of "

RowsByReason = Mapping[Any, IntArray]


def analyze_job_match(job: Any, slots: Sequence[SlotText], now: int) -> MatchAnalysis:
    evaluator = MatchEvaluator(job, slots)
    failures = MatchFailures(evaluator, evaluator.rows)
    states = group_slots_by_state(evaluator, now)
    candidates: dict[SlotClass, RowsByReason] = {
        SlotClass.INSUFFICIENT_RESOURCES: {
            SHORTAGE_PREFIX + name: rows for name, rows in failures.find_resource_shortages().items()
        },
        SlotClass.REJECTED_BY_JOB: failures.job_failures,
        SlotClass.REJECTING_JOB: failures.slot_failures,
        **states,
    }
    is_classified = evaluator.build_mask([])
    class_masks, groups = {}, {}
    for slot_class in SlotClass:
        members = {reason: rows[~is_classified[rows]] for reason, rows in candidates[slot_class].items()}
        class_masks[slot_class] = evaluator.build_mask(members.values())
        is_classified |= class_masks[slot_class]
        groups[slot_class] = _build_slot_groups(evaluator, slot_class, members)
    unavailable = states[SlotClass.UNAVAILABLE]
    return MatchAnalysis(
        {slot_class: int(mask.sum()) for slot_class, mask in class_masks.items()},
        groups,
        suggestion=find_best_suggestion(failures, states),
        unavailable_candidate_count=_count_unavailable_candidates(failures, unavailable),
        unavailable_rejecting_count=int(
            class_masks[SlotClass.REJECTING_JOB][evaluator.build_mask(unavailable.values())].sum()
        ),
        no_policy_count=int(mask_slots_without_policy(evaluator).sum()),
        last_rejection_reason=(get_attribute_text(job, "LastRejMatchReason") or "").strip('" '),
    )


def _count_unavailable_candidates(failures: MatchFailures, unavailable: Mapping[str, IntArray]) -> int:
    evaluator = failures.evaluator
    if evaluator.build_mask(unavailable.get(reason, NO_ROWS) for reason in SHUTDOWN_REASONS).all():
        return len(evaluator.rows)
    meets_requirements = ~evaluator.build_mask(failures.job_failures.values())
    return (
        int(meets_requirements.sum())
        if evaluator.build_mask(unavailable.values())[meets_requirements].all()
        else 0
    )


def _build_slot_groups(
    evaluator: MatchEvaluator, slot_class: SlotClass, members: RowsByReason
) -> list[SlotGroup]:
    sorted_reasons = sorted((-len(rows), reason) for reason, rows in members.items() if len(rows))
    return [
        SlotGroup(
            reason,
            -negative_count,
            _collect_reason_values(evaluator, slot_class, reason, members[reason])
            if rank < MAX_GROUPS
            else [],
        )
        for rank, (negative_count, reason) in enumerate(sorted_reasons)
    ]


def _collect_reason_values(
    evaluator: MatchEvaluator, slot_class: SlotClass, reason: RequirementClause | str, rows: IntArray
) -> list[AttributeValues]:
    if slot_class == SlotClass.INSUFFICIENT_RESOURCES:
        name = str(reason).removeprefix(SHORTAGE_PREFIX)
        reason = RequirementClause(
            f"TARGET.Request{name} + MY.{name} + MY.TotalSlot{name}", (), is_in_job=False
        )
    elif (
        isinstance(reason, RequirementClause)
        and reason.text in ("Requirements", "START")
        and not reason.is_in_job
    ):
        # A startd sets these to a literal false in some states, so also report State.
        reason = reason._replace(text=f"{reason.text} + MY.State")
    return collect_attribute_values(evaluator, reason, rows) if isinstance(reason, RequirementClause) else []
