"""Convert a MatchAnalysis to a text outline for the terminal and the site page."""

from typing import TypedDict

from exerciser.core.text import format_count, strip_control_characters
from exerciser.formats.classad.expressions import (
    find_references,
    parse_numeric_literal,
    prettify_expression,
    redact_string_literals,
)
from exerciser.jobs.error_messages import normalize_error_message
from exerciser.jobs.redaction import redact_unknown_text
from exerciser.matching.results import (
    MAX_GROUPS,
    AttributeValues,
    MatchAnalysis,
    MatchSuggestion,
    RequestReduction,
    RequirementClause,
    SlotClass,
    SlotGroup,
)

SLOT_CLASS_TITLES = {
    SlotClass.INSUFFICIENT_RESOURCES: "partitionable, and would match if empty",
    SlotClass.REJECTED_BY_JOB: "refused by the job's Requirements",
    SlotClass.REJECTING_JOB: "refusing the job",
    SlotClass.UNAVAILABLE: "draining, retiring or in Owner state",
    SlotClass.BUSY: "serving other work",
    SlotClass.FREE: "free to run it",
}
# String values of other attributes may contain user names or paths.
PUBLIC_ATTRIBUTES = {
    *("arch", "opsys", "opsysandver", "opsysname", "microarch", "state", "activity", "slottype"),
    *("glidein_resourcename", "glidein_site", "projectname"),
}
MAX_VALUES = 4
MAX_CHARACTERS = 600


class OutlineReason(TypedDict):
    slots: int
    text: str
    where: str
    seen: list[str]


class OutlineSection(TypedDict):
    slots: int
    title: str
    reasons: list[OutlineReason]
    more: str


class MatchOutline(TypedDict):
    slots: int
    sections: list[OutlineSection]
    remarks: list[str]


def format_slot_count(count: int) -> str:
    return format_count(count, "slots")


