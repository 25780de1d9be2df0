"""Jobs at a real Slurm, locally and over SSH, and the scripts that the batch GAHP writes for LSF and SGE."""

import os
from collections import Counter
from dataclasses import dataclass
from unittest import mock

import pytest
from django.conf import settings

from exerciser.core.periods import HOUR
from gridex_site.stack.account import create_service_directory
from gridex_site.stack.programs import find_program
from tests.ce.root import SITE_USER, get_root_path, run_in_root, write_shell_script
from tests.ce.slurm import GLITE_DIRECTORY, SSH_PORT, run_login_node, run_slurm_cluster
from tests.exerciser.submission.driver import create_test_site, get_site_report, update_site_fields
from tests.services import create_temporary_directory, wait_until

pytestmark = pytest.mark.django_db

JOB_FIELDS = {"cpus": 2, "memory_mb": 300, "queue": "grid", "account": "gridwork", "run_limit": 600}
PROBE_SCRIPTS = {
    "describe": "env -u SLURM_CONF /usr/bin/scontrol show job $SLURM_JOB_ID",
    "fail": "exit 3",
}


@dataclass
class SiteResult:
    done_count: int
    errors: Counter
    output: str


def configure_batch_gahp(directory):
    """Return the access point's environment. LSF's and SGE's submit commands only record their input."""
    create_service_directory(directory / "home")
    write_shell_script(directory / "bin/bsub", f"cat >{directory}/home/lsf.script; exit 1")
    write_shell_script(directory / "bin/qsub", f'cp "$1" {directory}/home/sge.script; exit 1')
    for name in ("bhist", "lsid", "qstat"):
        write_shell_script(directory / "bin" / name, "exit 0")
    overrides = "".join(f"{system}_binpath={directory}/bin\n" for system in ("slurm", "lsf"))
    (directory / "blah.config").write_text(get_root_path("/etc/blah.config").read_text() + overrides)
    release_directory = find_program("condor_master", "run scripts/setup").parents[1]
    return {
        "BLAHPD_CONFIG_LOCATION": str(directory / "blah.config"),
        "HOME": str(directory / "home"),
        "PATH": f"{directory}/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:{release_directory}/bin",
    }


def create_batch_sites(ssh_key_path):
    for name, body in PROBE_SCRIPTS.items():
        write_shell_script(settings.GRIDEX_PROBE_DIR / name, body)
    ssh_options = f"--rgahp-key {ssh_key_path} --rgahp-nopass --rgahp-glite {GLITE_DIRECTORY}"
    definitions = {
        "local": ("slurm", {"probe": "describe", **JOB_FIELDS}),
        "ssh": (f"slurm {SITE_USER}@localhost:{SSH_PORT} {ssh_options}", {"probe": "describe", **JOB_FIELDS}),
        "exit-code": ("slurm", {"probe": "fail"}),
        "invalid-queue": ("slurm", {"queue": "absent"}),
        "cancelled": ("slurm", {"duration": 900, "account": "cancelled"}),
        "paused": ("slurm", {"duration": 900, "account": "paused"}),
        "lsf": ("lsf", JOB_FIELDS),
        "sge": ("sge", JOB_FIELDS),
    }
    return {
        name: create_test_site(name, f"batch {resource}", rest=HOUR, retry_interval=HOUR, **fields)
        for name, (resource, fields) in definitions.items()
    }


def run_batch_jobs(driver, sites):
    def is_probe_sleeping(name):
        paths = driver.state_directory.glob("access-points/*/jobs/*/stdout")
        test_ids = sites[name].jobs.values_list("test_id", flat=True)
        return any(path.parent.name in test_ids and "result:" in path.read_text() for path in paths)

    def is_finished(site):
        return site.jobs.exclude(ended=None).exists() or site.failures.exists()

    driver.tick_until(lambda: is_probe_sleeping("cancelled") and is_probe_sleeping("paused"))
    run_in_root("scancel", "--account=cancelled")
    update_site_fields(sites["paused"], paused=True)
    wait_until(lambda: driver.run_tick() or all(map(is_finished, sites.values())), timeout=300)
    driver.tick_until(lambda: not run_in_root("squeue", "--noheader"))


def read_site_result(site):
    row, errors = get_site_report(site)
    return SiteResult(row.done, errors, site.jobs.earliest("id").output)


@pytest.fixture(scope="module")
def cluster_directory():
    with create_temporary_directory() as directory:
        yield directory


@pytest.fixture(scope="module")
def results(open_driver, cluster_directory):
    with (
        run_slurm_cluster(cluster_directory),
        run_login_node(cluster_directory) as ssh_key_path,
        mock.patch.dict(os.environ, configure_batch_gahp(cluster_directory)),
        open_driver() as driver,
    ):
        sites = create_batch_sites(ssh_key_path)
        run_batch_jobs(driver, sites)
        return {name: read_site_result(site) for name, site in sites.items()}


@pytest.mark.parametrize("name", ["local", "ssh"])
def test_job_finishes_with_configured_size_queue_and_account(results, name):
    result = results[name]
    assert (result.done_count, result.errors) == (1, {})
    expected = "Partition=grid Account=gridwork NumCPUs=2 MinMemoryNode=300M TimeLimit=00:11:00 Nice=100"
    assert set(result.output.split()) >= set(expected.split())
    assert (f"UserId={SITE_USER}(" in result.output) == (name == "ssh")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("exit-code", "Job exited with code 3"),
        ("cancelled", "The probe was killed before it finished"),
        ("invalid-queue", "invalid partition"),
    ],
)
def test_failed_job_counts_one_error_with_its_cause(results, name, message):
    result = results[name]
    assert (result.done_count, result.errors.total()) == (0, 1)
    assert message in next(iter(result.errors))


def test_pausing_cancels_running_job_without_an_error(results):
    assert (results["paused"].done_count, results["paused"].errors) == (0, {})


@pytest.mark.parametrize(
    ("system", "directives"),
    [
        ("lsf", {"#BSUB -R rusage[mem=300MB]", "#BSUB -n 2", "#BSUB -q grid"}),
        ("sge", {"#$ -l mem_free=150M", "#$ -pe * 2", "#$ -q grid"}),
    ],
)
def test_batch_script_requests_memory(results, cluster_directory, system, directives):
    assert set((cluster_directory / "home" / f"{system}.script").read_text().splitlines()) >= directives
