"""Reads the files that `check` and `import` are given."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from prefixwatch.cli.console import BAD_INPUT, complain
from prefixwatch.errors import CaptureError
from prefixwatch.text import count_of

if TYPE_CHECKING:
    from prefixwatch.captures.problems import Problem
    from prefixwatch.model.exchange import Labels
    from prefixwatch.runtime.loader import Loader

SECONDS_BETWEEN_LINES = 10.0
_BAR_FROM_BYTES = 20 * 2**20

_Show = Callable[[str, int, int], None]
"""Given the stage, how much of it is done, and how much there is, or 0 if that is unknown."""


def load_files(loader: "Loader", files: list[Path], labels: "Labels") -> list["Problem"]:
    from prefixwatch.captures.reader import load_captures
    from prefixwatch.captures.sources import sources_in

    found, others = sources_in(files)
    total, read = sum(source.size for source in found), 0
    is_long = total >= _BAR_FROM_BYTES or any(source.path is None for source in found)
    with _bar() if is_long and sys.stderr.isatty() else _lines() as show:

        def on_read(size: int) -> None:
            nonlocal read
            read += size
            show("Reading", read, total)

        sources = [source._replace(on_read=on_read) for source in found]
        problems, notes = load_captures(loader, sources, labels, lambda done, held: show("Analysing", done, held))
    if others:
        notes.append(f"Passed over {count_of(len(others), 'file')} not named like a capture, such as {others[0]}.")
    for message in (*notes, *(problem.message for problem in problems)):
        complain(message)
    if not loader.read:
        if problems:
            raise typer.Exit(BAD_INPUT)
        raise CaptureError(f"{', '.join(map(str, files))}: there is no request to the Messages API here.")
    return problems


@contextmanager
def _bar() -> Iterator[_Show]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4) as progress:
        task = progress.add_task("Reading", total=None)
        yield lambda stage, done, total: progress.update(task, description=stage, completed=done, total=total or None)


@contextmanager
def _lines() -> Iterator[_Show]:
    """For a job's log. A short load prints nothing."""
    last = time.monotonic()

    def show(stage: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            complain(f"{stage}: {min(done / total, 1):.0%}" if total else f"{stage}: {done >> 20:,} MB")

    yield show
