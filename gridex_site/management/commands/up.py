import getpass
import os
import socket
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from exerciser.management.base import GridexCommand
from gridex_site import home
from gridex_site.stack.address import ListenAddress
from gridex_site.stack.programs import GRIDEX_COMMAND, run_subprocess
from gridex_site.stack.services import StackServices
from gridex_site.stack.supervisor import (
    StopRequested,
    install_stop_handlers,
    run_service_group,
    supervise_services,
)


class Command(GridexCommand):
    help = (
        "Run the web server, the workers and their scheduler in the foreground. "
        "Without DATABASE_URL and REDIS_URL, also run a private Postgres and Redis under GRIDEX_HOME."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--sandbox",
            action="store_true",
            help="use a private HTCondor grid with sample sites and its own data",
        )
        ListenAddress.add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        address = ListenAddress(options["bind"], options["port"])
        install_stop_handlers()
        with suppress(StopRequested), home.lock_home_directory():
            self.write_line(f"Starting gridex in {home.get_state_directory(options['sandbox'])}")
            if options["sandbox"] and os.environ.get("DATABASE_URL"):
                self.write_line(
                    "The sandbox has a database of its own, and leaves the one at DATABASE_URL alone."
                )
            self._run_stack(StackServices(address, options["sandbox"]))

    def write_line(self, line: str = "") -> None:
        # The stack keeps running after its terminal or output pipe is closed.
        with suppress(OSError):
            super().write_line(line)
            self.stdout.flush()

    def _run_stack(self, services: StackServices) -> None:
        with run_service_group(services.backing_services), home.publish_runtime_settings(services.environ):
            for line in run_subprocess(
                "prepare the database", [*GRIDEX_COMMAND, "prepare"], services.environ
            ).splitlines():
                self.write_line(line)
            with run_service_group(services.application_services):
                self._write_startup_message(services)
                supervise_services(
                    [*services.backing_services, *services.application_services], self.write_line
                )

    def _write_startup_message(self, services: StackServices) -> None:
        address = services.address
        self.write_line(f"gridex is running. Open {services.environ['GRIDEX_URL']}/")
        if os.environ.get("SSH_CONNECTION") and address.ip.is_loopback:
            login = f"{getpass.getuser()}@{socket.gethostname()}"
            self.write_line(
                f"From your own computer, first open a tunnel: ssh -L {address.port}:{address} {login}"
            )
        self.write_line(f"Logs are in {services.state_directory / 'logs'}. Ctrl-C stops everything.")
