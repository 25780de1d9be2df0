import os
from argparse import ArgumentParser
from typing import Any

from django.db import connection
from gunicorn.app.base import BaseApplication

from exerciser.heartbeats import STARTED, record_heartbeat
from exerciser.management.base import GridexCommand
from gridex_site.stack.address import ListenAddress
from gridex_site.wsgi import application


class Command(GridexCommand):
    help = "Run only the web server."

    def add_arguments(self, parser: ArgumentParser) -> None:
        ListenAddress.add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        address = ListenAddress(options["bind"], options["port"])
        address.check_port_free()
        record_heartbeat(STARTED)
        # Forked gunicorn workers must not share this database connection.
        connection.close()
        GunicornServer(address).run()


class GunicornServer(BaseApplication):  # type: ignore[misc]
    def __init__(self, address: ListenAddress) -> None:
        self.address = address
        super().__init__()

    def load_config(self) -> None:
        self.cfg.set("bind", str(self.address))
        self.cfg.set("workers", min(max(len(os.sched_getaffinity(0)), 2), 4))
        self.cfg.set("threads", 4)
        self.cfg.set("control_socket_disable", True)

    def load(self) -> Any:
        return application
