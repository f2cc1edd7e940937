"""Finds the application's own lines behind a request, and the framework between them and the API."""

import sys
from collections.abc import Iterator
from contextvars import ContextVar
from types import FrameType

from prefixwatch.model.exchange import CallSite
from prefixwatch.taps.callsite.sources import EVENT_LOOP, LIBRARY, NO_FRAMEWORK, Source, source_of, sources
from prefixwatch.taps.callsite.tasks import waiting_frames

# More than one, since the innermost is often a helper that all of an application's calls go through.
FRAMES_KEPT = 3

handed_off_at: ContextVar[tuple[str, ...]] = ContextVar("prefixwatch_handed_off_at", default=())
"""The frames that called a framework which goes on in another thread."""


def call_site(skip: int = 0) -> CallSite:
    """`skip` is how many of the innermost callers are known to be ours. Looking at a frame makes Python build it."""
    own: list[str] = []
    installed: list[tuple[Source, FrameType]] = []
    framework = LIBRARY
    waiting: Iterator[FrameType] | None = None
    frame: FrameType | None = sys._getframe(1 + skip)
    while frame:
        source = sources.get(frame.f_code.co_filename) or source_of(frame)
        if source is LIBRARY:
            pass
        elif source is EVENT_LOOP:
            if waiting is None:
                waiting = waiting_frames(frame)
                frame = next(waiting, None)
                continue
            # Whatever started the loop, such as `asyncio.run(main())`, is only a last resort.
            if own:
                break
        elif source.rank != NO_FRAMEWORK:
            # A framework further out than the application's code didn't build this request.
            if not own and source.rank < framework.rank:
                framework = source
        elif source.package:
            installed.append((source, frame))
        else:
            own.append(_describe(source, frame))
            if len(own) == FRAMES_KEPT:
                break
        frame = frame.f_back or (next(waiting, None) if waiting else None)

    if outer := handed_off_at.get():
        # Where the framework stayed in the caller's thread, they were on the stack too.
        own += [each for each in outer if each not in own]
    if installed and not own:
        # The application came from an index too. It is taken to be the innermost package that isn't a known library.
        package = installed[0][0].package
        own = [_describe(source, frame) for source, frame in installed if source.package == package]
    return CallSite(tuple(own[:FRAMES_KEPT]), framework.name)


def _describe(source: Source, frame: FrameType) -> str:
    return f"{source.name}:{frame.f_lineno} in {frame.f_code.co_qualname}"
