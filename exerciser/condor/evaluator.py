"""Evaluate ClassAd expressions for one job against many slots."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np

# If only classad2 is imported, unscoped names are never resolved in the target ad.
from htcondor2 import classad
from numpy.typing import NDArray

from exerciser.condor.match_ads import SlotText, parse_ad
from exerciser.condor.slot_columns import SlotColumns, concatenate_rows, group_rows_by_keys
from exerciser.core.arrays import IntArray
from exerciser.formats.classad.expressions import (
    AttributeReference,
    find_references,
    has_dynamic_references,
    is_literal,
    parse_comparison_operands,
    parse_numeric_literal,
    parse_sole_reference,
    split_logical_terms,
)

# Added to an expression's referenced attributes when they cannot be determined statically.
WILDCARD_ATTRIBUTE = "*"
# Above this number of referenced attributes, grouping slots is slower than evaluating each one.
MAX_COLUMNS = 100


def get_attribute_text(ad: Any, name: str) -> str | None:
    """Return the unevaluated expression of attribute `name`, or None if `ad` lacks it."""
    try:
        value = ad[name]
    except KeyError:
        return None
    except UnicodeDecodeError:
        value = None
    # Formatting a literal in Python is ten times faster than in the ClassAd library.
    if type(value) is int:
        return str(value)
    if type(value) is str:
        return json.dumps(value, ensure_ascii=False)
    return repr(value if type(value) is classad.ExprTree else ad.lookup(name))


def find_referenced_slot_attributes(job: Any) -> set[str] | None:
    """Return the slot attributes that `job` references, or None if it has dynamic references."""
    texts = [get_attribute_text(job, name) or "" for name in job]
    if "RequireGPUs" in job or any(map(has_dynamic_references, texts)):
        return None
    return {
        name
        for text in texts
        for name, is_my_scope in find_references(text)
        if is_my_scope is False or (is_my_scope is None and name not in job)
    }


class MatchEvaluator(SlotColumns):
    """Evaluates an expression once per distinct combination of the attribute values that it references."""

    def __init__(self, job: Any, slots: Sequence[SlotText]) -> None:
        super().__init__(slots)
        self.job = job
        self._slot_ad_cache: dict[int, Any] = {}
        self._attribute_name_cache: dict[tuple[str, bool], set[str]] = {}
        self._reference_cache: dict[tuple[str, bool], set[AttributeReference]] = {}

    def copy_with_slot_attributes(self, overrides: Mapping[int, Mapping[str, str]]) -> MatchEvaluator:
        """Return an evaluator for the rows in `overrides`, each with the given attribute expressions."""
        copies = [(*self.slots[row], *map(" = ".join, texts.items())) for row, texts in overrides.items()]
        return MatchEvaluator(self.job, copies)

    def copy_with_job_attribute(self, name: str, text: str) -> MatchEvaluator:
        """Return an evaluator for the same slots, with the job's attribute `name` set to `text`."""
        evaluator = copy(self)
        evaluator.job = parse_ad(f"{repr(self.job)[:-1]}; {name} = {text}]")
        evaluator._attribute_name_cache = {}
        evaluator._reference_cache = {
            key: references for key, references in self._reference_cache.items() if not key[1]
        }
        return evaluator

    def group_by_definition(
        self, reference: AttributeReference, in_job: bool, rows: IntArray
    ) -> dict[tuple[bool, str | None], IntArray]:
        """Group `rows` by how `reference` resolves: (is a job attribute, expression or None)."""
        name, is_my_scope = reference
        job_text = get_attribute_text(self.job, name.strip("'"))
        if self._resolves_to_job(reference, in_job):
            return {(True, job_text): rows}
        # An unscoped name that neither ad defines is attributed to the target ad.
        undefined_key = (True, job_text) if is_my_scope is None and not in_job else (False, None)
        groups: dict[tuple[bool, str | None], IntArray] = {}
        for group in self.group_by_attributes([name], rows):
            key = (False, text) if (text := self.get_text(name, group[0])) else undefined_key
            groups[key] = concatenate_rows([groups[key], group]) if key in groups else group
        return groups

    def find_referenced_attributes(self, text: str, in_job: bool) -> set[str]:
        """Return the lower-case job and slot attribute names that `text` references, transitively."""
        if (text, in_job) not in self._attribute_name_cache:
            pending = [(reference, in_job) for reference in _collect_references([text])]
            visited = set(pending)
            for (name, is_my_scope), referenced_from_job in pending:
                for is_job_attribute in (
                    (True, False) if is_my_scope is None else (is_my_scope == referenced_from_job,)
                ):
                    unvisited = {
                        (reference, is_job_attribute)
                        for reference in self._get_direct_references(name, is_job_attribute)
                    } - visited
                    visited |= unvisited
                    pending += unvisited
            self._attribute_name_cache[text, in_job] = {reference.name.lower() for reference, _ in visited}
        return self._attribute_name_cache[text, in_job]

    def partition_by_condition(self, text: str, in_job: bool, rows: IntArray) -> dict[bool | None, IntArray]:
        """Partition `rows` by the result of `text`: True, False, or None for undefined and error."""
        groups_by_result: dict[bool | None, list[IntArray]] = {True: [], False: [], None: []}
        expression = classad.ExprTree(f"ifThenElse({text}, 1, 0)")
        for group in self._group_equivalent_rows(text, in_job, rows):
            value = expression.eval(*self._get_evaluation_scopes(in_job, group[0]))
            groups_by_result[bool(value) if type(value) is int else None].append(group)
        return {result: concatenate_rows(groups) for result, groups in groups_by_result.items()}

    def group_by_value(self, text: str, in_job: bool, rows: IntArray) -> dict[str, IntArray]:
        """Group `rows` by the value of `text`, formatted as a ClassAd literal."""
        if is_literal(text):
            return {text: rows}
        expression = classad.ExprTree(text)
        values = defaultdict(list)
        for group in self._group_equivalent_rows(text, in_job, rows):
            values[repr(expression.simplify(*self._get_evaluation_scopes(in_job, group[0])))].append(group)
        return {value: concatenate_rows(groups) for value, groups in values.items()}

    def _evaluate_numeric_operand(self, operand: str, in_job: bool, rows: IntArray) -> NDArray[np.float64]:
        reference = parse_sole_reference(operand)
        is_slot_attribute = reference and not self._resolves_to_job(reference, in_job)
        numbers = np.empty(len(self.rows))
        numbers[rows] = self.get_numbers(reference.name, rows) if reference and is_slot_attribute else np.nan
        for value, value_rows in self.group_by_value(operand, in_job, rows[np.isnan(numbers[rows])]).items():
            numbers[value_rows] = parse_numeric_literal(value)
        return numbers[rows]

    def _resolves_to_job(self, reference: AttributeReference, in_job: bool) -> bool:
        name, is_my_scope = reference
        return in_job == is_my_scope if is_my_scope is not None else in_job and name.strip("'") in self.job

    def _get_evaluation_scopes(self, in_job: bool, row: int) -> tuple[Any, Any]:
        if row not in self._slot_ad_cache:
            self._slot_ad_cache[row] = parse_ad(f"[{';'.join(self.slots[row])}]")
        return (self.job, self._slot_ad_cache[row]) if in_job else (self._slot_ad_cache[row], self.job)

    def _get_direct_references(self, name: str, is_job_attribute: bool) -> set[AttributeReference]:
        key = (name.lower(), is_job_attribute)
        if key not in self._reference_cache:
            texts = (
                [get_attribute_text(self.job, name.strip("'")) or ""]
                if is_job_attribute
                else self.get_distinct_expressions(name)
            )
            self._reference_cache[key] = _collect_references([text for text in texts if not text.isdigit()])
        return self._reference_cache[key]

    def _group_equivalent_rows(self, text: str, in_job: bool, rows: IntArray) -> Sequence[IntArray]:
        names = self.find_referenced_attributes(text, in_job)
        if WILDCARD_ATTRIBUTE in names or len(self.filter_present_attributes(names)) > MAX_COLUMNS:
            return list(rows.reshape(-1, 1))
        keys, exact_attributes = [], set()
        for term in split_logical_terms(text):
            term_attributes = self.filter_present_attributes(self.find_referenced_attributes(term, in_job))
            if operands := parse_comparison_operands(term):
                # Values such as free disk are unique per slot, so group by the sign of the difference.
                left, right = (self._evaluate_numeric_operand(operand, in_job, rows) for operand in operands)
                signs = np.sign(left - right)
                keys.append(np.nan_to_num(signs, nan=2).astype(np.int32))
                keys += [self.get_codes(name)[rows] * np.isnan(signs) for name in term_attributes]
            else:
                exact_attributes.update(term_attributes)
        return group_rows_by_keys(rows, keys + [self.get_codes(name)[rows] for name in exact_attributes])


def _collect_references(texts: Sequence[str]) -> set[AttributeReference]:
    references = {reference for text in texts for reference in find_references(text)}
    return (
        references | {AttributeReference(WILDCARD_ATTRIBUTE, True)}
        if any(map(has_dynamic_references, texts))
        else references
    )
