import psutil
import pytest

from exerciser.core.errors import GridexError
from gridex_site.stack import process as process_module
from gridex_site.stack.process import ManagedService
from tests.services import list_running_commands, wait_until


def start_service_with_orphan(tmp_path):
    """Start a service that ignores SIGTERM and has an orphaned child in another session."""
    pid_file = tmp_path / "orphan"
    script = f"trap '' TERM; (setsid sleep 600 & echo $! > {pid_file}); exec sleep 600"
    service = ManagedService("first", ["sh", "-c", script], tmp_path / "log")
    service.start()
    return service, psutil.Process(int(wait_until(lambda: pid_file.exists() and pid_file.read_text())))


def test_stop_kills_detached_processes_that_ignore_sigterm(tmp_path, monkeypatch):
    monkeypatch.setattr(process_module, "STOP_TIMEOUT_SECONDS", 0.1)
    service, orphan = start_service_with_orphan(tmp_path)

    service.stop()

    assert service.exit_status == -9
    assert list_running_commands([orphan]) == []


def test_start_kills_only_processes_of_the_previous_run(tmp_path):
    _, orphan = start_service_with_orphan(tmp_path)
    other_service = ManagedService("other", ["sleep", "600"], tmp_path / "log2")

    with (
        other_service.run_in_background(),
        ManagedService("next", ["sleep", "600"], tmp_path / "log").run_in_background(),
    ):
        assert list_running_commands([orphan]) == []
        assert other_service.exit_status is None


def test_start_error_includes_last_log_line(tmp_path):
    service = ManagedService(
        "server", ["sh", "-c", "echo disk full; exit 1"], tmp_path / "log", is_ready=lambda: False
    )

    with pytest.raises(GridexError, match="server did not start: disk full"), service.run_in_background():
        pass


def test_trim_log_keeps_the_newer_half(tmp_path, monkeypatch):
    monkeypatch.setattr(process_module, "MAX_LOG_BYTES", 8)
    (tmp_path / "log").write_text("old old new\n")

    ManagedService("server", [], tmp_path / "log").trim_log()

    assert (tmp_path / "log").read_text() == "new\n"
