"""The files that make a test job run its checks, and the parser of the results that it returns."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from exerciser.core.errors import GridexError
from exerciser.jobs.live.checks import CheckOutcome
from exerciser.models.checks import PROBE_CHECK_NAME, CheckStatus
from exerciser.sites.checks import EnabledCheck
from exerciser.submission.probes.catalog import read_check_script, read_probe_script

MANIFEST_FILE = "checks"
MAX_MESSAGE_BYTES = 500
"""gridex-probe.sh has the same limit."""
MAX_RESULT_BYTES = MAX_MESSAGE_BYTES + 100
RESULT_PATTERN = re.compile(r"^check ([\w-]+) ([0-9]{1,3}|timeout) (.*)\n", re.MULTILINE)

_MISSING_SCRIPT = (
    b"#!/bin/sh\necho 'The script is missing from GRIDEX_PROBE_DIR on the access point'\nexit 3\n"
)


def list_check_files(checks: Sequence[EnabledCheck]) -> list[str]:
    return [MANIFEST_FILE, *map(_get_script_file_name, checks)] if checks else []


def build_check_files(checks: Sequence[EnabledCheck], run_limit: int) -> dict[str, bytes]:
    """Return `{file name: content}`. Timeouts are scaled down to a sum of at most half of `run_limit`."""
    total_timeout = max(2 * sum(check.timeout for check in checks), run_limit)
    lines = [
        _format_manifest_line(check, max(check.timeout * run_limit // total_timeout, 1)) for check in checks
    ]
    scripts = {_get_script_file_name(check): _load_script(check) for check in checks}
    return scripts | {MANIFEST_FILE: "".join(lines).encode()} if checks else {}


def read_manifest(job_directory: Path) -> dict[str, bool]:
    """Return `{check name: is required}` as at submission. The worker node cannot change this file."""
    path = job_directory / MANIFEST_FILE
    rows = [line.split() for line in path.read_bytes().splitlines()] if path.is_file() else []
    return {name.decode(): mode == b"required" for _, name, mode, *_ in rows}


def parse_check_results(response: str, manifest: dict[str, bool]) -> list[CheckOutcome]:
    """Return at most one result for each check in `manifest`. `response` is untrusted."""
    results = {name: (code, text) for name, code, text in RESULT_PATTERN.findall(response)}
    return [
        _interpret_result(name, *results[name], is_required)
        for name, is_required in manifest.items()
        if name in results
    ]


def describe_check_failure(outcomes: Sequence[CheckOutcome], exit_code: int) -> str:
    """Return the message of the first result that fails the job, or "" if the exit code says it all."""
    for name, status, message, is_required in outcomes:
        if is_required and status == CheckStatus.CRITICAL:
            if name == PROBE_CHECK_NAME:
                return message and f"Job exited with code {exit_code}: {message}"
            return f"Check {name} is critical: {message}".removesuffix(": ")
    return ""


def _interpret_result(name: str, code: str, text: str, is_required: bool) -> CheckOutcome:
    # Nagios plugins append performance data after "|".
    message = text[:MAX_MESSAGE_BYTES].partition("|")[0].strip()
    if name == PROBE_CHECK_NAME:
        status = CheckStatus.OK if code == "0" else CheckStatus.CRITICAL
    elif code in ("0", "1", "2", "3"):
        status = CheckStatus(int(code))
    else:
        status = CheckStatus.UNKNOWN
        message = message if code == "timeout" else f"Exited with code {code}: {message}".removesuffix(": ")
    return CheckOutcome(name, status, message, is_required)


def _get_script_file_name(check: EnabledCheck) -> str:
    return check.name if check.name == PROBE_CHECK_NAME else f"check-{check.name}"


def _format_manifest_line(check: EnabledCheck, timeout: int) -> str:
    """Return a call of a function in gridex-probe.sh."""
    if check.name == PROBE_CHECK_NAME:
        return f"run_probe {check.name} required\n"
    mode = "required" if check.is_required else "optional"
    return shlex.join(["run_check", check.name, mode, str(timeout), *shlex.split(check.arguments)]) + "\n"


def _load_script(check: EnabledCheck) -> bytes:
    if check.name == PROBE_CHECK_NAME:
        return read_probe_script(check.script)
    try:
        return read_check_script(check.script)
    except GridexError:
        # One check may be enabled for every site, so it must not stop their submissions.
        return _MISSING_SCRIPT
