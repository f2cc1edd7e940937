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
from prefixwatch.captures.formats import read_document
from prefixwatch.captures.formats.lines import MESSAGES_URL, NotACaptureError, Saved
from prefixwatch.captures.ordering import by_time
from prefixwatch.errors import CaptureError
from prefixwatch.model.exchange import Exchange, Labels, Position
from prefixwatch.prefix.digests import derive
from prefixwatch.runtime.loader import Loader
from prefixwatch.text import count_of, label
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
            raise CaptureError(f"{argument}: the folder holds no .json, .jsonl, .har, .yaml or .gz file")
        others += passed_over
        for path in paths:
            source = Source(str(path), partial(io.FileIO, path), path.stat().st_size, path, path is argument)
            sources.setdefault(path.resolve(), source)
    return list(sources.values()), others


def load_captures(loader: Loader, sources: Iterable[Source], labels: Labels) -> tuple[list[Problem], list[str]]:
    """Load all that can be read. Returns what couldn't be, and remarks on what was passed over."""
    reader = _Reader(labels)
    loader.load(by_time(reader.exchanges(sources)))
    problems = reader.problems + [
        Problem(f"{at.file}:{at.line or 1}: request {at.request} {words}.")
        for at, words in loader.unusable[:MAX_PROBLEMS_PER_FILE]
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
        self._pairings: dict[str, Pairing] = {}
        self._last_pairing: Pairing | None = None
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
        yield from self._finish_pairings()

    def _in_order(self, source: Source, records: Iterator[tuple[int, Saved]]) -> Iterator[Exchange]:
        first = list(islice(records, 2))
        # Bodies saved one to a file are one conversation with the others in their folder.
        is_one_body = len(first) == 1 and (first[0][1].is_bare or not first[0][1].exchange.request)
        folder = source.path.parent if source.path and is_one_body else None
        if folder is None or folder != self._folder:
            yield from self._finish_pairings()
            self._folder_requests = 0
        self._folder, number = folder, self._folder_requests
        conversation = Labels(conversation=_conversation_name(source, folder))
        for line, saved in chain(first, records):
            exchange = saved.exchange
            if not self._is_ours(saved):
                number += not saved.is_incidental
                continue
            if self._last_pairing and saved.is_lone_response:
                if not self._last_pairing.attach(exchange):
                    self.problems.append(Problem(f"{source.name}:{line}: this response doesn't follow its request."))
                continue
            number += 1
            exchange.position = Position(source.name, number, 0 if saved.is_incidental else line)
            exchange.labels = self._labels.over(
                exchange.labels.over(conversation) if saved.is_bare else exchange.labels
            )
            try:
                yield from self._paired(exchange, saved.is_bare or (exchange.status == 200 and not exchange.response))
            except msgspec.DecodeError as error:
                self.problems.append(Problem(f"{source.name}:{line}: this isn't a Messages request: {error}."))
        self._folder_requests = number

    def _paired(self, exchange: Exchange, needs_answer: bool) -> Iterator[Exchange]:
        name, route = exchange.labels.conversation, route_of(exchange.url)
        is_turn = bool(exchange.request and route and route.operation in ("messages", "converse"))
        if is_turn and (needs_answer or name in self._pairings):
            pairing = self._pairings.get(name) or Pairing()
            yield from pairing.add(exchange, needs_answer)
            self._pairings[name] = self._last_pairing = pairing
        else:
            yield exchange

    def _finish_pairings(self) -> Iterator[Exchange]:
        pairings, self._pairings, self._last_pairing = self._pairings, {}, None
        for pairing in pairings.values():
            yield from pairing.finish()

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
                yield from ((document.line, saved) for saved in read_document(document.data))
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
