"""Release 0.1.0 stored the samples of a dump, but not its slots."""

from tests.upgrade.recording import DATA_DIRECTORY, RECORDING, assert_responses_match, run_command

RECORDED_INGEST = RECORDING["ingests"]["slots.ads"]


def test_new_copy_of_stored_dump_counts_once_and_survives_its_undo(superuser_client):
    path = DATA_DIRECTORY / "inputs" / "slots.ads"
    output = run_command("ingest", path, *RECORDED_INGEST["options"], "--pool", "named")
    assert "nothing new" not in output
    assert_responses_match(superuser_client, RECORDED_INGEST["before_undo"])
    run_command("ingests", "undo", RECORDED_INGEST["id"])
    assert_responses_match(superuser_client, RECORDED_INGEST["before_undo"])
