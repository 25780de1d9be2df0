import re

import pytest

from tests.upgrade.recording import DATA_DIRECTORY, RECORDING, assert_responses_match, run_command

INGESTS = RECORDING["ingests"]


def add_cluster_wait(response):
    """0.1.0 did not read this series from showq, so only a new ingest lists it in `reported`."""
    return response | {
        "text": re.sub('"cluster_jobs_blocked"(?=[],])', r'\g<0>,"cluster_wait"', response["text"])
    }


def ingest_file(name):
    return run_command("ingest", DATA_DIRECTORY / "inputs" / name, *INGESTS[name]["options"])


@pytest.mark.parametrize("name", INGESTS)
def test_ingesting_same_file_adds_nothing(superuser_client, name):
    ingest_list = run_command("ingests")
    ingest_file(name)
    assert run_command("ingests") == ingest_list
    assert_responses_match(superuser_client, INGESTS[name]["before_undo"])


@pytest.mark.parametrize("name", INGESTS)
def test_undo_and_repeated_ingest_match_recording(superuser_client, name):
    run_command("ingests", "undo", INGESTS[name]["id"])
    assert_responses_match(superuser_client, INGESTS[name]["after_undo"])
    ingest_file(name)
    responses = INGESTS[name]["before_undo"]
    if name.startswith("showq"):
        responses = {url: add_cluster_wait(response) for url, response in responses.items()}
    assert_responses_match(superuser_client, responses)
