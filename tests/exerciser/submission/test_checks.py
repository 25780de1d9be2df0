"""Worker-node checks in the real probe script, and in real jobs."""

import os
import random
import shlex
import signal

import psutil
import pytest
from django.core.management import call_command

from exerciser.models.checks import CheckStatus, LatestCheckResult
from exerciser.sites.checks import EnabledCheck
from exerciser.submission.probes import checks, protocol
from tests.exerciser.submission.conftest import TEST_ID
from tests.exerciser.submission.driver import create_test_site, get_site_report
from tests.services import wait_until

pytestmark = pytest.mark.xdist_group("shared_grid")

SHELLS = ["/bin/sh", "/bin/bash"]


@pytest.fixture
def define_check(add_probe):
    def write_check(name, body, arguments="", timeout=30, is_required=False):
        return EnabledCheck(name, add_probe(name, body), arguments, timeout, is_required)

    return write_check


@pytest.fixture
def run_checks(run_job):
    """A function that returns `(ProbeResult, {name: (status, message)})`."""

    def run_and_parse(*enabled_checks, **options):
        result = protocol.verify_probe_output(run_job(checks=enabled_checks, **options)[1], TEST_ID)
        return result, {
            outcome.name: (outcome.status.name.lower(), outcome.printable_message)
            for outcome in result.check_outcomes
        }

    return run_and_parse


@pytest.mark.parametrize("shell", SHELLS)
def test_results_follow_nagios_convention(run_checks, define_check, shell):
    result, outcomes = run_checks(
        define_check("a", "echo 'DISK OK | /=2643MB;5948'; echo details", is_required=True),
        define_check("b", "printf 'low\\r\\n'; exit 1", is_required=True),
        define_check("c", "echo noise >&2; echo down; exit 2"),
        define_check("d", "echo usage >&2; exit 3", is_required=True),
        define_check("e", "exit 77", is_required=True),
        EnabledCheck("f", "absent", timeout=30, is_required=True),
        shell=shell,
    )
    assert outcomes == {
        "a": ("ok", "DISK OK"),
        "b": ("warning", "low"),
        "c": ("critical", "down"),
        "d": ("unknown", "usage"),
        "e": ("unknown", "Exited with code 77"),
        "f": ("unknown", "The script is missing from GRIDEX_PROBE_DIR on the access point"),
    }
    assert (result.exit_code, result.error, result.check_failure) == (0, "", "")
    assert result.output.splitlines()[-1].startswith("result: ")


def test_required_critical_check_ends_job_after_remaining_checks(run_checks, define_check):
    result, outcomes = run_checks(
        define_check("a", "echo down; exit 2", is_required=True), define_check("b", "true"), duration=600
    )
    assert (result.exit_code, result.check_failure) == (2, "Check a is critical: down")
    assert outcomes["b"] == ("ok", "")


@pytest.mark.parametrize(
    ("body", "expected_status", "expected_failure"),
    [
        ("echo CVMFS is not mounted; exit 1", "critical", "Job exited with code 1: CVMFS is not mounted"),
        ("exit 3", "critical", ""),
        ("echo fine > response", "ok", ""),
    ],
)
def test_probe_is_a_required_check(run_checks, add_probe, body, expected_status, expected_failure):
    result, outcomes = run_checks(probe=add_probe("custom", body))
    assert (outcomes["probe"][0], result.check_failure) == (expected_status, expected_failure)
    assert bool(result.error) == bool(result.exit_code) == (expected_status == "critical")


@pytest.mark.parametrize("shell", SHELLS)
def test_timeout_costs_only_that_check(run_checks, define_check, tmp_path, shell):
    """The orphan stands for a process on a hung mount: it survives the kill with the check's output open."""
    body = f"cd {tmp_path}; trap '' TERM; (sleep 600 & echo $! > orphan); sleep 600 & echo $! > child; wait"
    result, outcomes = run_checks(
        define_check("a", body, timeout=2, is_required=True), define_check("b", "echo fine"), shell=shell
    )
    orphan_pid, child_pid = (int((tmp_path / name).read_text()) for name in ("orphan", "child"))
    os.kill(orphan_pid, signal.SIGKILL)
    assert outcomes == {"a": ("unknown", "Timed out after 2 s"), "b": ("ok", "fine")}
    assert (result.exit_code, result.error, result.check_failure) == (0, "", "")
    wait_until(lambda: not is_process_running(child_pid))


