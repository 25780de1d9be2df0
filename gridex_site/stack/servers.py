"""Private Postgres and Redis servers, listening only on Unix sockets in mode 0700 directories."""

import os
import re
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import psycopg
import redis

from gridex_site.stack.account import build_user_switch_prefix, create_service_directory
from gridex_site.stack.process import ManagedService
from gridex_site.stack.programs import find_program, run_subprocess

_POSTGRES_SETTINGS = {
    "listen_addresses": "",
    "unix_socket_directories": ".",
    "port": "5432",
    "shared_buffers": "256MB",
    "work_mem": "32MB",
    "maintenance_work_mem": "128MB",
    "random_page_cost": "1.1",
    # Without replication, minimal WAL reduces the log volume and checkpoints of bulk loads.
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "max_wal_size": "2GB",
    "log_checkpoints": "off",
    "timezone": "UTC",
}


def find_postgres_program(name: str, version: str = "") -> Path:
    """Return the path of `name` in major `version` if installed, otherwise in the newest version."""
    directories = [*Path("/usr/lib/postgresql").glob("[0-9]*/bin"), *Path("/usr").glob("pgsql-[0-9]*/bin")]
    versions = {directory: re.findall(r"\d+", str(directory))[0] for directory in directories}
    directories.sort(
        key=lambda directory: (versions[directory] == version, int(versions[directory])), reverse=True
    )
    return find_program(name, "install Postgres (on Debian: apt install postgresql)", directories)


class PostgresServer:
    def __init__(self, directory: Path) -> None:
        self.data_directory = directory / "postgres"
        if not self.data_directory.exists():
            self._initialize_cluster()
        create_service_directory(self.data_directory)
        socket_directory = _shorten_socket_directory(self.data_directory)
        self.url = f"postgres:///postgres?host={socket_directory}&port=5432&user=gridex"
        program = find_postgres_program("postgres", (self.data_directory / "PG_VERSION").read_text().strip())
        command = [
            *build_user_switch_prefix(self.data_directory),
            str(program),
            "-D",
            str(self.data_directory),
            *(f"--{name}={value}" for name, value in _POSTGRES_SETTINGS.items()),
        ]
        self.service = ManagedService(
            "Postgres", command, directory / "logs" / "postgres.log",
            is_ready=self._is_ready, stop_signal=signal.SIGINT,
        )  # fmt: skip

    def _initialize_cluster(self) -> None:
        """Run initdb in a staging directory, so that an interruption leaves no partial cluster."""
        staging_directory = self.data_directory.with_suffix(".new")
        shutil.rmtree(staging_directory, ignore_errors=True)
        create_service_directory(staging_directory)
        run_subprocess(
            "create the database",
            [
                *build_user_switch_prefix(staging_directory),
                find_postgres_program("initdb"),
                "--username=gridex",
                "--auth=trust",
                "--encoding=UTF8",
                "--locale=C.UTF-8",
                staging_directory,
            ],
        )
        staging_directory.rename(self.data_directory)

    def _is_ready(self) -> bool:
        with suppress(psycopg.OperationalError), psycopg.connect(self.url):
            return True
        return False


class RedisServer:
    """Persistence is disabled: the broker holds only periodic tasks, which are resent within seconds."""

    def __init__(self, directory: Path) -> None:
        program = find_program("redis-server", "install Redis (on Debian: apt install redis-server)")
        data_directory = directory / "redis"
        data_directory.mkdir(mode=0o700, exist_ok=True)
        self._socket_path = f"{_shorten_socket_directory(data_directory)}/redis.sock"
        self.url = f"redis+socket://{self._socket_path}"
        # Debian's redis-server is a symlink to a binary that dispatches on argv[0].
        command = [program.with_name("redis-server"), "--dir", data_directory, "--unixsocket", "redis.sock"]
        options = ["--port", "0", "--save", "", "--set-proc-title", "no"]
        self.service = ManagedService(
            "Redis", [*map(str, command), *options], directory / "logs" / "redis.log", is_ready=self._is_ready
        )

    def _is_ready(self) -> bool:
        with suppress(redis.ConnectionError), redis.Redis.from_url(f"unix://{self._socket_path}") as client:
            return bool(client.ping())
        return False


def _shorten_socket_directory(directory: Path) -> str:
    """Return a URL-safe path to `directory` within the 107-byte socket path limit, via /proc if necessary."""
    if re.fullmatch(r"[A-Za-z0-9_./-]{1,90}", str(directory)):
        return str(directory)
    return f"/proc/{os.getpid()}/fd/{os.open(directory, os.O_PATH)}"
