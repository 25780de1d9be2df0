"""Transfer NumPy arrays to and from Postgres without a Python object per value."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from compression import zstd
from functools import lru_cache
from itertools import groupby

import numpy as np

from exerciser.core.arrays import FloatArray, IntArray
from exerciser.core.metric_definitions import PROJECT_METRICS
from exerciser.core.periods import Period

# In Postgres's binary format, a one-dimensional array is a header, then each element's length and value.
_ARRAY_HEADER = struct.Struct(">5i")
_FLOAT8_OID, _INT4_OID = 701, 23
_FLOAT8 = np.dtype([("length", ">i4"), ("value", ">f8")])
_INT4 = np.dtype([("length", ">i4"), ("value", ">i4")])
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_COLUMN_MAJOR_PREFIX = "|"
_compressor = zstd.ZstdCompressor(level=1)


def build_array_sql(expression: str) -> str:
    """Return SQL that encodes an array expression without null elements for `decode_arrays`."""
    return f"coalesce(substr(array_send(({expression})::float8[]), {_ARRAY_HEADER.size + 1}), '')"


def decode_arrays(buffers: Iterable[bytes]) -> FloatArray:
    return np.frombuffer(b"".join(buffers), _FLOAT8)["value"].astype(np.float64)


def count_elements(buffers: Iterable[bytes]) -> IntArray:
    return np.fromiter(map(len, buffers), np.int64) // _FLOAT8.itemsize


def encode_array(values: FloatArray, as_integers: bool = False) -> bytes:
    """Return a `float8[]` or `int4[]` value that a binary COPY can send as `bytea`."""
    oid, dtype = (_INT4_OID, _INT4) if as_integers else (_FLOAT8_OID, _FLOAT8)
    elements = np.empty(len(values), dtype)
    elements["length"], elements["value"] = dtype["value"].itemsize, values
    return _ARRAY_HEADER.pack(1, 0, oid, len(values), 1) + elements.tobytes()


def _compress_block(block: bytes) -> bytes:
    return _compressor.compress(block, zstd.ZstdCompressor.FLUSH_FRAME)


def _decompress_block(block: bytes) -> bytes:
    return zstd.decompress(block) if block.startswith(_ZSTD_MAGIC) else block


def encode_project_amounts(amounts: FloatArray) -> bytes:
    """Return rows of CPUs and PROJECT_METRICS as big-endian float64 columns, compressed if that is shorter.

    Before compression the bytes are grouped by significance, so that the zeros of round numbers form runs.
    """
    values = amounts.T.astype(">f8", order="C")
    compressed = _compress_block(values.view(np.uint8).reshape(-1, 8).T.tobytes())
    return min(values.tobytes(), compressed, key=len)


def decode_project_amounts(buffers: Sequence[bytes], row_counts: IntArray) -> FloatArray:
    """Return the rows of all `buffers`, with NaN in the trailing columns that a buffer lacks."""
    columns = np.full((1 + len(PROJECT_METRICS), row_counts.sum()), np.nan)
    # Buffers with the same layout are decoded together, by their offsets in the result.
    layouts: defaultdict[tuple[int, int, bool], dict[int, bytes]] = defaultdict(dict)
    offset = 0
    for buffer, row_count in zip(buffers, row_counts.tolist(), strict=True):
        if row_count:
            data = _decompress_block(buffer)
            layouts[row_count, len(data), data is not buffer][offset] = data
            offset += row_count
    for (row_count, _, is_shuffled), group in layouts.items():
        octets = np.frombuffer(b"".join(group.values()), np.uint8)
        if is_shuffled:
            octets = np.stack(tuple(octets.reshape(len(group), 8, -1).swapaxes(0, 1)), axis=-1)
        values = octets.view(">f8").reshape(len(group), -1, row_count).swapaxes(0, 1)
        columns[: len(values), np.add.outer(list(group), np.arange(row_count))] = values
    return columns.T


def encode_block(rows: FloatArray, columns: Iterable[str]) -> bytes:
    """Return one line of column names, followed by the rows as float64 values."""
    return f"{','.join(columns)}\n".encode() + rows.tobytes()


def encode_compressed_block(rows: FloatArray, columns: Iterable[str]) -> bytes:
    """Like `encode_block`, but in column-major order, which compresses better and decompresses faster."""
    return _compress_block(_COLUMN_MAJOR_PREFIX.encode() + encode_block(rows.T, columns))


def decode_blocks(blocks: Iterable[bytes], defaults: Mapping[str, float]) -> FloatArray:
    """Return the rows of plain or compressed blocks. `defaults` has the columns and their fill values."""
    tables = []
    for header, group in groupby(map(_decompress_block, blocks), _get_header):
        stored = _read_columns(header, list(group))
        tables.append(_select_columns(header, stored, defaults).T)
    return tables[0] if len(tables) == 1 else np.concatenate([np.empty((0, len(defaults))), *tables])


def decode_block_slice(block: bytes, defaults: Mapping[str, float], period: Period) -> FloatArray:
    """Return the columns of `defaults`, for the rows of `block` that start in `period`.

    The first stored column is the start, in ascending order.
    """
    block = _decompress_block(block)
    header = _get_header(block)
    stored = _read_columns(header, [block])
    first, last = stored[0].searchsorted((period.since, period.until)).tolist()
    return _select_columns(header, stored[:, first:last], defaults)


def _get_header(block: bytes) -> bytes:
    return block[: block.index(b"\n") + 1]


def _read_columns(header: bytes, blocks: list[bytes]) -> FloatArray:
    """Return the values of uncompressed `blocks` that begin with `header`, indexed by column and row."""
    column_count, buffers = header.count(b",") + 1, [memoryview(block)[len(header) :] for block in blocks]
    if not header.startswith(_COLUMN_MAJOR_PREFIX.encode()):
        return np.frombuffer(b"".join(buffers)).reshape(-1, column_count).T
    tables = [np.frombuffer(buffer).reshape(column_count, -1) for buffer in buffers]
    return tables[0] if len(tables) == 1 else np.concatenate(tables, axis=1)


def _select_columns(header: bytes, stored: FloatArray, defaults: Mapping[str, float]) -> FloatArray:
    indices, missing_columns = _locate_columns(header, tuple(defaults))
    if indices is None:
        return stored
    columns = stored[indices]
    if len(missing_columns):
        columns[missing_columns] = np.array(list(defaults.values()))[missing_columns, None]
    return columns


@lru_cache
def _locate_columns(header: bytes, names: tuple[str, ...]) -> tuple[IntArray | None, IntArray]:
    """Return each name's index in `header` (None if all are in order), and the missing names' indices."""
    stored_names = tuple(header.decode().strip().removeprefix(_COLUMN_MAJOR_PREFIX).split(","))
    indices = np.array([stored_names.index(name) if name in stored_names else -1 for name in names])
    return None if stored_names == names else indices, np.flatnonzero(indices < 0)
