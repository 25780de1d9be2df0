"""Restore the backup of release 0.1.0 into a new database, and migrate it.

These tests use only commands and HTTP, so that internal renames do not affect them. Do not edit `data/` to
make one pass: it is the output of that release (see recorder/record.py).
"""

import os
import uuid
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock
from urllib.parse import quote, urlencode

import psycopg
import pytest
import time_machine
from django.contrib.auth import get_user_model
from django.contrib.contenttypes.models import ContentType
from django.db import connection
from django.test import Client, override_settings

from tests.upgrade.recording import DATA_DIRECTORY, RECORDING, run_command


class Table(NamedTuple):
    name: str
    row_count: int


class Upgrade(NamedTuple):
    """Tables are keyed by OID, which a rename preserves."""

    database_name: str
    tables_before: dict[int, Table]
    tables_after: dict[int, Table]


def _get_database_url():
    parameters = connection.get_connection_params()
    query = {key: parameters[key] for key in ("host", "port", "user", "password") if key in parameters}
    return f"postgres:///{parameters['dbname']}?{urlencode(query, quote_via=quote)}"


@contextmanager
def _create_database(template):
    name = f"test_upgrade_{uuid.uuid4().hex}"
    with psycopg.connect(_get_database_url(), autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        try:
            yield name
        finally:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def _use_database(name, django_db_blocker):
    """Connect Django to the database `name`, with the clock and time zone of the recording."""

    def reset_connection():
        connection.close()
        ContentType.objects.clear_cache()

    with (
        django_db_blocker.unblock(),
        mock.patch.dict(connection.settings_dict, NAME=name),
        override_settings(TIME_ZONE=RECORDING["time_zone"]),
        time_machine.travel(RECORDING["time"], tick=False),
    ):
        reset_connection()
        try:
            yield
        finally:
            reset_connection()


def _count_table_rows():
    with connection.cursor() as cursor:
        tables = cursor.execute("SELECT relid, relname FROM pg_stat_user_tables").fetchall()
        return {
            oid: Table(name, cursor.execute(f'SELECT count(*) FROM "{name}"').fetchone()[0])
            for oid, name in tables
        }


@pytest.fixture(scope="session")
def upgrade(django_db_modify_db_settings, django_db_blocker):
    with _create_database("template0") as name:
        with _use_database(name, django_db_blocker):
            with mock.patch.dict(os.environ, DATABASE_URL=_get_database_url()):
                run_command("restore", DATA_DIRECTORY / "database.dump")
            tables_before = _count_table_rows()
            run_command("migrate")
            tables_after = _count_table_rows()
        yield Upgrade(name, tables_before, tables_after)


@pytest.fixture
def upgraded_database(upgrade, django_db_blocker):
    """A copy for one test. Unlike a rolled-back transaction, it checks deferred constraints on commit."""
    with _create_database(upgrade.database_name) as name, _use_database(name, django_db_blocker):
        yield


@pytest.fixture
def create_client(upgraded_database):
    def create_client(username):
        client = Client()
        client.force_login(get_user_model().objects.get(username=username))
        return client

    return create_client


@pytest.fixture
def superuser_client(create_client):
    return create_client("admin")
