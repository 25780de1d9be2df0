"""A private certificate authority and token issuer, for the sandbox's CE and for tests."""

import base64
import ipaddress
import json
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from exerciser.core.periods import DAY, MINUTE, get_current_timestamp
from gridex_site.home import write_file_atomically
from gridex_site.stack.account import get_service_account

TOKEN_ISSUER = "https://issuer.invalid"
TOKEN_SUBJECT = "gridex"
TOKEN_SCOPES = "compute.read compute.modify compute.create compute.cancel"
TOKEN_LIFETIME_SECONDS = DAY
_KEY_ID = "sandbox"
_PEM = serialization.Encoding.PEM


class PrivateAuthority:
    """Signs certificates and tokens with one RSA key, which is created in `directory` on first use."""

    def __init__(self, directory: Path, name: str = "gridex sandbox CA") -> None:
        directory.mkdir(exist_ok=True)
        directory.chmod(0o711)
        self.name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        self.ca_path = directory / "ca.pem"
        self._key_path = directory / "ca.key"

    @cached_property
    def _key(self) -> rsa.RSAPrivateKey:
        if not self._key_path.exists():
            write_file_atomically(self._key_path, _serialize_key(_generate_key()))
        key = serialization.load_pem_private_key(self._key_path.read_bytes(), None)
        assert isinstance(key, rsa.RSAPrivateKey)
        return key

    def write_ca_certificate(self) -> None:
        certificate = self._sign_certificate(
            self.name, self._key, 3650 * DAY, x509.BasicConstraints(ca=True, path_length=None)
        )
        write_file_atomically(self.ca_path, certificate, mode=0o644)

    def write_host_certificate(
        self, path: Path, hosts: Sequence[str] = ("127.0.0.1", "localhost"), lifetime: int = 365 * DAY
    ) -> None:
        """Write a certificate for `hosts`, followed by its key. With a negative `lifetime` it has expired."""
        key = _generate_key()
        # HTCondor compares an IP address with the DNS names, and other clients with the IP addresses.
        names: list[x509.GeneralName] = [x509.DNSName(host) for host in hosts]
        names += [x509.IPAddress(ipaddress.ip_address(host)) for host in hosts if host[0].isdigit()]
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, hosts[0])])
        certificate = self._sign_certificate(subject, key, lifetime, x509.SubjectAlternativeName(names))
        write_service_secret(path, certificate + _serialize_key(key))

    def write_token(
        self, path: Path, audience: str, lifetime: int = TOKEN_LIFETIME_SECONDS, **claims: Any
    ) -> None:
        """Write a WLCG token. `claims` override the defaults, such as `sub`, `scope` and `iss`."""
        now = get_current_timestamp()
        issued_at = min(now, now + lifetime) - MINUTE
        payload = {
            "iss": TOKEN_ISSUER, "sub": TOKEN_SUBJECT, "aud": audience, "scope": TOKEN_SCOPES,
            "iat": issued_at, "nbf": issued_at, "exp": now + lifetime, "jti": uuid.uuid4().hex,
            "wlcg.ver": "1.0", **claims,
        }  # fmt: skip
        header = {"alg": "RS256", "typ": "JWT", "kid": _KEY_ID}
        body = ".".join(_encode_base64(json.dumps(segment).encode()) for segment in (header, payload))
        signature = self._key.sign(body.encode(), padding.PKCS1v15(), hashes.SHA256())
        write_service_secret(path, f"{body}.{_encode_base64(signature)}\n")

    def build_jwks(self) -> dict[str, Any]:
        """Return the JSON Web Key Set that verifies this authority's tokens."""
        numbers = self._key.public_key().public_numbers()
        modulus, exponent = (
            _encode_base64(value.to_bytes((value.bit_length() + 7) // 8)) for value in (numbers.n, numbers.e)
        )
        key = {"kty": "RSA", "alg": "RS256", "use": "sig", "kid": _KEY_ID, "n": modulus, "e": exponent}
        return {"keys": [key]}

    def _sign_certificate(
        self, subject: x509.Name, key: rsa.RSAPrivateKey, lifetime: int, extension: x509.ExtensionType
    ) -> str:
        now = datetime.now(UTC)
        expiry = now + timedelta(seconds=lifetime)
        builder = x509.CertificateBuilder(
            self.name, subject, key.public_key(), x509.random_serial_number(),
            min(now, expiry) - timedelta(days=1), expiry,
        ).add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))  # fmt: skip
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM).decode()


def write_service_secret(path: Path, text: str) -> None:
    """Write a file that only the service account can read."""
    account = get_service_account()
    write_file_atomically(path, text, owner=(account.pw_uid, account.pw_gid))


def _generate_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65537, 2048)


def _serialize_key(key: rsa.RSAPrivateKey) -> str:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()


def _encode_base64(content: bytes) -> str:
    return base64.urlsafe_b64encode(content).rstrip(b"=").decode()
