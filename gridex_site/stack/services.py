"""The services of a stack and their shared environment."""

import os
import signal

from exerciser.core.queues import MAIN_QUEUE, SLOW_QUEUE
from gridex_site import home
from gridex_site.sandbox import scenario
from gridex_site.stack.address import ListenAddress
from gridex_site.stack.process import ManagedService
from gridex_site.stack.programs import GRIDEX_COMMAND
from gridex_site.stack.servers import PostgresServer, RedisServer
from gridex_site.stack.workers import ping_worker


class StackServices:
    def __init__(self, address: ListenAddress, is_sandbox: bool) -> None:
        self.address = address
        self.state_directory = home.get_state_directory(is_sandbox)
        self.state_directory.mkdir(mode=0o711, exist_ok=True)
        self.environ = self._build_environ(is_sandbox)
        self.application_services = self._create_application_services()
        # A killed stack's web server may still hold the port.
        for service in self.application_services:
            service.kill()
        address.check_port_free()
        self.backing_services = self._create_backing_services(is_sandbox)

    def _build_environ(self, is_sandbox: bool) -> dict[str, str]:
        if is_sandbox:
            home.clear_condor_overrides()
        hosts = [*os.environ.get("GRIDEX_ALLOWED_HOSTS", "").split(","), *self.address.get_host_names()]
        return {
            # By default glibc allocates per-thread arenas, each of which retains its peak size.
            "MALLOC_ARENA_MAX": "1",
            **os.environ,
            "GRIDEX_HOME": str(home.get_home_directory()),
            "GRIDEX_SANDBOX": "true" if is_sandbox else "",
            "GRIDEX_URL": os.environ.get("GRIDEX_URL", "").rstrip("/") or self.address.url,
            "GRIDEX_ALLOWED_HOSTS": ",".join(filter(None, hosts)),
        }

    def _create_backing_services(self, is_sandbox: bool) -> list[ManagedService]:
        services = []
        if is_sandbox:
            grid = scenario.create_sandbox_grid()
            services += [grid.prepare_service(), scenario.create_sandbox_ce(grid).prepare_service()]
            self.environ.update(grid.environ)
        for variable, server_class in (("DATABASE_URL", PostgresServer), ("REDIS_URL", RedisServer)):
            if is_sandbox or not os.environ.get(variable):
                server = server_class(self.state_directory)
                services.append(server.service)
                self.environ[variable] = server.url
        return services

    def _create_application_services(self) -> list[ManagedService]:
        def create_service(name: str, *arguments: str) -> ManagedService:
            return ManagedService(
                name,
                [*GRIDEX_COMMAND, *arguments],
                self.state_directory / "logs" / f"{name}.log",
                self.environ,
            )

        web = create_service("web", "web", f"--bind={self.address.ip}", f"--port={self.address.port}")
        # gunicorn's graceful shutdown (SIGTERM) would wait for idle keep-alive connections.
        web.is_ready, web.stop_signal = self.address.is_responding, signal.SIGINT
        worker, slow_worker = (
            create_service("worker", "worker"),
            create_service("slow-worker", "worker", "--slow"),
        )
        worker.is_ready = lambda: ping_worker(self.environ["REDIS_URL"], MAIN_QUEUE)
        slow_worker.is_ready = lambda: ping_worker(self.environ["REDIS_URL"], SLOW_QUEUE)
        return [web, worker, slow_worker, create_service("beat", "beat")]
