"""Convert trace rows of any format to a NumPy array of jobs."""

import zlib
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exerciser.core.errors import GridexError
from exerciser.formats.streams.limits import SkippedRecords
from exerciser.formats.traces.cells import UNKNOWN_VALUE, CellValues, parse_cell_name, parse_numeric_columns

STATUS_FAILED, STATUS_COMPLETED, STATUS_CANCELLED = 0, 1, 5
FLAG_RESERVATION, FLAG_INTERACTIVE, FLAG_COALLOCATED = 1, 2, 4
# Identical rows without a job id can be distinct jobs.
FLAG_NO_ID = 8
MAX_SUBMIT_TIMESTAMP = 4102444800  # The year 2100.
MAX_DURATION_YEARS = 5
MAX_PROCESSORS = 10**8
MAX_CLUSTERS = 10_000

TRACE_JOB_DTYPE = np.dtype(
    [
        ("fingerprint", "u8"),
        ("submit", "i8"),
        ("start", "i8"),
        ("end", "i8"),
        ("cpus", "i4"),
        ("cluster", "i4"),
        ("project", "i4"),
        ("flags", "u1"),
        ("ran", "?"),
        ("wait_is_known", "?"),
        ("done", "?"),
        ("failed", "?"),
    ]
)
TraceJobArray = NDArray[np.void]
"""An array of `TRACE_JOB_DTYPE`. For a job that never ran, `start` and `end` equal `submit`."""


class TraceColumns(NamedTuple):
    """Raw cell values, as strings or numbers."""

    line: CellValues
    id: CellValues
    submit: CellValues
    wait: CellValues
    run: CellValues
    cpus: CellValues
    status: CellValues
    cluster: CellValues
    project: CellValues
    vo: CellValues
    group: CellValues
    flags: CellValues

    def select_rows(self, mask: NDArray[np.bool_]) -> TraceColumns:
        return TraceColumns._make(list(compress(cells, mask)) for cells in self)


class NameEncoder:
    """Dictionary-encodes the names in a column. Code 0 is the empty (unknown) name."""

    def __init__(self, plural_noun: str, max_count: int) -> None:
        self.plural_noun, self.max_count = plural_noun, max_count
        self.codes = {"": 0}

    def encode(self, cells: CellValues) -> NDArray[np.int32]:
        codes_by_cell = dict.fromkeys(cells)
        for cell in codes_by_cell:
            codes_by_cell[cell] = self.codes.setdefault(parse_cell_name(cell), len(self.codes))
        if len(self.codes) > self.max_count + 1:
            raise GridexError(f"the trace is over the limit of {self.max_count:,} {self.plural_noun}")
        return np.fromiter(map(codes_by_cell.__getitem__, cells), np.int32, len(cells))


@dataclass
class TraceMetadata:
    """Trace-level metadata, complete only after all jobs have been read."""

    installation: str = ""
    computer: str = ""
    acknowledgement: str = ""
    comments: str = ""
    start_time: int = 0
    """The timestamp to which submit times are relative, or 0 if unspecified."""
    is_headerless_part: bool = False
    """Whether the file is SWF with no header and with a first job number above 1."""
    max_cpus: int | None = None
    partitions: dict[str, str] = field(default_factory=dict)
    job_type_flags: int = 0
    """Bit mask of the `FLAG_*` job types that the trace records."""
    clusters: NameEncoder = field(default_factory=lambda: NameEncoder("clusters", MAX_CLUSTERS))
    projects: NameEncoder = field(default_factory=lambda: NameEncoder("projects", 100_000))
    notes: list[str] = field(default_factory=list)

    @property
    def header_key(self) -> str:
        """Equal for all parts of one trace. It is an input of the stored job fingerprints."""
        return f"{self.installation} {self.computer} {self.start_time}"

    @property
    def has_header(self) -> bool:
        return bool(self.installation or self.computer or self.start_time)


def build_job_array(columns: TraceColumns, metadata: TraceMetadata, skipped: SkippedRecords) -> TraceJobArray:
    numbers = parse_numeric_columns(columns.submit, columns.wait, columns.run, columns.cpus, columns.status)
    is_valid = _select_valid_rows(numbers, columns.line, skipped)
    if not is_valid.all():
        columns = columns.select_rows(is_valid)
    submit, wait, run, cpus, status = numbers[:, is_valid]

    jobs = np.zeros(len(submit), TRACE_JOB_DTYPE)
    jobs["ran"] = has_run = run >= 0
    jobs["wait_is_known"] = has_run & (wait != UNKNOWN_VALUE)
    start = submit + np.where(jobs["wait_is_known"], wait, 0)
    jobs["submit"], jobs["start"], jobs["end"] = np.rint([submit, start, start + np.maximum(run, 0)])
    jobs["cpus"] = np.rint(np.maximum(cpus, 0))
    jobs["done"] = (status == STATUS_COMPLETED) | (
        has_run & ~np.isin(status, (STATUS_FAILED, STATUS_CANCELLED))
    )
    jobs["failed"] = status == STATUS_FAILED
    jobs["flags"] = columns.flags
    jobs["cluster"] = metadata.clusters.encode(columns.cluster)
    for cells in (columns.project, columns.vo, columns.group):
        if not jobs["project"].all():
            jobs["project"] = np.where(jobs["project"], jobs["project"], metadata.projects.encode(cells))
    (ids,) = parse_numeric_columns(columns.id)
    for index in np.flatnonzero(np.isnan(ids)).tolist():
        ids[index] = _compute_crc32(parse_cell_name(columns.id[index]))
    jobs["flags"][ids == UNKNOWN_VALUE] |= FLAG_NO_ID
    jobs["fingerprint"] = _compute_job_fingerprints(jobs, ids, metadata)
    return jobs


def _select_valid_rows(
    numbers: NDArray[np.float64], lines: CellValues, skipped: SkippedRecords
) -> NDArray[np.bool_]:
    submit, wait, run, cpus, _ = numbers
    masks_by_reason = {
        "a time, processor count or status is not a plain number": ~np.isfinite(numbers).all(axis=0),
        "no submit time": submit < 0,
        "submitted after the year 2100": submit > MAX_SUBMIT_TIMESTAMP,
        f"waited or ran for over {MAX_DURATION_YEARS} years": np.fmax(abs(wait), run)
        > MAX_DURATION_YEARS * 365 * 86400,
        f"over {MAX_PROCESSORS:,} processors": cpus > MAX_PROCESSORS,
    }
    is_valid = np.ones(len(submit), bool)
    for reason, is_invalid in masks_by_reason.items():
        for index in np.flatnonzero(is_invalid & is_valid).tolist():
            skipped.add(reason, lines[index])
        is_valid &= ~is_invalid
    return is_valid


def _compute_job_fingerprints(
    jobs: TraceJobArray, ids: NDArray[np.float64], metadata: TraceMetadata
) -> NDArray[np.uint64]:
    """Return a format-independent hash per job. Ids alone are not unique across traces."""
    clusters = np.array([_compute_crc32(name) for name in metadata.clusters.codes])[jobs["cluster"]]
    hashes = np.full(
        len(jobs),
        _compute_crc32(metadata.header_key),
        np.uint64,
    )
    for column in (ids.view(np.uint64), jobs["submit"], jobs["end"], jobs["cpus"], clusters):
        hashes = (hashes ^ column.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    return hashes


def _compute_crc32(text: str) -> int:
    return zlib.crc32(text.encode())
