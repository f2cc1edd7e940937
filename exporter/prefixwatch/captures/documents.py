"""Splits a file into the JSON documents that it holds, each with its line number."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import msgspec

from prefixwatch.captures.files import MAX_RECORD_BYTES, PIECE_BYTES
from prefixwatch.captures.saved import may_be_a_record
from prefixwatch.errors import CaptureError

_SCANNER = json.JSONDecoder()
_BETWEEN_ITEMS = re.compile(r"\s*[,\[]?\s*", re.ASCII)
_YAML_START = re.compile(rb"---|%YAML|#|- |(?:http_)?interactions:|requests:|version:|when:")
_TOML_START = re.compile(rb"version = \d|\[\[interactions")
# A CloudWatch Logs export puts the time before each record.
_EXPORT_TIME = re.compile(rb"\d{4}-\d\d-\d\dT[\d:.]+Z ")
_ARRAY_START = re.compile(rb"\[\s*(?:[{\]]|$)")
# zip, 7z, RAR, xz, bzip2, Zstandard and tar.
_ARCHIVE_START = re.compile(rb"PK\x03\x04|7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd|.{256}\0ustar")
_JOIN = re.compile(rb'\}\{"')
_LONGEST_TOKEN = 32
_SSE_START = (b"event:", b"data:")


class Document(NamedTuple):
    line: int
    data: bytes
    is_last: bool = False
    """Nothing follows it, so if it is incomplete the file was cut."""
    fault: str = ""
    """Why there is no data."""
    time: str = ""
    """What a log put in front of it."""


class _TooLargeError(CaptureError):
    def __init__(self, line: int) -> None:
        super().__init__(
            f"one document is over {MAX_RECORD_BYTES >> 20} MB. Save it as JSON Lines, one exchange a line"
        )
        self.line = line


def documents(lines: Iterator[bytes]) -> Iterator[Document]:
    try:
        yield from _documents(lines)
    except _TooLargeError as error:
        yield Document(error.line, b"", fault=str(error))


def _documents(pieces: Iterator[bytes]) -> Iterator[Document]:
    start, first = next(((number, piece) for number, piece in enumerate(pieces, 1) if not piece.isspace()), (0, b""))
    if not first:
        return
    opening, text = first.lstrip(), chain([first], pieces)
    rest = _numbered_lines(start, text)
    if _ARCHIVE_START.match(first):
        yield Document(0, b"", fault="this is an archive, and only gzip is opened. Unpack it, and give the files in it")
    elif _ARRAY_START.match(opening):
        yield from _array_items(start, text)
    elif opening.startswith(_SSE_START):
        body = whole(text).decode(errors="replace")
        yield Document(start, msgspec.json.encode({"response": {"status": 200, "body": body}}))
    elif _YAML_START.match(opening):
        yield from _yaml(start, whole(text))
    elif _TOML_START.match(opening):
        yield _toml(start, whole(text))
    elif _EXPORT_TIME.match(opening):
        for number, line in rest:
            time, _, record = line.partition(b" ")
            if may_be_a_record(record):
                yield Document(number, record, is_last=not line.endswith(b"\n"), time=time.decode(errors="replace"))
    else:
        for document in _objects(rest):
            yield from _apart(document) if _JOIN.search(document.data) else (document,)


def _numbered_lines(number: int, pieces: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
    for piece in pieces:
        if not piece.endswith(b"\n"):
            line = bytearray(piece)
            while not line.endswith(b"\n") and (piece := next(pieces, b"")):
                line += piece
                _within_limit(len(line), number)
            piece = bytes(line)
            del line
        yield number, piece
        number += 1


def _objects(numbered: Iterator[tuple[int, bytes]]) -> Iterator[Document]:
    """One object a line, or pretty-printed objects one after another. Each begins in the first column."""
    start, size = 0, 0
    parts: list[bytes] = []
    is_open = False
    cut = None
    try:
        for number, line in numbered:
            if line.isspace() and not is_open:
                continue
            if parts and (not is_open or line.startswith(b"{")):
                yield Document(start, b"".join(parts))
                parts, size = [], 0
            if not parts:
                start = number
                is_open = line[:64].lstrip().startswith(b"{") and line[-64:].rstrip().endswith((b"{", b"[", b","))
            elif line.startswith(b"}"):
                is_open = False
            parts.append(line)
            size = _within_limit(size + len(line), start)
    except EOFError as error:
        cut = error
    if parts and not (cut and is_open):
        yield Document(start, b"".join(parts), is_last=True)
    if cut:
        raise cut


def _apart(joined: Document) -> Iterator[Document]:
    """Firehose puts nothing between the objects that it joins."""
    for each in _array_items(joined.line, iter([joined.data])):
        if each.data:
            yield each._replace(is_last=each.is_last and joined.is_last)


def _array_items(line: int, pieces: Iterator[bytes]) -> Iterator[Document]:
    """Item by item, so that memory stays bounded and those before a fault or a cut are still read."""
    text, end, is_closed = "", 0, False
    while between := _BETWEEN_ITEMS.match(text, end):
        start = between.end()
        line += text.count("\n", end, start)
        if text.startswith("]", start):
            end, is_closed = start + 1, True  # Another array may follow, where files were joined.
            continue
        is_closed &= start == len(text) and not between[0].strip()
        try:
            end = _SCANNER.raw_decode(text, start)[1]
        except (ValueError, RecursionError) as error:
            rest = text[start:]
            more = _take(pieces, max(PIECE_BYTES, len(rest))) if _may_be_incomplete(error) else ""
            if not more:
                if not is_closed:
                    yield Document(line, rest.encode("latin-1"), is_last=True)  # Whoever reads it names the fault.
                return
            text, end = rest + more, 0
            _within_limit(len(rest), line)
            continue
        yield Document(line, text[start:end].encode("latin-1"))
        line += text.count("\n", start, end)


def _take(pieces: Iterator[bytes], size: int) -> str:
    """As Latin-1, which gives one character for each byte. JSON's own punctuation is ASCII."""
    data = bytearray()
    for piece in pieces:
        data += piece
        if len(data) >= size:
            break
    return data.decode("latin-1")


def _may_be_incomplete(error: Exception) -> bool:
    """An open string is reported where it starts. Any other fault of a cut is reported within a token of the end."""
    return isinstance(error, json.JSONDecodeError) and (
        error.msg.startswith("Unterminated") or len(error.doc) - error.pos < _LONGEST_TOKEN
    )


def _yaml(line: int, data: bytes) -> Iterator[Document]:
    from prefixwatch.captures.yaml_documents import YamlError, as_json  # PyYAML is slow to load.

    try:
        for offset, document in as_json(data):
            yield Document(line + offset, document)
    except YamlError as error:
        yield Document(line + error.line, b"", fault=f"this is neither JSON nor YAML: {error}")


def _toml(line: int, data: bytes) -> Document:
    import tomllib

    try:
        return Document(line, msgspec.json.encode(tomllib.loads(data.decode())))
    except (ValueError, RecursionError) as error:
        return Document(line, b"", fault=f"this is neither JSON nor TOML: {error}")


def whole(lines: Iterable[bytes]) -> bytes:
    parts, size = [], 0
    for line in lines:
        parts.append(line)
        size = _within_limit(size + len(line), 1)
    return b"".join(parts)


def _within_limit(size: int, line: int) -> int:
    if size > MAX_RECORD_BYTES:
        raise _TooLargeError(line)
    return size
