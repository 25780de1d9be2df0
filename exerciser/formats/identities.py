"""Extract the names that a token or an X.509 proxy identifies its owner by."""

import base64
import json
from typing import Any

_NAME_CLAIMS = ("sub", "preferred_username", "name", "email", "uid")


def parse_credential_identities(content: bytes) -> set[str]:
    """Return the names in `content`, or an empty set if it is not a valid credential."""
    try:
        is_proxy = b"-----BEGIN CERTIFICATE-----" in content
        names = _parse_certificate_names(content) if is_proxy else _parse_token_names(content)
    except ValueError, AttributeError, RecursionError:
        return set()
    # Sites usually map user@domain to the account "user".
    return {part for name in names for part in (name, name.partition("@")[0]) if part and part.isprintable()}


def decode_token_claims(content: bytes) -> Any:
    """Return the unverified payload of a JSON Web Token. Raise ValueError if it is malformed."""
    _, payload, _ = content.strip().split(b".")
    return json.loads(base64.urlsafe_b64decode(payload + b"=="))


def _parse_token_names(content: bytes) -> list[str]:
    claims = decode_token_claims(content)
    return [value for value in map(claims.get, _NAME_CLAIMS) if isinstance(value, str)]


def _parse_certificate_names(content: bytes) -> list[str]:
    from cryptography import x509

    subject = x509.load_pem_x509_certificates(content)[0].subject
    oids = (x509.NameOID.COMMON_NAME, x509.NameOID.USER_ID, x509.NameOID.EMAIL_ADDRESS)
    names = [str(attribute.value) for attribute in subject if attribute.oid in oids]
    # Each delegation appends a common name that is a serial number, "proxy" or "limited proxy".
    names = [name for name in names if not name.isdigit() and name not in ("proxy", "limited proxy")]
    # Certificate authorities append a serial number to a person's name.
    return [*names, *(" ".join(word for word in name.split() if not word[-1].isdigit()) for name in names)]
