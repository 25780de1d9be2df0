"""Describe stored connection checks and failed test jobs by stage, for diagnoses, alerts and commands."""

from collections.abc import Iterable

from exerciser.core import periods
from exerciser.formats.endpoints import Stage, get_endpoint
from exerciser.health.remedies import find_known_error, find_remedy
from exerciser.health.states import Diagnosis, DiagnosisCause
from exerciser.jobs.accounting import FailureKind
from exerciser.models.connections import ConnectionCheck
from exerciser.models.jobs import Job
from exerciser.models.sites import Site

CERTIFICATE_WARNING_SECONDS = 14 * periods.DAY
CERTIFICATE_REMEDY = "ask the site to renew it"


def load_connection_checks(sites: Iterable[Site]) -> dict[int, ConnectionCheck]:
    """Return checks by site id, without those of a resource that the site no longer has."""
    resources = {site.pk: site.resource for site in sites}
    checks = ConnectionCheck.objects.filter(site__in=resources)
    return {check.pk: check for check in checks if check.resource == resources[check.pk]}


def describe_failed_stage(stage: str, is_local: bool = False) -> str:
    return f"the {stage} stage fails on the {'access point' if is_local else 'site'}'s side"


def diagnose_connection(check: ConnectionCheck) -> Diagnosis:
    evidence = f"{describe_failed_stage(check.failed_stage, check.is_local)}, as {check.evidence}"
    return Diagnosis(DiagnosisCause(check.cause), evidence, check.remedy)


def find_failed_job_stage(kind: str, message: str) -> Stage | None:
    """Return the stage of a test job's failure, or None for a connection error or an unknown hold."""
    known_error = find_known_error(message)
    if known_error and known_error.stage:
        return Stage(known_error.stage)
    if known_error.cause if known_error else kind == FailureKind.HOLD:
        return None
    return Stage.OUTPUT if kind == FailureKind.PROBE else Stage.RUN


def format_job_failure(job: Job) -> list[str]:
    """Return the stage at which a CE's test job last failed, and the remedy."""
    failure = job.failures.order_by("time").last()
    if failure is None or get_endpoint(job.site.parsed_resource) is None:
        return []
    if (stage := find_failed_job_stage(failure.kind, failure.message)) is None:
        return []
    remedy = find_remedy(failure.message, failure.hold_code)
    return [f"Diagnosis: {describe_failed_stage(stage)}{f'; {remedy}' if remedy else ''}."]


def describe_certificate_expiry(check: ConnectionCheck | None, now: int) -> str:
    """Return a warning if the host certificate expires within CERTIFICATE_WARNING_SECONDS, else ""."""
    expiry = check.certificate_expires_at if check else None
    if expiry is None or expiry > now + CERTIFICATE_WARNING_SECONDS:
        return ""
    verb = "expires" if expiry > now else "expired"
    return f"its host certificate {verb} at {periods.format_iso_timestamp(max(expiry, 0))}"


def format_connection_check(check: ConnectionCheck) -> list[str]:
    """Return lines for the command line, which may show the token's claims."""
    lines = [f"Connection check at {periods.format_iso_timestamp(check.checked_at)}:"]
    lines += [f"  {stage}: ok" for stage in check.passed_stages]
    if check.failed_stage:
        lines += [f"  {check.failed_stage}: failed", f"  {diagnose_connection(check).summary}"]
        lines += [f"  Detail: {check.private_detail}"] if check.private_detail else []
    elif warning := describe_certificate_expiry(check, periods.get_current_timestamp()):
        lines.append(f"  Warning: {warning}; {CERTIFICATE_REMEDY}.")
    return lines
