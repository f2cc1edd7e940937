"""Finds the application's own lines behind a request, and the framework between them and the API."""

import sys
from contextvars import ContextVar
from threading import get_ident
from types import FrameType

from prefixwatch.model.exchange import CallSite
from prefixwatch.taps.callsite.sources import LIBRARY, NO_FRAMEWORK, Source, source_of, sources
from prefixwatch.taps.callsite.stack import callers

# More than one, since the innermost is often a helper that all of an application's calls go through.
FRAMES_KEPT = 3

handed_off_at: ContextVar[tuple[int, tuple[str, ...]]] = ContextVar("prefixwatch_handed_off_at", default=(0, ()))
"""The thread and the frames that called a framework which goes on in another thread."""


def call_site() -> CallSite:
    own: list[str] = []
    installed: list[tuple[Source, FrameType]] = []
    framework = LIBRARY
    for frame in callers(sys._getframe(1), own):
        source = sources.get(frame.f_code.co_filename) or source_of(frame)
        if source is LIBRARY:
            continue
        if source.rank != NO_FRAMEWORK:
            # A framework further out than the application's code didn't build this request.
            if not own and source.rank < framework.rank:
                framework = source
        elif source.package:
            installed.append((source, frame))
        else:
            own.append(_describe(source, frame))
            if len(own) == FRAMES_KEPT:
                break

    thread, outer = handed_off_at.get()
    if outer and thread != get_ident():
        own += outer
    if installed and not own:
        # The application came from an index too. It is taken to be the innermost package that isn't a known library.
        package = installed[0][0].package
        own = [_describe(source, frame) for source, frame in installed if source.package == package]
    return CallSite(tuple(own[:FRAMES_KEPT]), framework.name)


def _describe(source: Source, frame: FrameType) -> str:
    return f"{source.name}:{frame.f_lineno} in {frame.f_code.co_qualname}"
