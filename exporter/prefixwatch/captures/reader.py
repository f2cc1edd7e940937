"""Reads files, folders and standard input as exchanges, and notes what it couldn't read."""

import io
import re
import sys
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from prefixwatch.captures.bare import Pairing
from prefixwatch.captures.documents import Document, documents
from prefixwatch.captures.files import files_in, lines_of
from prefixwatch.captures.formats import MESSAGES_URL, NotACaptureError, Saved, read_document
from prefixwatch.errors import CaptureError
from prefixwatch.pipeline.loader import Loader
from prefixwatch.pipeline.reading import SKIP_REASONS
from prefixwatch.prefix.digests import derive
from prefixwatch.text import count_of, label
from prefixwatch.wire.exchange import Exchange, Labels, Position
from prefixwatch.wire.routes import route_of

MAX_PROBLEMS_PER_FILE = 10

_BYTE_OFFSET = re.compile(r" \(byte (\d+)\)")
_LOOKS_LIKE_CLAUDE = re.compile(rb'"type"\s*:\s*"message(?:_start)?"|bound to a different conversation')


class Source(NamedTuple):
    name: str
    open: Callable[[], IO[bytes]]
    size: int = 0
    path: Path | None = None
    is_named: bool = True
    """Asked for by name, and not merely found in a folder."""
    on_read: Callable[[int], None] = lambda size: None


class Problem(NamedTuple):
    message: str
    is_cut: bool = False
    """Only the end of a file is missing."""


def sources_in(arguments: Iterable[Path]) -> list[Source]:
    sources = []
    for argument in arguments:
        if str(argument) == "-":
            sources.append(Source("<stdin>", lambda: sys.stdin.buffer))
            continue
        if not argument.exists():
            raise CaptureError(f"{argument}: no such file or folder")
        paths = files_in(argument) if argument.is_dir() else [argument]
        if not paths:
            raise CaptureError(f"{argument}: the folder holds no .json, .jsonl, .har, .yaml or .gz file")
        sources += [
            Source(str(path), partial(io.FileIO, path), path.stat().st_size, path, path is argument) for path in paths
        ]
    return sources


def load_captures(loader: Loader, sources: Iterable[Source], labels: Labels) -> tuple[list[Problem], list[str]]:
    """Load all that can be read. Returns what couldn't be, and remarks on what was passed over."""
    reader = _Reader(labels)
    loader.load(reader.exchanges(sources))
    problems = reader.problems + [
        Problem(f"{at.file}:{at.line or 1}: request {at.request} wasn't analysed: {SKIP_REASONS[reason]}.")
        for at, reason in loader.skipped[:MAX_PROBLEMS_PER_FILE]
    ]
    notes = []
    if urls := reader.other_urls:
        notes.append(
            f"Passed over {count_of(urls.total(), 'request')} to other URLs, such as {urls.most_common(1)[0][0]}."
        )
    if files := reader.other_files:
        notes.append(f"Passed over {count_of(len(files), 'file')} holding no traffic, such as {files[0]}.")
    return problems, notes


