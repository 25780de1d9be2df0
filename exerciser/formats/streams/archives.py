"""Open files, directories, standard input, compressed files and archives as UTF-8 streams."""

import bz2
import gzip
import io
import lzma
import os
import shutil
import stat
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import SpooledTemporaryFile
from typing import IO, Any, BinaryIO, NoReturn, cast

from isal import igzip, isal_zlib

from exerciser.core.errors import GridexError
from exerciser.formats.streams.decoding import UNKNOWN_ENCODING, decode_bytes
from exerciser.formats.streams.limits import FORMAT_DETECTION_BYTES
from exerciser.formats.traces.detection import is_sqlite_database

STANDARD_INPUT = "-"
MAX_UNPACKED_BYTES = 20 * 2**30
MAX_NESTING_DEPTH = 4
BLOCK_BYTES = 2**20

ErrorHandler = Callable[[str, str], None]
"""Called with the file name and the error message."""

_DECOMPRESSORS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b": igzip.open,
    b"\xfd7zXZ\0": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
# zipfile raises RuntimeError for an encrypted member or an unsupported compression method.
_ARCHIVE_ERRORS = (
    EOFError,
    RuntimeError,
    ValueError,
    gzip.BadGzipFile,
    cast(type[Exception], isal_zlib.error),
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True)
class SourceFile:
    name: str
    stream: BinaryIO
    """Decompressed, seekable and at offset 0. UTF-8 without a byte-order mark, unless it is SQLite."""
    modified_at: int


def list_input_files(path: str) -> list[str]:
    """Return `[path]`, or a directory's files by ascending mtime, so rotated logs are read in order."""
    if path == STANDARD_INPUT or not Path(path).is_dir():
        return [path]
    return [file for _, file in sorted(_scan_directory(str(Path(path))))]


def _scan_directory(directory: str) -> Iterator[tuple[float, str]]:
    """Yield `(mtime, path)` of each visible file."""
    with suppress(PermissionError), os.scandir(directory) as entries:
        for entry in entries:
            if _is_hidden_name(entry.name):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _scan_directory(entry.path)
            elif entry.is_file():
                yield entry.stat().st_mtime, entry.path.removeprefix("./")


def _raise_file_error(name: str, reason: str) -> NoReturn:
    raise GridexError(f"{name}: {reason}")


def open_source_files(
    path: str, now: int, time_zone: tzinfo, on_error: ErrorHandler = _raise_file_error
) -> Iterator[SourceFile]:
    """Yield each archive member of `path`, or the file itself. Advancing closes the previous stream."""
    name = "standard input" if path == STANDARD_INPUT else path
    unpacker = _ArchiveUnpacker(on_error, time_zone)
    try:
        with (
            unpacker.handle_errors(name),
            sys.stdin.buffer if path == STANDARD_INPUT else Path(path).open("rb") as file,
        ):
            status = None if path == STANDARD_INPUT else os.fstat(file.fileno())
            if status and stat.S_ISREG(status.st_mode):
                yield from unpacker.unpack_source(SourceFile(name, file, int(status.st_mtime)))
            else:
                yield from unpacker.spool_and_unpack(name, file, now, depth=0)
    except _SizeLimitError:
        on_error(name, f"unpacks to more than the limit of {MAX_UNPACKED_BYTES / 2**30:g} GB")


class _SizeLimitError(Exception):
    pass


