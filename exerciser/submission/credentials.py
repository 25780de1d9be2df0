"""Validate SciToken and X.509 proxy files. Only the path is stored; the file is read on each use."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from django.conf import settings

from exerciser.core.errors import GridexError
from exerciser.core.periods import MINUTE, format_iso_timestamp
from exerciser.formats.endpoints import ENDPOINT_KINDS
from exerciser.formats.identities import decode_token_claims
from exerciser.formats.streams.limits import MAX_RECORD_BYTES
from exerciser.models.sites import Site

# Treat a credential as expired this many seconds early, before any site rejects it.
EXPIRY_MARGIN_SECONDS = MINUTE


class TokenClaims(NamedTuple):
    issuer: str
    subject: str
    audiences: tuple[str, ...]
    scopes: tuple[str, ...]


@dataclass(frozen=True)
class Credential:
    path: str
    is_token: bool = False
    error: str = ""
    claims: TokenClaims | None = None

    @cached_property
    def digest(self) -> str:
        """Changes with the path or the claims, but not when the credential is renewed."""
        return hashlib.blake2s(repr((self.path, self.claims)).encode(), digest_size=8).hexdigest()


def get_credential_path(site: Site) -> str:
    """Return the credential file for `site`, or "" for pool and batch resources, which need none."""
    resource = site.parsed_resource
    if resource is None or resource.kind not in ENDPOINT_KINDS:
        return ""
    return site.credential_file or settings.GRIDEX_CREDENTIAL_FILE


def get_credential_error(path: str, now: int) -> str:
    return read_credential(path, now).error


def read_credential(path: str, now: int) -> Credential:
    if not path:
        return Credential(path)
    try:
        content = _read_credential_file(Path(path))
        is_token = b"-----BEGIN CERTIFICATE-----" not in content
        expiry, claims = _parse_token(content) if is_token else (_parse_proxy_expiry(content), None)
        if expiry is not None and expiry <= now + EXPIRY_MARGIN_SECONDS:
            raise GridexError(
                f"{'expired' if expiry <= now else 'expires'} at {format_iso_timestamp(max(expiry, 0))}"
            )
    except GridexError as error:
        return Credential(path, error=f"the credential {path} {error}")
    return Credential(path, is_token, claims=claims)


def _read_credential_file(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise GridexError("is missing")
        with path.open("rb") as file:
            return file.read(MAX_RECORD_BYTES)
    except OSError as error:
        raise GridexError(f"cannot be read: {error.strerror}") from None


def _parse_token(content: bytes) -> tuple[int | None, TokenClaims]:
    """Return the expiry and the other claims. The signature is not verified."""
    try:
        claims = decode_token_claims(content)
        expiry, audience = claims.get("exp"), claims.get("aud") or []
        return None if expiry is None else int(expiry), TokenClaims(
            str(claims.get("iss", "")),
            str(claims.get("sub", "")),
            tuple(map(str, audience if isinstance(audience, list) else [audience])),
            tuple(str(claims.get("scope") or "").split()),
        )
    except ValueError, TypeError, AttributeError, OverflowError, RecursionError:
        raise GridexError("is neither a SciToken nor an X.509 proxy") from None


def _parse_proxy_expiry(content: bytes) -> int:
    from cryptography import x509

    try:
        chain = x509.load_pem_x509_certificates(content)
    except ValueError:
        raise GridexError("is a damaged X.509 proxy") from None
    return int(min(certificate.not_valid_after_utc for certificate in chain).timestamp())
