import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from django.conf import settings as django_settings
from django.contrib.auth.models import Group, User
from django.db import connection
from hypothesis import HealthCheck, settings

from dashboard.charts.plotly_js import collect_bundle
from exerciser.sites.permissions import EDITORS_GROUP
from gridex_site.stack.servers import PostgresServer, RedisServer
from tests.services import configure_database_connection, create_temporary_directory, run_private_grid

# Scheduled first, in this order, so that no worker starts a slow file while the others are idle.
SLOW_TEST_PATHS = (
    "tests/gridex_site/sandbox/test_scenario.py",
    "tests/exerciser/submission/",
    "tests/gridex_site/stack/test_up.py",
    "tests/gridex_site/stack/test_deploy.py",
    "tests/upgrade/",
    "tests/dashboard/test_in_chromium.py",
    "tests/dashboard/test_charts_in_browser.py",
    "tests/gridex_site/",
    "tests/exerciser/matching/",
)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """Give each unmarked file an xdist group, then move SLOW_TEST_PATHS to the front."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.nodeid.partition("::")[0]))
    # xdist reads the markers here, and pytest-django sorts by database use; the stable sort keeps that order.
    yield
    items.sort(key=get_schedule_index)


def get_schedule_index(item):
    indexes = (index for index, path in enumerate(SLOW_TEST_PATHS) if item.nodeid.startswith(path))
    return next(indexes, len(SLOW_TEST_PATHS))


def pytest_unconfigure():
    shutil.rmtree(django_settings.GRIDEX_STATE_DIR, ignore_errors=True)


@pytest.fixture(scope="session", autouse=True)
def collect_static_files():
    """The test client and live_server do not import gridex_site.wsgi, which does this in production."""
    collect_bundle()


@pytest.fixture(scope="session")
def django_db_modify_db_settings(django_db_modify_db_settings_parallel_suffix):
    """Create the test database on the DATABASE_URL server or, if that is unset, on a private server."""
    if os.environ.get("DATABASE_URL"):
        yield
        return
    with create_temporary_directory() as directory:
        postgres = PostgresServer(directory)
        postgres.service.command = [*postgres.service.command, "--fsync=off"]
        with postgres.service.run_in_background():
            configure_database_connection(postgres.url)
            yield
            connection.close()


@pytest.fixture(scope="session")
def redis_url():
    """The URL of a private Redis server."""
    with create_temporary_directory() as directory:
        redis = RedisServer(directory)
        with redis.service.run_in_background():
            yield redis.url


@pytest.fixture
def start_grid():
    """Start an HTCondor pool for one test, with the arguments of `PrivateGrid` except `directory`."""
    with ExitStack() as cleanup:
        yield lambda *args, **kwargs: cleanup.enter_context(run_private_grid(*args, **kwargs))


@pytest.fixture
def public_data_directory():
    """Third-party sample files, stored outside the repository at GRIDEX_TEST_DATA_DIR."""
    if configured_path := os.environ.get("GRIDEX_TEST_DATA_DIR"):
        return Path(configured_path).resolve(strict=True)
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip(f"GRIDEX_TEST_DATA_DIR is unset and {directory} does not exist")
    return directory


@pytest.fixture
def editor(db, client):
    """A member of the editors group, logged in on `client`."""
    user = User.objects.create_user("editor", is_staff=True)
    user.groups.add(Group.objects.get(name=EDITORS_GROUP))
    client.force_login(user)
    return user
