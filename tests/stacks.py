"""Run `gridex up` as a subprocess."""

import json
import os
import re
import secrets
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import ip_address
from urllib.request import urlopen

import psutil
from django.db import connection
from django.test import override_settings

from gridex_site.sandbox.pool import PrivateGrid, find_free_port
from gridex_site.stack.address import ListenAddress
from gridex_site.stack.process import ManagedService, find_service_processes
from gridex_site.stack.programs import GRIDEX_COMMAND, add_parent_death_signal
from tests.services import (
    configure_database_connection,
    create_temporary_directory,
    use_grid_config,
    wait_until,
)


def build_isolated_environ(**overrides):
    """Return `os.environ` plus `overrides`, without the variables that select other services."""
    excluded_prefixes = ("GRIDEX_", "DATABASE_URL", "REDIS_URL", "DJANGO_", "SSH_", "TZ")
    return {
        name: value for name, value in os.environ.items() if not name.startswith(excluded_prefixes)
    } | overrides


class StackProcess:
    def __init__(self, home_directory, *arguments, environ=None, program=GRIDEX_COMMAND):
        self.home_directory, self.program = home_directory, program
        self.state_directory = home_directory / "sandbox" if "--sandbox" in arguments else home_directory
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.environ = build_isolated_environ(GRIDEX_HOME=str(home_directory), **(environ or {}))
        self.command = [*program, "up", f"--port={self.port}", *arguments]

    def start(self):
        self.process = subprocess.Popen(
            add_parent_death_signal(self.command), env=self.environ, cwd="/", text=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        )  # fmt: skip
        self.output = ""
        for line in self.process.stdout:
            self.output += line
            if "Ctrl-C" in line:
                return
        raise AssertionError(f"gridex up failed:\n{self.output}")

    def stop(self, stop_signal=signal.SIGTERM):
        self.process.send_signal(stop_signal)
        self.output += self.process.communicate()[0]

    @contextmanager
    def run_in_background(self):
        try:
            self.start()
            yield self
        finally:
            if self.is_started:
                self.stop()

    @property
    def is_started(self):
        return not self.process.stdout.closed

    @property
    def admin_password(self):
        return re.search(r"Password: (\S+)", self.output)[1]

    @property
    def grid(self):
        return PrivateGrid(self.state_directory)

    def run_gridex(self, *arguments, check=True, **options):
        command = [*self.program, *map(str, arguments)]
        result = subprocess.run(command, env=self.environ, capture_output=True, text=True, **options)
        assert not (check and result.returncode), result.stdout + result.stderr
        return result

    def is_responding(self):
        return ListenAddress(ip_address("127.0.0.1"), self.port).is_responding()

    def find_descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def fetch_text(self, path):
        with urlopen(self.url + path) as response:
            return response.read().decode()

    def fetch_json(self, path):
        return json.loads(self.fetch_text(path))

    def read_service_log(self, name):
        return self._create_service(name).log_path.read_text()

    def find_processes(self, name):
        return find_service_processes(self._create_service(name).log_path)

    def kill_service(self, name):
        """Send SIGKILL to every process of the service `name`. The supervisor restarts it."""
        for process in wait_until(lambda: self.find_processes(name), description=name):
            with suppress(psutil.NoSuchProcess):
                process.kill()

    @contextmanager
    def run_extra_worker(self, *arguments):
        """Run an additional, unsupervised worker."""
        service = self._create_service(f"worker-{secrets.token_hex(4)}", "worker", *arguments)
        with service.run_in_background():
            yield service

    @contextmanager
    def connect_test_process(self):
        """Connect this process's ORM and HTCondor bindings to the stack."""
        runtime_settings = json.loads((self.home_directory / "running.json").read_text())
        original_settings = dict(connection.settings_dict)
        with ExitStack() as cleanup:
            cleanup.callback(connection.settings_dict.update, original_settings)
            cleanup.callback(connection.close)
            configure_database_connection(runtime_settings["DATABASE_URL"])
            is_sandbox = bool(runtime_settings["GRIDEX_SANDBOX"])
            cleanup.enter_context(
                override_settings(GRIDEX_STATE_DIR=self.state_directory, GRIDEX_SANDBOX=is_sandbox)
            )
            if is_sandbox:
                cleanup.enter_context(use_grid_config(self.grid))
            yield

    def _create_service(self, name, *arguments):
        return ManagedService(
            name, [*self.program, *arguments], self.state_directory / "logs" / f"{name}.log", self.environ
        )


@contextmanager
def run_temporary_stack(*arguments, environ=None):
    with (
        create_temporary_directory() as home_directory,
        StackProcess(home_directory, *arguments, environ=environ).run_in_background() as stack,
    ):
        yield stack
