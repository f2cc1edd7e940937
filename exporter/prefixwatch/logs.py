"""Keeps our own faults away from the application."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("prefixwatch")

_reported: set[object] = set()


def warn_once(topic: object, message: str, *arguments: object) -> None:
    if topic not in _reported:
        _reported.add(topic)
        log.warning(message, *arguments)


def report_bug(error: BaseException) -> None:
    """Log an unexpected error once per place. Its message is left out, since it may quote the conversation."""
    frames = traceback.extract_tb(error.__traceback__, limit=-8)
    place = (type(error), frames[-1].filename, frames[-1].lineno) if frames else type(error)
    if place not in _reported:
        _reported.add(place)
        trail = "".join(frames.format())
        log.error("internal error (%s); the application isn't affected\n%s", type(error).__name__, trail)


@contextmanager
def guarded() -> Iterator[None]:
    """Report an unexpected error in the block, and go on after it."""
    try:
        yield
    except Exception as error:
        report_bug(error)
