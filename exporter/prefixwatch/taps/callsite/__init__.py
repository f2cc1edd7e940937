"""Finds the application's own lines behind a request, and the framework between them and the API."""

import sys
from collections.abc import Iterator
from contextvars import ContextVar
from types import FrameType

from prefixwatch.model.exchange import CallSite
from prefixwatch.taps.callsite.sources import EVENT_LOOP, PLUMBING, SDK, Source, source_of, sources
from prefixwatch.taps.callsite.tasks import waiting_frames

# More than one, since the innermost is often a helper that all of an application's calls go through.
FRAMES_KEPT = 3

handed_off_at: ContextVar[tuple[str, ...]] = ContextVar("prefixwatch_handed_off_at", default=())
"""The frames that called a framework which goes on in another thread."""


def call_site(skip: int = 0) -> CallSite:
    """`skip` is how many of the innermost callers are known to be ours. Looking at a frame makes Python build it."""
    own: list[str] = []
    libraries: list[tuple[Source, FrameType]] = []
    waiting: Iterator[FrameType] | None = None
    frame: FrameType | None = sys._getframe(1 + skip)
    while frame:
        source = sources.get(frame.f_code.co_filename) or source_of(frame)
        if source is PLUMBING:
            pass
        elif source is SDK:
            if not own:
                libraries.clear()  # What the SDK calls is a middleware or a transport.
        elif source is EVENT_LOOP:
            if waiting is None:
                waiting = waiting_frames(frame)
                frame = next(waiting, None)
                continue
            # Whatever started the loop, such as `asyncio.run(main())`, is only a last resort.
            if own:
                break
        elif source.library:
            # A library further out than the application's code didn't build this request.
            if not own:
                libraries.append((source, frame))
        else:
            own.append(_describe(source, frame))
            if len(own) == FRAMES_KEPT:
                break
        frame = frame.f_back or (next(waiting, None) if waiting else None)

    if outer := handed_off_at.get():
        # Where the framework stayed in the caller's thread, they were on the stack too.
        own += [each for each in outer if each not in own]
    if not own and (program := next((source.library for source, _ in libraries if source.path), "")):
        # The program came from an index too. It is taken to be the innermost package that has no recipe.
        libraries = [(source, frame) for source, frame in libraries if source.library == program or not source.path]
        own = [_describe(source, frame) for source, frame in libraries if source.path]
    return CallSite(tuple(own[:FRAMES_KEPT]), _outermost(libraries) if libraries else "")


def _outermost(libraries: list[tuple[Source, FrameType]]) -> str:
    """That is the one that the user wrote against, unless one within it extends it."""
    outermost = libraries[-1][0].library
    name = outermost.partition("/")[0]
    return next((source.library for source, _ in libraries if source.extends == name), outermost)


def _describe(source: Source, frame: FrameType) -> str:
    return f"{source.path}:{frame.f_lineno} in {frame.f_code.co_qualname}"
