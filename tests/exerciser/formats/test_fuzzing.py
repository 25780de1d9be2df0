"""Readers either parse corrupt input or raise GridexError."""

import io
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exerciser.core.errors import GridexError
from exerciser.formats import showq
from exerciser.formats.classad import reader
from exerciser.formats.streams.limits import SkippedRecords
from exerciser.formats.traces import text
from exerciser.formats.traces.jobs import TraceMetadata
from tests.exerciser.ingest.samples import build_gwf_row, build_swf_row, format_gwf_trace, format_swf_trace
from tests.exerciser.ingest.test_dumps import DUMPS_BY_FORMAT
from tests.exerciser.ingest.test_showq import MAUI_OUTPUT, format_showq_xml

CAPTURED_AT = datetime(2006, 1, 1, tzinfo=UTC)
READERS = {
    "dump": (lambda stream: reader.read_ads(stream, SkippedRecords()), list(DUMPS_BY_FORMAT.values())),
    "showq": (
        lambda stream: showq.read_showq_snapshots(
            stream, showq.GridJobClassifier("grid", "b"), CAPTURED_AT, SkippedRecords()
        ),
        [MAUI_OUTPUT, format_showq_xml()],
    ),
    "trace": (
        lambda stream: text.read_jobs(stream, TraceMetadata(), SkippedRecords()),
        [
            format_gwf_trace([build_gwf_row(1), build_gwf_row(2)]),
            format_swf_trace(
                [build_swf_row(1, status=2), build_swf_row(1, status=3)], "Queue: 0 interactive"
            ),
        ],
    ),
}
INSERTED_BYTES = st.one_of(
    st.binary(max_size=3), st.sampled_from([b"\n", b"\t", b'"', b",", b"nan", b"1e999", b"9" * 30, b"-"])
)
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 20), INSERTED_BYTES), min_size=1, max_size=4)


@pytest.mark.parametrize(("read_records", "samples"), READERS.values(), ids=READERS)
@pytest.mark.filterwarnings("error")
@settings(max_examples=200)
@given(st.data(), EDITS)
def test_corrupt_input_raises_only_gridex_error(read_records, samples, data, edits):
    content = data.draw(st.sampled_from(samples)).encode()
    for fraction, deleted_count, inserted in edits:
        offset = int(fraction * len(content))
        content = content[:offset] + inserted + content[offset + deleted_count :]
    with suppress(GridexError):
        assert len(list(read_records(io.BytesIO(content)))) <= len(content)
