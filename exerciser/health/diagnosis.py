"""Build the diagnosis of a site's state: cause, evidence and remedy."""

from dataclasses import replace

from exerciser import heartbeats
from exerciser.core.periods import HOUR, format_duration
from exerciser.core.text import format_count
from exerciser.formats.endpoints import get_endpoint
from exerciser.formats.resources import ResourceKind
from exerciser.health.connection.reporting import (
    CERTIFICATE_REMEDY,
    describe_certificate_expiry,
    describe_failed_stage,
    diagnose_connection,
    find_failed_job_stage,
)
from exerciser.health.current import diagnose_untested_site
from exerciser.health.evidence import ErrorSummary, SiteEvidence
from exerciser.health.remedies import find_known_error, find_remedy
from exerciser.health.state_machine import SUCCESSES_TO_RECOVER, HealthEvaluation, WindowResults
from exerciser.health.states import Diagnosis, DiagnosisCause, HealthState, describe_downtime
from exerciser.jobs.accounting import FailureKind
from exerciser.models.matching import MatchStatus

_CAUSE_BY_FAILURE_KIND = {
    FailureKind.HOLD.value: DiagnosisCause.HELD,
    FailureKind.OUTAGE.value: DiagnosisCause.UNREACHABLE,
}
MAX_QUOTE_LENGTH = 400
NORMAL_WAIT_SECONDS = HOUR


def diagnose_site(evidence: SiteEvidence, evaluation: HealthEvaluation, now: int) -> Diagnosis | None:
    """Return the diagnosis, or None if there is no new evidence and the previous one still applies."""
    inputs = evidence.health_inputs
    if evidence.downtime:
        return describe_downtime(evidence.downtime)
    if not inputs.is_tested:
        return diagnose_untested_site(evidence.site)
    if evidence.connection and _is_explained_by_connection_check(evidence, evaluation):
        return diagnose_connection(evidence.connection)
    if evidence.system_error:
        return evidence.system_error.diagnosis
    if since := evidence.queue.down_since:
        description = f"HTCondor has been unable to contact it for {format_duration(max(now - since, 1))}"
        return Diagnosis(DiagnosisCause.UNREACHABLE, description, find_remedy("Grid resource is down"))
    if evidence.match and inputs.is_unmatchable:
        return Diagnosis(DiagnosisCause.NO_MATCH, evidence.match.evidence, evidence.match.remedy)
    if evaluation.results.total_count:
        if evidence.top_error and evaluation.state != HealthState.GOOD:
            return _add_failed_stage(_diagnose_failures(evidence.top_error, evaluation), evidence)
        problem_text = _format_quantity(evaluation.results.problem_count, "problem")
        description = f"{_describe_successes(evaluation.results)}, with {problem_text}"
        if warning := describe_certificate_expiry(evidence.connection, now):
            return Diagnosis(DiagnosisCause.NONE, f"{description}, but {warning}", CERTIFICATE_REMEDY)
        return Diagnosis(DiagnosisCause.NONE, description)
    return _diagnose_queue_wait(evidence, evaluation, now) if inputs.has_queued_jobs else None


def _is_explained_by_connection_check(evidence: SiteEvidence, evaluation: HealthEvaluation) -> bool:
    if not (evidence.connection and evidence.connection.has_confirmed_failure):
        return False
    if evidence.system_error:
        return evidence.system_error.component == heartbeats.CONNECTION
    return evaluation.state != HealthState.GOOD


def _add_failed_stage(diagnosis: Diagnosis, evidence: SiteEvidence) -> Diagnosis:
    error = evidence.top_error
    stage = error and find_failed_job_stage(error.kind, error.message)
    if stage and get_endpoint(evidence.site.parsed_resource):
        return replace(diagnosis, evidence=f"{describe_failed_stage(stage)}, as {diagnosis.evidence}")
    return diagnosis


def _format_quantity(count: int, noun: str) -> str:
    return format_count(count, f"{noun}s") if count else f"no {noun}"