class AnalysisFormatter:
    def __init__(self, analysis: MatchAnalysis, *, is_private: bool) -> None:
        self.analysis = analysis
        self.is_private = is_private

    def build_outline(self) -> MatchOutline:
        return {
            "slots": self.analysis.slot_count,
            "sections": [self._build_section(slot_class) for slot_class in SlotClass],
            "remarks": self._build_remarks(),
        }

    def format_reason(self, group: SlotGroup) -> OutlineReason:
        value_lines = [self._format_attribute_values(entry) for entry in group.attribute_values]
        if isinstance(group.reason, str):
            return {
                "slots": group.slot_count,
                "text": strip_control_characters(group.reason),
                "where": "",
                "seen": value_lines,
            }
        text, location = self._format_expression(group.reason.text), _format_clause_location(group.reason)
        return {"slots": group.slot_count, "text": text, "where": location, "seen": value_lines}

    def format_suggestion(self, suggestion: MatchSuggestion) -> str:
        if isinstance(suggestion.target, RequestReduction):
            action = f"lower the job's Request{suggestion.target.resource} to {suggestion.target.amount}"
        else:
            action = (
                f"change {self._format_expression(suggestion.target.text)} "
                f"in {_format_clause_location(suggestion.target)}"
            )
        if not suggestion.freed_count:
            return (
                f"{action}, after which {format_slot_count(suggestion.match_count)} would match, "
                "though none is free now"
            )
        blocked_count = suggestion.match_count - suggestion.freed_count
        blocked_suffix = (
            f", and match {blocked_count:,} more that cannot take it now" if blocked_count else ""
        )
        return f"{action}, which would free {format_slot_count(suggestion.freed_count)}{blocked_suffix}"

    def format_rejection(self) -> str:
        if not (reason := self.analysis.last_rejection_reason):
            return "the schedd has noted no rejection, so the negotiator may not have come to it yet"
        reason_text = (
            strip_control_characters(reason)
            if self.is_private
            else redact_unknown_text(normalize_error_message(reason))
        )
        return f"the schedd's last rejection reason is: {reason_text}"

    def _build_section(self, slot_class: SlotClass) -> OutlineSection:
        groups = self.analysis.groups[slot_class]
        hidden_count = len(groups) - MAX_GROUPS
        return {
            "slots": self.analysis.counts[slot_class],
            "title": SLOT_CLASS_TITLES[slot_class],
            "reasons": [self.format_reason(group) for group in groups[:MAX_GROUPS]],
            "more": f"and {hidden_count:,} more, "
            f"none with over {format_slot_count(groups[MAX_GROUPS].slot_count)}"
            if hidden_count > 0
            else "",
        }

    def _build_remarks(self) -> list[str]:
        analysis = self.analysis
        remarks = []
        if analysis.suggestion:
            remarks.append(
                f"The one change that would help most: {self.format_suggestion(analysis.suggestion)}."
            )
        elif analysis.counts[SlotClass.REJECTED_BY_JOB] or analysis.counts[SlotClass.REJECTING_JOB]:
            remarks.append("No one change would make another slot match.")
        if analysis.unavailable_rejecting_count:
            remarks.append(
                "Refusing, but perhaps only while draining, retiring or in Owner state: "
                f"{format_slot_count(analysis.unavailable_rejecting_count)}."
            )
        if analysis.counts[SlotClass.FREE]:
            remarks.append(f"As for the free slots, {self.format_rejection()}.")
        if any(
            sum(group.slot_count for group in analysis.groups[key]) > count
            for key, count in analysis.counts.items()
        ):
            remarks.append("A slot with several reasons is listed under each.")
        if analysis.no_policy_count:
            remarks.append(
                f"Slots with no Requirements or START are taken as willing: "
                f"{analysis.no_policy_count:,} here."
            )
        return remarks

    def _format_expression(self, text: str) -> str:
        return self._sanitize_text(text, [reference.name for reference in find_references(text)])

    def _sanitize_text(self, text: str, names: list[str]) -> str:
        if not self.is_private and not (names and all(name.lower() in PUBLIC_ATTRIBUTES for name in names)):
            text = redact_string_literals(text)
        text = strip_control_characters(prettify_expression(text))
        return text if len(text) <= MAX_CHARACTERS else f"{text[:MAX_CHARACTERS]}…"

    def _format_attribute_values(self, attribute: AttributeValues) -> str:
        # A formula can return the value of any attribute that it references.
        source_attributes = [
            attribute.name,
            *(name for formula in attribute.formulas for name, _ in find_references(formula)),
        ]
        values = _format_numeric_values(attribute.values)
        texts = sorted(
            (text for text in attribute.values if parse_numeric_literal(text) is None),
            key=lambda text: (text != "undefined", text),
        )
        values += dict.fromkeys(self._sanitize_text(text, source_attributes) for text in texts[:MAX_VALUES])
        if len(texts) > MAX_VALUES:
            values.append(f"{len(texts) - MAX_VALUES:,} more")
        line = (
            f"the {'job' if attribute.is_job_attribute else 'slot'}'s "
            f"{strip_control_characters(attribute.name)} is {' or '.join(values)}"
        )
        if len(attribute.formulas) == 1 and attribute.formulas != attribute.values:
            line += f", from {self._sanitize_text(min(attribute.formulas), source_attributes)}"
        return line


def _format_numeric_values(values: set[str]) -> list[str]:
    """Format the numeric literals in `values`, as a range if there are more than MAX_VALUES."""
    numbers = sorted((number, text) for text in values if (number := parse_numeric_literal(text)) is not None)
    if len(numbers) > MAX_VALUES:
        return [prettify_expression(f"{numbers[0][1]} to {numbers[-1][1]}")]
    return [prettify_expression(text) for _, text in numbers]


def _format_clause_location(clause: RequirementClause) -> str:
    owner = "the job's" if clause.is_in_job else "the slot's"
    # Omit a slot's Requirements from the path when it only wraps START or WithinResourceLimits.
    is_wrapper = clause.path[1:2] in (("START",), ("WithinResourceLimits",))
    return f"{owner} {strip_control_characters(' > '.join(clause.path[is_wrapper:])) or 'ad'}"


def format_outline_lines(outline: MatchOutline) -> list[str]:
    width = len(f"{outline['slots']:,}")
    indent = " " * (width + 2)
    lines = []
    for section in outline["sections"]:
        lines.append(f"{section['slots']:>{width},}  {section['title']}")
        for reason in section["reasons"]:
            location = f"  (in {reason['where']})" if reason["where"] else ""
            lines.append(f"{indent}{reason['slots']:>{width},}  {reason['text']}{location}")
            lines += [f"{indent * 2}  {line}" for line in reason["seen"]]
        if section["more"]:
            lines.append(indent * 2 + section["more"])
    return [*lines, "", *outline["remarks"]] if outline["remarks"] else lines
