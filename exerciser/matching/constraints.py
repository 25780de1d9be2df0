"""Find the failing clauses of the job's and each slot's Requirements."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from exerciser.condor.evaluator import MatchEvaluator, get_attribute_text
from exerciser.condor.slot_columns import concatenate_rows
from exerciser.core.arrays import BoolArray, IntArray
from exerciser.matching.clauses import ClauseFailures, ExpressionLocation, find_failing_clauses
from exerciser.matching.results import RequirementClause

STANDARD_RESOURCES = ("Cpus", "Memory", "Disk", "GPUs")
RESOURCE_LIMITS_ATTRIBUTE = "WithinResourceLimits"


class MatchFailures:
    """Maps each clause of the job and of the slots to the rows in which it fails."""

    def __init__(self, evaluator: MatchEvaluator, rows: IntArray) -> None:
        self.evaluator = evaluator
        self.job_failures = _merge_failures_by_clause(_find_job_failures(evaluator, rows))
        self.slot_failures = _merge_failures_by_clause(_find_slot_failures(evaluator, rows))
        self.all_failures = self.job_failures | self.slot_failures
        failed_rows = concatenate_rows([*self.job_failures.values(), *self.slot_failures.values()])
        self.failure_counts = np.bincount(failed_rows, minlength=len(evaluator.rows))

    def mask_failures_by_attribute(self, name: str, is_referenced: bool = True) -> BoolArray:
        """Mask the rows failing a clause that references `name` (or does not, if not `is_referenced`)."""
        return self.evaluator.build_mask(
            rows
            for clause, rows in self.all_failures.items()
            if (name.lower() in self.evaluator.find_referenced_attributes(clause.text, clause.is_in_job))
            == is_referenced
        )

    def find_resource_shortages(self) -> dict[str, IntArray]:
        """Map each resource to the partitionable slots that lack it now but would match if empty."""
        evaluator = self.evaluator
        is_blocked = _mask_partitionable_slots(evaluator) & (self.failure_counts > 0)
        in_use = {
            name: is_blocked & _mask_resource_in_use(evaluator, name)
            for name in list_job_resources(evaluator.job)
        }
        rows = np.flatnonzero(np.any(list(in_use.values()), axis=0))
        if not len(rows):
            return {}
        empty_evaluator = evaluator.copy_with_slot_attributes(
            {row: dict(_build_empty_slot_attributes(evaluator, in_use, row)) for row in rows.tolist()}
        )
        matches_when_empty = evaluator.build_mask(
            [rows[MatchFailures(empty_evaluator, empty_evaluator.rows).failure_counts == 0]]
        )
        limiting_masks = {
            name: is_used
            & (self.mask_failures_by_attribute(name) | self.mask_failures_by_attribute(f"Available{name}"))
            for name, is_used in in_use.items()
        }
        unexplained = ~np.any(list(limiting_masks.values()), axis=0)
        return {
            name: np.flatnonzero(matches_when_empty & (limiting_masks[name] | unexplained & in_use[name]))
            for name in in_use
        }


def list_job_resources(job: Iterable[str]) -> list[str]:
    """Return STANDARD_RESOURCES and any other resource that `job` requests."""
    requested = [name[len("Request") :] for name in job if re.match(r"Request[A-Z]\w*$", name)]
    return list({name.lower(): name for name in (*requested, *STANDARD_RESOURCES)}.values())


def mask_slots_without_policy(evaluator: MatchEvaluator) -> BoolArray:
    return ~evaluator.mask_with_attribute("Requirements") & ~evaluator.mask_with_attribute("START")


def _mask_partitionable_slots(evaluator: MatchEvaluator) -> BoolArray:
    return evaluator.mask_equal_to("PartitionableSlot", "true") | evaluator.mask_equal_to(
        "SlotType", '"Partitionable"'
    )


def _find_job_failures(evaluator: MatchEvaluator, rows: IntArray) -> ClauseFailures:
    if get_attribute_text(evaluator.job, "Requirements"):
        yield from find_failing_clauses(evaluator, {"Requirements": rows}, ExpressionLocation((), True))


def _find_slot_failures(evaluator: MatchEvaluator, rows: IntArray) -> ClauseFailures:
    def filter_rows(mask: BoolArray) -> IntArray:
        return rows[mask[rows]]

    # Saved ads are often projections, so supply the conditions that a startd would publish.
    has_requirements = evaluator.mask_with_attribute("Requirements")
    policies = {
        "Requirements": filter_rows(has_requirements),
        "START": filter_rows(~has_requirements & evaluator.mask_with_attribute("START")),
    }
    yield from find_failing_clauses(evaluator, policies, ExpressionLocation((), False))
    lacks_resource_limits = _mask_partitionable_slots(evaluator) & ~evaluator.mask_with_attribute(
        RESOURCE_LIMITS_ATTRIBUTE
    )
    for name in STANDARD_RESOURCES:
        if get_attribute_text(evaluator.job, f"Request{name}"):
            conditions = {
                f"TARGET.Request{name} <= MY.{name}": filter_rows(
                    lacks_resource_limits & evaluator.mask_with_attribute(name)
                )
            }
            yield from find_failing_clauses(
                evaluator, conditions, ExpressionLocation((RESOURCE_LIMITS_ATTRIBUTE,), False)
            )


def _merge_failures_by_clause(failures: ClauseFailures) -> dict[RequirementClause, IntArray]:
    rows_by_clause: dict[RequirementClause, IntArray] = {}
    for clause, rows in failures:
        rows_by_clause[clause] = (
            np.union1d(rows_by_clause[clause], rows) if clause in rows_by_clause else rows
        )
    return rows_by_clause


def _mask_resource_in_use(evaluator: MatchEvaluator, resource: str) -> BoolArray:
    total = f"TotalSlot{resource}"
    is_unused = np.equal(evaluator.get_numbers(total), evaluator.get_numbers(resource))
    return evaluator.mask_with_attribute(total) & evaluator.mask_with_attribute(resource) & ~is_unused


def _build_empty_slot_attributes(
    evaluator: MatchEvaluator, in_use: dict[str, BoolArray], row: int
) -> Iterator[tuple[str, str]]:
    """Yield (name, expression) for attributes that would change if the slot at `row` were empty."""
    yield from ((name, evaluator.get_text(f"TotalSlot{name}", row)) for name in in_use if in_use[name][row])
    if in_use["GPUs"][row] and (devices := re.findall(r"[\w-]+", evaluator.get_text("AssignedGPUs", row))):
        names = (f"GPUs_{device.replace('-', '_')}" for device in devices)
        yield "AvailableGPUs", f"{{{','.join(names)}}}"
