"""Locate and run external programs, including those outside an unprivileged user's PATH."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from exerciser.core.errors import GridexError

# -P excludes the untrusted working directory from sys.path.
GRIDEX_COMMAND = [sys.executable, "-P", "-m", "gridex_site"]


def find_program(name: str, install_hint: str, extra_directories: Sequence[Path] = ()) -> Path:
    """Return the path of `name` with symlinks resolved, as related binaries are in the target directory."""
    directories = [*map(str, extra_directories), *os.get_exec_path(), "/usr/local/bin", "/usr/sbin"]
    if (program_path := shutil.which(name, path=os.pathsep.join(directories))) is None:
        raise GridexError(f"{name} is not installed: {install_hint}")
    return Path(program_path).resolve()


def add_parent_death_signal(
    command: Sequence[str | Path], death_signal: signal.Signals = signal.SIGKILL
) -> list[str | Path]:
    """Wrap `command` so that the kernel sends it `death_signal` when this process exits for any reason."""
    return ["setpriv", f"--pdeathsig={death_signal.name}", *command]


def run_subprocess(
    action: str,
    command: Sequence[str | Path],
    environ: Mapping[str, str] | None = None,
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    stdout: IO[bytes] | int = subprocess.PIPE,
) -> str:
    """Run `command` and return its stdout. On a nonzero exit status, raise GridexError naming `action`."""
    result = subprocess.run(
        add_parent_death_signal(command), env={**os.environ, **(environ or {})}, cwd="/",
        stdin=stdin, stdout=stdout, stderr=subprocess.PIPE, text=True, errors="replace",
    )  # fmt: skip
    if result.returncode:
        cause = " ".join(result.stderr.removeprefix("gridex: ").split())[-400:]
        raise GridexError(f"could not {action}: {cause or f'exit status {result.returncode}'}")
    return result.stdout or ""
