"""Manage a foreground server process and all of its descendants."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from exerciser.core.errors import GridexError
from gridex_site.stack.programs import add_parent_death_signal

# Inherited by a service's descendants, to identify them after their parent has exited.
MARKER_VARIABLE = "GRIDEX_SERVICE_LOG"
START_TIMEOUT_SECONDS = 120
STOP_TIMEOUT_SECONDS = 6
MAX_LOG_BYTES = 10_000_000


@dataclass
class ManagedService:
    name: str
    command: Sequence[str | Path]
    log_path: Path
    environ: Mapping[str, str] = field(default_factory=dict)
    is_ready: Callable[[], bool] = lambda: True
    stop_signal: signal.Signals = signal.SIGTERM
    pre_stop_hook: Callable[[], None] = lambda: None
    process: subprocess.Popen[bytes] | None = field(default=None, init=False)
    started_at: float = field(default=0, init=False)
    _stop_deadline: float | None = field(default=None, init=False)
    _known_processes: set[psutil.Process] = field(default_factory=set, init=False)

    @property
    def exit_status(self) -> int | None:
        """The exit status, or None while the process is running."""
        return self.process.poll() if self.process else 0

    def start(self) -> None:
        """Stop any processes left from an earlier run, then start the service."""
        self.stop()
        self.log_path.parent.mkdir(mode=0o700, exist_ok=True)
        self.started_at = time.monotonic()
        with self.log_path.open("ab") as log_file:
            environ = {**os.environ, **self.environ, MARKER_VARIABLE: _build_process_marker(self.log_path)}
            self.process = subprocess.Popen(
                add_parent_death_signal(self.command, self.stop_signal), env=environ,
                cwd="/", stdin=subprocess.DEVNULL, stdout=log_file, stderr=log_file, start_new_session=True,
            )  # fmt: skip

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not self.is_ready():
            if self.exit_status is not None or time.monotonic() > deadline:
                raise GridexError(
                    f"{self.name} did not start: {self.read_last_log_line()} (see {self.log_path})"
                )
            time.sleep(0.1)

    def request_stop(self) -> None:
        if self._stop_deadline is None and self.process and self.exit_status is None:
            self.pre_stop_hook()
            self._known_processes = self.find_processes()
            self._stop_deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
            self.process.send_signal(self.stop_signal)

    def stop(self) -> None:
        """Send `stop_signal`, wait up to STOP_TIMEOUT_SECONDS, then kill the remaining processes."""
        self.request_stop()
        if self.process and self._stop_deadline:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(max(0, self._stop_deadline - time.monotonic()))
        self.kill()

    def kill(self) -> None:
        # A process may fork before it is killed, so repeat until none remains.
        while processes := set(filter(_is_process_alive, self._known_processes | self.find_processes())):
            self._known_processes = processes
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            time.sleep(0.02)
        if self.process:
            self.process.wait()
        self._stop_deadline = None

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        try:
            self.start()
            self.wait_until_ready()
            yield
        finally:
            self.stop()

    def find_processes(self) -> set[psutil.Process]:
        """Return the service's processes, including those of earlier runs."""
        main_pid = self.process.pid if self.process and self.exit_status is None else None
        return find_service_processes(self.log_path, main_pid)

    def read_last_log_line(self) -> str:
        lines = self.log_path.read_text(errors="replace").strip().splitlines()
        return lines[-1].strip() if lines else "its log is empty"

    def trim_log(self) -> None:
        if self.log_path.exists() and self.log_path.stat().st_size > MAX_LOG_BYTES:
            self.log_path.write_bytes(self.log_path.read_bytes()[-MAX_LOG_BYTES // 2 :])


def find_service_processes(log_path: Path, main_pid: int | None = None) -> set[psutil.Process]:
    marker = _build_process_marker(log_path)
    processes = {
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get(MARKER_VARIABLE) == marker or process.pid == main_pid
    }
    # The marker is not visible in the environment of Postgres backends or HTCondor jobs.
    for process in list(processes):
        with suppress(psutil.NoSuchProcess):
            processes.update(process.children(recursive=True))
    return processes


def _build_process_marker(log_path: Path) -> str:
    """Include the root inode: a containerized stack is visible on the host and may share `log_path`."""
    root = Path("/").stat()
    return f"{root.st_dev}:{root.st_ino}:{log_path}"


def _is_process_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
