import platform
import time

import pytest

from exerciser.core.errors import GridexError
from exerciser.submission.probes import protocol
from exerciser.submission.probes.catalog import list_probe_names, read_probe_script
from tests.exerciser.submission.conftest import TEST_ID


@pytest.mark.parametrize("shell", ["/bin/sh", "/bin/bash"])
def test_default_probe_reports_node_properties(run_job, shell):
    exit_code, job_directory = run_job(shell=shell)
    result = protocol.verify_probe_output(job_directory, TEST_ID)
    fields = dict(line.split(": ", 1) for line in result.output.splitlines())
    assert (exit_code, result.error, result.worker) == (0, "", platform.node())
    assert list(fields) == ["test", "host", "os", "cores", "memory", "scratch", "result"]
    assert all(float(fields[name].split()[0]) > 0 for name in ("cores", "memory", "scratch"))


def test_job_runs_for_duration_when_custom_probe_exits_early(run_job, add_probe):
    started_at = time.monotonic()
    exit_code, job_directory = run_job(add_probe("quick", 'echo "$GRIDEX_TEST_ID has $1 s"'), duration=1)
    assert time.monotonic() - started_at >= 1
    result = protocol.verify_probe_output(job_directory, TEST_ID)
    assert (exit_code, result.error) == (0, "")
    assert f"{TEST_ID} has 1 s" in result.output


def test_custom_probe_failure_ends_job_immediately_with_its_exit_code(run_job, add_probe):
    exit_code, job_directory = run_job(add_probe("cvmfs", "echo no repository >&2; exit 3"), duration=600)
    assert exit_code == 3
    result = protocol.verify_probe_output(job_directory, TEST_ID)
    assert result.exit_code == 3 and result.output.endswith("no repository\n")


@pytest.mark.parametrize("shell", ["/bin/sh", "/bin/bash"])
def test_killed_probe_is_reported_as_killed(run_job, add_probe, shell):
    _, job_directory = run_job(add_probe("cancelled", "kill $PPID"), shell=shell)
    assert "killed before it finished" in protocol.verify_probe_output(job_directory, TEST_ID).error


def test_custom_probe_with_bom_and_crlf_runs(run_job, add_probe, settings):
    path = settings.GRIDEX_PROBE_DIR / add_probe("notepad", "if true; then\necho fine\nfi")
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    exit_code, job_directory = run_job(path.name)
    assert exit_code == 0 and "\nfine\n" in protocol.verify_probe_output(job_directory, TEST_ID).output


def test_large_binary_output_is_truncated_without_losing_host_or_result(run_job, add_probe):
    _, job_directory = run_job(add_probe("noisy", "head -c 5000000 /dev/zero"))
    result = protocol.verify_probe_output(job_directory, TEST_ID)
    assert (result.error, result.worker) == ("", platform.node())
    assert len(result.output) <= protocol.TAIL_BYTES and "\0" not in result.output


@pytest.mark.parametrize(
    ("name", "content", "expected_error"),
    [
        (protocol.STDOUT_FILE, "", "output did not come back"),
        (protocol.STDOUT_FILE, "result: 1\n", "lacks the right result"),
        (protocol.RESPONSE_FILE, "something else", "file did not come back"),
    ],
)
def test_missing_or_wrong_output_is_an_error(run_job, name, content, expected_error):
    _, job_directory = run_job()
    (job_directory / name).write_text(content)
    assert expected_error in protocol.verify_probe_output(job_directory, TEST_ID).error


def test_output_of_different_test_id_is_rejected(run_job):
    _, job_directory = run_job()
    assert protocol.verify_probe_output(job_directory, "another").error


def test_only_regular_files_with_valid_names_are_probes(add_probe, settings, tmp_path):
    assert list_probe_names() == []
    for name in ("good.sh", ".hidden", "two words", "backup~"):
        add_probe(name, "true")
    (tmp_path / "private").write_text("not a probe")
    (settings.GRIDEX_PROBE_DIR / "link").symlink_to(tmp_path / "private")
    assert list_probe_names() == ["good.sh"]
    for name in ("link", "../private", str(tmp_path / "private")):
        with pytest.raises(GridexError, match="is not a file in"):
            read_probe_script(name)
