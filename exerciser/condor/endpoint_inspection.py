"""Connect to a CE stage by stage, with the access point's trust settings and a site's credential.

Name resolution and the bindings cannot be interrupted, so this module runs as a subprocess. It prints its
observation at the start of each stage, and the last line therefore names the stage that timed out.
"""

import errno
import json
import os
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field
from enum import StrEnum, auto
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

from exerciser.condor.cedar import fetch_daemon_certificate
from exerciser.core.errors import GridexError
from exerciser.formats.endpoints import Endpoint, Stage

INSPECTION_TIMEOUT_SECONDS = 30
SOCKET_TIMEOUT_SECONDS = 10
_DEFAULT_CA_DIRECTORY = "/etc/grid-security/certificates"


class ConnectionFailure(StrEnum):
    TIMEOUT = auto()
    FAILED = auto()
    NO_NETWORK = auto()
    CERTIFICATE = auto()
    NO_COLLECTOR = auto()
    NO_SCHEDD = auto()
    NO_SERVICE = auto()
    REJECTED = auto()


@dataclass
class Observation:
    stage: str = Stage.DNS
    """The last stage that was attempted."""
    failure: str = ConnectionFailure.TIMEOUT
    """A `ConnectionFailure` of `stage`, or empty if it passed."""
    message: str = ""
    certificate: str = ""
    """The host certificate in PEM form, if the endpoint presented one."""
    verify_code: int = 0
    """OpenSSL's X509_V_ERR code for `certificate`."""
    schedd_names: list[str] = field(default_factory=list)


def inspect_endpoint(
    endpoint: Endpoint, credential_path: str, is_token: bool, timeout: int = INSPECTION_TIMEOUT_SECONDS
) -> Observation:
    request = json.dumps([endpoint, credential_path, is_token, timeout])
    command = [sys.executable, "-P", "-m", __name__, request]
    child = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False
    )
    if child.returncode not in (0, -signal.SIGALRM):
        raise GridexError(f"the connection check of {endpoint.address} crashed: {child.stderr[-400:]}")
    return Observation(**json.loads(child.stdout.splitlines()[-1]))


class _StageError(Exception):
    """Arguments: a `ConnectionFailure` and a message."""


