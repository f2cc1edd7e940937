"""Splits a file into the JSON documents that it holds, each with its line number."""

import base64
import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from prefixwatch.captures.files import MAX_RECORD_BYTES
from prefixwatch.errors import CaptureError

_SCANNER = json.JSONDecoder()
_BETWEEN_ITEMS = re.compile(r"\s*[,\[]?\s*", re.ASCII)
_YAML_START = re.compile(rb"---|%YAML|#|- |(?:http_)?interactions:|version:|when:")
_ARRAY_START = re.compile(rb"\[\s*(?:[{\]]|$)")
_SSE_START = (b"event:", b"data:")


class Document(NamedTuple):
    line: int
    data: bytes
    is_last: bool = False
    """Nothing follows it, so if it is incomplete the file was cut."""


def documents(lines: Iterator[bytes]) -> Iterator[Document]:
    numbered = enumerate(lines, 1)
    first = next(((number, line) for number, line in numbered if not line.isspace()), None)
    if first is None:
        return
    start, opening = first[0], first[1].lstrip()
    rest = chain([first], numbered)
    if _ARRAY_START.match(opening):
        yield from _array_items(start, _whole(rest))
    elif opening.startswith(_SSE_START):
        yield Document(
            start, msgspec.json.encode({"response": {"status": 200, "body": _whole(rest).decode(errors="replace")}})
        )
    elif _YAML_START.match(opening):
        yield from _yaml(start, _whole(rest))
    else:
        yield from _objects(rest)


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


def _array_items(line: int, data: bytes) -> Iterator[Document]:
    """Item by item, so that those before a fault or a cut are still read."""
    # Latin-1 gives one character for each byte, and JSON's own punctuation is ASCII.
    text, end = data.decode("latin-1"), 0
    while between := _BETWEEN_ITEMS.match(text, end):
        start = between.end()
        line += text.count("\n", end, start)
        if text.startswith("]", start):
            end = start + 1
            if not text[end:].strip():
                return
            continue  # Arrays that were joined.
        try:
            end = _SCANNER.raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            yield Document(line, data[start:], is_last=True)  # Whoever reads it names the fault.
            return
        yield Document(line, data[start:end])
        line += text.count("\n", start, end)


def _yaml(line: int, data: bytes) -> Iterator[Document]:
    import yaml

    class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        pass

    # Ruby writes `!binary`, and older vcrpy tags its strings and tuples. Nothing is ever constructed from a tag.
    Loader.add_constructor("!binary", lambda loader, node: base64.b64decode(node.value))
    Loader.add_multi_constructor("", lambda loader, _, node: node.value if isinstance(node.value, str) else None)
    try:
        cassette = yaml.load(data, Loader)
        yield Document(line, msgspec.json.encode(_with_marked_bytes(cassette, [len(data) * 8])), is_last=True)
    except (yaml.YAMLError, RecursionError, TypeError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or type(error).__name__
        raise CaptureError(f"{line + mark.line if mark else line}: this is neither JSON nor YAML: {problem}") from None


def _with_marked_bytes(value: Any, budget: list[int]) -> Any:
    """The budget stops aliases that refer to one another from growing without end."""
    budget[0] -= 1 + (len(value) // 8 if isinstance(value, str | bytes) else 0)
    if budget[0] < 0:
        raise ValueError
    if isinstance(value, bytes):
        return {"base64_string": value}
    if isinstance(value, dict):
        return {str(name): _with_marked_bytes(item, budget) for name, item in value.items()}
    return [_with_marked_bytes(item, budget) for item in value] if isinstance(value, list) else value


def _whole(numbered: Iterator[tuple[int, bytes]]) -> bytes:
    data = bytearray()
    for _, line in numbered:
        data += line
        _within_limit(len(data), 1)
    return bytes(data)


def _within_limit(size: int, line: int) -> int:
    if size > MAX_RECORD_BYTES:
        raise CaptureError(
            f"{line}: one document is over {MAX_RECORD_BYTES >> 20} MB. Save it as JSON Lines, one exchange a line"
        )
    return size
