"""The addresses and raw messages that a diagnosis's advice refers to. Only for staff and site editors."""

from exerciser.core.periods import format_iso_timestamp
from exerciser.core.text import strip_control_characters
from exerciser.health.connection.reporting import load_connection_checks
from exerciser.health.states import DiagnosisCause
from exerciser.models.jobs import LIVE_SOURCE, FailureRecord
from exerciser.models.sites import Site

CAUSES_WITH_DETAILS = (
    DiagnosisCause.UNREACHABLE,
    DiagnosisCause.AUTHENTICATION,
    DiagnosisCause.CERTIFICATE,
    DiagnosisCause.HELD,
    DiagnosisCause.JOBS_FAIL,
)


def load_diagnosis_details(site: Site, cause: DiagnosisCause, evidence: str) -> list[tuple[str, str]]:
    """Return `(label, text)` pairs. `evidence` must be unfiltered."""
    if cause not in CAUSES_WITH_DETAILS or (resource := site.parsed_resource) is None:
        return []
    details = [("Test jobs are sent to", resource.target)]
    if (check := load_connection_checks([site]).get(site.pk)) and check.private_detail:
        details.append(("Connection check", check.private_detail))
    if quotation := evidence.partition("“")[2].rpartition("”")[0].removesuffix("…"):
        failures = FailureRecord.objects.filter(site=site, source=LIVE_SOURCE, message__startswith=quotation)
        if failure := failures.order_by("-time").first():
            label = f"Latest full message, at {format_iso_timestamp(failure.time)}"
            details.append((label, strip_control_characters(failure.raw_message)))
    return details
