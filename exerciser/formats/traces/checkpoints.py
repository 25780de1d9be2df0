"""Merge the partial rows of a checkpointed job into one job, unless it has a summary row."""

from collections.abc import Iterable, Iterator
from itertools import compress, islice
from typing import Any

import numpy as np

from exerciser.core.errors import GridexError
from exerciser.formats.streams.limits import SkippedRecords
from exerciser.formats.traces.cells import (
    UNKNOWN_VALUE,
    parse_cell_name,
    parse_cell_number,
    parse_numeric_columns,
)
from exerciser.formats.traces.jobs import STATUS_COMPLETED, STATUS_FAILED, TraceColumns

_STATUS_CONTINUED = 2
_JOB_STATUS_BY_PART_STATUS = {_STATUS_CONTINUED: UNKNOWN_VALUE, 3: STATUS_COMPLETED, 4: STATUS_FAILED}
# A job's rows are adjacent, so the older half of the pending jobs is complete at this limit.
_MAX_PENDING_JOBS = 20_000


class _CheckpointedJob:
    def __init__(self, first_part: dict[str, Any]) -> None:
        self.row = first_part | {"run": UNKNOWN_VALUE}
        self.has_first_part = (
            parse_cell_number(first_part["status"]) == _STATUS_CONTINUED
            and parse_cell_number(first_part["submit"]) != UNKNOWN_VALUE
        )
        self.has_last_part = False
        self._part_keys: set[tuple[float, ...]] = set()

    def add_part(self, part: dict[str, Any]) -> None:
        *_, seconds, status = key = tuple(
            parse_cell_number(part[name]) for name in ("submit", "wait", "run", "status")
        )
        if self.has_last_part and key in self._part_keys:
            return
        self._part_keys.add(key)
        if seconds >= 0:
            self.row["run"] = max(self.row["run"], 0) + seconds
        self.row["status"] = _JOB_STATUS_BY_PART_STATUS.get(int(status), UNKNOWN_VALUE)
        self.has_last_part = status != _STATUS_CONTINUED


def merge_checkpointed_jobs(
    blocks: Iterable[TraceColumns], skipped: SkippedRecords
) -> Iterator[TraceColumns]:
    """Raise GridexError if the file starts or ends within a job. Skip other jobs with missing parts."""
    pending_jobs: dict[str, _CheckpointedJob] = {}
    previous_block_ids: Iterable[Any] = ()
    first_line, last_id = None, ""
    for columns in blocks:
        if len(columns.id):
            first_line = columns.line[0] if first_line is None else first_line
            last_id = parse_cell_name(columns.id[-1])
        is_part = np.isin(parse_numeric_columns(columns.status)[0], list(_JOB_STATUS_BY_PART_STATUS))
        if pending_jobs or is_part.any():
            for row in compress(zip(*columns, strict=True), is_part):
                part = dict(zip(TraceColumns._fields, row, strict=True))
                pending_jobs.setdefault(parse_cell_name(part["id"]), _CheckpointedJob(part)).add_part(part)
            columns = columns.select_rows(~is_part)
            for summary_id in (*previous_block_ids, *columns.id):
                pending_jobs.pop(parse_cell_name(summary_id), None)
        previous_block_ids = columns.id if len(columns.id) else previous_block_ids
        yield columns
        if len(pending_jobs) > _MAX_PENDING_JOBS:
            jobs = [pending_jobs.pop(job_id) for job_id in list(islice(pending_jobs, len(pending_jobs) // 2))]
            yield from _iter_complete_jobs(jobs, first_line, skipped)
    if (last_job := pending_jobs.get(last_id)) and not last_job.has_last_part:
        raise _build_split_error(last_job, "ends")
    yield from _iter_complete_jobs(pending_jobs.values(), first_line, skipped)


def _iter_complete_jobs(
    jobs: Iterable[_CheckpointedJob], first_line: Any, skipped: SkippedRecords
) -> Iterator[TraceColumns]:
    rows = []
    for job in jobs:
        # Unless this is job 1, the previous file can end with its summary row or its earlier parts.
        if job.row["line"] == first_line and (not job.has_first_part or parse_cell_number(job.row["id"]) > 1):
            raise _build_split_error(job, "starts")
        if job.has_first_part and job.has_last_part:
            rows.append(job.row.values())
        else:
            skipped.add("a checkpointed job without its first or last part", job.row["line"])
    if rows:
        yield TraceColumns(*zip(*rows, strict=True))


def _build_split_error(job: _CheckpointedJob, verb: str) -> GridexError:
    return GridexError(
        f"line {job.row['line']}: the trace {verb} with a part of a checkpointed job (status 2 to 4), whose "
        "other rows may be in another file; concatenate the files in order, or add the job's summary row"
    )
