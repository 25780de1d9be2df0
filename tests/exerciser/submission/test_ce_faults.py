"""Real faults at an HTCondor-CE. Each has its own site, and all of them run concurrently, once."""

import re
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace
from io import StringIO
from unittest import mock

import htcondor2
import pytest
from django.core.management import call_command
from django.db import transaction
from django.test import override_settings

from exerciser.core.periods import DAY, HOUR
from exerciser.formats.eventlog.events import RELEASED
from exerciser.health.assessment import assess_site_health
from exerciser.health.connection.refresh import refresh_connection_checks
from exerciser.health.current import load_current_health
from exerciser.jobs.live.state import get_job_events
from exerciser.jobs.visibility import UnrestrictedMessageFilter
from exerciser.models.connections import ConnectionCheck
from exerciser.sites.installation import get_default_access_point
from exerciser.submission.assignments import SiteAssignment
from gridex_site.sandbox.authority import PrivateAuthority
from gridex_site.sandbox.ce import PrivateCE
from gridex_site.sandbox.pool import define_schedd, define_startd, find_free_port
from tests.exerciser.submission.driver import (
    HELD,
    RUNNING,
    SubmissionDriver,
    connect_to_schedd,
    create_test_site,
    get_site_report,
)
from tests.services import run_private_grid, wait_until

EXTRA_AUDIENCE = "https://extra.example.org"
# HTCondor 23.9 rejects a short audience unless it is the last in the list.
CE_CONFIG = f"""
SCITOKENS_SERVER_AUDIENCE = {EXTRA_AUDIENCE}, $(COLLECTOR_HOST)
ROUTING_TIMEOUT = (BatchQueue =?= "closed" ? 1 : 1800)
"""
ROUTERLESS_CONFIG = "DAEMON_LIST = MASTER COLLECTOR SCHEDD"
HELD_SITES = ("unmapped", "expired-certificate", "no-route", "evicted", "administrator-hold", "owner-hold")

# Site: (state, cause, error count, pattern of the diagnosis). Unknown charges gridex, and Failing the site.
EXPECTED_RESULTS = {
    "healthy": ("Good", "none", 0, "but its host certificate expires at"),
    "extra-audience": ("Good", "none", 0, "succeeded"),
    "wrong-audience": ("Unknown", "authentication", 0, r"^Credential rejected.* audience 127.0.0.1:\d+;"),
    "missing-scope": (
        "Unknown",
        "authentication",
        0,
        "scopes compute.modify, compute.create, compute.cancel",
    ),
    "expired-token": ("Unknown", "own_fault", 0, "is missing or has expired"),
    "no-credential": ("Unknown", "authentication", 0, "access point's side.*none is configured"),
    "untrusted-ca": ("Unknown", "own_fault", 0, "TLS stage.*CN=Other CA.*AUTH_SSL_CLIENT_CADIR"),
    "alias": ("Unknown", "own_fault", 0, "advertises its schedd for “condor 127.0.0.1 localhost:"),
    "unmapped": ("Failing", "authentication", 1, "authentication stage fails on the site's.*map its subject"),
    "expired-certificate": ("Failing", "certificate", 1, "TLS stage fails on the site's side.*expired at"),
    "closed-port": ("Failing", "unreachable", 1, "TCP stage fails on the site's side"),
    "no-route": ("Failing", "held", 1, "routing stage fails on the site's side"),
}


@dataclass
class SiteResult:
    state: str
    cause: str
    summary: str
    submitted: int
    errors: Counter
    diagnose_output: str
    release_count: int


def start_certificate_ces(grid, cleanup):
    """Return a CE with a certificate from an unknown CA, and one with an expired certificate."""
    # Requiring authentication to read makes the CE look down. Otherwise its jobs are held.
    untrusted_config = f"{ROUTERLESS_CONFIG}\nSEC_READ_AUTHENTICATION = REQUIRED"
    untrusted = PrivateCE(grid, "batch", untrusted_config, name="untrusted")
    untrusted.authority = PrivateAuthority(grid.directory / "other-authority", "Other CA")
    expired = PrivateCE(grid, "batch", ROUTERLESS_CONFIG, name="expired")
    expired.certificate_lifetime = -DAY
    for ce in (untrusted, expired):
        cleanup.enter_context(ce.prepare_service().run_in_background())
    return untrusted, expired


def create_fault_sites(ce, untrusted_ce, expired_ce):
    token = ce.write_token("valid for José")
    definitions = {
        "healthy": (ce.address, token, {}),
        "extra-audience": (ce.address, ce.write_token("extra", audience=EXTRA_AUDIENCE), {}),
        "wrong-audience": (ce.address, ce.write_token("audience", audience="other.example.org:9619"), {}),
        "missing-scope": (ce.address, ce.write_token("scope", scope="compute.read"), {}),
        "expired-token": (ce.address, ce.write_token("expired", lifetime=-HOUR), {}),
        "no-credential": (ce.address, "", {}),
        "unmapped": (ce.address, ce.write_token("unmapped", sub="stranger"), {}),
        "untrusted-ca": (untrusted_ce.address, untrusted_ce.write_token("valid"), {}),
        "expired-certificate": (expired_ce.address, expired_ce.write_token("valid"), {}),
        "closed-port": (f"127.0.0.1:{find_free_port()}", "", {}),
        "alias": (f"localhost:{ce.port}", token, {}),
        "no-route": (ce.address, token, {"queue": "closed"}),
        **dict.fromkeys(
            ("evicted", "administrator-hold", "owner-hold"), (ce.address, token, {"duration": 900})
        ),
    }
    return {
        name: create_test_site(
            name, resource, credential_file=str(path), rest=HOUR, retry_interval=HOUR, **fields
        )
        for name, (resource, path, fields) in definitions.items()
    }


