"""Read an access point's event logs incrementally, across renames, copies and truncation."""

import hashlib
import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, tzinfo
from pathlib import Path
from typing import BinaryIO
from zoneinfo import ZoneInfo

from exerciser.core.periods import HOUR
from exerciser.models.access_points import AccessPoint, LogPosition

LOCALTIME_PATH = Path("/etc/localtime")
_END_OF_EVENT = b"\n...\n"
_HEAD_BYTES = 4096
_TAIL_BYTES = 256


@dataclass(frozen=True)
class EventLogBatch:
    """Unread log content. Call `save_positions` in the transaction that stores its events."""

    chunks: list[bytes]
    updated_positions: list[LogPosition]
    obsolete_position_ids: list[int]

    def save_positions(self) -> None:
        if self.obsolete_position_ids:
            LogPosition.objects.filter(pk__in=self.obsolete_position_ids).delete()
        LogPosition.objects.bulk_create(
            self.updated_positions,
            update_conflicts=True,
            unique_fields=["access_point", "head_digest"],
            update_fields=["offset", "tail_digest"],
        )


def get_log_time_zone() -> tzinfo:
    """Return the system time zone, which HTCondor logs use. Django sets TZ to GRIDEX_TIME_ZONE."""
    if not LOCALTIME_PATH.is_file():
        return UTC
    with LOCALTIME_PATH.open("rb") as file:
        return ZoneInfo.from_file(file)


def read_new_log_events(access_point: AccessPoint, logs_directory: Path) -> EventLogBatch:
    saved_positions = {
        position.head_digest: position for position in LogPosition.objects.filter(access_point=access_point)
    }
    chunks, updated_positions = [], []
    for head_digest, file in _open_distinct_logs(logs_directory):
        start = _find_resume_offset(file, saved_positions.pop(head_digest, None))
        file.seek(start)
        if chunk := _trim_partial_event(file.read()):
            end = start + len(chunk)
            chunks.append(chunk)
            updated_positions.append(
                LogPosition(
                    access_point=access_point,
                    head_digest=head_digest,
                    offset=end,
                    tail_digest=_hash_bytes_before_offset(file, end),
                )
            )
    return EventLogBatch(chunks, updated_positions, [position.pk for position in saved_positions.values()])


def delete_old_logs(logs_directory: Path, active_log_paths: Collection[str], now: int) -> None:
    """Delete logs unmodified for an hour, except `active_log_paths` and their rotated copies.

    Call this only after all logs have been read.
    """
    active_names = tuple(Path(path).name for path in active_log_paths)
    for path in logs_directory.iterdir():
        with suppress(FileNotFoundError):
            if (
                path.is_file()
                and not path.name.startswith(active_names)
                and path.stat().st_mtime < now - HOUR
            ):
                path.unlink()


def _open_distinct_logs(logs_directory: Path) -> Iterator[tuple[str, BinaryIO]]:
    """Yield `(digest of first event, file)`, oldest first. Of files with equal digests, yield the largest."""
    with ExitStack() as stack:
        files: list[BinaryIO] = []
        for path in filter(Path.is_file, logs_directory.iterdir()):
            with suppress(FileNotFoundError):
                files.append(stack.enter_context(path.open("rb", buffering=0)))
        files.sort(key=lambda file: os.fstat(file.fileno()).st_size)
        files_by_first_event = {_read_first_event(file): file for file in files}
        # Fields 2 and 3 of an event are its date and time.
        for head in sorted(filter(None, files_by_first_event), key=lambda head: head.split()[2:4]):
            yield _compute_digest(head), files_by_first_event[head]


def _read_first_event(file: BinaryIO) -> bytes:
    """Return the first event, or b"" if it is incomplete."""
    head = file.read(_HEAD_BYTES)
    event, terminator, _ = head.partition(_END_OF_EVENT)
    return event if terminator or len(head) == _HEAD_BYTES else b""


def _find_resume_offset(file: BinaryIO, position: LogPosition | None) -> int:
    # A truncated log is reread from offset 0. The recorder ignores events that are already stored.
    return (
        position.offset
        if position and position.tail_digest == _hash_bytes_before_offset(file, position.offset)
        else 0
    )


def _trim_partial_event(data: bytes) -> bytes:
    events, terminator, _ = data.rpartition(_END_OF_EVENT)
    return events + terminator


def _hash_bytes_before_offset(file: BinaryIO, offset: int) -> str:
    length = min(offset, _TAIL_BYTES)
    return _compute_digest(os.pread(file.fileno(), length, offset - length))


def _compute_digest(data: bytes) -> str:
    return hashlib.blake2s(data, digest_size=16).hexdigest()
