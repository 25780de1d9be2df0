"""Run programs in the Debian 13 root that scripts/in-ce-namespace has prepared."""

import os
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from gridex_site.stack.process import ManagedService

SITE_USER = "griduser"


def get_root_path(path="/"):
    """Return the host's path for `path` in the root."""
    if "GRIDEX_CE_SCRATCH" not in os.environ:
        pytest.fail("these tests need a private network namespace: run scripts/test --ce", pytrace=False)
    return Path(os.environ["GRIDEX_CE_ROOT"], path.lstrip("/"))


def write_root_file(path, text, mode=0o644):
    host_path = get_root_path(path)
    host_path.parent.mkdir(parents=True, exist_ok=True)
    host_path.write_text(text)
    host_path.chmod(mode)


def write_shell_script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def run_in_root(*command):
    environ = {"PATH": "/usr/sbin:/usr/bin"}
    process = subprocess.run(
        ["chroot", get_root_path(), *command], env=environ, capture_output=True, text=True
    )
    assert process.returncode == 0, process
    return process.stdout


def define_root_service(name, command, log_directory, is_ready=lambda: True):
    return ManagedService(
        name, ["chroot", get_root_path(), *command], log_directory / f"{name}.log", is_ready=is_ready
    )


def is_port_open(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False
