"""Split a UTF-8 stream into lines, XML elements or JSON objects, in bounded memory."""

import io
import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from exerciser.core.errors import GridexError
from exerciser.formats.streams.limits import MAX_RECORD_BYTES

_BLOCK_CHARACTERS = 2**18
_XML_PROLOGUE_PATTERN = re.compile(r"<\?xml[^<>]*>|<!DOCTYPE[^<>]*>")


def check_record_size(size: int, line: int) -> None:
    if size > MAX_RECORD_BYTES:
        raise GridexError(f"line {line}: a record is over the limit of {MAX_RECORD_BYTES // 2**20} MB")


@contextmanager
def _open_text_stream(stream: BinaryIO) -> Iterator[io.TextIOWrapper]:
    text = io.TextIOWrapper(stream, "utf-8", "replace")
    try:
        yield text
    finally:
        # Otherwise the wrapper would close the caller's stream.
        if not stream.closed:
            text.detach()


def iter_text_blocks(stream: BinaryIO) -> Iterator[str]:
    """Yield blocks of complete lines. Only a line over `MAX_RECORD_BYTES` is split."""
    with _open_text_stream(stream) as text:
        while block := text.read(_BLOCK_CHARACTERS):
            # Concatenated files can contain a byte-order mark in the middle.
            yield (block + text.readline(MAX_RECORD_BYTES + 1)).replace("\ufeff", "")


def iter_line_blocks(stream: BinaryIO) -> Iterator[tuple[int, list[str]]]:
    """Yield `(first_line_number, lines)` for each block of complete lines."""
    line_number = 1
    for block in iter_text_blocks(stream):
        lines = block.removesuffix("\n").split("\n")
        check_record_size(len(lines[-1]), line_number + len(lines) - 1)
        yield line_number, lines
        line_number += len(lines)


def iter_numbered_lines(stream: BinaryIO) -> Iterator[tuple[int, str]]:
    for first_line_number, lines in iter_line_blocks(stream):
        yield from enumerate(lines, first_line_number)


def iter_json_objects(stream: BinaryIO) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield `(line_number, object)` for each top-level object, whether or not it is in an array."""
    decoder, buffer, line = json.JSONDecoder(strict=False), "", 1
    with _open_text_stream(stream) as text:
        while True:
            block = text.read(_BLOCK_CHARACTERS)
            buffer, position = buffer + block, 0
            while (start := buffer.find("{", position)) >= 0:
                line += buffer.count("\n", position, start)
                position = start
                try:
                    value, position = decoder.raw_decode(buffer, start)
                except ValueError, RecursionError:
                    check_record_size(len(buffer) - start, line)
                    if not block:
                        raise GridexError(f"line {line}: the JSON is damaged or cut off") from None
                    break
                check_record_size(position - start, line)
                yield line, value
                line += buffer.count("\n", start, position)
            else:
                line += buffer.count("\n", position)
                position = len(buffer)
            buffer = buffer[position:]
            if not block:
                return


def iter_xml_elements(stream: BinaryIO, record_tags: Collection[str]) -> Iterator[tuple[int, Element]]:
    """Yield `(line_number, element)`. Only elements in `record_tags` include their content."""
    parser = _XmlRecordParser(record_tags)
    with _open_text_stream(stream) as text:
        # A synthetic root allows concatenated documents and stray text, and prevents entity declarations.
        yield from parser.feed("<file>")
        while block := text.read(_BLOCK_CHARACTERS):
            yield from parser.feed(_XML_PROLOGUE_PATTERN.sub("", block + text.readline(_BLOCK_CHARACTERS)))
        yield from parser.feed("</file>", is_last=True)


class _XmlRecordParser:
    def __init__(self, record_tags: Collection[str]) -> None:
        self.record_tags = record_tags
        self.parser = expat.ParserCreate("utf-8")
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._handle_start_tag
        self.parser.EndElementHandler = self._handle_end_tag
        self.elements: list[tuple[int, Element]] = []
        self.builder = TreeBuilder()
        self.depth = self.byte_count = self.record_offset = 0
        self.record_line = 1

    def feed(self, text: str, is_last: bool = False) -> list[tuple[int, Element]]:
        data = text.encode()
        self.elements, self.byte_count = [], self.byte_count + len(data)
        try:
            self.parser.Parse(data, is_last)
        except expat.ExpatError as error:
            reason = "is cut off" if is_last else f"is damaged ({expat.ErrorString(error.code)})"
            raise GridexError(f"line {error.lineno}: the XML {reason}") from None
        check_record_size(self.byte_count - self.record_offset, self.record_line)
        return self.elements

    def _handle_start_tag(self, tag: str, attributes: dict[str, str]) -> None:
        if not self.depth:
            self.record_offset, self.record_line = self.parser.CurrentByteIndex, self.parser.CurrentLineNumber
            if tag not in self.record_tags:
                self.elements.append((self.record_line, Element(tag, attributes)))
                return
            self.builder = TreeBuilder()
            self.parser.CharacterDataHandler = self.builder.data
        self.depth += 1
        self.builder.start(tag, attributes)

    def _handle_end_tag(self, tag: str) -> None:
        if self.depth:
            self.depth -= 1
            element = self.builder.end(tag)
            if not self.depth:
                check_record_size(self.parser.CurrentByteIndex - self.record_offset, self.record_line)
                self.elements.append((self.record_line, element))
                self.parser.CharacterDataHandler = None
                self.record_offset = self.parser.CurrentByteIndex
