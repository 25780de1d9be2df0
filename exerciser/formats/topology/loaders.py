"""Load XML, YAML and JSON under limits of size and nesting."""

import re
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

import orjson
import yaml

from exerciser.core.errors import GridexError
from exerciser.formats.streams.decoding import decode_bytes

MAX_DOCUMENT_BYTES = 256 * 2**20
MAX_YAML_BYTES = 4 * 2**20
MAX_XML_ELEMENTS = 5_000_000
MAX_YAML_NODES = 500_000
MAX_DEPTH = 32


def decode_document(data: bytes, max_bytes: int) -> str:
    if len(data) > max_bytes:
        raise GridexError(f"it is over the limit of {max_bytes >> 20} MB")
    return decode_bytes(data)[0].rstrip() if data else ""


def _check_limits(depth: int, node_count: int, max_nodes: int) -> None:
    if depth > MAX_DEPTH:
        raise GridexError(f"it is nested over the limit of {MAX_DEPTH} levels")
    if node_count > max_nodes:
        raise GridexError(f"it is over the limit of {max_nodes:,} elements")


class _LimitedTreeBuilder(TreeBuilder):
    _depth = _element_count = 0

    def start(self, tag: str, attributes: dict[str, str], /) -> Element:
        self._depth += 1
        self._element_count += 1
        _check_limits(self._depth, self._element_count, MAX_XML_ELEMENTS)
        return super().start(tag, {})

    def end(self, tag: str, /) -> Element:
        self._depth -= 1
        return super().end(tag)

    def doctype(self, *_: object) -> None:
        raise GridexError("it has a DOCTYPE, which Topology's XML never has; it may be a web page")


def load_xml(text: str) -> Element:
    parser = XMLParser(target=_LimitedTreeBuilder())
    try:
        # Expat parses a chunk to its end even after a handler has raised.
        for offset in range(0, len(text), 2**16):
            parser.feed(text[offset : offset + 2**16])
        root: Element = parser.close()
    except ParseError as error:
        raise GridexError(f"its XML is truncated or invalid: {error}") from None
    return root


def load_json(text: str) -> Any:
    """Parse `text`. orjson rejects nesting over 1,024 levels."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise GridexError(f"its JSON is truncated or invalid: {error}") from None


class _TextLoader(yaml.CSafeLoader):
    """Keeps scalars other than null as strings, so that the name `NO` and the ID `010` stay as written."""

    yaml_implicit_resolvers: dict[Any, Any] = {}


_TextLoader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile("<<$"), ["<"])
_TextLoader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("(~|null|)$"), ["~", "n", ""])


def load_yaml(data: bytes) -> Any:
    text = decode_document(data, MAX_YAML_BYTES)
    try:
        _check_yaml_limits(text)
        return yaml.load(text, _TextLoader)
    except GridexError:
        raise
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        # A malformed value with an explicit tag, such as `!!bool`, raises a built-in error.
        # The error's own text could quote a line with a contact's name.
        mark = getattr(error, "problem_mark", None)
        location = f" on line {mark.line + 1}" if mark else ""
        raise GridexError(f"its YAML is truncated or invalid{location}") from None


def _check_yaml_limits(text: str) -> None:
    """Check the event stream, since the loader recurses. An alias counts as the nodes that it expands to."""
    open_collections: list[tuple[str | None, int]] = []
    sizes_by_anchor: dict[str | None, int] = {}
    node_count = 0
    for event in yaml.parse(text, _TextLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, node_count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start_count = open_collections.pop()
            sizes_by_anchor[anchor] = node_count - start_count
        node_count += sizes_by_anchor.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        _check_limits(len(open_collections), node_count, MAX_YAML_NODES)
