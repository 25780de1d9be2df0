from datetime import UTC

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from exerciser.core.errors import GridexError
from exerciser.formats.streams.archives import open_source_files
from exerciser.formats.streams.csv_rows import read_csv_rows
from exerciser.formats.streams.decoding import decode_bytes
from exerciser.formats.streams.limits import FORMAT_DETECTION_BYTES


def read_source_text(directory, data):
    (directory / "input").write_bytes(data)
    [text] = (source.stream.read().decode() for source in open_source_files(str(directory / "input"), 0, UTC))
    return text


@given(st.text())
@example("")
@example('<?xml version="1.0" encoding="windows-1252"?><a>é</a>')
@example("é\0\0\x01\x1b$B")
def test_valid_utf8_is_decoded_as_utf8(text):
    assert decode_bytes(text.encode())[0] == text.removeprefix("\ufeff")


def test_csv_with_rare_characters_is_decoded_as_utf8():
    name = "龘靐齉爩" * 4
    [row] = read_csv_rows(f"project,{name}\n".encode(), lambda cells: len(cells) == 2)
    assert row.cells == ["project", name]


def test_binary_csv_input_is_rejected():
    with pytest.raises(GridexError, match="not text"):
        read_csv_rows(bytes(range(256)), bool)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_source_file_is_transcoded_to_utf8(tmp_path, encoding):
    text = "Zürich “€”\nCafé"
    assert read_source_text(tmp_path, text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("padding", range(4))
def test_character_split_by_detection_limit_is_preserved(tmp_path, encoding, padding):
    text = "name\n" + "x" * padding + "😀" * (FORMAT_DETECTION_BYTES // 4)
    assert read_source_text(tmp_path, f"\ufeff{text}".encode(encoding)) == text
