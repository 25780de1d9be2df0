"""Interpret an endpoint inspection: the stage that failed, whose side the fault is on, and the remedy."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from exerciser.condor.endpoint_inspection import ConnectionFailure, Observation
from exerciser.core.errors import GridexError
from exerciser.core.periods import format_iso_timestamp
from exerciser.core.text import strip_control_characters
from exerciser.formats.endpoints import Endpoint, Stage
from exerciser.formats.resources import parse_resource
from exerciser.health.states import DiagnosisCause
from exerciser.submission.credentials import Credential
from exerciser.submission.token_requirements import compare_token_claims

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

_UNKNOWN_ISSUER_CODES = (2, 19, 20, 21)
_HOST_MISMATCH_CODES = (62, 64)
_MAX_NAME_LENGTH = 200
_FIREWALL_REMEDY = (
    "check the host name and port, that the site's service is running, and that no firewall lies between it "
    "and the access point"
)


@dataclass(frozen=True)
class Finding:
    """`evidence` and `remedy` are shown publicly, so they quote nothing from the credential."""

    cause: DiagnosisCause
    evidence: str
    remedy: str
    is_local: bool = False


def parse_host_certificate(observation: Observation) -> Certificate | None:
    from cryptography import x509

    try:
        return x509.load_pem_x509_certificate(observation.certificate.encode())
    except ValueError:
        return None


def list_passed_stages(observation: Observation) -> list[Stage]:
    stages = list(Stage)[: list(Stage).index(Stage(observation.stage)) + (not observation.failure)]
    skipped = set() if observation.certificate else {Stage.TLS}
    if observation.stage == Stage.SUBMISSION:
        skipped |= {Stage.AUTHENTICATION, Stage.AUTHORIZATION}
    return [stage for stage in stages if stage not in skipped]


def interpret_failure(
    observation: Observation, endpoint: Endpoint, credential: Credential, now: int
) -> Finding:
    match observation.failure:
        case ConnectionFailure.CERTIFICATE:
            return _interpret_certificate(observation, endpoint, now)
        case ConnectionFailure.REJECTED:
            return _interpret_rejection(observation, endpoint, credential)
        case ConnectionFailure.NO_SCHEDD:
            return _interpret_missing_schedd(observation, endpoint)
        case ConnectionFailure.NO_NETWORK:
            remedy = "check the access point's routes, and whether the site has only an IPv6 address"
            return Finding(DiagnosisCause.SYSTEM_ERROR, "there is no route to its address", remedy, True)
        case ConnectionFailure.NO_COLLECTOR:
            evidence = f"port {endpoint.port} is open, but no collector answers there"
        case ConnectionFailure.NO_SERVICE:
            evidence = f"its REST interface answers {observation.message}"
            return Finding(
                DiagnosisCause.UNREACHABLE, evidence, "check the URL, and ask the site about A-REX"
            )
        case _ if observation.stage == Stage.DNS:
            remedy = "check the spelling of the host name, and ask the site whether it has changed"
            return Finding(DiagnosisCause.UNREACHABLE, "its host name does not resolve", remedy)
        case ConnectionFailure.TIMEOUT:
            evidence = f"the connection to port {endpoint.port} timed out"
        case _ if observation.stage == Stage.TCP:
            evidence = f"the connection to port {endpoint.port} failed ({observation.message})"
        case _:
            evidence = f"port {endpoint.port} is open, but the exchange with its service failed"
    return Finding(DiagnosisCause.UNREACHABLE, evidence, _FIREWALL_REMEDY)


def _interpret_certificate(observation: Observation, endpoint: Endpoint, now: int) -> Finding:
    certificate = parse_host_certificate(observation)
    if certificate and (expiry := int(certificate.not_valid_after_utc.timestamp())) <= now:
        evidence = f"its host certificate expired at {format_iso_timestamp(max(expiry, 0))}"
        return Finding(DiagnosisCause.CERTIFICATE, evidence, "ask the site to renew it")
    if certificate and observation.verify_code in _UNKNOWN_ISSUER_CODES:
        issuer = strip_control_characters(certificate.issuer.rfc4514_string())[:_MAX_NAME_LENGTH]
        setting = "X509_CERT_DIR" if endpoint.url else "AUTH_SSL_CLIENT_CADIR"
        evidence = f"the issuer of the CE's host certificate, “{issuer}”, is not trusted"
        remedy = f"add that CA to the directory that {setting} names on the access point"
        return Finding(DiagnosisCause.SYSTEM_ERROR, evidence, remedy, True)
    if observation.verify_code in _HOST_MISMATCH_CODES:
        evidence = f"its host certificate is not valid for {endpoint.host}"
        remedy = "enter the CE by the name in its certificate, or ask the site to add this name to it"
        return Finding(DiagnosisCause.CERTIFICATE, evidence, remedy)
    evidence = f"its host certificate fails verification ({observation.message})"
    return Finding(DiagnosisCause.CERTIFICATE, evidence, "ask the site to install a valid one from a grid CA")


def _interpret_rejection(observation: Observation, endpoint: Endpoint, credential: Credential) -> Finding:
    cause = DiagnosisCause.AUTHENTICATION
    if not credential.path:
        remedy = "set GRIDEX_CREDENTIAL_FILE or the site's credential_file to a token"
        return Finding(cause, "the CE requires a credential, and none is configured", remedy, True)
    mismatch = compare_token_claims(credential.claims, endpoint)
    # An HTCondor-CE has accepted the audience once authentication passes.
    is_authenticated = observation.stage == Stage.AUTHORIZATION
    problems = []
    if mismatch.expected_audience and not is_authenticated:
        problems.append(f"the audience {mismatch.expected_audience}")
    if mismatch.missing_scopes:
        problems.append(
            f"the scope{'s' * (len(mismatch.missing_scopes) > 1)} {', '.join(mismatch.missing_scopes)}"
        )
    if problems:
        evidence = f"the token lacks {' and '.join(problems)}"
        return Finding(cause, evidence, "request a token that has what is missing", True)
    if is_authenticated:
        remedy = "ask the site to let the mapped account submit jobs"
        if credential.claims and not endpoint.url:
            remedy += ", and check that a token with compute scopes has the claim wlcg.ver"
        return Finding(cause, "the CE recognises the credential but does not allow it to submit", remedy)
    if credential.claims:
        evidence = "the CE rejects the token, although its audience, scopes and expiry are in order"
        return Finding(cause, evidence, "ask the site to trust the token's issuer and to map its subject")
    return Finding(
        cause, "the CE rejects the proxy", "ask the site whether it accepts proxies and maps this one"
    )


def _interpret_missing_schedd(observation: Observation, endpoint: Endpoint) -> Finding:
    names = observation.schedd_names
    is_alias = endpoint.schedd_name.lower() == endpoint.host and len(names) == 1 and names[0] != endpoint.host
    if is_alias and "@" not in names[0] and (resource := _format_condor_resource(names[0], endpoint)):
        evidence = f"the host name is an alias, and the CE advertises its schedd for “{resource}”"
        return Finding(DiagnosisCause.SYSTEM_ERROR, evidence, "make that the site's resource", True)
    evidence = "its collector answers, but its schedd " + (
        "does not" if endpoint.schedd_name.lower() in names else "is not among those that it advertises"
    )
    remedy = "check the schedd's name, and ask the site whether the schedd is running"
    return Finding(DiagnosisCause.UNREACHABLE, evidence, remedy)


def _format_condor_resource(schedd_name: str, endpoint: Endpoint) -> str:
    """Return an empty string if `schedd_name`, which the site supplies, is not valid in a resource."""
    try:
        return parse_resource(f"condor {schedd_name[:_MAX_NAME_LENGTH]} {endpoint.collector}").text
    except GridexError:
        return ""
