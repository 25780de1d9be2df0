import pytest

from tests.exerciser.ingest.samples import run_management_command


@pytest.fixture
def run_ingest(db, tmp_path):
    """Return a function that writes text or bytes to a file and runs `gridex ingest` on it."""

    def write_and_ingest(content, *options, name="sample"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return run_management_command("ingest", path, *options)

    return write_and_ingest
