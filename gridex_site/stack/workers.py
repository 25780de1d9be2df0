"""Run Celery's worker and beat commands, and ping workers."""

import gc
import socket

from celery import Celery
from django.conf import settings
from kombu.exceptions import OperationalError

from exerciser.core.errors import GridexError
from gridex_site.celery import app


def get_broker_url() -> str:
    if not settings.REDIS_URL:
        raise GridexError("set REDIS_URL, or set GRIDEX_HOME to where `gridex up` is running")
    return settings.REDIS_URL


def run_celery(*arguments: str) -> None:
    get_broker_url()
    # As in wsgi.py, freezing keeps imported modules shared between forked processes.
    app.loader.import_default_modules()
    gc.freeze()
    app.start(["--quiet", *arguments, "--loglevel=WARNING"])


def get_worker_name(queue: str) -> str:
    return f"{queue}@{socket.gethostname()}"


def ping_worker(broker: str, queue: str) -> bool:
    """Return whether this host's worker for `queue` replies to a ping."""
    try:
        with Celery(broker=broker, set_as_current=False) as client, client.connection() as connection:
            connection.ensure_connection(max_retries=0)
            return bool(client.control.ping([get_worker_name(queue)], connection=connection, timeout=1))
    except OperationalError as error:
        raise GridexError(f"the broker at REDIS_URL does not answer: {error}") from None