class _Reader:
    def __init__(self, labels: Labels) -> None:
        """`labels` take the place of what the captures say."""
        self.problems: list[Problem] = []
        self.other_urls: Counter[str] = Counter()
        """Exchanges that were passed over, by URL."""
        self.other_files: list[str] = []
        self._labels = labels
        self._pairing = Pairing()
        self._folder: Path | None = None
        self._folder_requests = 0

    def exchanges(self, sources: Iterable[Source]) -> Iterator[Exchange]:
        for source in sources:
            try:
                with source.open() as file:
                    yield from self._in_order(source, self._saved(source, file))
            except CaptureError as error:
                self.problems.append(Problem(f"{source.name}:{error}."))
            except EOFError:
                self.problems.append(Problem(f"{source.name}: the compressed file is cut off.", is_cut=True))
            except (OSError, zlib.error) as error:
                self.problems.append(Problem(f"{source.name}: {getattr(error, 'strerror', None) or error}."))
        yield from self._pairing.finish()

    def _in_order(self, source: Source, records: Iterator[tuple[int, Saved]]) -> Iterator[Exchange]:
        first = list(islice(records, 2))
        # Bodies saved one to a file are one conversation with the others in their folder.
        folder = source.path.parent if source.path and len(first) == 1 and first[0][1].is_bare else None
        if folder is None or folder != self._folder:
            yield from self._pairing.finish()
            self._folder_requests = 0
        self._folder, number = folder, self._folder_requests
        conversation = ""
        for line, saved in chain(first, records):
            exchange = saved.exchange
            is_ours = self._is_ours(saved)
            number += is_ours or not saved.is_incidental
            if not is_ours:
                continue
            exchange.position = Position(source.name, number, 0 if saved.is_incidental else line)
            exchange.labels = self._labels.over(exchange.labels)
            if not saved.is_bare:
                yield exchange
                continue
            conversation = conversation or _conversation_name(source, folder)
            exchange.labels = exchange.labels.over(Labels(conversation=conversation))
            try:
                yield from self._pairing.add(exchange)
            except msgspec.DecodeError as error:
                self.problems.append(Problem(f"{source.name}:{line}: this isn't a Messages request: {error}."))
        self._folder_requests = number

    def _is_ours(self, saved: Saved) -> bool:
        exchange = saved.exchange
        if route_of(exchange.url):
            return True
        if exchange.request and _LOOKS_LIKE_CLAUDE.search(exchange.response, 0, 4096):
            exchange.url = f"//gateway{MESSAGES_URL}"  # A gateway with a path of its own.
            return True
        self.other_urls[label(exchange.url.partition("?")[0].rpartition("@")[2])] += 1
        return False

    def _saved(self, source: Source, file: IO[bytes]) -> Iterator[tuple[int, Saved]]:
        problems = 0
        for number, document in enumerate(documents(lines_of(file, source.on_read))):
            try:
                for saved in read_document(document.data):
                    if not saved.is_incidental and saved.is_empty:
                        raise CaptureError("this exchange has neither a request body nor a response body")
                    yield document.line, saved
            except (CaptureError, msgspec.DecodeError, ValueError, TypeError, RecursionError) as error:
                is_whole_file = number == 0 and document.is_last
                if isinstance(error, NotACaptureError) and is_whole_file and not source.is_named:
                    self.other_files.append(source.name)
                    continue
                self.problems.append(_problem(source, document, error))
                if (problems := problems + 1) == MAX_PROBLEMS_PER_FILE:
                    raise CaptureError(f"{document.line}: gave up on this file after {problems} problems") from None


def _conversation_name(source: Source, folder: Path | None) -> str:
    """The name keeps files apart, even those with the same name in other folders."""
    if source.path is None:
        return f"{source.name} ({derive(time.time()) % 0x1000000:06x})"
    path = (folder or source.path).resolve()
    return f"{path.name} ({derive(str(path)) % 0x1000000:06x})"


def _problem(source: Source, document: Document, error: Exception) -> Problem:
    line, words = document.line, str(error)
    if isinstance(error, RecursionError):
        words = "the JSON is nested too deeply"
    elif isinstance(error, UnicodeError):
        words = "the text isn't UTF-8"
    elif isinstance(error, msgspec.ValidationError):
        words = f"this isn't a capture: {error}"
    elif isinstance(error, msgspec.DecodeError):
        if "truncated" in words and document.is_last:
            last = line + document.data.rstrip().count(b"\n")
            return Problem(f"{source.name}:{last}: the last line is cut off.", is_cut=True)
        if offset := _BYTE_OFFSET.search(words):
            line += document.data.count(b"\n", 0, int(offset[1]))
        words = f"this isn't JSON: {_BYTE_OFFSET.sub('', words).removeprefix('JSON is malformed: ').lower()}"
    return Problem(f"{source.name}:{line}: {words}.")
