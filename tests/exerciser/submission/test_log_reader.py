import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exerciser.models.access_points import LogPosition
from exerciser.sites.installation import get_default_access_point
from exerciser.submission.log_reader import delete_old_logs, read_new_log_events

pytestmark = pytest.mark.django_db


def build_events(*clusters):
    return b"".join(
        b"001 (%03d.000.000) 2027-01-04 10:00:%02d Job executing on host: <127.0.0.1:1>\n...\n"
        % (cluster, cluster)
        for cluster in clusters
    )


def append_bytes(path, data):
    with path.open("ab") as file:
        file.write(data)


def read_and_save_positions(directory):
    batch = read_new_log_events(get_default_access_point(), directory)
    batch.save_positions()
    return b"".join(batch.chunks)


@pytest.fixture
def log_path(tmp_path):
    """A log whose first two events have been read."""
    path = tmp_path / "events.log"
    append_bytes(path, build_events(1, 2))
    assert read_and_save_positions(tmp_path) == build_events(1, 2)
    return path


@given(st.lists(st.integers(0, len(build_events(1, 2, 3, 4))), max_size=4))
def test_incrementally_written_log_is_read_once_in_complete_events(offsets):
    content, chunks = build_events(1, 2, 3, 4), []
    LogPosition.objects.all().delete()
    with tempfile.TemporaryDirectory() as name:
        for offset in [*sorted(offsets), len(content)]:
            Path(name, "events.log").write_bytes(content[:offset])
            chunks.append(read_and_save_positions(Path(name)))
    assert b"".join(chunks) == content
    assert all(chunk.endswith(b"...\n") for chunk in chunks if chunk)


def test_events_are_reread_until_position_is_saved(log_path):
    append_bytes(log_path, build_events(3))
    assert read_new_log_events(get_default_access_point(), log_path.parent).chunks == [build_events(3)]
    assert [read_and_save_positions(log_path.parent), read_and_save_positions(log_path.parent)] == [
        build_events(3),
        b"",
    ]


def test_renamed_log_is_resumed_before_new_log(log_path):
    renamed = log_path.rename(log_path.with_suffix(".log.1"))
    append_bytes(log_path, build_events(4))
    append_bytes(renamed, build_events(3))
    assert read_and_save_positions(log_path.parent) == build_events(3, 4)


def test_copytruncate_rotation_loses_and_repeats_no_events(log_path):
    append_bytes(log_path, build_events(3))
    shutil.copy(log_path, log_path.with_suffix(".log.1"))
    assert read_and_save_positions(log_path.parent) == build_events(3)
    log_path.write_bytes(build_events(4, 5, 6, 7))
    assert read_and_save_positions(log_path.parent) == build_events(4, 5, 6, 7)


def test_truncated_and_regrown_log_is_read_from_start(log_path):
    log_path.write_bytes(build_events(1, 3, 4))
    assert read_and_save_positions(log_path.parent) == build_events(1, 3, 4)


def test_only_stale_logs_without_queued_jobs_are_deleted(tmp_path):
    for cluster, (name, mtime) in enumerate({"a.log": 0, "b.log": 0, "b.log.1": 0, "c.log": 9000}.items()):
        append_bytes(tmp_path / name, build_events(cluster))
        os.utime(tmp_path / name, (mtime, mtime))
    read_and_save_positions(tmp_path)
    delete_old_logs(tmp_path, {str(tmp_path / "b.log")}, now=10_000)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b.log", "b.log.1", "c.log"]
    assert (read_and_save_positions(tmp_path), LogPosition.objects.count()) == (b"", 3)
