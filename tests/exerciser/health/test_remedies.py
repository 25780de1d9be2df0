import re

import pytest
from django.core.management import call_command

from exerciser.core.periods import Period
from exerciser.health.remedies import find_known_error, find_remedy, load_known_errors
from exerciser.health.states import DiagnosisCause
from exerciser.jobs.error_messages import normalize_error_message
from exerciser.reports.status_summary import build_status_report


@pytest.mark.parametrize(
    ("raw_message", "expected_text", "cause"),
    [
        (
            "HTCondor-CE held job due to no matching routes, route job limit, or route failure threshold",
            "router",
            "",
        ),
        ("CE job in status 1 put on hold by SYSTEM_PERIODIC_HOLD due to non-existent route", "router", ""),
        ("HTCondor-CE held job due to invalid job universe.", "vanilla", ""),
        (
            "Error connecting to schedd ce.example.org: AUTHENTICATE:1003:Failed to authenticate",
            "issuer",
            "authentication",
        ),
        (
            'Error connecting to schedd ce.example.org: SECMAN:2010:Received "DENIED" from server for user '
            "pilot@example.org using method SCITOKENS.|AUTHENTICATE:1004:Failed to authenticate using FS",
            "mapped",
            "authentication",
        ),
        ("Proxy about to expire", "renew", "authentication"),
        ("Globus error 7: authentication with the remote server failed", "issuer", "authentication"),
        ("Globus error 12: the connection to the server failed (check host and port)", "port", "unreachable"),
        ("Globus error 73: the job manager failed to open stdout", "GLOBUS_TCP_PORT_RANGE", ""),
        ("Globus error 123: could not write the job state file", "quota", ""),
        (
            "Error from slot1_2@n1.example.org: Job has gone over cgroup memory limit of 128 megabytes.",
            "memory",
            "",
        ),
        ("Job has exceeded request_disk (0.10 GB).", "disk", ""),
        ("The job exceeded allowed execute duration of 20:00:00", "shorten", ""),
        ("Failed to execute '/scratch/dir_7/probe.sh': (errno=13: 'Permission denied')", "interpreter", ""),
        ("Job exited with code 127", "command is missing", ""),
        ("Job exited with code 12", "output", ""),
    ],
)
def test_known_error_matches_after_normalization(raw_message, expected_text, cause):
    known_error = find_known_error(normalize_error_message(raw_message))
    assert expected_text in known_error.remedy
    assert known_error.cause == cause


@pytest.mark.parametrize("message", ["The flux capacitor is cold", "Globus error 70: no temporary name", ""])
def test_unknown_error_has_no_remedy(message):
    assert find_remedy(message) == ""


def test_message_match_takes_precedence_over_hold_code():
    assert "WANT_HOLD" in find_remedy("Not on Tuesdays", 21)
    assert "memory" in find_remedy("memory usage exceeded request_memory", 21)


def test_every_entry_is_well_formed():
    for error in load_known_errors():
        assert error.hold_codes or re.compile(error.match).pattern
        assert error.cause in ("", DiagnosisCause.AUTHENTICATION, DiagnosisCause.UNREACHABLE)
        assert error.remedy[0].islower()
        assert not error.remedy.endswith(".")


def test_errors_in_real_logs_have_remedies(db, public_data_directory):
    call_command("ingest", *map(str, (public_data_directory / "eventlogs").iterdir()))
    messages = {line.message for line in build_status_report(Period(0, 2**32)).errors}
    assert len(messages) > 8
    assert {message for message in messages if not find_remedy(message)} == {"Job was held"}
