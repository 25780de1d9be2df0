"""An access point's state directory: its lock file, event logs and job directories."""

import fcntl
import os
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings

from exerciser.submission.probes import protocol


class AccessPointWorkspace:
    def __init__(self, access_point_name: str) -> None:
        self._parent_directory: Path = settings.GRIDEX_STATE_DIR.absolute() / "access-points"
        self.root_directory = self._parent_directory / access_point_name
        self.logs_directory = self.root_directory / "logs"
        self.jobs_directory = self.root_directory / "jobs"

    @contextmanager
    def try_lock(self, file_name: str = "lock") -> Iterator[bool]:
        """Yield whether this process acquired the exclusive lock on the workspace.

        This is a file lock because a database lock is released when its connection drops, possibly during a
        submit.
        """
        self._parent_directory.mkdir(parents=True, exist_ok=True)
        for directory in (self.root_directory, self.logs_directory, self.jobs_directory):
            directory.mkdir(exist_ok=True)
            self._chown_to_parent_owner(directory)
        with (self.root_directory / file_name).open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                yield False
            else:
                yield True

    def get_or_create_id(self) -> str:
        """Return a random id that distinguishes this workspace from the same path on another host."""
        path = self.root_directory / "id"
        if not (path.exists() and path.read_text()):
            path.write_text(uuid.uuid4().hex)
        return path.read_text()

    def get_or_create_log(self, now: int) -> Path:
        """Return the log for the hour of `now`. Hourly files avoid rotating a log that HTCondor has open."""
        path = self.logs_directory / time.strftime("events-%Y%m%dT%H.log", time.gmtime(now))
        if not path.exists():
            path.touch()
            self._chown_to_parent_owner(path)
        return path

    def list_test_ids(self) -> set[str]:
        """Return the ids of all job directories. Each precedes its submit, so a crash omits no job."""
        return set(os.listdir(self.jobs_directory)) if self.jobs_directory.is_dir() else set()  # noqa: PTH208

    def get_job_mtime(self, test_id: str) -> int:
        return int((self.jobs_directory / test_id).stat().st_mtime)

    def create_job_directory(self, test_id: str, scripts: Mapping[str, bytes]) -> None:
        directory = self.jobs_directory / test_id
        directory.mkdir(exist_ok=True)
        (directory / protocol.CHALLENGE_FILE).write_text(protocol.build_challenge(test_id))
        for name, content in scripts.items():
            (directory / name).write_bytes(content)
            (directory / name).chmod(0o755)
        for name in (protocol.STDOUT_FILE, protocol.STDERR_FILE):
            (directory / name).touch()
        self._chown_to_parent_owner(*directory.iterdir(), directory)

    def delete_job_directories(self, test_ids: Iterable[str]) -> None:
        for test_id in test_ids:
            shutil.rmtree(self.jobs_directory / test_id, ignore_errors=True)

    def _chown_to_parent_owner(self, *paths: Path) -> None:
        """If root, chown `paths` to the parent directory's owner, since HTCondor runs no jobs as root."""
        if os.geteuid() == 0:
            owner = self._parent_directory.stat()
            for path in paths:
                os.lchown(path, owner.st_uid, owner.st_gid)
