"""Jobs and rejected credentials at a real ARC CE. Each case has its own site, and all run concurrently."""

import os
import re
from contextlib import suppress
from unittest import mock

import pytest
from django.conf import settings

from exerciser.core.periods import HOUR
from exerciser.health.assessment import assess_site_health
from exerciser.health.connection.refresh import refresh_connection_checks
from exerciser.models.connections import ConnectionCheck
from exerciser.sites.installation import get_default_access_point
from tests.ce.arc import CONTROL_DIRECTORY, ArcCE
from tests.ce.root import get_root_path, write_shell_script
from tests.exerciser.submission.driver import create_test_site
from tests.exerciser.submission.test_ce_faults import read_site_result
from tests.services import create_temporary_directory, wait_until

pytestmark = pytest.mark.django_db

SERVICE_URL = "https://localhost:443/arex"
# Site: (state, cause, error count, pattern of the diagnosis). Unknown charges gridex, and Failing the site.
EXPECTED_RESULTS = {
    "host-only": ("Good", "none", 0, "succeeded"),
    "service-url": ("Good", "none", 0, "succeeded"),
    "proxy": ("Good", "none", 0, "succeeded"),
    "wrong-audience": ("Unknown", "authentication", 0, "^Credential rejected.* audience https://wlcg"),
    "unmapped": ("Failing", "authentication", 1, "^Credential rejected.*site's side.*map its subject"),
    "unmapped-proxy": ("Failing", "authentication", 1, "^Credential rejected.*site's side.*proxy"),
    "wrong-path": ("Failing", "unreachable", 1, "HTTP 404.*check the URL"),
}


def create_arc_sites(ce):
    write_shell_script(settings.GRIDEX_PROBE_DIR / "fail", "exit 3")
    token = ce.write_token("valid")
    definitions = {
        "host-only": ("localhost", token, {}),
        "service-url": (SERVICE_URL, token, {"cpus": 2, "memory_mb": 2048}),
        "proxy": (SERVICE_URL, ce.write_proxy("tester"), {}),
        "wrong-audience": (SERVICE_URL, ce.write_token("audience", "other.example.org"), {}),
        "unmapped": (SERVICE_URL, ce.write_token("unmapped", sub="stranger"), {}),
        "unmapped-proxy": (SERVICE_URL, ce.write_proxy("stranger"), {}),
        "exit-code": (SERVICE_URL, token, {"probe": "fail"}),
        "wrong-path": ("https://localhost:443/absent", token, {}),
    }
    return {
        name: create_test_site(
            name, f"arc {url}", credential_file=str(path), rest=HOUR, retry_interval=HOUR, **fields
        )
        for name, (url, path, fields) in definitions.items()
    }


@pytest.fixture(scope="module")
def job_descriptions():
    """The descriptions that ARC has received. It deletes each one when its job is cleaned up."""
    return set()


@pytest.fixture(scope="module")
def results(open_driver, job_descriptions):
    with (
        create_temporary_directory() as directory,
        ArcCE(directory).run_services() as ce,
        mock.patch.dict(os.environ, X509_CERT_DIR=str(ce.ca_directory)),
        open_driver() as driver,
    ):
        sites = create_arc_sites(ce)

        def is_settled(name):
            if name == "exit-code" or EXPECTED_RESULTS[name][0] == "Good":
                return sites[name].jobs.exclude(ended=None).exists() or sites[name].failures.exists()
            return ConnectionCheck.objects.filter(site=sites[name], is_confirmed=True).exists()

        def run_workers():
            with suppress(FileNotFoundError):
                paths = get_root_path(CONTROL_DIRECTORY).rglob("description")
                job_descriptions.update(path.read_text() for path in paths)
            driver.run_tick()
            refresh_connection_checks(get_default_access_point())
            return all(map(is_settled, sites))

        wait_until(run_workers, timeout=300)
        driver.run_tick()
        assess_site_health()
        return {name: read_site_result(site) for name, site in sites.items()}


@pytest.mark.parametrize("name", EXPECTED_RESULTS)
def test_site_has_expected_cause_side_and_error_count(results, name):
    *expected, expected_pattern = EXPECTED_RESULTS[name]
    result = results[name]
    assert [result.state, result.cause, result.errors.total()] == expected, result
    assert re.search(expected_pattern, result.summary)


def test_failed_probe_counts_one_error_with_its_exit_code(results):
    assert results["exit-code"].errors == {"Job exited with code 3": 1}


def test_multicore_job_requests_slots_and_memory_once(results, job_descriptions):
    [description] = {text for text in job_descriptions if "NumberOfSlots>2<" in text}
    assert re.findall(r"<(NumberOfSlots|SlotsPerHost|IndividualPhysicalMemory)>(\d+)", description) == [
        ("IndividualPhysicalMemory", str(2**30)),
        ("NumberOfSlots", "2"),
        ("SlotsPerHost", "2"),
    ]