class _EndpointInspector:
    def __init__(self, endpoint: Endpoint, credential_path: str, is_token: bool) -> None:
        self.endpoint = endpoint
        self.token_path, self.proxy_path = (credential_path, "") if is_token else ("", credential_path)
        self.observation = Observation()

    def run_stages(self) -> None:
        failure = ""
        try:
            self._begin_stage(Stage.DNS)
            socket.getaddrinfo(self.endpoint.host, self.endpoint.port)
            self._begin_stage(Stage.TCP)
            self._open_connection().close()
            if self.endpoint.url:
                self._inspect_arc()
            else:
                self._inspect_htcondor()
        except _StageError as error:
            failure, self.observation.message = error.args
        except TimeoutError:
            failure = ConnectionFailure.TIMEOUT
        except (OSError, HTTPException, UnicodeError) as error:
            failure = ConnectionFailure.FAILED
            self.observation.message = getattr(error, "strerror", None) or str(error)
        self.observation.failure = failure
        self._begin_stage(Stage(self.observation.stage))

    def _begin_stage(self, stage: Stage) -> None:
        self.observation.stage = stage
        print(json.dumps(asdict(self.observation)), flush=True)

    def _open_connection(self) -> socket.socket:
        address = (self.endpoint.host, self.endpoint.port)
        try:
            return socket.create_connection(address, SOCKET_TIMEOUT_SECONDS, all_errors=True)
        except ExceptionGroup as group:
            # A dual-stack host fails with ENETUNREACH on the protocol that the access point lacks.
            errors = [error for error in group.exceptions if getattr(error, "errno", 0) != errno.ENETUNREACH]
            raise (errors[0] if errors else _StageError(ConnectionFailure.NO_NETWORK, "")) from None

    def _verify_certificate(self, context: ssl.SSLContext) -> None:
        self._begin_stage(Stage.TLS)
        try:
            self._fetch_certificate(context)
        except ssl.SSLCertVerificationError as error:
            self.observation.verify_code = error.verify_code
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            self._fetch_certificate(context)
            raise _StageError(ConnectionFailure.CERTIFICATE, error.verify_message) from None

    def _fetch_certificate(self, context: ssl.SSLContext) -> None:
        with self._open_connection() as connection:
            if self.endpoint.url:
                with context.wrap_socket(connection, server_hostname=self.endpoint.host) as session:
                    certificate = session.getpeercert(binary_form=True)
            else:
                socket_name = self.endpoint.collector.partition("?sock=")[2]
                certificate = fetch_daemon_certificate(connection, context, self.endpoint.host, socket_name)
        self.observation.certificate = ssl.DER_cert_to_PEM_cert(certificate) if certificate else ""

    def _inspect_arc(self) -> None:
        url = urlsplit(self.endpoint.url)
        connection = HTTPConnection(url.netloc, timeout=SOCKET_TIMEOUT_SECONDS)
        if url.scheme == "https":
            context = _create_tls_context([_find_arc_ca_directory()], use_default_cas=True)
            if self.proxy_path:
                context.load_cert_chain(self.proxy_path)
            self._verify_certificate(context)
            connection = HTTPSConnection(url.netloc, timeout=SOCKET_TIMEOUT_SECONDS, context=context)
        self._begin_stage(Stage.AUTHENTICATION)
        headers = {"Accept": "application/json"}
        if self.token_path:
            headers["Authorization"] = f"Bearer {Path(self.token_path).read_text().strip()}"
        with closing(connection):
            connection.request("GET", f"{url.path}/jobs?state=ACCEPTING", headers=headers)
            status = connection.getresponse().status
        if status not in (401, 500):  # ARC answers 500 to a credential that it does not accept.
            self._begin_stage(Stage.AUTHORIZATION if status == 403 or status < 300 else Stage.SUBMISSION)
        if status >= 300:
            failure = (
                ConnectionFailure.REJECTED if status in (401, 403, 500) else ConnectionFailure.NO_SERVICE
            )
            raise _StageError(failure, f"HTTP {status}")

    def _inspect_htcondor(self) -> None:
        """HTCondor may accept a certificate that fails verification here, so its own result prevails."""
        if self.token_path:
            os.environ["_CONDOR_SCITOKENS_FILE"] = self.token_path
        if self.proxy_path:
            os.environ["X509_USER_PROXY"] = self.proxy_path
            os.environ["_CONDOR_AUTH_SSL_USE_CLIENT_PROXY_ENV_VAR"] = "True"
        os.environ["_CONDOR_TOOL_DEBUG"] = "D_SECURITY"
        import htcondor2

        locations = [htcondor2.param.get(f"AUTH_SSL_CLIENT_{name}") or "" for name in ("CAFILE", "CADIR")]
        use_default_cas = str(htcondor2.param.get("AUTH_SSL_CLIENT_USE_DEFAULT_CAS")).lower() != "false"
        tls_error = None
        try:
            self._verify_certificate(_create_tls_context(",".join(locations).split(","), use_default_cas))
        except (_StageError, OSError) as error:
            tls_error = error
        try:
            self._ping_schedd()
        except _StageError as error:
            is_explained = error.args[0] in (ConnectionFailure.NO_COLLECTOR, ConnectionFailure.REJECTED)
            if tls_error and is_explained and self.observation.stage != Stage.AUTHORIZATION:
                self.observation.stage = Stage.TLS
                raise tls_error from None
            raise

    def _ping_schedd(self) -> None:
        import htcondor2

        self._begin_stage(Stage.AUTHENTICATION)
        with tempfile.TemporaryFile() as debug_log:
            # The bindings' exceptions give no cause. Only their debug log shows a failed authentication.
            stderr_descriptor = os.dup(2)
            os.dup2(debug_log.fileno(), 2)
            htcondor2.enable_debug()
            failure, log_offset = ConnectionFailure.NO_COLLECTOR, 0
            try:
                collector = htcondor2.Collector(self.endpoint.collector)
                ads = collector.query(htcondor2.AdType.Schedd, projection=["Name", "MyAddress"])
                ads_by_name = {str(ad.get("Name")).lower(): ad for ad in ads}
                self.observation.schedd_names = sorted(ads_by_name)[:10]
                failure, log_offset = ConnectionFailure.NO_SCHEDD, debug_log.tell()
                schedd_ad = ads_by_name[self.endpoint.schedd_name.lower()]
                htcondor2.ping(schedd_ad, "DC_NOP")
                self._begin_stage(Stage.AUTHORIZATION)
                htcondor2.ping(schedd_ad, "WRITE")
            except htcondor2.HTCondorException, KeyError, ValueError:
                debug_log.seek(log_offset)
                if b"AUTHENTICATE" in debug_log.read():
                    raise _StageError(ConnectionFailure.REJECTED, "") from None
                self.observation.stage = Stage.SUBMISSION
                raise _StageError(failure, "") from None
            finally:
                os.dup2(stderr_descriptor, 2)


def _find_arc_ca_directory() -> str:
    """Return X509_CERT_DIR, which arc_gahp reads in place of HTCondor's AUTH_SSL settings."""
    return os.environ.get("X509_CERT_DIR") or _DEFAULT_CA_DIRECTORY


def _create_tls_context(ca_locations: list[str], use_default_cas: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if use_default_cas:
        context.load_default_certs()
    for location in filter(None, map(str.strip, ca_locations)):
        # HTCondor also skips a location that it cannot read.
        with suppress(OSError):
            context.load_verify_locations(*((None, location) if Path(location).is_dir() else (location,)))
    return context


if __name__ == "__main__":
    endpoint_values, credential, has_token, timeout_seconds = json.loads(sys.argv[1])
    signal.alarm(timeout_seconds)
    _EndpointInspector(Endpoint(*endpoint_values), credential, has_token).run_stages()
