"""A test job's input files, and verification of its output files."""

import os
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

from exerciser.jobs.live.recorder import ProbeResult
from exerciser.sites.checks import EnabledCheck
from exerciser.submission.probes import checks

SCRIPT_FILE = "gridex-probe.sh"
CHALLENGE_FILE = "challenge"
RESPONSE_FILE = "response"
STDOUT_FILE = "stdout"
STDERR_FILE = "stderr"
TAIL_BYTES = 4000
_STATUS_PATTERN = re.compile(r"^probe-status: (started|[0-9]{1,3})\n", re.MULTILINE)

# gridex-probe.sh runs the same computation. The values fit in any shell's integer arithmetic.
_ROUNDS, _MODULUS = 1000, 65537


def load_job_scripts(enabled_checks: Sequence[EnabledCheck], run_limit: int) -> dict[str, bytes]:
    """Return `{file name: content}` for the job's script and for `enabled_checks`."""
    script = Path(__file__).with_name(SCRIPT_FILE).read_bytes()
    return {SCRIPT_FILE: script} | checks.build_check_files(enabled_checks, run_limit)


def build_challenge(test_id: str) -> str:
    return f"{test_id}\n{_compute_seed(test_id)}\n"


def verify_probe_output(job_directory: Path, test_id: str) -> ProbeResult:
    stdout, stderr = (
        _read_file_tail(job_directory / STDOUT_FILE),
        _read_file_tail(job_directory / STDERR_FILE),
    )
    host_match = re.search(r"^host: (\S{1,255})$", stdout, re.MULTILINE)
    *_, status = "", *_STATUS_PATTERN.findall(stdout)
    stdout = _STATUS_PATTERN.sub("", stdout)
    exit_code = int(status) if status.isdecimal() else 0
    manifest = checks.read_manifest(job_directory)
    response = _read_file_tail(
        job_directory / RESPONSE_FILE, TAIL_BYTES + checks.MAX_RESULT_BYTES * len(manifest)
    )
    outcomes = checks.parse_check_results(response, manifest)
    return ProbeResult(
        _find_output_error(stdout, status, checks.RESULT_PATTERN.sub("", response), test_id),
        stdout + stderr,
        host_match[1] if host_match else "",
        exit_code,
        outcomes,
        checks.describe_check_failure(outcomes, exit_code),
    )


def _find_output_error(stdout: str, status: str, response: str, test_id: str) -> str:
    if status == "started":
        return "The probe was killed before it finished"
    if not stdout.strip():
        return "The probe's output did not come back"
    if f"result: {_compute_expected_result(test_id)}" not in stdout.splitlines():
        return "The probe's output lacks the right result of its computation"
    if response != build_challenge(test_id):
        return "The probe's file did not come back as it was sent"
    return ""


def _compute_seed(test_id: str) -> int:
    return zlib.crc32(test_id.encode()) % _MODULUS


def _compute_expected_result(test_id: str) -> int:
    value = _compute_seed(test_id)
    for _ in range(_ROUNDS):
        value = (value * 75 + 74) % _MODULUS
    return value


def _read_file_tail(path: Path, max_bytes: int = TAIL_BYTES) -> str:
    """Return the last `max_bytes` of `path`. The file is untrusted: it may be large, binary or a symlink."""
    if path.is_symlink() or not path.is_file():
        return ""
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - max_bytes, 0))
        return file.read(max_bytes).decode(errors="replace").replace("\0", "\ufffd")
