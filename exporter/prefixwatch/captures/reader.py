"""Loads files: reads each in its format, screens what it holds, and puts the exchanges in order."""

import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO

import msgspec

from prefixwatch.captures.documents import documents
from prefixwatch.captures.files import lines_of
from prefixwatch.captures.formats import DocumentReader
from prefixwatch.captures.ordering import OnProgress, in_order
from prefixwatch.captures.placeholders import Placeholders
from prefixwatch.captures.problems import Fault, Problem, Problems, fault_in
from prefixwatch.captures.saved import Foreign, NotACaptureError, Saved, Unusable
from prefixwatch.captures.sources import Source, Sources
from prefixwatch.errors import CaptureError
from prefixwatch.model.exchange import Labels, Position
from prefixwatch.runtime.loader import Loader

__all__ = ["Problem", "Source", "load_captures"]

# A file with nothing of use in this many lines is taken to be no capture, and the rest of it isn't read.
_MAX_OPENING_FAULTS = 1000
_BAD_DOCUMENT = (CaptureError, msgspec.DecodeError, ValueError, TypeError, RecursionError)
_SETTINGS_SUFFIXES = (".yaml", ".yml", ".toml")


def load_captures(
    loader: Loader, sources: Iterable[Source], labels: Labels, on_progress: OnProgress = lambda done, total: None
) -> tuple[list[Problem], list[str]]:
    """Load all that can be read. Returns what couldn't be, and remarks on what was passed over.

    `labels` take the place of what the captures say.
    """
    problems = Problems()
    loader.load(in_order(_Reader(Sources(sources), labels, problems).records(), problems, on_progress))
    for at, words in loader.unusable:
        problems.add(at, f"request {at.request} {words}")
    return problems.listed()


class _Reader:
    def __init__(self, sources: Sources, labels: Labels, problems: Problems) -> None:
        self._sources, self._labels, self._problems = sources, labels, problems
        self._folder: Path | None = None
        self._group = self._requests = 0
        self._has_bare = False
        self._placeholders = Placeholders()

    def records(self) -> Iterator[tuple[int, Saved]]:
        """Each with the number of its group: its file, or its folder if the files there hold one each."""
        for source in self._sources:
            yield from self._numbered(source, self._readable_items(source))

    def _readable_items(self, source: Source) -> Iterator[tuple[int, Saved | Foreign]]:
        at = Position(source.name, 0)
        try:
            with source.open() as file:
                yield from self._items(source, file)
        except EOFError:
            self._problems.add(at, "the compressed file is cut off", is_cut=True, per_file=True)
        except (OSError, zlib.error) as error:
            self._problems.add(at, str(getattr(error, "strerror", None) or error), per_file=True)

    def _numbered(self, source: Source, items: Iterator[tuple[int, Saved | Foreign]]) -> Iterator[tuple[int, Saved]]:
        first = list(islice(items, 2))
        if not first:
            return
        folder = source.path.parent if source.path and len(first) == 1 else None
        if folder is None or folder != self._folder:
            self._group, self._requests, self._has_bare = self._group + 1, 0, False
            self._placeholders = Placeholders()
        self._folder = folder
        for line, item in chain(first, items):
            if isinstance(item, Foreign):
                self._problems.pass_over_request(item.target)
                self._requests += item.is_numbered
                continue
            self._has_bare |= item.part == "request"
            self._requests += not (item.part == "response" and self._has_bare)
            item.exchange.position = Position(source.name, self._requests, 0 if item.is_nested else line)
            item.exchange.labels = self._labels.over(item.exchange.labels)
            self._placeholders.mark(item.exchange)
            yield self._group, item

    def _items(self, source: Source, file: IO[bytes]) -> Iterator[tuple[int, Saved | Foreign]]:
        reader = DocumentReader(partial(self._sources.body, source))
        doubts: list[tuple[Position, str]] = []
        opening: list[Fault] = []
        is_capture = is_json = has_traffic = False
        is_other_json = True
        for document in documents(lines_of(file, source.on_read)):
            is_json |= document.data[:64].lstrip().startswith(b"{")
            try:
                if document.fault:
                    is_capture = True
                    raise CaptureError(document.fault)
                for item in reader.read(document.data, document.time):
                    is_capture = True
                    if not isinstance(item, Unusable):
                        has_traffic |= isinstance(item, Saved)
                        yield document.line, item
                    elif item.is_note:
                        doubts.append((Position(source.name, 0, document.line), item.cause))
                    else:
                        self._problems.add(Position(source.name, 0, document.line), item.cause)
            except _BAD_DOCUMENT as error:
                is_other_json &= isinstance(error, NotACaptureError)
                opening.append(fault_in(document, error))
                if len(opening) >= _MAX_OPENING_FAULTS and not is_capture:
                    break
            if is_capture and opening:
                self._report(source, opening)
                opening = []
        for at, cause in doubts:
            (self._problems.note if has_traffic else self._problems.add)(at, cause)
        if opening:
            self._report_no_capture(source, opening[0], is_json, is_other_json)

    def _report(self, source: Source, faults: list[Fault]) -> None:
        for line, words, is_cut in faults:
            self._problems.add(Position(source.name, 0, line), words, is_cut=is_cut, per_file=True)

    def _report_no_capture(self, source: Source, first: Fault, is_json: bool, is_other_json: bool) -> None:
        """One message for a file with nothing of use in it."""
        is_settings = not is_json and source.name.lower().endswith(_SETTINGS_SUFFIXES)
        if not source.is_named and (is_other_json or is_settings):
            self._problems.pass_over_file(source.name)
        elif is_json:
            self._report(source, [first])
        else:
            self._report(source, [Fault(first.line, "this isn't a capture: the file is neither JSON nor a cassette")])
