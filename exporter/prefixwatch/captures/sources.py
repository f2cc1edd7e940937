"""The files, folders and standard input that were asked for."""

import io
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path, PurePath
from typing import IO, NamedTuple

from prefixwatch.captures.documents import whole
from prefixwatch.captures.files import files_in, lines_of
from prefixwatch.errors import CaptureError

# How Claude Code and Bedrock name a body that they keep in a file of its own.
_BODY_FILE = re.compile(r"([\w.-]+(?:\.request|\.response|_input|_output)\.json)(?:\.gz)?$")


class Source(NamedTuple):
    name: str
    open: Callable[[], IO[bytes]]
    size: int = 0
    path: Path | None = None
    is_named: bool = True
    """Asked for by name, and not merely found in a folder."""
    on_read: Callable[[int], None] = lambda size: None


def sources_in(arguments: Iterable[Path]) -> tuple[list[Source], list[Path]]:
    """Each file once, and the files in folders that were passed over for their names."""
    sources: dict[object, Source] = {}
    others: list[Path] = []
    for argument in arguments:
        if str(argument) == "-":
            sources["-"] = Source("<stdin>", lambda: sys.stdin.buffer)
            continue
        if not argument.exists():
            raise CaptureError(f"{argument}: no such file or folder")
        paths, passed_over = files_in(argument) if argument.is_dir() else ([argument], [])
        if not paths:
            raise CaptureError(f"{argument}: the folder holds no .json, .jsonl, .har, .yaml, .toml or .gz file")
        others += passed_over
        for path in paths:
            sources.setdefault(path.resolve(), _source(path, is_named=path is argument))
    return list(sources.values()), others


def _source(path: Path, is_named: bool) -> Source:
    return Source(str(path), partial(io.FileIO, path), path.stat().st_size, path, is_named)


class Sources:
    """Gives each source in turn. Files of single bodies come last, and only those that no log has referred to."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self._sources = list(sources)
        self._bodies: dict[str, dict[PurePath, Source]] = {}
        self._used: set[str] = set()
        for source in self._sources:
            if name := _body_name(source.name):
                self._bodies.setdefault(name, {})[PurePath(source.name).parent] = source

    def __iter__(self) -> Iterator[Source]:
        yield from (source for source in self._sources if not _body_name(source.name))
        yield from (source for source in self._sources if _body_name(source.name) and source.name not in self._used)

    def body(self, log: Source, reference: str) -> bytes | None:
        """Only the reference's last part is used, so a log can't point outside the files that were given."""
        name = _body_name(reference)
        given = self._bodies.get(name, {})
        source = given.get(PurePath(log.name).parent) or next(iter(given.values()), None) or _beside(log, name)
        if source is None:
            return None
        self._used.add(source.name)
        try:
            with source.open() as file:
                return whole(lines_of(file, source.on_read))
        except (OSError, EOFError, zlib.error) as error:
            raise CaptureError(f"{source.name} can't be read: {getattr(error, 'strerror', None) or error}") from None


def _beside(log: Source, name: str) -> Source | None:
    if not (log.path and name):
        return None
    paths = (log.path.parent / folder / f"{name}{suffix}" for folder in ("", "data") for suffix in ("", ".gz"))
    return next((_source(path, is_named=False) for path in paths if path.is_file()), None)


def _body_name(path: str) -> str:
    match = _BODY_FILE.match(path.replace("\\", "/").rpartition("/")[2])
    return match[1] if match else ""
