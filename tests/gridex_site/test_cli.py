"""Settings validation and error reporting of the `gridex` process."""

import subprocess

import pytest

from gridex_site.stack.programs import GRIDEX_COMMAND
from tests.stacks import build_isolated_environ


@pytest.fixture
def run_gridex(tmp_path):
    def run_command(*arguments, **variables):
        environ = build_isolated_environ(GRIDEX_HOME=str(tmp_path / "home"), **variables)
        return subprocess.run([*GRIDEX_COMMAND, *arguments], env=environ, capture_output=True, text=True)

    return run_command


@pytest.mark.parametrize(
    ("arguments", "variables", "expected_cause"),
    [
        (["report"], {}, "no stack is running"),
        (["report"], {"DATABASE_URL": "postgres://gridex@127.0.0.1:9/gridex"}, "database does not answer"),
        (["report"], {"DATABASE_URL": "sqlite:///gridex.db"}, "DATABASE_URL"),
        (["report"], {"REDIS_URL": "localhost:6379"}, "REDIS_URL"),
        (["report", "--since", "soon"], {}, "since"),
        (["report", "--format", "pdf"], {}, "--format"),
        (["reprot"], {}, "did you mean report?"),
        (["sites", "import", "/no/such/file"], {}, "/no/such/file: No such file"),
        (["sites", "list"], {"GRIDEX_TIME_ZONE": "Mars/Olympus"}, "GRIDEX_TIME_ZONE"),
        (["sites", "list"], {"GRIDEX_REQUIRE_LOGIN": "ture"}, "GRIDEX_REQUIRE_LOGIN"),
        (["sites", "list"], {"GRIDEX_KEEP_DAYS": "0"}, "GRIDEX_KEEP_DAYS"),
        (["sites", "list"], {"GRIDEX_URL": "grid.example.org"}, "GRIDEX_URL"),
    ],
)
def test_error_is_one_line_with_its_cause(run_gridex, arguments, variables, expected_cause):
    result = run_gridex(*arguments, **variables)
    [line] = result.stderr.splitlines()
    assert result.returncode and expected_cause in line


def test_invalid_database_url_error_omits_password(run_gridex):
    result = run_gridex("report", DATABASE_URL="mysql://gridex:hunter2@127.0.0.1/gridex")
    assert "DATABASE_URL" in result.stderr and "hunter2" not in result.stderr


def test_help_does_not_create_home_directory(run_gridex, tmp_path):
    assert "diagnose" in run_gridex("--help").stdout
    assert not (tmp_path / "home").exists()


def test_deployment_check_passes_with_https_url(run_gridex):
    result = run_gridex("check", "--deploy", "--fail-level=WARNING", GRIDEX_URL="https://grid.example.org")
    assert (result.returncode, result.stderr) == (0, "")
    assert "no issues (0 silenced)" in result.stdout
