"""GRIDEX_HOME: the stack's state directory, lock and published runtime settings."""

import fcntl
import json
import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from exerciser.core.errors import GridexError

# These select the stack, so the running stack's values override the caller's environment.
_STACK_IDENTITY_VARIABLES = ("DATABASE_URL", "REDIS_URL", "CONDOR_CONFIG", "GRIDEX_SANDBOX")


def get_home_directory() -> Path:
    default = "~/.local/state/gridex" if os.geteuid() else "/var/lib/gridex"
    return Path(os.environ.get("GRIDEX_HOME") or default).expanduser().resolve()


def get_state_directory(is_sandbox: bool) -> Path:
    return get_home_directory() / "sandbox" if is_sandbox else get_home_directory()


def get_or_create_secret_key() -> str:
    path = get_home_directory() / "secret_key"
    if not path.exists():
        path.parent.mkdir(mode=0o711, parents=True, exist_ok=True)
        # If processes race, the first hard link succeeds and all of them read that key.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as temporary_file, suppress(FileExistsError):
            print(secrets.token_urlsafe(50), file=temporary_file, flush=True)
            path.hardlink_to(temporary_file.name)
    return path.read_text().strip()


def load_runtime_settings() -> None:
    """Copy the settings of the `gridex up` running in GRIDEX_HOME, if any, into `os.environ`."""
    with suppress(FileNotFoundError), (get_home_directory() / "running.json").open() as settings_file:
        if not _try_lock_file(settings_file, fcntl.LOCK_SH):
            for name, value in json.load(settings_file).items():
                if name in _STACK_IDENTITY_VARIABLES or name not in os.environ:
                    os.environ[name] = value
    if os.environ.get("GRIDEX_SANDBOX"):
        clear_condor_overrides()


def clear_condor_overrides() -> None:
    """Unset `_CONDOR_*` variables, which target a production pool and would override CONDOR_CONFIG."""
    for name in list(os.environ):
        if name.upper().startswith("_CONDOR_"):
            del os.environ[name]


def format_no_stack_message() -> str:
    return (
        f"no stack is running in {get_home_directory()}: "
        "start one with `gridex up`, or set GRIDEX_HOME or DATABASE_URL"
    )


@contextmanager
def lock_home_directory() -> Iterator[None]:
    """Hold an exclusive lock on GRIDEX_HOME. Raise GridexError if another process holds it."""
    get_home_directory().mkdir(mode=0o711, parents=True, exist_ok=True)
    with open(
        get_home_directory() / "lock", "a", opener=lambda path, flags: os.open(path, flags, 0o600)
    ) as lock_file:
        if not _try_lock_file(lock_file, fcntl.LOCK_EX):
            raise GridexError(
                f"a stack is already running in {get_home_directory()}: stop it, or set another GRIDEX_HOME"
            )
        yield


@contextmanager
def publish_runtime_settings(environ: Mapping[str, str]) -> Iterator[None]:
    """Write the stack's settings to running.json. Readers use the file only while it is locked."""
    path = get_home_directory() / "running.json"
    runtime_settings = {
        name: value
        for name, value in environ.items()
        if name in _STACK_IDENTITY_VARIABLES or name.startswith("GRIDEX_")
    }
    write_file_atomically(path, json.dumps(runtime_settings))
    with path.open() as settings_file:
        fcntl.flock(settings_file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def write_file_atomically(
    path: Path, text: str, mode: int = 0o600, owner: tuple[int, int] = (-1, -1)
) -> None:
    """Write a temporary file and rename it to `path`, so that readers never see partial content."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as temporary_file:
        temporary_file.write(text)
        os.fchmod(temporary_file.fileno(), mode)
        os.fchown(temporary_file.fileno(), *owner)
    Path(temporary_file.name).replace(path)


def _try_lock_file(file: IO[str], lock_type: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, lock_type | fcntl.LOCK_NB)
        return True
    return False
