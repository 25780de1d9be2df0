"""Submission to each resource kind, against real daemons."""

import pytest

from exerciser.core import periods
from exerciser.models.access_points import SiteQueue
from exerciser.models.pools import Pool
from exerciser.submission import submit_description
from gridex_site.sandbox.pool import find_free_port
from tests.exerciser.submission.credential_files import build_fake_proxy, build_fake_token
from tests.exerciser.submission.driver import create_test_site, get_site_report

pytestmark = pytest.mark.xdist_group("shared_grid")


def test_pool_condor_c_and_batch_jobs_complete_with_special_characters_in_site_name(loop_driver, add_probe):
    probe = add_probe("hello", "echo hello from $GRIDEX_TEST_ID")
    resources = ["pool EP", loop_driver.grid.format_grid_resource("ce"), "batch condor"]
    sites = [
        create_test_site(
            f'"{index}" $(HOME) `id`; \\', resource, probe=probe, rest=3600, cpus=2, memory_mb=256
        )
        for index, resource in enumerate(resources)
    ]
    loop_driver.tick_until(
        lambda: all(site.jobs.exclude(ended=None).exists() or site.failures.exists() for site in sites)
    )
    for site in sites:
        (row, errors), job = get_site_report(site), site.jobs.get()
        assert (row.submitted, row.received, row.done, errors) == (1, 1, 1, {}), site.resource
        assert f"hello from {job.test_id}" in job.output and job.worker


def test_slots_without_site_attribute_match_pool_name(loop_driver):
    Pool.objects.create(name="Zürich campus", collector=loop_driver.grid.collector_address)
    site = create_test_site("campus", "pool Zürich campus", rest=3600)
    loop_driver.tick_until(lambda: get_site_report(site)[0].done)
    assert "plain@" in loop_driver.query_history(site)[0]["LastRemoteHost"]


def test_schedd_accepts_batch_ce_and_arc_descriptions(loop_driver, monkeypatch):
    # Submit on hold, so that HTCondor contacts no resource.
    monkeypatch.setattr(
        "exerciser.submission.reconciler.build_submit_description",
        lambda *args: submit_description.build_submit_description(*args) | {"hold": "true"},
    )
    for name, build_credential in {"token": build_fake_token, "proxy": build_fake_proxy}.items():
        (loop_driver.state_directory / name).write_bytes(
            build_credential(periods.get_current_timestamp() + 86400)
        )
    address = f"127.0.0.1:{find_free_port()}"
    batch_resources = [f"batch {system}" for system in ("slurm", "pbs", "lsf", "sge", f"slurm me@{address}")]
    authenticated_resources = [
        (resource, str(loop_driver.state_directory / name))
        for resource in (address, f"arc {address}")
        for name in ("token", "proxy")
    ]
    request_fields = {"cpus": 4, "memory_mb": 2048, "gpus": 1, "queue": "short", "account": "grid"}
    for index, (resource, path) in enumerate(
        [*((resource, "") for resource in batch_resources), *authenticated_resources]
    ):
        create_test_site(str(index), resource, credential_file=path, **request_fields)
    loop_driver.run_tick()
    assert [state.submit_error for state in SiteQueue.objects.all()] == [""] * 9
    attributes = ("RequestCpus", "RequestMemory", "RequestGPUs", "BatchQueue")
    assert [[ad.eval(name) for name in attributes] for ad in loop_driver.query_queue()] == [
        [4, 2048, 1, "short"]
    ] * 9
