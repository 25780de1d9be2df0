"""Derive a site's MatchStatus from the analysis of its slots."""

from exerciser.matching.presentation import AnalysisFormatter, format_slot_count
from exerciser.matching.results import MatchAnalysis, RequirementClause, SlotClass
from exerciser.models.matching import MatchStatus

MAX_EVIDENCE_VALUES = 2


def classify_site_match(analysis: MatchAnalysis) -> tuple[MatchStatus, str, str]:
    """Return (status, evidence, remedy), redacted for anonymous users."""
    counts, formatter = analysis.counts, AnalysisFormatter(analysis, is_private=False)
    if not analysis.slot_count:
        remedy = "check that its glideins start, reach the collector and carry this site's name"
        return MatchStatus.NO_EPS, "the collector lists no slot of this site", remedy
    if free_count := counts[SlotClass.FREE]:
        evidence = (
            f"{_format_slot_fraction(free_count, analysis)} could run one now "
            f"({formatter.format_rejection()})"
        )
        return (
            MatchStatus.FREE,
            evidence,
            "if this lasts, check the negotiator and the test account's priority",
        )
    if full_count := counts[SlotClass.BUSY] + counts[SlotClass.INSUFFICIENT_RESOURCES]:
        evidence = f"{_format_slot_fraction(full_count, analysis)} would match but for other work"
        return MatchStatus.FULL, evidence, "nothing is broken, so wait for that work to end"
    if unavailable_count := counts[SlotClass.UNAVAILABLE] or analysis.unavailable_candidate_count:
        evidence = (
            f"{_format_slot_fraction(unavailable_count, analysis)} "
            f"{'is' if unavailable_count == 1 else 'are'} draining, retiring or in Owner state"
        )
        return MatchStatus.DRAINING, evidence, "wait for new EPs, or for these to come back"
    return MatchStatus.NO_MATCH, *_describe_largest_rejection(analysis, formatter)


def _format_slot_fraction(count: int, analysis: MatchAnalysis) -> str:
    if analysis.slot_count == 1:
        return "its only slot"
    return (
        f"{'all' if count == analysis.slot_count else f'{count:,}'} "
        f"of its {format_slot_count(analysis.slot_count)}"
    )


def _describe_largest_rejection(analysis: MatchAnalysis, formatter: AnalysisFormatter) -> tuple[str, str]:
    groups = analysis.groups[SlotClass.REJECTED_BY_JOB] + analysis.groups[SlotClass.REJECTING_JOB]
    largest_group = max(groups, key=lambda group: group.slot_count)
    reason, suggestion = formatter.format_reason(largest_group), analysis.suggestion
    evidence = (
        f"{reason['text']} in {reason['where']} "
        f"rules out {_format_slot_fraction(largest_group.slot_count, analysis)}"
    )
    # Omit redacted values, which are uninformative.
    values = [line for line in reason["seen"] if "…" not in line]
    if 0 < len(values) <= MAX_EVIDENCE_VALUES:
        evidence += f", as {' and '.join(values)}"
    if suggestion is None:
        return evidence, "no one change is enough, so see the match analysis"
    if isinstance(suggestion.target, RequirementClause) and suggestion.target == largest_group.reason:
        return (
            evidence,
            "change that clause" if suggestion.target.is_in_job else "ask the site to admit test jobs there",
        )
    return evidence, formatter.format_suggestion(suggestion)
