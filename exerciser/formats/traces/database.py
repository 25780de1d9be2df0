"""Read Grid Workloads Archive traces in SQLite format."""

import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from tempfile import NamedTemporaryFile
from typing import BinaryIO

from exerciser.core.errors import GridexError
from exerciser.formats.streams.limits import MAX_RECORD_BYTES, SkippedRecords
from exerciser.formats.traces.cells import UNKNOWN_VALUE, parse_cell_name
from exerciser.formats.traces.checkpoints import merge_checkpointed_jobs
from exerciser.formats.traces.detection import GWF_COLUMN_INDEXES, resolve_gwf_column_indexes
from exerciser.formats.traces.jobs import (
    FLAG_COALLOCATED,
    FLAG_INTERACTIVE,
    FLAG_RESERVATION,
    TraceColumns,
    TraceJobArray,
    TraceMetadata,
    build_job_array,
)

_FETCH_BATCH_SIZE = 5000
_FLAGS_BY_TABLE = {
    "Jobs_Reservation": FLAG_RESERVATION,
    "Jobs_Interactive": FLAG_INTERACTIVE,
    "CoAllocatedJobs": FLAG_COALLOCATED,
}


def read_jobs(stream: BinaryIO, metadata: TraceMetadata, skipped: SkippedRecords) -> Iterator[TraceJobArray]:
    """Yield batches of jobs. `skipped` receives row numbers instead of line numbers."""
    metadata.comments = "Grid Workloads Archive"
    with NamedTemporaryFile() as temporary_file:
        shutil.copyfileobj(stream, temporary_file)
        temporary_file.flush()
        try:
            with closing(sqlite3.connect(f"file:{temporary_file.name}?immutable=1", uri=True)) as database:
                database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_RECORD_BYTES)
                database.text_factory = lambda text: text.decode(errors="replace")
                for columns in merge_checkpointed_jobs(_read_column_batches(database, metadata), skipped):
                    yield build_job_array(columns, metadata, skipped)
        except sqlite3.DataError:
            raise GridexError("a row is over the limit of 1 MB") from None
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise GridexError(f"the database cannot be read: {error}") from None


def _read_column_batches(database: sqlite3.Connection, metadata: TraceMetadata) -> Iterator[TraceColumns]:
    columns = _build_job_select_list(_get_table_columns(database, "Jobs"))
    flag_terms = ["0"]
    for table, flag in _FLAGS_BY_TABLE.items():
        if _index_flagged_job_ids(database, table, flag, metadata):
            metadata.job_type_flags |= flag
            flag_terms.append(f"{flag} * ({columns[0]} IN temp.flagged_jobs_{flag})")
    select_list = ", ".join(f"ifnull({column}, {UNKNOWN_VALUE})" for column in columns)
    cursor, first_row_number = (
        database.execute(f"SELECT {select_list}, ifnull({' + '.join(flag_terms)}, 0) FROM Jobs"),
        1,
    )
    while rows := cursor.fetchmany(_FETCH_BATCH_SIZE):
        lines = range(first_row_number, first_row_number + len(rows))
        yield TraceColumns._make((lines, *zip(*rows, strict=True)))
        first_row_number += len(rows)


def _get_table_columns(database: sqlite3.Connection, table: str) -> list[str]:
    # Views are excluded because their queries might not terminate.
    query = """
        SELECT c.name FROM sqlite_master t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND t.name = ? COLLATE NOCASE ORDER BY c.cid
    """
    return [name for (name,) in database.execute(query, [table])]


def _build_job_select_list(table_columns: list[str]) -> list[str]:
    if not table_columns:
        raise GridexError("this SQLite database has no table Jobs, as those of the Grid Workloads Archive do")
    column_indexes = resolve_gwf_column_indexes(table_columns)
    if max(column_indexes.values()) >= len(table_columns):
        raise GridexError("the table Jobs does not have the columns of the Grid Workloads Format")
    selected_columns = (column for column in TraceColumns._fields if column in GWF_COLUMN_INDEXES)
    return [
        _quote_identifier(table_columns[column_indexes[column]]) if column in column_indexes else "NULL"
        for column in selected_columns
    ]


def _index_flagged_job_ids(
    database: sqlite3.Connection, table: str, flag: int, metadata: TraceMetadata
) -> bool:
    """Copy the job ids in `table` (one or more per cell) to an indexed table; return True on success."""
    if not (columns := _get_table_columns(database, table)):
        return False
    column = _find_job_id_column(columns) or (columns[0] if flag != FLAG_COALLOCATED else None)
    if column is None:
        (row_count,) = database.execute(f"SELECT count(*) FROM {table}").fetchone()
        metadata.notes.append(
            f"{table} has {row_count:,} rows, but no column that clearly holds their job ids."
        )
        return False
    rows = database.execute(f"SELECT {_quote_identifier(column)} FROM {table}")
    job_ids = ((job_id,) for (cell,) in rows for job_id in re.findall(r"[^\s,;:|]+", parse_cell_name(cell)))
    database.execute(f"CREATE TEMP TABLE flagged_jobs_{flag} (id NUMERIC PRIMARY KEY) WITHOUT ROWID")
    database.executemany(f"INSERT OR IGNORE INTO temp.flagged_jobs_{flag} VALUES (?)", job_ids)
    return True


def _find_job_id_column(columns: list[str]) -> str | None:
    """Return the column that holds job ids, as opposed to co-allocation ids."""
    for pattern in (r"job_?ids?", r"(?!.*(grid|alloc)).*job.*(ids?|list).*|jobs"):
        matching_columns = [column for column in columns if re.fullmatch(pattern, column, re.IGNORECASE)]
        if len(matching_columns) == 1:
            return matching_columns[0]
    return columns[0] if len(columns) == 1 else None


def _quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
