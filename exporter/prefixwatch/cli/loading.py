"""Reads the files that `check` and `import` are given."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from prefixwatch.cli.console import BAD_INPUT, complain
from prefixwatch.errors import CaptureError
from prefixwatch.text import count_of

if TYPE_CHECKING:
    from prefixwatch.captures.reader import Problem, Source
    from prefixwatch.model.exchange import Labels
    from prefixwatch.runtime.loader import Loader

_PROGRESS_FROM_BYTES = 20 * 2**20


def load_files(loader: "Loader", files: list[Path], labels: "Labels") -> list["Problem"]:
    from prefixwatch.captures.reader import load_captures, sources_in

    found, others = sources_in(files)
    with _with_progress(found) as sources:
        problems, notes = load_captures(loader, sources, labels)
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
def _with_progress(sources: list["Source"]) -> Iterator[list["Source"]]:
    total = sum(source.size for source in sources)
    if not (sys.stderr.isatty() and (total >= _PROGRESS_FROM_BYTES or not all(source.size for source in sources))):
        yield sources
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    columns = ("Reading", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as progress:
        task = progress.add_task("", total=total or None)
        yield [source._replace(on_read=lambda size: progress.advance(task, size)) for source in sources]
