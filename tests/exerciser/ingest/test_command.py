import bz2
import gzip
import io
import lzma
import os
import pty
import sys
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from exerciser.core.errors import GridexError
from exerciser.formats.streams import archives
from exerciser.formats.streams.archives import SourceFile
from exerciser.formats.streams.limits import FORMAT_DETECTION_BYTES
from exerciser.ingest.progress import MIN_PROGRESS_BYTES, show_read_progress
from exerciser.ingest.traces.capacity import TraceCapacityWriter
from exerciser.models.ingests import Ingest
from exerciser.models.sites import Category, Site
from tests.exerciser.ingest.samples import (
    EVENT_LOG,
    build_gwf_row,
    format_gwf_trace,
    get_report_by_site,
    run_management_command,
)
from tests.exerciser.ingest.test_showq import MAUI_OUTPUT

TRACE = format_gwf_trace([build_gwf_row(1), build_gwf_row(2, site="Zürich")])
ONE_JOB_COUNTS = (1, 1, 1, 0, 1.0)
TRACE_REPORT = {"east": ONE_JOB_COUNTS, "Zürich": ONE_JOB_COUNTS}


def create_zip(**members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def create_tar(content):
    data, member = io.BytesIO(), tarfile.TarInfo("./inner")
    member.size = len(content)
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


ENCODERS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "Windows ANSI": lambda text: text.encode("cp1252"),
    "zip": lambda text: create_zip(inner=text, **{"__MACOSX/._inner": b"\0\5"}),
    "gzip in zip": lambda text: create_zip(inner=gzip.compress(text.encode())),
    "tar": lambda text: create_tar(text.encode()),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16 in gzip": lambda text: gzip.compress(f"\ufeff{text}".encode("utf-16-be")),
}


@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
def test_compression_and_encoding_do_not_change_result(run_ingest, encode):
    assert run_ingest(encode(TRACE)).exit_status == 0
    assert run_ingest(encode(EVENT_LOG), "--site", "logged").exit_status == 0
    assert get_report_by_site() == {**TRACE_REPORT, "logged": ONE_JOB_COUNTS}


def test_utf8_character_may_span_detection_boundary(run_ingest):
    run_ingest("# Grid Workloads Format: " + "ü" * FORMAT_DETECTION_BYTES + "\n" + TRACE)
    assert get_report_by_site() == TRACE_REPORT


def test_valid_utf8_is_always_decoded_as_utf8(run_ingest):
    run_ingest(TRACE.replace("-1", "\u22121"))
    assert get_report_by_site() == TRACE_REPORT


def test_standard_input_is_read(db, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(TRACE.encode()))))
    assert run_management_command("ingest", "-").stdout.startswith(
        "standard input: workload trace, 2 jobs at 2 sites"
    )
    assert get_report_by_site() == TRACE_REPORT


def test_invalid_files_are_reported_and_valid_files_load(db, tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "trace").write_text(TRACE)
    (tmp_path / "notes.txt").write_text("Remember the milk\n")
    (tmp_path / "empty").touch()
    (tmp_path / ".hidden").touch()
    (tmp_path / "cut.gz").write_bytes(gzip.compress(TRACE.encode())[:-9])
    result = run_management_command("ingest", tmp_path / "absent", tmp_path)
    rejected_names = sorted(line.split(": ")[1].rpartition("/")[2] for line in result.stderr.splitlines())
    assert (result.exit_status, rejected_names) == (1, ["absent", "cut.gz", "notes.txt"])
    assert get_report_by_site() == TRACE_REPORT


def test_corrupt_archive_member_does_not_affect_others(run_ingest):
    result = run_ingest(create_zip(a=b"\x1f\x8bnot gzip", b=TRACE), name="both.zip")
    assert "both.zip:a: cannot be unpacked" in result.stderr
    assert get_report_by_site() == TRACE_REPORT


@pytest.mark.parametrize("encoder_name", ["gzip", "zip", "gzip in zip", "tar"])
def test_oversized_archive_is_rejected_before_loading(run_ingest, monkeypatch, encoder_name):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 2**20)
    assert "unpacks to more than the limit" in run_ingest(ENCODERS[encoder_name](TRACE + "\n" * 2**20)).stderr
    assert not Ingest.objects.exists()


