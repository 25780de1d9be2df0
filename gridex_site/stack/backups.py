"""Back up and restore the database with pg_dump and pg_restore."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import psycopg
from django.conf import settings
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from exerciser.core.errors import GridexError
from gridex_site import home
from gridex_site.stack.programs import run_subprocess
from gridex_site.stack.servers import PostgresServer, find_postgres_program


def back_up_database(output_path: Path | None) -> None:
    """Dump the database to `output_path`, or to stdout if it is None."""
    # A sandbox dump could overwrite the production backup, and restore sandbox sites into production.
    if settings.GRIDEX_SANDBOX:
        raise GridexError(
            f"the sandbox is running in {home.get_home_directory()}, and is not backed up: stop it first"
        )
    if not os.environ.get("DATABASE_URL") and not (home.get_home_directory() / "postgres").exists():
        raise GridexError(
            f"there is no database in {home.get_home_directory()}: set GRIDEX_HOME or DATABASE_URL"
        )
    with _ensure_database_running() as (url, version):
        command, environ = _build_client_command("pg_dump", url, version)
        options = ["--format=custom", *([f"--file={output_path.absolute()}"] if output_path else [])]
        run_subprocess("back up the database", [*command, *options], environ, stdout=sys.stdout.buffer)


def restore_database(source: IO[bytes]) -> None:
    with _ensure_database_running() as (url, version):
        with psycopg.connect(url) as connection:
            if connection.execute("SELECT FROM pg_tables WHERE schemaname = current_schema()").rowcount:
                raise GridexError(
                    "the database is not empty: restore into a new GRIDEX_HOME or a new database"
                )
        command, environ = _build_client_command("pg_restore", url, version)
        options = ["--single-transaction", "--no-owner", "--no-privileges"]
        run_subprocess("restore the backup", [*command, *options], environ, stdin=source)


@contextmanager
def _ensure_database_running() -> Iterator[tuple[str, str]]:
    """Yield `(url, major_version)`. Without DATABASE_URL, run GRIDEX_HOME's Postgres for the duration."""
    if url := os.environ.get("DATABASE_URL"):
        yield url, _query_postgres_version(url)
        return
    with home.lock_home_directory():
        postgres = PostgresServer(home.get_home_directory())
        with postgres.service.run_in_background():
            yield postgres.url, _query_postgres_version(postgres.url)


def _query_postgres_version(url: str) -> str:
    try:
        with psycopg.connect(url, connect_timeout=5) as connection:
            return str(connection.info.server_version // 10000)
    except psycopg.Error as error:
        raise GridexError(f"the database does not answer: {str(error).splitlines()[0]}") from None


def _build_client_command(name: str, url: str, version: str) -> tuple[list[str], dict[str, str]]:
    """Return `(command, environ)`. The password goes in PGPASSWORD, because argv is world-readable."""
    connection_parameters = conninfo_to_dict(url)
    environ = (
        {"PGPASSWORD": str(connection_parameters.pop("password"))}
        if "password" in connection_parameters
        else {}
    )
    program = find_postgres_program(name, version)
    return [str(program), "--no-password", f"--dbname={make_conninfo('', **connection_parameters)}"], environ
