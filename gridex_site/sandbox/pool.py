"""A private HTCondor pool on loopback, for the sandbox and for tests."""

import os
import pwd
import random
import secrets
import signal
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from exerciser.core.errors import GridexError
from gridex_site.home import write_file_atomically
from gridex_site.stack.account import build_user_switch_prefix, create_service_directory, get_service_account
from gridex_site.stack.process import ManagedService
from gridex_site.stack.programs import find_program, run_subprocess

# Below the kernel's ephemeral range, so that the port is still free at the next start.
PORT_RANGE = range(20000, 32000)


@dataclass(frozen=True)
class CondorDaemon:
    """A schedd or startd in addition to the grid's base daemons.

    `settings` apply to this daemon only. Its children, such as starters, read only `global_config_lines`.
    """

    program: str
    name: str
    settings: Mapping[str, str] = field(default_factory=dict)
    global_config_lines: Sequence[str] = ()

    @property
    def local_name(self) -> str:
        return self.name.upper().replace("-", "_")

    @property
    def work_directory_name(self) -> str:
        return "spool" if self.program == "schedd" else "execute"

    def build_config_lines(self) -> list[str]:
        subsystem, local_name = self.program.upper(), self.local_name
        daemon_settings = {
            f"{subsystem}_NAME": f"{self.name}@localhost",
            f"{subsystem}_LOG": f"$(LOG)/{self.name}.log",
            f"{subsystem}_ADDRESS_FILE": f"$(LOG)/{self.name}.address",
            f"{subsystem}_DAEMON_AD_FILE": f"$(LOG)/{self.name}.ad",
            self.work_directory_name.upper(): f"$(LOCAL_DIR)/{self.work_directory_name}/{self.name}",
            **self.settings,
        }
        return [
            f"{local_name} = $({subsystem})",
            f"{local_name}_ARGS = -local-name {local_name}",
            *(f"{local_name}.{key} = {value}" for key, value in daemon_settings.items()),
            *self.global_config_lines,
        ]


def define_schedd(name: str, **settings: str) -> CondorDaemon:
    """Define a CE or an additional access point, advertised as `name`@localhost."""
    return CondorDaemon("schedd", name, settings)


def define_startd(name: str, resource_name: str, **settings: str) -> CondorDaemon:
    """Define a glidein-like EP with one partitionable slot."""
    return CondorDaemon("startd", name, {"GLIDEIN_ResourceName": f'"{resource_name}"', **settings})


