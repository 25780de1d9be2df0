"""Compare a token's claims with what a CE requires by default.

A CE may be configured to accept more, so a mismatch only delays submission until a connection check.
"""

from typing import NamedTuple

from exerciser.formats.endpoints import Endpoint
from exerciser.submission.credentials import TokenClaims

ANY_AUDIENCE = "https://wlcg.cern.ch/jwt/v1/any"
COMPUTE_SCOPES = ("compute.read", "compute.modify", "compute.create", "compute.cancel")
_CONDOR_SCOPES = ("condor:/READ", "condor:/WRITE")


class TokenMismatch(NamedTuple):
    expected_audience: str = ""
    """Empty if the token has an audience that the CE accepts."""
    missing_scopes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return any(self)


def compare_token_claims(claims: TokenClaims | None, endpoint: Endpoint | None) -> TokenMismatch:
    """A token without an audience or without scopes is unrestricted in that respect."""
    if claims is None or endpoint is None:
        return TokenMismatch()
    accepted = {"any", ANY_AUDIENCE, endpoint.address}
    if endpoint.url:
        accepted |= {endpoint.host, f"https://{endpoint.host}", f"https://{endpoint.address}"}
    is_audience_accepted = not claims.audiences or not accepted.isdisjoint(map(str.lower, claims.audiences))
    is_condor_token = not endpoint.url and not set(claims.scopes).isdisjoint(_CONDOR_SCOPES)
    required_scopes = _CONDOR_SCOPES if is_condor_token else COMPUTE_SCOPES
    return TokenMismatch(
        "" if is_audience_accepted else ANY_AUDIENCE if endpoint.url else endpoint.address,
        tuple(scope for scope in required_scopes if claims.scopes and scope not in claims.scopes),
    )