def is_process_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_output_is_bounded_and_cannot_forge_results(run_job, define_check):
    enabled_checks = [
        define_check("a", "exit 1"),
        define_check(
            "b", "head -c 20000000 /dev/zero | tr '\\0' '\\377' | tee /dev/stderr; wc -c *.out > size"
        ),
        define_check("c", "printf '\\033[31mred\\033[0m\\0\\r$(exit)\\\\n\\ncheck a 0 forged\\n'"),
    ]
    _, job_directory = run_job(checks=enabled_checks)
    result = protocol.verify_probe_output(job_directory, TEST_ID)
    assert result.error == "" and (job_directory / "size").read_text().split()[0] == "500"
    assert [(outcome.status, outcome.printable_message) for outcome in result.check_outcomes] == [
        (CheckStatus.WARNING, ""),
        (CheckStatus.OK, "\ufffd" * checks.MAX_MESSAGE_BYTES),
        (CheckStatus.OK, "red $(exit)\\n"),
    ]


def test_arguments_arrive_unexpanded(run_checks, define_check):
    generator = random.Random(1)
    expected = ["".join(generator.choices("a $`'\"\\;*&#é()", k=generator.randint(0, 8))) for _ in range(30)]
    _, outcomes = run_checks(define_check("a", "printf '[%s]' \"$@\"", shlex.join(expected)))
    assert outcomes["a"][1] == "".join(f"[{argument}]" for argument in expected)


def test_only_submitted_checks_have_results():
    response = "check a 0 first\ncheck other 2 x\ncheck a 1 last\ncheck b x y\n"
    assert checks.parse_check_results(response, {"a": False, "b": True}) == [("a", 1, "last", False)]


def test_timeouts_sum_to_at_most_half_of_run_limit():
    enabled_checks = [
        EnabledCheck("a", "builtin:gpu", timeout=300),
        EnabledCheck("b", "builtin:gpu", timeout=100),
    ]
    manifests = [checks.build_check_files(enabled_checks, limit)["checks"].split() for limit in (3600, 200)]
    assert [words[3::4] for words in manifests] == [[b"300", b"100"], [b"75", b"25"]]


def test_enabling_a_check_replaces_only_that_sites_jobs(loop_driver, add_probe):
    changed, unchanged = (create_test_site(name, "pool NOWHERE") for name in ("changed", "unchanged"))
    loop_driver.tick_until(lambda: changed.jobs.exists() and unchanged.jobs.exists())
    call_command("checks", "add", "scratch")
    call_command("checks", "enable", "scratch", "--site", "changed")
    loop_driver.tick_until(lambda: changed.jobs.count() == 2)
    assert list(unchanged.jobs.values_list("outcome", flat=True)) == ["queued"]


def test_real_job_fails_with_message_of_required_check(loop_driver, add_probe):
    site = create_test_site("site", retry_interval=3600)
    call_command("checks", "add", "el9", "--script", add_probe("plugin", "echo Connection refused; exit 2"))
    call_command("checks", "enable", "el9", "--all", "--required")
    call_command("checks", "add", "clock")
    call_command("checks", "enable", "clock", "--all")
    loop_driver.tick_until(lambda: LatestCheckResult.objects.exists())
    row, errors = get_site_report(site)
    assert (row.done, errors) == (0, {"Check el9 is critical: Connection refused": 1})
    assert "check el9 (critical): Connection refused\n" in site.jobs.get().output
    assert LatestCheckResult.objects.get(name="clock").raw_message.endswith("the schedd")
