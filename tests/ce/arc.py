"""An ARC CE that forks its jobs, with a token issuer that it trusts."""

import json
import shutil
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from exerciser.submission.token_requirements import ANY_AUDIENCE
from gridex_site.sandbox.authority import TOKEN_SUBJECT, PrivateAuthority, write_service_secret
from tests.ce.root import SITE_USER, define_root_service, get_root_path, is_port_open, write_root_file

ARC_PORT, ISSUER_PORT = 443, 8443
ISSUER_URL = f"https://localhost:{ISSUER_PORT}"
CONTROL_DIRECTORY = "/var/spool/arc/jobstatus"
ARC_CONFIG = f"""
[common]
hostname = localhost
[authgroup:testers]
authtokens = {TOKEN_SUBJECT} {ISSUER_URL} {ANY_AUDIENCE} * *
subject = /CN=tester
[mapping]
map_to_user = testers {SITE_USER}:{SITE_USER}
[lrms]
lrms = fork
[arex]
wakeupperiod = 5
[arex/ws]
wsurl = https://localhost:{ARC_PORT}/arex
[arex/ws/jobs]
allowaccess = testers
[infosys]
[infosys/glue2]
[infosys/cluster]
[queue:fork]
"""


class ArcCE:
    def __init__(self, directory):
        self.directory = directory
        self.authority = PrivateAuthority(directory / "authority")
        self.ca_directory = get_root_path("/etc/grid-security/certificates")

    def write_token(self, name, audience=ANY_AUDIENCE, **claims):
        path = self.directory / f"{name}.token"
        self.authority.write_token(path, audience, iss=ISSUER_URL, **claims)
        return path

    def write_proxy(self, common_name):
        """Write an RFC 3820 proxy of a new user certificate."""
        user_path, proxy_path = (self.directory / f"{common_name}.{suffix}" for suffix in ("pem", "proxy"))
        self.authority.write_host_certificate(user_path, [common_name])
        command = [
            "openssl", "req", "-x509", "-config", "/dev/null", "-newkey", "rsa:2048", "-noenc", "-days", "1",
            "-subj", f"/CN={common_name}/CN=1", "-CA", user_path, "-keyout", "/dev/stdout",
            "-addext", "proxyCertInfo=critical,language:id-ppl-inheritAll",
            "-addext", "keyUsage=critical,digitalSignature,keyEncipherment",
        ]  # fmt: skip
        key, certificate = _split_pem(subprocess.check_output(command, text=True))
        write_service_secret(proxy_path, certificate + key + _split_pem(user_path.read_text())[0])
        return proxy_path

    @contextmanager
    def run_services(self):
        self._write_configuration()
        with ExitStack() as cleanup:
            cleanup.enter_context(self._run_issuer())
            for name, is_ready in [
                ("arc-arex", get_root_path(f"{CONTROL_DIRECTORY}/version2").exists),
                ("arc-arex-ws", partial(is_port_open, ARC_PORT)),
            ]:
                command = [f"/usr/share/arc/{name}-start", "--foreground"]
                service = define_root_service(name, command, self.directory, is_ready)
                cleanup.enter_context(service.run_in_background())
            yield self

    def _write_configuration(self):
        self.authority.write_ca_certificate()
        self.authority.write_host_certificate(self.directory / "host.pem", ["localhost"])
        certificate, key = _split_pem((self.directory / "host.pem").read_text())
        write_root_file("/etc/grid-security/hostcert.pem", certificate)
        write_root_file("/etc/grid-security/hostkey.pem", key, 0o400)
        shutil.rmtree(self.ca_directory)
        write_root_file("/etc/grid-security/certificates/ca.pem", self.authority.ca_path.read_text())
        subprocess.run(["openssl", "rehash", self.ca_directory], check=True)
        shutil.rmtree(get_root_path("/etc/arc.conf.d"))
        write_root_file("/etc/arc.conf", ARC_CONFIG)
        for path in (CONTROL_DIRECTORY, "/var/spool/arc/sessiondir", "/var/log/arc"):
            get_root_path(path).mkdir(parents=True)

    @contextmanager
    def _run_issuer(self):
        document_root = self.directory / "issuer"
        (document_root / ".well-known").mkdir(parents=True)
        metadata = {"issuer": ISSUER_URL, "jwks_uri": f"{ISSUER_URL}/jwks"}
        (document_root / ".well-known/openid-configuration").write_text(json.dumps(metadata))
        (document_root / "jwks").write_text(json.dumps(self.authority.build_jwks()))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.directory / "host.pem")
        handler = partial(SimpleHTTPRequestHandler, directory=document_root)
        with ThreadingHTTPServer(("127.0.0.1", ISSUER_PORT), handler) as server:
            server.socket = context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield
            finally:
                server.shutdown()


def _split_pem(text):
    return [f"-----BEGIN{block}" for block in text.split("-----BEGIN")[1:]]
