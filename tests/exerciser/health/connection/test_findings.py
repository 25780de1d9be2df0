"""Inspections of loopback servers. The HTTPS server imitates the status codes of ARC's REST interface."""

import socket
import ssl
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from exerciser.condor.endpoint_inspection import ConnectionFailure, Observation, inspect_endpoint
from exerciser.core.periods import DAY, get_current_timestamp
from exerciser.formats.endpoints import get_endpoint
from exerciser.formats.resources import parse_resource
from exerciser.health.connection.findings import interpret_failure, list_passed_stages
from exerciser.submission.credentials import Credential, read_credential
from exerciser.submission.token_requirements import ANY_AUDIENCE
from gridex_site.sandbox.authority import PrivateAuthority


class StatusHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        self.send_response(self.server.status)
        self.end_headers()


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    authority = PrivateAuthority(tmp_path_factory.mktemp("authority"), "Test CA")
    authority.write_ca_certificate()
    return authority


@pytest.fixture
def inspect_arc(authority, tmp_path, monkeypatch):
    """Return a function that serves HTTPS with `status`, and returns (observation, finding, requests)."""
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.ca_path))

    def run_inspection(status=200, audience=ANY_AUDIENCE, **certificate_options):
        authority.write_host_certificate(tmp_path / "host.pem", **certificate_options)
        authority.write_token(tmp_path / "token", audience)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tmp_path / "host.pem")
        with HTTPServer(("127.0.0.1", 0), StatusHandler) as server, ExitStack() as cleanup:
            server.socket = context.wrap_socket(server.socket, server_side=True)
            server.status, server.requests = status, []
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            cleanup.callback(server.shutdown)
            endpoint = get_endpoint(parse_resource(f"arc 127.0.0.1:{server.server_port}"))
            credential = read_credential(str(tmp_path / "token"), now := get_current_timestamp())
            observation = inspect_endpoint(endpoint, credential.path, is_token=True)
        finding = observation.failure and interpret_failure(observation, endpoint, credential, now)
        return observation, finding, server.requests

    return run_inspection


def test_accepted_token_passes_every_connection_stage(inspect_arc, tmp_path):
    observation, _, requests = inspect_arc()
    assert list_passed_stages(observation) == ["DNS", "TCP", "TLS", "authentication", "authorization"]
    token = (tmp_path / "token").read_text().strip()
    assert requests == [("/arex/rest/1.0/jobs?state=ACCEPTING", f"Bearer {token}")]


@pytest.mark.parametrize(
    ("options", "stage", "cause", "is_local", "expected_text"),
    [
        ({"status": 500}, "authentication", "authentication", False, "rejects the token"),
        ({"status": 500, "audience": "other"}, "authentication", "authentication", True, ANY_AUDIENCE),
        ({"status": 403}, "authorization", "authentication", False, "does not allow it"),
        ({"status": 404}, "submission", "unreachable", False, "HTTP 404"),
        ({"lifetime": -DAY}, "TLS", "certificate", False, "expired at"),
        ({"hosts": ["other.example.org"]}, "TLS", "certificate", False, "not valid for"),
    ],
)
def test_failure_names_stage_cause_and_side(inspect_arc, options, stage, cause, is_local, expected_text):
    observation, finding, _ = inspect_arc(**options)
    assert (observation.stage, finding.cause, finding.is_local) == (stage, cause, is_local)
    assert expected_text in finding.evidence


def test_token_is_not_sent_to_server_with_untrusted_certificate(inspect_arc, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    _, finding, requests = inspect_arc()
    assert finding.is_local and "CN=Test CA" in finding.evidence and "X509_CERT_DIR" in finding.remedy
    assert requests == []


def test_silent_server_times_out_at_tls_stage():
    with socket.create_server(("127.0.0.1", 0)) as server:
        endpoint = get_endpoint(parse_resource(f"arc 127.0.0.1:{server.getsockname()[1]}"))
        observation = inspect_endpoint(endpoint, "", is_token=False, timeout=3)
    assert (observation.stage, observation.failure) == ("TLS", ConnectionFailure.TIMEOUT)


def test_invalid_host_name_fails_at_dns_stage():
    # An empty label is rejected before any query is sent.
    endpoint = get_endpoint(parse_resource("ce..invalid"))
    observation = inspect_endpoint(endpoint, "", is_token=False)
    assert list_passed_stages(observation) == []
    assert "does not resolve" in interpret_failure(observation, endpoint, Credential(""), 0).evidence


@pytest.mark.parametrize(
    "names", [[], ["a.example.org", "b.example.org"], ["<b>$(x)"], ["user@ce.example.org"]]
)
def test_missing_schedd_is_charged_to_site_unless_one_host_is_advertised(names):
    observation = Observation("submission", ConnectionFailure.NO_SCHEDD, schedd_names=names)
    finding = interpret_failure(
        observation, get_endpoint(parse_resource("ce.example.org")), Credential(""), 0
    )
    assert (finding.cause, finding.is_local) == ("unreachable", False)
