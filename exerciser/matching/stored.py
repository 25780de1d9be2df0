"""Read stored match results, without querying HTCondor."""

from django.db.models import QuerySet

from exerciser.core import periods
from exerciser.matching.presentation import MatchOutline, format_outline_lines, format_slot_count
from exerciser.models.matching import MatchResult

MATCH_RESULT_TTL = 5 * periods.MINUTE


def load_current_match_results(now: int) -> dict[int, MatchResult]:
    return {result.site_id: result for result in _filter_unexpired_results(now).defer("analysis")}


def load_current_match_result(site_id: int) -> MatchResult | None:
    return _filter_unexpired_results(periods.get_current_timestamp()).filter(site_id=site_id).first()


def get_match_outline(result: MatchResult, *, private: bool) -> MatchOutline:
    outline: MatchOutline = result.analysis["private" if private else "public"]
    return outline


def format_stored_analysis(site_id: int) -> list[str]:
    result = load_current_match_result(site_id)
    if result is None or not (outline := get_match_outline(result, private=True))["slots"]:
        return []
    heading = (
        f"At {periods.format_iso_timestamp(result.time)} "
        f"its oldest idle test job met {format_slot_count(outline['slots'])}:"
    )
    return [heading, *format_outline_lines(outline)]


def _filter_unexpired_results(now: int) -> QuerySet[MatchResult]:
    return MatchResult.objects.filter(time__gte=now - MATCH_RESULT_TTL)
