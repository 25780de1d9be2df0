"""`gridex up` without a sandbox, in a mode 0700 home whose long path has spaces and non-ASCII text."""

import signal
import socket
import subprocess
from types import SimpleNamespace

import psutil
import pytest

from tests.services import list_running_commands, wait_until
from tests.stacks import StackProcess

SERVICE_NAMES = ("postgres", "redis", "web", "worker", "slow-worker", "beat")


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    home_directory = tmp_path_factory.mktemp("up") / ("long, with spaces é " + "x" * 100) / "home"
    environ = {"SSH_CONNECTION": "192.0.2.1 5 192.0.2.2 22", "GRIDEX_MAX_SIMUL": "7"}
    with StackProcess(home_directory, environ=environ).run_in_background() as stack:
        stack.run_gridex("sites", "add", "ce.example.org", "0")
        yield SimpleNamespace(stack=stack, first_output=stack.output, admin_password=stack.admin_password)


@pytest.fixture
def stack(installation):
    """The installation's stack, restarted if an earlier test stopped it."""
    if not installation.stack.is_started:
        installation.stack.start()
    return installation.stack


def fetch_site_names(stack):
    return [site["name"] for site in stack.fetch_json("/api/v1/sites")["sites"]]


def get_error_line(result):
    assert result.returncode
    (line,) = result.stderr.splitlines()
    return line


def test_startup_prints_url_and_ssh_tunnel_command(stack):
    assert f"Open {stack.url}/" in stack.output
    assert f"ssh -L {stack.port}:127.0.0.1:{stack.port} " in stack.output


def test_first_startup_prints_valid_admin_password(installation, stack):
    assert "changepassword admin" in installation.first_output
    script = f"print(User.objects.get(username='admin').check_password({installation.admin_password!r}))"
    assert stack.run_gridex("shell", "-v0", "-c", script).stdout == "True\n"


def test_stack_listens_only_on_loopback_web_port(stack):
    pids = {process.pid for process in stack.find_descendants()}
    listen_addresses = {
        tuple(connection.laddr)
        for connection in psutil.net_connections()
        if connection.pid in pids and not connection.raddr
    }

    assert listen_addresses == {("127.0.0.1", stack.port)}


def test_commands_inherit_settings_of_running_stack(stack):
    other_client = StackProcess(stack.home_directory)

    assert "limit of 7" in get_error_line(other_client.run_gridex("sites", "add", "pool A", "8", check=False))


def test_second_stack_in_same_home_is_rejected(stack):
    assert "already running" in get_error_line(stack.run_gridex("up", "--sandbox", check=False))
    assert fetch_site_names(stack) == ["ce.example.org"]


def test_killed_services_are_restarted(stack):
    original_processes = {name: stack.find_processes(name) for name in SERVICE_NAMES}
    for name in SERVICE_NAMES:
        stack.kill_service(name)

    wait_until(lambda: all(stack.find_processes(name) - original_processes[name] for name in SERVICE_NAMES))
    wait_until(stack.is_responding)
    wait_until(lambda: not stack.run_gridex("worker", "--check", check=False).returncode)
    wait_until(lambda: not stack.run_gridex("worker", "--slow", "--check", check=False).returncode)
    assert fetch_site_names(stack) == ["ce.example.org"]


def test_stack_restarts_with_its_data_after_sigkill(stack):
    descendants = stack.find_descendants()
    stack.stop(signal.SIGKILL)
    wait_until(lambda: not list_running_commands(descendants))

    assert "no stack is running" in get_error_line(stack.run_gridex("sites", "list", check=False))
    stack.start()
    assert fetch_site_names(stack) == ["ce.example.org"]
    assert "Password" not in stack.output


def test_backup_restores_only_into_empty_database(stack, tmp_path):
    backup_path, restored_stack = tmp_path / "gridex.dump", StackProcess(tmp_path / "new")
    stack.run_gridex("backup", backup_path)
    (tmp_path / "truncated.dump").write_bytes(backup_path.read_bytes()[:-2000])

    assert backup_path.stat().st_mode & 0o777 == 0o600
    assert "not empty" in get_error_line(stack.run_gridex("restore", backup_path, check=False))
    assert "could not restore" in get_error_line(
        restored_stack.run_gridex("restore", tmp_path / "truncated.dump", check=False)
    )
    restored_stack.run_gridex("restore", backup_path)
    with restored_stack.run_in_background():
        assert fetch_site_names(restored_stack) == fetch_site_names(stack) == ["ce.example.org"]
        assert "Password" not in restored_stack.output


def test_sigint_stops_all_processes(stack):
    descendants = stack.find_descendants()
    stack.stop(signal.SIGINT)

    assert stack.process.returncode == 0
    assert len(descendants) > len(SERVICE_NAMES)
    assert list_running_commands(descendants) == []
    assert "Traceback" not in stack.output


def test_port_in_use_error_names_the_address(tmp_path):
    stack = StackProcess(tmp_path)
    with socket.create_server(("127.0.0.1", stack.port)):
        result = subprocess.run(stack.command, env=stack.environ, capture_output=True, text=True)

    assert f"cannot listen on 127.0.0.1:{stack.port}: Address already in use" in get_error_line(result)
