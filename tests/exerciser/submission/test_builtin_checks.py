"""The built-in checks. Apptainer, GPU tools and chronyc are stand-in scripts, and HTTP is on loopback."""

import os
import shutil
import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from exerciser.submission.probes.catalog import read_check_script

STANDARD_TOOLS = ("awk", "date", "dd", "df", "grep", "ls", "rm", "sed", "tail", "tr")


@pytest.fixture
def run_builtin(tmp_path):
    """A function that runs a check with only STANDARD_TOOLS, `tools` and `stand_ins` on its PATH."""
    (bin_directory := tmp_path / "bin").mkdir()

    def run_script(name, *arguments, tools=(), stand_ins=None, **environ):
        for path in bin_directory.iterdir():
            path.unlink()
        for tool in (*STANDARD_TOOLS, *tools):
            (bin_directory / tool).symlink_to(shutil.which(tool))
        for tool, body in (stand_ins or {}).items():
            (bin_directory / tool).write_text(f"#!/bin/sh\n{body}\n")
            (bin_directory / tool).chmod(0o755)
        (tmp_path / "script").write_bytes(read_check_script(f"builtin:{name}"))
        process = subprocess.run(
            ["/bin/sh", "script", *map(str, arguments)],
            cwd=tmp_path, env={"PATH": bin_directory, **environ}, capture_output=True, text=True, timeout=60,
        )  # fmt: skip
        return process.returncode, process.stdout.partition("\n")[0]

    return run_script


def test_cvmfs_needs_every_repository_to_have_entries(run_builtin, tmp_path):
    (tmp_path / "empty").mkdir()
    assert run_builtin("cvmfs") in [(0, "CVMFS is mounted"), (2, "CVMFS is not mounted")]
    assert run_builtin("cvmfs", tmp_path)[0] == 0
    for path in (tmp_path / "empty", tmp_path / "absent"):
        assert run_builtin("cvmfs", tmp_path, path) == (2, f"CVMFS repository {path} is not available")


def test_apptainer_starts_an_image_only_if_given(run_builtin):
    stand_ins = {
        "singularity": '[ "$1" = --version ] && echo version 4 || { echo no namespaces >&2; exit 1; }'
    }
    assert run_builtin("apptainer") == (2, "Apptainer is not installed")
    assert run_builtin("apptainer", stand_ins=stand_ins) == (0, "version 4")
    assert run_builtin("apptainer", "a.sif", stand_ins=stand_ins) == (
        2,
        "Apptainer cannot start the image: no namespaces",
    )


def test_scratch_compares_free_space_with_thresholds(run_builtin, tmp_path):
    thresholds = [(1, 1), (2**50, 1), (2**50, 2**50), ("1G", 1)]
    assert [run_builtin("scratch", *pair)[0] for pair in thresholds] == [0, 1, 2, 3]
    assert run_builtin("scratch", 1, 1, "absent") == (
        2,
        "Scratch space is not writable: No such file or directory",
    )
    assert not list(tmp_path.glob("gridex-scratch*"))


@pytest.mark.parametrize(
    ("skew", "start_delay", "expected"),
    [
        (0, 2, (0, "Clock is at most 2 s ahead of the schedd")),
        (-92, 2, (1, "Clock is at least 90 s behind the schedd")),
        (3600, 2, (2, "Clock is at least 3599 s ahead of the schedd")),
        (100, 900, (1, "Clock is at least 99 s ahead of the schedd")),
    ],
)
def test_clock_is_compared_with_job_ad(run_builtin, tmp_path, skew, start_delay, expected):
    assert run_builtin("clock", **write_job_and_machine_ads(tmp_path, skew, start_delay)) == expected


def test_clock_does_not_report_start_delay_as_skew(run_builtin, tmp_path):
    environ = write_job_and_machine_ads(tmp_path, skew=0, start_delay=900)
    status, message = run_builtin("clock", **environ)
    assert status == 3 and "start delay of 900 s" in message
    stand_ins = {"chronyc": "echo ID,a,3,1.0,0.1,0,0,0,0,0,0,0,64,Normal"}
    assert run_builtin("clock", stand_ins=stand_ins, **environ)[0] == 0


def write_job_and_machine_ads(directory, skew, start_delay):
    """Return the environment of a job whose slot was claimed one second before its start."""
    started_at, job_ad, machine_ad = 1800000000, directory / "job.ad", directory / "machine.ad"
    machine_ad.write_text(f"EnteredCurrentState = {started_at - 1 + skew}\n")
    job_ad.write_text(f"JobCurrentStartDate = {started_at}\n")
    os.utime(job_ad, (0, started_at + start_delay + skew))
    return {"_CONDOR_JOB_AD": job_ad, "_CONDOR_MACHINE_AD": machine_ad}


def test_clock_without_job_ad_needs_synchronized_chrony(run_builtin):
    def run_with_leap_status(leap_status):
        return run_builtin(
            "clock", stand_ins={"chronyc": f"echo ID,a,3,1.0,75.5,0,0,0,0,0,0,0,64,{leap_status}"}
        )

    assert run_with_leap_status("Normal") == (1, "Clock is 75 s behind NTP")
    assert run_with_leap_status("Not synchronised")[0] == run_builtin("clock")[0] == 3


def test_gpu_counts_devices_assigned_to_job(run_builtin):
    stand_ins = {"nvidia-smi": "echo GPU 0: A100; echo GPU 1: A100"}
    assert run_builtin("gpu")[0] == 2
    assert run_builtin("gpu", 2, stand_ins=stand_ins) == (0, "Visible GPUs: 2")
    assert run_builtin("gpu", 2, stand_ins=stand_ins, CUDA_VISIBLE_DEVICES="GPU-1a") == (2, "Visible GPUs: 1")
    assert run_builtin("gpu", stand_ins=stand_ins, CUDA_VISIBLE_DEVICES="10000") == (2, "Visible GPUs: 0")
    assert run_builtin("gpu", stand_ins={"nvidia-smi": "echo no driver; exit 9"}) == (
        2,
        "No GPU is visible: no driver",
    )


class StatusHandler(BaseHTTPRequestHandler):
    """Responds to /N with status N, and closes the connection for /0."""

    def do_GET(self):
        if status := int(self.path[1:]):
            self.send_response(status)
            self.send_header("Location", "/500")
            self.end_headers()


@pytest.mark.parametrize("tool", ["curl", "wget"])
def test_http_requests_only_the_given_url(run_builtin, tool):
    with HTTPServer(("127.0.0.1", 0), StatusHandler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            results = [run_builtin("http", f"{url}/{status}", tools=[tool]) for status in (200, 302, 503, 0)]
        finally:
            server.shutdown()
    assert results[:3] == [
        (0, "Request succeeded with HTTP 200"),
        (0, "Request succeeded with HTTP 302"),
        (2, "Request failed with HTTP 503"),
    ]
    assert results[3][0] == 2
    assert run_builtin("http", tools=[tool]) == (3, "The argument must be an http or https URL")
