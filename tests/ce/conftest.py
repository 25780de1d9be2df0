"""The check_*.py files test gridex against ARC, Slurm and SSH. Only scripts/test --ce collects them."""

from contextlib import ExitStack, contextmanager

import pytest
from django.db import transaction
from django.test import override_settings

from gridex_site.stack.account import get_service_account
from tests.ce.root import SITE_USER, run_in_root
from tests.exerciser.submission.driver import SubmissionDriver
from tests.services import run_private_grid


@pytest.fixture(scope="session", autouse=True)
def create_root_users():
    """Add the account that runs remote jobs, and the access point's, which submits to the local Slurm."""
    run_in_root("useradd", "--non-unique", f"--uid={get_service_account().pw_uid}", "submitter")
    run_in_root("useradd", "--create-home", "--shell=/bin/bash", "--password=*", SITE_USER)


@pytest.fixture(scope="session")
def open_driver(django_db_setup, django_db_blocker):
    """A context manager that starts an access point, and rolls the database back on exit."""

    @contextmanager
    def run_access_point(config=""):
        with ExitStack() as cleanup:
            config += "\nGRIDMANAGER_CONNECT_FAILURE_RETRY_COUNT = 1"
            grid = cleanup.enter_context(run_private_grid(config=config))
            cleanup.enter_context(django_db_blocker.unblock())
            cleanup.enter_context(transaction.atomic())
            driver = SubmissionDriver(grid)
            paths = {
                "GRIDEX_STATE_DIR": driver.state_directory,
                "GRIDEX_PROBE_DIR": grid.directory / "probes",
            }
            cleanup.enter_context(override_settings(**paths))
            yield driver
            transaction.set_rollback(True)

    return run_access_point
