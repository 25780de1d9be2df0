"""Fake credentials that no server would accept."""

import base64
import json
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def build_fake_token(expiry):
    segments = [json.dumps({"alg": "ES256"}), json.dumps({"exp": expiry}), "no signature"]
    return b".".join(base64.urlsafe_b64encode(segment.encode()).rstrip(b"=") for segment in segments) + b"\n"


def build_fake_proxy(*expiries):
    """Return one certificate per expiry, with the private key after the first, as in a proxy file."""
    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    name = x509.Name.from_rfc4514_string("CN=test")
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), 1, datetime.fromtimestamp(0, UTC).replace(tzinfo=None)
    )
    first_certificate, *other_certificates = (
        builder.not_valid_after(datetime.fromtimestamp(expiry, UTC))
        .sign(key, hashes.SHA256())
        .public_bytes(pem)
        for expiry in expiries
    )
    private_key_pem = key.private_bytes(
        pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    return b"".join([first_certificate, private_key_pem, *other_certificates])