class _ArchiveUnpacker:
    def __init__(self, on_error: ErrorHandler, time_zone: tzinfo) -> None:
        self.time_zone = time_zone
        self.on_error = on_error
        self.remaining_bytes = MAX_UNPACKED_BYTES

    @contextmanager
    def handle_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except _ARCHIVE_ERRORS as error:
            self.on_error(name, f"cannot be unpacked: {error}")
        except OSError as error:
            self.on_error(name, error.strerror or str(error))

    def unpack_source(self, source: SourceFile, depth: int = 0) -> Iterator[SourceFile]:
        if depth > MAX_NESTING_DEPTH:
            raise ValueError(f"archives are nested more than {MAX_NESTING_DEPTH} deep")
        head = peek_stream(source.stream, FORMAT_DETECTION_BYTES)
        if signature := next(filter(head.startswith, _DECOMPRESSORS), None):
            with _DECOMPRESSORS[signature](source.stream) as file:
                yield from self._unpack_compressed(source, file, depth + 1)
        elif head.startswith(b"PK\x03\x04"):
            yield from self._unpack_zip(source, depth + 1)
        elif head[257:263] in (b"ustar\0", b"ustar "):
            yield from self._unpack_tar(source, depth + 1)
        elif is_sqlite_database(head):
            yield source
        else:
            yield from _transcode_to_utf8(source, head)

    def spool_and_unpack(
        self, name: str, stream: IO[bytes], modified_at: int, depth: int
    ) -> Iterator[SourceFile]:
        with _create_temporary_file() as temporary_file:
            for block in iter(partial(stream.read, BLOCK_BYTES), b""):
                if temporary_file.tell() + len(block) > MAX_UNPACKED_BYTES:
                    raise _SizeLimitError
                temporary_file.write(block)
            temporary_file.seek(0)
            yield from self.unpack_source(SourceFile(name, temporary_file, modified_at), depth)

    def _consume_byte_budget(self, size: int) -> None:
        self.remaining_bytes -= size
        if self.remaining_bytes < 0:
            raise _SizeLimitError

    def _unpack_compressed(self, source: SourceFile, file: BinaryIO, depth: int) -> Iterator[SourceFile]:
        # The decompressed size is unknown. A first pass measures it and detects corruption without writing to
        # disk.
        for block in iter(partial(file.read, BLOCK_BYTES), b""):
            self._consume_byte_budget(len(block))
        file.seek(0)
        modified_at = min(getattr(file, "mtime", None) or source.modified_at, source.modified_at)
        yield from self.unpack_source(SourceFile(source.name, file, modified_at), depth)

    def _unpack_zip(self, source: SourceFile, depth: int) -> Iterator[SourceFile]:
        with zipfile.ZipFile(source.stream) as archive:
            members = [
                member
                for member in archive.infolist()
                if not member.is_dir() and not _is_hidden_path(member.filename)
            ]
            self._consume_byte_budget(sum(member.file_size for member in members))
            for member in sorted(members, key=lambda member: (member.date_time, member.filename)):
                name, modified_at = f"{source.name}:{member.filename}", source.modified_at
                with suppress(ValueError):
                    modified_at = int(datetime(*member.date_time, tzinfo=self.time_zone).timestamp())
                with self.handle_errors(name), archive.open(member) as stream:
                    yield from self.spool_and_unpack(name, stream, modified_at, depth)

    def _unpack_tar(self, source: SourceFile, depth: int) -> Iterator[SourceFile]:
        with tarfile.open(fileobj=source.stream, mode="r|") as archive:
            for member in archive:
                stream = archive.extractfile(member) if member.isfile() else None
                if stream and not _is_hidden_path(member.name):
                    # A sparse member can be larger than the archive.
                    self._consume_byte_budget(member.size if member.issparse() else 0)
                    name, modified_at = (
                        f"{source.name}:{member.name}",
                        int(min(member.mtime, source.modified_at)),
                    )
                    with self.handle_errors(name):
                        yield from self.spool_and_unpack(name, stream, max(modified_at, 0), depth)


def peek_stream(stream: BinaryIO, size: int) -> bytes:
    head = stream.read(size)
    stream.seek(0)
    return head


def _create_temporary_file() -> BinaryIO:
    return cast(BinaryIO, SpooledTemporaryFile(8 * BLOCK_BYTES))


def _transcode_to_utf8(source: SourceFile, head: bytes) -> Iterator[SourceFile]:
    # A full-length head can end inside a character. Two ASCII bytes end one in both UTF-8 and UTF-16.
    is_truncated = len(head) == FORMAT_DETECTION_BYTES
    while is_truncated and not head[-2:].isascii():
        head = head[:-2]
    _, encoding, bom_length = decode_bytes(head)
    if encoding in ("utf-8", UNKNOWN_ENCODING) and not bom_length:
        yield source
        return
    source.stream.seek(bom_length)
    text = io.TextIOWrapper(source.stream, encoding, "replace")
    with text, io.TextIOWrapper(_create_temporary_file(), "utf-8", "replace") as temporary_file:
        shutil.copyfileobj(text, temporary_file)
        temporary_file.seek(0)
        yield SourceFile(source.name, temporary_file.buffer, source.modified_at)


def _is_hidden_path(name: str) -> bool:
    return any(map(_is_hidden_name, PurePosixPath(name).parts))


def _is_hidden_name(name: str) -> bool:
    return name == "__MACOSX" or (name.startswith(".") and name != "..")
