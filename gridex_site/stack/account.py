"""The unprivileged service account: Postgres and HTCondor jobs cannot run as root."""

import os
import pwd
import stat
import subprocess
from pathlib import Path

from exerciser.core.errors import GridexError

# In a private mount namespace, mount a tmpfs over the inaccessible directory $1 and bind-mount $2 into it.
_BIND_MOUNT_SCRIPT = """
set -e; umask 022; cd "$2"
mount -t tmpfs -o mode=755 gridex "$1"
mkdir -p "$2"
mount --no-canonicalize --bind . "$2"
cd "$2"; shift 2; exec "$@"
"""


def get_service_account() -> pwd.struct_passwd:
    if os.geteuid():
        return pwd.getpwuid(os.geteuid())
    try:
        return pwd.getpwnam("gridex")
    except KeyError:
        return pwd.getpwnam("nobody")


def create_service_directory(directory: Path) -> None:
    """Create `directory` with mode 0700, and chown it recursively to the service account."""
    directory.mkdir(mode=0o700, exist_ok=True)
    user = get_service_account()
    if directory.stat().st_uid != user.pw_uid:
        for path in [*directory.rglob("*"), directory]:
            os.lchown(path, user.pw_uid, user.pw_gid)


def build_user_switch_prefix(directory: Path) -> list[str]:
    """Return the argv prefix that runs a command as the service account with access to `directory`."""
    if os.geteuid():
        return []
    user = get_service_account()
    setpriv_command = [
        "setpriv",
        f"--reuid={user.pw_uid}",
        f"--regid={user.pw_gid}",
        "--clear-groups",
        "--pdeathsig=keep",
    ]
    inaccessible_parent = next(
        (parent for parent in reversed(directory.parents) if not _can_traverse_directory(user, parent)), None
    )
    if inaccessible_parent is None:
        return setpriv_command
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        raise GridexError(
            f"Postgres and HTCondor run as the user {user.pw_name}, who cannot enter {inaccessible_parent}: "
            "set GRIDEX_HOME to a directory outside it, such as /var/lib/gridex"
        )
    return [
        "unshare",
        "--mount",
        "sh",
        "-c",
        _BIND_MOUNT_SCRIPT,
        "sh",
        str(inaccessible_parent),
        str(directory),
        *setpriv_command,
    ]


def _can_traverse_directory(user: pwd.struct_passwd, directory: Path) -> bool:
    directory_stat = directory.stat()
    return bool(
        directory_stat.st_mode & (stat.S_IXUSR if directory_stat.st_uid == user.pw_uid else stat.S_IXOTH)
    )