class PrivateGrid:
    """A collector and, unless `collector_only`, a negotiator, an access point and `daemons`.

    State is stored in `directory`. Job files belong in `jobs_directory`, which the daemons can write to.
    `mount_directory` is a parent of `directory` that the daemons must also be able to reach.
    """

    def __init__(
        self,
        directory: Path,
        daemons: Sequence[CondorDaemon] = (),
        config: str = "",
        collector_only: bool = False,
        mount_directory: Path | None = None,
    ) -> None:
        master_path = find_program("condor_master", "the sandbox needs HTCondor's daemons; run scripts/setup")
        if "$" in str(directory):
            raise GridexError(f"HTCondor cannot work in {directory}, because of the $ in its name")
        directory.mkdir(parents=True, exist_ok=True)
        directory.chmod(0o711)
        self.directory = directory
        self.jobs_directory = directory / "access-points"
        self.local_directory = directory / "condor"
        self.environ = {"CONDOR_CONFIG": str(directory / "condor_config")}
        self._release_directory = master_path.parents[1]
        self._base_daemon_names = ["COLLECTOR"] if collector_only else ["COLLECTOR", "NEGOTIATOR", "SCHEDD"]
        self._daemons, self._extra_config = daemons, config
        self._user_switch_prefix = build_user_switch_prefix(mount_directory or directory)
        # Django sets TZ to its time zone, but event log timestamps must be in the system's.
        command = [*self._user_switch_prefix, "env", "--unset=TZ", str(master_path), "-f", "-t"]
        self.service = ManagedService(
            "HTCondor",
            command,
            directory / "logs" / "htcondor.log",
            self.environ,
            self._is_ready,
            signal.SIGQUIT,
        )

    @property
    def port(self) -> int:
        return int((self.directory / "condor_port").read_text())

    @property
    def collector_address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def format_grid_resource(self, schedd_name: str) -> str:
        """Return the grid_resource value that submits to `schedd_name` over Condor-C."""
        return f"condor {schedd_name}@localhost {self.collector_address}"

    def prepare_service(self) -> ManagedService:
        self.service.stop()
        # Queued jobs refer to the port, so reuse it unless another process has bound it.
        if not (self.directory / "condor_port").exists() or not is_port_free(self.port):
            write_file_atomically(self.directory / "condor_port", str(find_free_port()))
        self._write_config()
        self._issue_token()
        return self.service

    def run_condor_tool(self, name: str, *arguments: str | Path) -> str:
        """Run the HTCondor command `name` as the service account and return its stdout."""
        program = find_program(
            name, "run scripts/setup", [self._release_directory / "bin", self._release_directory / "sbin"]
        )
        # Several commands are symlinks to one binary that dispatches on argv[0].
        command = [
            *self._user_switch_prefix,
            str(program.with_name(name)),
            *map(str, arguments),
        ]
        return run_subprocess(f"run {name}", command, self.environ)

    def reconfigure(self, daemons: Sequence[CondorDaemon]) -> None:
        """Replace the running grid's additional daemons with `daemons`, stopping any not listed."""
        self._daemons = daemons
        self._write_config()
        self.run_condor_tool("condor_reconfig")

    def _write_config(self) -> None:
        create_service_directory(self.jobs_directory)
        create_service_directory(self.local_directory)
        for name in ("log", "tmp", "spool", "execute", "keys"):
            create_service_directory(self.local_directory / name)
        for daemon in self._daemons:
            create_service_directory(self.local_directory / daemon.work_directory_name / daemon.name)
        local_names = " ".join(daemon.local_name for daemon in self._daemons)
        lines = [
            f"RELEASE_DIR = {self._release_directory}",
            f"GRID_DIR = {self.directory}",
            f"SHARED_PORT_PORT = {self.port}",
            f"ACCOUNT = {get_service_account().pw_name}",
            f"DAEMON_LIST = MASTER {' '.join(self._base_daemon_names)} {local_names}",
            f"DC_DAEMON_LIST = + {local_names}",
            Path(__file__).with_name("pool.conf").read_text(),
            *self._build_role_config_lines(),
            self._extra_config,
        ]
        write_file_atomically(Path(self.environ["CONDOR_CONFIG"]), "\n".join(lines) + "\n", mode=0o644)

    def _build_role_config_lines(self) -> list[str]:
        return [line for daemon in self._daemons for line in daemon.build_config_lines()]

    def _issue_token(self) -> None:
        owner, key = get_service_account(), self.directory / "signing_key"
        if not key.exists():
            write_file_atomically(key, secrets.token_hex())
        os.chown(key, owner.pw_uid, owner.pw_gid)
        token = self.run_condor_tool("condor_token_create", "-identity", f"{owner.pw_name}@localhost")
        # HTCondor reads only token files owned by the current user, so root needs a separate copy.
        for reader in (owner, pwd.getpwuid(os.geteuid())):
            token_path = self.directory / f"tokens-{reader.pw_name}" / "grid"
            token_path.parent.mkdir(mode=0o700, exist_ok=True)
            write_file_atomically(token_path, token)
            for path in (token_path, token_path.parent):
                os.lchown(path, reader.pw_uid, reader.pw_gid)

    def _list_expected_ads(self) -> list[str]:
        expected_names = [f"{daemon.name}@localhost" for daemon in self._daemons]
        if "SCHEDD" in self._base_daemon_names:
            expected_names += ["Negotiator", f"Scheduler {get_service_account().pw_name}@localhost"]
        return expected_names

    def _is_ready(self) -> bool:
        with suppress(GridexError):
            status_output = self.run_condor_tool("condor_status", "-any", "-af", "MyType", "Name")
            return all(name in status_output for name in self._list_expected_ads())
        return False


def is_port_free(port: int) -> bool:
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


def find_free_port() -> int:
    return next(filter(is_port_free, random.SystemRandom().sample(PORT_RANGE, len(PORT_RANGE))))