def _describe_successes(results: WindowResults) -> str:
    return f"{_format_quantity(results.success_count, 'recent test job')} succeeded"


def _diagnose_failures(error: ErrorSummary, evaluation: HealthEvaluation) -> Diagnosis:
    results = evaluation.results
    if error.kind == FailureKind.OUTAGE:
        cause, description = DiagnosisCause.UNREACHABLE, "it was down, though it answers again"
        remedy = "ask the site about it if that happens again"
    else:
        known_error = find_known_error(error.message, error.hold_code)
        cause = (
            DiagnosisCause(known_error.cause)
            if known_error and known_error.cause
            else _CAUSE_BY_FAILURE_KIND.get(error.kind, DiagnosisCause.JOBS_FAIL)
        )
        description, remedy = _describe_error(error, results), known_error.remedy if known_error else ""
    if evaluation.state == HealthState.FAILING and (
        results.success_streak or error.kind == FailureKind.OUTAGE
    ):
        remedy = (
            f"{SUCCESSES_TO_RECOVER} successes in a row will clear it, "
            f"and it has {results.success_streak} so far"
        )
    return Diagnosis(cause, f"{description}, and {_describe_successes(results)}", remedy)


def _describe_error(error: ErrorSummary, results: WindowResults) -> str:
    text = (
        error.message
        if len(error.message) <= MAX_QUOTE_LENGTH
        else f"{error.message[:MAX_QUOTE_LENGTH].rsplit(' ', 1)[0]}…"
    )
    if error.occurrence_count < results.problem_count:
        return f"“{text}” was {error.occurrence_count:,} of its {results.problem_count:,} problems"
    return (
        f"“{text}” came up {'once' if error.occurrence_count == 1 else f'{error.occurrence_count:,} times'}"
    )


def _diagnose_queue_wait(evidence: SiteEvidence, evaluation: HealthEvaluation, now: int) -> Diagnosis:
    queue, match = evidence.queue, evidence.match
    if queue.running_count:
        running_text = (
            f"it is running {_format_quantity(queue.running_count, 'test job')}, and none has ended yet"
        )
        return Diagnosis(DiagnosisCause.NO_RESULTS, running_text, "look again once one has")
    max_wait_seconds = max(now - (queue.oldest_idle_at or now), evaluation.wait_seconds, 1)
    verb, pronoun = ("has", "it") if queue.idle_count == 1 else ("have", "them")
    wait_text = (
        f"{_format_quantity(queue.idle_count, 'test job')} {verb} waited {format_duration(max_wait_seconds)}"
    )
    if match:
        cause = DiagnosisCause.NO_EPS if match.status == MatchStatus.NO_EPS else DiagnosisCause.QUEUED
        return Diagnosis(cause, f"{wait_text}, and {match.evidence}", match.remedy)
    resource = evidence.site.parsed_resource
    if resource and resource.kind == ResourceKind.POOL:
        remedy = "look again in a minute, when its slots have been analysed"
        return Diagnosis(DiagnosisCause.NO_RESULTS, f"{wait_text} for a slot", remedy)
    if not evidence.has_accepted_job:
        remedy = "if that lasts, read the GridmanagerLog on the access point"
        return Diagnosis(DiagnosisCause.NO_RESULTS, f"{wait_text} for the site to accept {pronoun}", remedy)
    if evidence.saturation_message:
        saturation_text = f"{wait_text} behind other work, as {evidence.saturation_message}"
        return Diagnosis(
            DiagnosisCause.QUEUED, saturation_text, "wait, or ask the site for a higher priority"
        )
    if max_wait_seconds < NORMAL_WAIT_SECONDS:
        return Diagnosis(
            DiagnosisCause.QUEUED, f"{wait_text} in its queue", "that is usual so far, so look again later"
        )
    remedy = "ask the site whether it is, and whether its queue and account for test jobs are open"
    return Diagnosis(
        DiagnosisCause.QUEUED, f"{wait_text} in its queue, and nothing shows it to be full", remedy
    )
