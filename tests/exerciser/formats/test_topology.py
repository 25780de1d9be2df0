from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exerciser.core.errors import GridexError
from exerciser.formats.topology.loaders import MAX_YAML_BYTES, load_json, load_xml, load_yaml
from exerciser.formats.topology.records import clean_text, parse_topology_time
from exerciser.registry.topology.sync import read_sources
from tests.exerciser.registry.topology_data import SyntheticRegistry

ALIAS_BOMB = "a0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40))


@given(st.integers(10**6, 10**8), st.integers(-12, 14))
def test_times_are_parsed_as_utc(minutes, offset_hours):
    time = datetime.fromtimestamp(60 * minutes, UTC)
    local_time = time.astimezone(timezone(timedelta(hours=offset_hours)))
    texts = [f"{time:%b %-d, %Y %H:%M}{suffix}" for suffix in ("", " UTC", f" {time:%p} UTC")]
    assert set(map(parse_topology_time, [*texts, f"{local_time:%b %d, %Y %H:%M %z}"])) == {time.timestamp()}


@pytest.mark.parametrize(
    ("load", "document", "expected_error"),
    [
        (load_xml, "<a>" * 10**5, "nested over the limit"),
        (load_xml, '<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>', "DOCTYPE"),
        (load_json, "[" * 10**5 + "]" * 10**5, "invalid"),
        (load_yaml, b"[" * 100, "nested over the limit"),
        (load_yaml, ALIAS_BOMB.encode(), "over the limit of 500,000"),
        (load_yaml, b" " * (MAX_YAML_BYTES + 1), "over the limit of 4 MB"),
        (load_yaml, b"a: !!python/name:os.getcwd", "invalid on line 1"),
    ],
    ids=["XML depth", "XML entity", "JSON depth", "YAML depth", "YAML aliases", "YAML size", "YAML tag"],
)
def test_unsafe_document_is_rejected(load, document, expected_error):
    with pytest.raises(GridexError, match=expected_error):
        load(document)


def test_yaml_scalars_stay_text():
    assert load_yaml(b"a: &a {NO: 40.0800}\nb: {<<: *a, c: }")["b"] == {"NO": "40.0800", "c": None}
    assert clean_text("(Information not available)") == ""


@pytest.mark.parametrize("text", ["", "GroupID: 1\n", "Resources:\n  CE1:\n", "Resources: {CE1: {Active: tr"])
def test_truncated_group_file_is_rejected(tmp_path, text):
    registry = SyntheticRegistry()
    registry.add_resource("CE1")
    sources = registry.write_checkout(tmp_path)
    next(tmp_path.rglob("North.yaml")).write_text(text)
    with pytest.raises(GridexError, match=r"North\.yaml: "):
        read_sources(sources)
