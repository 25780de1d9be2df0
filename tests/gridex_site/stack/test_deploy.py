"""Run the Compose services' commands and environments as plain processes, behind deploy/nginx.conf."""

import json
import os
import re
import ssl
import subprocess
import sys
from contextlib import ExitStack
from http.client import HTTPConnection, HTTPSConnection
from http.cookies import SimpleCookie
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import psycopg
import pytest
import yaml

from gridex_site.sandbox.pool import define_startd, find_free_port, is_port_free
from gridex_site.stack.account import get_service_account
from gridex_site.stack.process import ManagedService
from gridex_site.stack.programs import find_program, run_subprocess
from gridex_site.stack.servers import PostgresServer, RedisServer
from gridex_site.stack.supervisor import run_service_group
from tests.services import run_private_grid, wait_until
from tests.stacks import build_isolated_environ

REPOSITORY_ROOT = Path(__file__).parents[3]
LONG_RUNNING_SERVICES = ("web", "worker", "slow-worker", "beat")


def load_compose_services(name, variables):
    text = (REPOSITORY_ROOT / name).read_text()
    while match := re.search(r"\$\{(\w+):([-?])([^${}]*)\}", text):
        value = variables.get(match[1], match[3]) if match[2] == "-" else variables[match[1]]
        text = text.replace(match[0], str(value))
    return yaml.safe_load(text)["services"]


def build_container_command(environ, command):
    """Wrap `command` to run with `environ` and without this process's gridex variables."""
    unset_options = [f"--unset={name}" for name in os.environ.keys() - build_isolated_environ().keys()]
    return ["env", *unset_options, *(f"{name}={value}" for name, value in environ.items()), *command]


@pytest.fixture(scope="module")
def deployment():
    with ExitStack() as cleanup:
        grid = cleanup.enter_context(run_private_grid([define_startd("glidein", "SITE")]))
        postgres, redis = PostgresServer(grid.directory), RedisServer(grid.directory)
        cleanup.enter_context(run_service_group([postgres.service, redis.service]))
        ports = SimpleNamespace(web=find_free_port(), http=find_free_port(), https=find_free_port())
        variables = {
            "GRIDEX_DB_PASSWORD": "unused on a socket",
            "GRIDEX_PORT": ports.web,
            "GRIDEX_URL": f"https://localhost:{ports.https}",
            "GRIDEX_COLLECTOR": grid.collector_address,
            "GRIDEX_SCHEDD": f"{get_service_account().pw_name}@localhost",
        }
        services = load_compose_services("docker-compose.yml", variables)
        overrides = load_compose_services("deploy/access-point.yml", variables)
        # Substitutes for what the image, the network and the volumes provide.
        container_environ = {
            "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
            "GRIDEX_HOME": grid.directory,
            "DATABASE_URL": postgres.url,
            "REDIS_URL": redis.url,
            "CONDOR_CONFIG": os.devnull,
            "_CONDOR_SEC_TOKEN_DIRECTORY": f"{grid.directory}/tokens-$(USERNAME)",
        }

        def build_command(name, command):
            settings = services[name]["environment"] | overrides.get(name, {}).get("environment", {})
            return build_container_command(settings | container_environ, command)

        output = run_subprocess("migrate", build_command("migrate", services["migrate"]["command"]))
        script = "Site.objects.create(name='site', resource='pool SITE', simul=1, duration=0)"
        run_subprocess("add a site", build_command("web", ["gridex", "shell", "-c", script]))
        log_directory = grid.directory / "logs"
        processes = {
            name: ManagedService(name, build_command(name, services[name]["command"]), log_directory / name)
            for name in LONG_RUNNING_SERVICES
        }
        cleanup.enter_context(run_service_group(list(processes.values())))
        yield SimpleNamespace(
            services=services, build_command=build_command, ports=ports, postgres=postgres, redis=redis,
            processes=processes, password=re.search(r"Password: (\S+)", output)[1],
        )  # fmt: skip


@pytest.fixture(scope="module")
def proxy(deployment, tmp_path_factory):
    """A function that sends a request through nginx, verifying the certificate."""
    directory, ports = tmp_path_factory.mktemp("nginx"), deployment.ports
    key_options = ["-newkey", "rsa:2048", "-nodes", "-keyout", directory / "privkey.pem"]
    subject_options = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    run_subprocess(
        "make a certificate",
        ["openssl", "req", "-x509", *key_options, *subject_options, "-out", directory / "fullchain.pem"],
    )
    site = (REPOSITORY_ROOT / "deploy/nginx.conf").read_text()
    for placeholder, replacement in {
        "gridex.example.org": "localhost",
        "/etc/ssl/gridex": directory,
        "listen 80": f"listen 127.0.0.1:{ports.http}",
        "listen 443": f"listen 127.0.0.1:{ports.https}",
        "127.0.0.1:8000": f"127.0.0.1:{ports.web}",
    }.items():
        site = site.replace(placeholder, str(replacement))
    temp_path_directives = " ".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    main_directives = "daemon off; master_process off; pid pid; error_log stderr; events {}"
    (directory / "nginx.conf").write_text(
        f"{main_directives} http {{ access_log off; {temp_path_directives}\n{site} }}"
    )
    nginx = find_program("nginx", "run scripts/setup --tests")
    command = [nginx, "-e", "stderr", "-p", directory, "-c", "nginx.conf"]
    context = ssl.create_default_context(cafile=directory / "fullchain.pem")

    def send_request(path, form=None, **headers):
        connection = HTTPSConnection("localhost", ports.https, context=context)
        if form:
            headers |= {"Content-Type": "application/x-www-form-urlencoded"}
        connection.request("POST" if form else "GET", path, form and urlencode(form), headers)
        return connection.getresponse()

    with ManagedService(
        "nginx", command, directory / "log", is_ready=lambda: not is_port_free(ports.https)
    ).run_in_background():
        wait_until(lambda: send_request("/healthz").status == 200)
        yield send_request