def run_faults(driver, ce, sites):
    def run_workers_until(condition):
        def run_workers():
            driver.run_tick()
            refresh_connection_checks(get_default_access_point())
            return condition()

        wait_until(run_workers, timeout=150, description=condition)

    def have_status(names, status):
        statuses = {ad["GridexSiteId"]: ad["JobStatus"] for ad in driver.query_queue()}
        return all(statuses.get(sites[name].pk) == status for name in names)

    def are_settled():
        confirmed_names = set(
            ConnectionCheck.objects.filter(is_confirmed=True).values_list("site__name", flat=True)
        )
        return (
            confirmed_names
            >= {"unmapped", "no-credential", "untrusted-ca", "expired-certificate", "closed-port", "alias"}
            and have_status(HELD_SITES, HELD)
            and all(sites[name].jobs.exclude(ended=None).exists() for name in ("healthy", "extra-audience"))
        )

    interrupted_names = ("evicted", "administrator-hold", "owner-hold")
    run_workers_until(lambda: have_status(interrupted_names, RUNNING))
    evicted, held_by_site, held_by_owner = (
        driver.build_constraint(sites[name]) for name in interrupted_names
    )
    connect_to_schedd("batch@localhost").act(htcondor2.JobAction.VacateFast, evicted)
    ce.run_condor_tool("condor_hold", "-constraint", held_by_site)
    connect_to_schedd().act(htcondor2.JobAction.Hold, held_by_owner)
    run_workers_until(are_settled)
    driver.run_tick()

    # The retry interval is in the submit configuration hash, so changing it would replace the jobs.
    with shorten_retry_interval(sites[name].pk for name in interrupted_names[:2]):
        run_workers_until(
            lambda: all(sites[name].jobs.exclude(ended=None).exists() for name in interrupted_names[:2])
        )
    assess_site_health()


def shorten_retry_interval(site_ids):
    site_ids, build_desired_state = set(site_ids), SiteAssignment.build_desired_state

    def build_shortened_state(assignment, *args):
        state = build_desired_state(assignment, *args)
        return replace(state, retry_interval=1) if assignment.site.pk in site_ids else state

    return mock.patch.object(SiteAssignment, "build_desired_state", build_shortened_state)


def read_site_result(site):
    health = load_current_health([site], UnrestrictedMessageFilter())[site.pk]
    row, errors = get_site_report(site)
    call_command("diagnose", site.name, stdout=(output := StringIO()))
    release_count = sum(event.code == RELEASED for job in site.jobs.all() for event in get_job_events(job))
    diagnosis = health.diagnosis
    return SiteResult(
        health.state,
        diagnosis.cause,
        diagnosis.summary,
        row.submitted,
        errors,
        output.getvalue(),
        release_count,
    )


@pytest.fixture(scope="module")
def results(django_db_setup, django_db_blocker):
    daemons = [define_schedd("batch"), define_startd("ep", "EP")]
    with ExitStack() as cleanup:
        grid = cleanup.enter_context(run_private_grid(daemons, "GRIDMANAGER_CONNECT_FAILURE_RETRY_COUNT = 1"))
        ce = PrivateCE(grid, "batch", CE_CONFIG)
        ce.certificate_lifetime = 7 * DAY
        cleanup.enter_context(ce.prepare_service().run_in_background())
        other_ces = start_certificate_ces(grid, cleanup)
        cleanup.enter_context(django_db_blocker.unblock())
        cleanup.enter_context(transaction.atomic())
        driver = SubmissionDriver(grid)
        cleanup.enter_context(override_settings(GRIDEX_STATE_DIR=driver.state_directory))
        sites = create_fault_sites(ce, *other_ces)
        run_faults(driver, ce, sites)
        site_results = {name: read_site_result(site) for name, site in sites.items()}
        transaction.set_rollback(True)
    return site_results


pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("name", EXPECTED_RESULTS)
def test_fault_has_expected_cause_side_and_error_count(results, name):
    *expected, expected_pattern = EXPECTED_RESULTS[name]
    result = results[name]
    assert [result.state, result.cause, result.errors.total()] == expected, result
    assert re.search(expected_pattern, result.summary)


@pytest.mark.parametrize("name", ["wrong-audience", "missing-scope", "expired-token"])
def test_unusable_token_is_never_submitted(results, name):
    assert results[name].submitted == 0


def test_only_the_command_line_shows_token_subject(results):
    assert "subject 'stranger'" in results["unmapped"].diagnose_output
    assert "  TLS: ok\n  authentication: failed\n" in results["unmapped"].diagnose_output
    assert "stranger" not in results["unmapped"].summary


@pytest.mark.parametrize(
    ("name", "message", "remedy"),
    [
        ("evicted", "Job disappeared from remote schedd", "a CE removes a job that was evicted"),
        (
            "administrator-hold",
            "The site's administrator held the job: via condor_hold (by user <user>)",
            "ask the site why it holds",
        ),
    ],
)
def test_job_stopped_by_site_counts_once_and_is_not_released(results, name, message, remedy):
    result = results[name]
    assert (result.state, result.cause, result.errors, result.release_count) == (
        "Failing",
        "held",
        {message: 1},
        0,
    )
    assert "run stage fails on the site's side" in result.summary and remedy in result.summary


def test_hold_on_access_point_is_not_a_site_error(results):
    assert results["owner-hold"].errors == {}
