"""Find the clauses that prevent a match, and the values of the attributes that they reference."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from exerciser.condor.evaluator import MatchEvaluator
from exerciser.condor.slot_columns import concatenate_rows
from exerciser.core.arrays import BoolArray, IntArray
from exerciser.formats.classad.expressions import (
    find_references,
    is_literal,
    parse_sole_reference,
    split_conditional,
    split_conjuncts,
)
from exerciser.matching.results import AttributeValues, RequirementClause

MAX_DEPTH = 30


class ExpressionLocation(NamedTuple):
    """The chain of attribute references to an expression, and whether the job ad defines the last one."""

    path: tuple[str, ...]
    is_in_job: bool


ClauseFailures = Iterator[tuple[RequirementClause, IntArray]]


def find_failing_clauses(
    evaluator: MatchEvaluator, conditions: Mapping[str, IntArray], location: ExpressionLocation
) -> ClauseFailures:
    """Yield each innermost clause with the rows where it is not true. `conditions` has disjoint rows."""
    rows_by_clause = defaultdict(list)
    for text, rows in conditions.items():
        for clause in split_conjuncts(text) if len(rows) else ():
            rows_by_clause[clause].append(rows)
    for clause, parts in rows_by_clause.items():
        find_failures = (
            _expand_reference
            if parse_sole_reference(clause)
            else _expand_conditional
            if split_conditional(clause)
            else _evaluate_clause
        )
        yield from find_failures(evaluator, clause, location, concatenate_rows(parts))


def collect_attribute_values(
    evaluator: MatchEvaluator, clause: RequirementClause, rows: IntArray
) -> list[AttributeValues]:
    """Return the values in `rows` of the attributes that `clause` references, transitively."""
    values_by_attribute: dict[tuple[bool, str], AttributeValues] = {}
    visited_masks: defaultdict[tuple[bool, str], BoolArray] = defaultdict(lambda: evaluator.build_mask([]))
    pending = [(clause.text, clause.is_in_job, rows)]
    for text, in_job, pending_rows in pending:
        for reference in find_references(text):
            for (is_job_attribute, definition), group_rows in evaluator.group_by_definition(
                reference, in_job, pending_rows
            ).items():
                key = (is_job_attribute, reference.name.lower())
                entry = values_by_attribute.get(key) or values_by_attribute.setdefault(
                    key, AttributeValues(reference.name, is_job_attribute)
                )
                if definition is None or is_literal(definition):
                    entry.values.add(definition or "undefined")
                elif len(unvisited_rows := group_rows[~visited_masks[key][group_rows]]):
                    visited_masks[key][unvisited_rows] = True
                    entry.formulas.add(definition)
                    entry.values.update(
                        evaluator.group_by_value(definition, is_job_attribute, unvisited_rows)
                    )
                    pending.append((definition, is_job_attribute, unvisited_rows))
    return list(values_by_attribute.values())


def _evaluate_clause(
    evaluator: MatchEvaluator, clause: str, location: ExpressionLocation, rows: IntArray
) -> ClauseFailures:
    if len(rows):
        rows_by_result = evaluator.partition_by_condition(clause, location.is_in_job, rows)
        if len(failed_rows := concatenate_rows([rows_by_result[False], rows_by_result[None]])):
            yield RequirementClause(clause, *location), failed_rows


def _expand_reference(
    evaluator: MatchEvaluator, clause: str, location: ExpressionLocation, rows: IntArray
) -> ClauseFailures:
    reference = parse_sole_reference(clause)
    assert reference
    # A bare reference is true iff all its clauses are; a comparison with true can fail even then.
    if is_compared := " " in clause:
        rows = concatenate_rows(
            failed_rows for _, failed_rows in _evaluate_clause(evaluator, clause, location, rows)
        )
    formulas: dict[bool, dict[str, IntArray]] = {True: {}, False: {}}
    if len(rows) and reference.name not in location.path and len(location.path) < MAX_DEPTH:
        for (in_job, text), group_rows in evaluator.group_by_definition(
            reference, location.is_in_job, rows
        ).items():
            if text and not is_literal(text):
                formulas[in_job][text] = group_rows
    explained_rows: list[IntArray] = []
    for in_job, conditions in formulas.items():
        failures = list(
            find_failing_clauses(
                evaluator, conditions, ExpressionLocation((*location.path, reference.name), in_job)
            )
        )
        explained_rows += [failed_rows for _, failed_rows in failures] if is_compared else conditions.values()
        yield from failures
    yield from _evaluate_clause(
        evaluator, clause, location, rows[~evaluator.build_mask(explained_rows)[rows]]
    )


def _expand_conditional(
    evaluator: MatchEvaluator, clause: str, location: ExpressionLocation, rows: IntArray
) -> ClauseFailures:
    condition, if_true, if_false = split_conditional(clause)
    rows_by_result = evaluator.partition_by_condition(condition, location.is_in_job, rows)
    for branch, branch_rows in (
        (if_true, rows_by_result[True]),
        (if_false, rows_by_result[False]),
        ("undefined", rows_by_result[None]),
    ):
        # A literal branch is uninformative, so report the whole conditional.
        if is_literal(branch):
            yield from _evaluate_clause(evaluator, clause, location, branch_rows)
        else:
            yield from find_failing_clauses(evaluator, {branch: branch_rows}, location)