def post_login(proxy, deployment, password, **headers):
    token = SimpleCookie(proxy("/login/").getheader("Set-Cookie"))["csrftoken"].value
    form = {"username": "admin", "password": password, "csrfmiddlewaretoken": token}
    origin = f"https://localhost:{deployment.ports.https}"
    return proxy("/login/", form, Cookie=f"csrftoken={token}", Origin=origin, **headers)


def is_command_successful(command):
    return not subprocess.run(command, capture_output=True).returncode


def fetch_done_count(proxy):
    return sum(site["done"] for site in json.load(proxy("/api/v1/report"))["sites"])


def test_compose_publishes_only_web_ports_on_loopback():
    services = load_compose_services("docker-compose.yml", {"GRIDEX_DB_PASSWORD": "chosen"})

    published = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert published == {"web": ["127.0.0.1:8000:8000"], "sandbox": ["127.0.0.1:8001:8001"]}


def test_compose_requires_database_password():
    with pytest.raises(KeyError, match="GRIDEX_DB_PASSWORD"):
        load_compose_services("docker-compose.yml", {})


@pytest.mark.parametrize("name", LONG_RUNNING_SERVICES)
def test_service_health_check_passes(deployment, name):
    check = deployment.build_command(name, deployment.services[name]["healthcheck"]["test"][1:])
    service = deployment.processes[name]
    service.is_ready = lambda: is_command_successful(check)

    service.wait_until_ready()

    assert service.exit_status is None


def test_health_check_fails_for_missing_worker(deployment):
    check = deployment.build_command("worker", ["gridex", "worker", "--access-point", "other", "--check"])

    assert "does not answer" in subprocess.run(check, capture_output=True, text=True).stderr


def test_worker_submits_to_host_schedd_with_token(deployment, proxy):
    wait_until(lambda: fetch_done_count(proxy))


def test_services_report_and_survive_database_and_broker_outage(deployment, proxy):
    def get_error_line(*arguments):
        command = deployment.build_command("worker", ["gridex", *arguments])
        (line,) = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
        return line

    servers = [deployment.postgres.service, deployment.redis.service]
    for server in servers:
        server.stop()
    try:
        page = proxy("/sites/")
        assert (page.status, proxy("/healthz").status) == (503, 503)
        assert b"cannot reach its database" in page.read()
        assert "the database does not answer" in get_error_line("report")
        assert "the broker at REDIS_URL does not answer" in get_error_line("worker", "--check")
        wait_until(lambda: "the broker does not answer" in deployment.processes["beat"].log_path.read_text())
    finally:
        for server in servers:
            server.start()
            server.wait_until_ready()

    initial_done_count = fetch_done_count(proxy)
    # The first additional job may have been running when the outage began.
    wait_until(lambda: fetch_done_count(proxy) > initial_done_count + 1)
    slow_worker_check = deployment.build_command("slow-worker", ["gridex", "worker", "--slow", "--check"])
    wait_until(lambda: is_command_successful(slow_worker_check))
    assert {service.exit_status for service in deployment.processes.values()} == {None}


def test_login_through_proxy_sets_secure_session_cookie(deployment, proxy):
    response = post_login(proxy, deployment, deployment.password)

    (cookie,) = (line for line in response.headers.get_all("Set-Cookie") if line.startswith("sessionid="))
    assert "Secure" in cookie
    page = proxy("/admin/", Cookie=cookie.partition(";")[0])
    assert page.status == 200
    assert page.getheader("Strict-Transport-Security")
    assert proxy("/static/admin/css/base.css").status == 200


def test_proxy_overwrites_client_forwarded_for_header(deployment, proxy):
    post_login(proxy, deployment, "wrong", **{"X-Forwarded-For": "192.0.2.7"})

    with psycopg.connect(deployment.postgres.url) as database:
        assert database.execute("SELECT host(ip_address) FROM axes_accessattempt").fetchall() == [
            ("127.0.0.1",)
        ]


def test_http_redirects_to_https(deployment, proxy):
    connection = HTTPConnection("127.0.0.1", deployment.ports.http)
    connection.request("GET", "/sites/")

    assert connection.getresponse().getheader("Location") == "https://localhost/sites/"
