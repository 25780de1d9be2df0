"""Find the single change that would let the job run on the most slots."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from exerciser.condor.evaluator import get_attribute_text
from exerciser.condor.slot_columns import NO_ROWS
from exerciser.core.arrays import BoolArray, IntArray
from exerciser.formats.classad.expressions import parse_numeric_literal
from exerciser.matching.constraints import MatchFailures, list_job_resources
from exerciser.matching.results import MatchSuggestion, RequestReduction, RequirementClause, SlotClass
from exerciser.matching.states import OWNER_REASON, RowsBySlotState

# Ignore this fraction of the smallest slots, so that outliers do not reduce a request to almost 0.
EXCLUDED_SLOT_FRACTION = 0.05
# A startd that is draining or shutting down publishes `Requirements = false`.
_UNCONDITIONAL_REJECTION = RequirementClause("Requirements", (), is_in_job=False)


def find_best_suggestion(failures: MatchFailures, states: RowsBySlotState) -> MatchSuggestion | None:
    """A slot counts toward a suggestion only if the change resolves all its failing clauses."""
    evaluator = failures.evaluator
    is_free = evaluator.build_mask(states[SlotClass.FREE].values())
    # Owner state results from the slot's policy, so changing that policy also frees the slot.
    is_free_or_owner = is_free | evaluator.build_mask(
        [states[SlotClass.UNAVAILABLE].get(OWNER_REASON, NO_ROWS)]
    )
    suggestions = []
    for target, rows in _generate_candidate_changes(failures, is_free):
        is_freed = is_free if isinstance(target, RequestReduction) or target.is_in_job else is_free_or_owner
        if len(rows):
            suggestions.append(MatchSuggestion(target, int(is_freed[rows].sum()), len(rows)))
    return max(
        suggestions, key=lambda suggestion: (suggestion.freed_count, suggestion.match_count), default=None
    )


def _generate_candidate_changes(
    failures: MatchFailures, is_free: BoolArray
) -> Iterator[tuple[RequirementClause | RequestReduction, IntArray]]:
    """Yield each candidate change with the rows that would match after it."""
    evaluator = failures.evaluator
    has_single_failure = failures.failure_counts == 1
    for resource in list_job_resources(evaluator.job):
        available_amounts = evaluator.get_numbers(resource)
        if resource == "GPUs":
            available_amounts[~evaluator.mask_with_attribute(resource)] = 0
        undersized_rows = _find_undersized_rows(failures, resource, available_amounts)
        has_single_failure[undersized_rows] = False
        # Only the GPU request can be reduced to 0.
        usable_rows = (
            undersized_rows
            if resource == "GPUs"
            else undersized_rows[available_amounts[undersized_rows] >= 1]
        )
        if len(usable_rows):
            sizes = np.sort(
                available_amounts[
                    usable_rows[is_free[usable_rows]] if is_free[usable_rows].any() else usable_rows
                ]
            )
            reduced_amount = int(sizes[int(len(sizes) * EXCLUDED_SLOT_FRACTION)])
            remaining_failures = MatchFailures(
                evaluator.copy_with_job_attribute(f"Request{resource}", str(reduced_amount)), usable_rows
            )
            yield (
                RequestReduction(resource, reduced_amount),
                usable_rows[remaining_failures.failure_counts[usable_rows] == 0],
            )
    for clause, rows in failures.all_failures.items():
        if clause != _UNCONDITIONAL_REJECTION:
            yield clause, rows[has_single_failure[rows]]


def _find_undersized_rows(
    failures: MatchFailures, resource: str, available_amounts: NDArray[np.float64]
) -> IntArray:
    """Return the rows with less `resource` than requested that fail only clauses on that request."""
    evaluator, request = failures.evaluator, f"Request{resource}"
    if not get_attribute_text(evaluator.job, request):
        return NO_ROWS
    rows = np.flatnonzero(
        failures.mask_failures_by_attribute(request)
        & ~failures.mask_failures_by_attribute(request, is_referenced=False)
    )
    requested_amounts = np.zeros(len(available_amounts))
    for value, value_rows in evaluator.group_by_value(request, True, rows).items():
        requested_amounts[value_rows] = parse_numeric_literal(value) or 0
    return rows[available_amounts[rows] < requested_amounts[rows]]