def test_archive_nesting_depth_is_limited(run_ingest):
    data = TRACE.encode()
    for _ in range(10):
        data = gzip.compress(data)
    assert "nested more than" in run_ingest(data).stderr


def test_summary_lists_skipped_lines_and_dashboard_url(run_ingest, settings):
    lines = run_ingest(
        format_gwf_trace([build_gwf_row(1), ["oops"], build_gwf_row(2), ["oops"]]), name="a\x1b[2J"
    ).stdout.splitlines()
    assert lines[0].endswith(f"a [2J: workload trace, 2 jobs at 1 site (ingest {Ingest.objects.get().pk})")
    assert "- Skipped 2: fewer than 29 fields (lines 2, 4)" in lines
    assert lines[-1].startswith(f"Open {settings.GRIDEX_URL}/sites/east/?since=2006-01-01T00:00:00")


def test_late_failure_rolls_back_only_that_file(db, tmp_path, monkeypatch):
    def raise_error(*args, **kwargs):
        raise GridexError("disk full")

    monkeypatch.setattr(TraceCapacityWriter, "flush", raise_error)
    (tmp_path / "trace").write_text(TRACE)
    (tmp_path / "log").write_text(EVENT_LOG)
    assert (
        "trace: disk full"
        in run_management_command("ingest", tmp_path / "trace", tmp_path / "log", "--site", "east").stderr
    )
    assert get_report_by_site() == {"east": ONE_JOB_COUNTS}
    assert (Ingest.objects.count(), Site.objects.count(), Category.objects.count()) == (1, 1, 0)


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("content", [TRACE, EVENT_LOG], ids=["trace", "event log"])
def test_concurrent_ingests_of_one_file_count_once(tmp_path, content):
    (tmp_path / "file").write_text(content)
    barrier = threading.Barrier(3)

    def ingest_file(_):
        barrier.wait()
        try:
            return run_management_command("ingest", tmp_path / "file")
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as executor:
        results = list(executor.map(ingest_file, range(3)))
    assert sum("nothing new" in result.stdout for result in results) == 2
    assert set(get_report_by_site().values()) == {ONE_JOB_COUNTS}


@pytest.mark.parametrize(
    "option",
    [
        ("--timezone", "Mars/Base"),
        ("--timezone", "../x"),
        ("--year", "99"),
        ("--every", "0m"),
        ("--at", "noon"),
    ],
)
def test_invalid_option_error_names_option(run_ingest, option):
    with pytest.raises(GridexError, match=option[0]):
        run_ingest(TRACE, *option)


def test_progress_bar_does_not_alter_stream(monkeypatch):
    content = b"line\n" * MIN_PROGRESS_BYTES
    master_fd, slave_fd = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with os.fdopen(master_fd, "rb", buffering=0) as terminal_output, os.fdopen(slave_fd, "w") as stderr:
        monkeypatch.setattr(sys, "stderr", stderr)
        with show_read_progress(SourceFile("[big]", io.BytesIO(content), 0)) as source:
            assert source.stream.read() == content
        text = b""
        while b"2.6/2.6" not in text and b"\x1b[?25h" not in text:
            text += terminal_output.read(2**16)
    assert b"[big]" in text
    assert b"2.6/2.6" in text


@pytest.mark.parametrize(
    "content",
    [
        format_gwf_trace([build_gwf_row(1), ["oops"], ["oops"]]),
        EVENT_LOG + "oops\n...\n" * 9,
        'Name = "a"\nMyType = "Machine"\nCpus = 1\n\n' + 'MyType = "Machine"\nCpus = 1\n\n' * 2,
        MAUI_OUTPUT + "oops\n" * 99,
    ],
    ids=["trace", "event log", "dump", "showq"],
)
def test_file_with_mostly_invalid_records_is_rejected(run_ingest, content):
    result = run_ingest(content)
    assert (result.exit_status, "records are invalid" in result.stderr) == (1, True)
    assert not Ingest.objects.exists()
