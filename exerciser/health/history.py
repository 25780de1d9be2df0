"""Describe an interval of a site's state history with a reason that is true of the whole interval."""

import re

from exerciser.health.states import DiagnosisCause

# An interval ends when its cause changes, but stores only the evidence of its first assessment.
_REASONS = {
    DiagnosisCause.NONE: "enough of its recent test jobs succeeded",
    DiagnosisCause.NOT_TESTED: "it was sent no test jobs",
    DiagnosisCause.NO_RESULTS: "no recent test job had a result",
    DiagnosisCause.SYSTEM_ERROR: "gridex could not assess it",
    DiagnosisCause.UNREACHABLE: "it could not be contacted, during or shortly before this time",
    DiagnosisCause.AUTHENTICATION: "recent test jobs could not authenticate",
    DiagnosisCause.CERTIFICATE: "its host certificate failed verification",
    DiagnosisCause.HELD: "holds were the main problem of its recent test jobs",
    DiagnosisCause.JOBS_FAIL: "too many of its recent test jobs failed",
    DiagnosisCause.QUEUED: "its test jobs were waiting to start",
    DiagnosisCause.NO_EPS: "its test jobs were waiting, and the collector listed no slot of this site",
    DiagnosisCause.NO_MATCH: "no slot could run its test jobs",
}
# The evidence of these causes contains no running count or duration.
_CAUSES_WITH_DETAIL = (
    DiagnosisCause.NOT_TESTED,
    DiagnosisCause.SYSTEM_ERROR,
    DiagnosisCause.NO_MATCH,
)


def describe_state_interval(cause: DiagnosisCause, initial_evidence: str) -> str:
    if cause == DiagnosisCause.DOWNTIME:
        # Its evidence comes from the downtime itself, and holds for the whole interval.
        return initial_evidence
    if cause not in _REASONS:
        return f"at the start, {initial_evidence}"
    quotation = re.search("(?s)“.*”", initial_evidence)
    detail = initial_evidence if cause in _CAUSES_WITH_DETAIL else quotation and quotation[0]
    return f"{_REASONS[cause]} (at the start: {detail})" if detail else _REASONS[cause]
