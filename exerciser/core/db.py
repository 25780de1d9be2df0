"""Plain SQL, for the paths where building model instances would cost more than the query."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import orjson
import psycopg
from django.db import connection, transaction

QueryParameters = Sequence[Any] | Mapping[str, Any] | None


def fetch_rows(sql: str, parameters: QueryParameters = None) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())


def execute_sql(sql: str, parameters: QueryParameters = None) -> int:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return int(cursor.rowcount)


def copy_rows(table: str, columns: Mapping[str, str], rows: Iterable[Sequence[Any]]) -> None:
    """Insert `rows` with a binary COPY. `columns` maps each column name to its Postgres type."""
    statement = f"COPY {table} ({', '.join(columns)}) FROM STDIN (FORMAT BINARY)"
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.copy(statement) as copy:
        copy.set_types(list(columns.values()))
        for row in rows:
            copy.write_row(row)


@contextmanager
def read_consistent_snapshot() -> Iterator[None]:
    """Make all statements see the same commits, unless the caller has a transaction of its own."""
    is_nested = connection.in_atomic_block
    with transaction.atomic():
        if not is_nested:
            execute_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield


def acquire_advisory_lock(name: str, is_shared: bool = False) -> None:
    """Block until the advisory lock `name` is acquired. It is released when the transaction ends."""
    function = "pg_advisory_xact_lock_shared" if is_shared else "pg_advisory_xact_lock"
    execute_sql(f"SELECT {function}(hashtextextended(%s, 0))", [name])


def try_advisory_lock(name: str) -> bool:
    """Acquire the transaction-level advisory lock `name` without blocking. Return whether it succeeded."""
    return bool(fetch_rows("SELECT pg_try_advisory_xact_lock(hashtextextended(%s, 0))", [name])[0][0])


def get_server_error(error: BaseException | None) -> str:
    """Return the server's message, such as "deadlock detected", or "" if the connection failed."""
    cause = error and error.__cause__
    # These SQLSTATE prefixes are connection failures and server shutdowns.
    if isinstance(cause, psycopg.Error) and cause.sqlstate and not cause.sqlstate.startswith(("08", "57P")):
        return cause.diag.message_primary or cause.sqlstate
    return ""


def fetch_prepared(sql: str, parameters: QueryParameters = None) -> list[tuple[Any, ...]]:
    """Like `fetch_rows`, as a prepared statement with binary results. `sql` must be constant."""
    connection.ensure_connection()
    # Django's cursors never prepare statements, so this threshold does not affect them.
    connection.connection.prepare_threshold = 0
    wrap: Any = connection.make_debug_cursor if connection.queries_logged else connection.make_cursor
    with connection.wrap_database_errors, psycopg.Cursor(connection.connection) as cursor:
        cursor.format = psycopg.pq.Format.BINARY
        wrap(cursor).execute(sql, parameters)
        return cursor.fetchall()


def format_array_literal(values: Iterable[int]) -> str:
    """Format a list or NumPy array of integers as a Postgres array literal.

    For a C-contiguous array, this is about 40 times faster than psycopg's adaptation.
    """
    return f"{{{orjson.dumps(values, default=list, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].decode()}}}"
