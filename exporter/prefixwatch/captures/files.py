"""Finds capture files and opens them as lines of UTF-8, however they were saved."""

import codecs
import gzip
import io
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

MAX_RECORD_BYTES = 512 * 2**20
PIECE_BYTES = 4 * 2**20

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".har", ".yaml", ".yml", ".toml", ".sse", ".gz")
_GZIP_MAGIC = b"\x1f\x8b"
_BUFFER_BYTES = 2**18


def files_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """Those named like captures, rotated ones included, and the rest. Hidden files are in neither."""
    visible = (
        path for path in folder.rglob("*") if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    files = sorted(filter(Path.is_file, visible), key=reading_order)
    captures = dict.fromkeys(path for path in files if any(suffix.lower() in _SUFFIXES for suffix in path.suffixes))
    return list(captures), [path for path in files if path not in captures]


def reading_order(path: object) -> list[int | str]:
    """`2.json` comes before `10.json`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", str(path)))]


def lines_of(file: IO[bytes], on_read: Callable[[int], None]) -> Iterator[bytes]:
    """A line longer than `PIECE_BYTES` comes in several pieces."""
    stream = io.BufferedReader(_Raw(getattr(file, "readinto1", None) or file.readinto, on_read), _BUFFER_BYTES)  # type: ignore[attr-defined]
    for _ in range(2):  # Firehose can compress what CloudWatch has compressed.
        if stream.peek(2).startswith(_GZIP_MAGIC):
            stream = io.BufferedReader(_Raw(gzip.GzipFile(fileobj=stream).readinto1, lambda size: None), _BUFFER_BYTES)
    encoding = json.detect_encoding(stream.peek(4)[:4])
    if not encoding.startswith("utf-8"):
        text = io.TextIOWrapper(stream, encoding, errors="replace")
        return (line.encode() for line in iter(lambda: text.readline(PIECE_BYTES), ""))
    # Each of several files that were joined may bring its own byte-order mark.
    return (line.removeprefix(codecs.BOM_UTF8) for line in iter(lambda: stream.readline(PIECE_BYTES), b""))


class _Raw(io.RawIOBase):
    """Reads once per call, so that all before the cut in a gzip file is delivered before the cut is reported."""

    def __init__(self, read_into: Callable[[Any], int], on_read: Callable[[int], None]) -> None:
        self._read_into, self._on_read = read_into, on_read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._read_into(buffer)
        self._on_read(size)
        return size
