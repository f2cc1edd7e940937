"""Keeps our own faults away from the application."""

import logging
import signal
import traceback
from functools import partial

log = logging.getLogger("prefixwatch")

_reported: set[object] = set()


def warn_once(topic: object, message: str, *arguments: object) -> None:
    if topic not in _reported:
        _reported.add(topic)
        log.warning(message, *arguments)


def report_bug(error: BaseException) -> None:
    """Log an unexpected error once per place. Its message is left out, since it may quote the conversation."""
    if _is_from_signal_handler(error):
        raise error
    frames = traceback.extract_tb(error.__traceback__, limit=-8)
    place = (type(error), frames[-1].filename, frames[-1].lineno) if frames else type(error)
    if place not in _reported:
        _reported.add(place)
        trail = "".join(frames.format())
        log.error("internal error (%s); the application isn't affected\n%s", type(error).__name__, trail)


class guarded:
    """Report an unexpected error in the block, and go on after it."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if isinstance(error, Exception):
            report_bug(error)
            return True
        return False


def _is_from_signal_handler(error: BaseException) -> bool:
    """Such as a job's time limit. It is the application's own exception, though it was raised inside our code."""
    handlers = {_code_of(signal.getsignal(number)) for number in signal.valid_signals()}
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))


def _code_of(handler: object) -> object:
    """Of a function, a method, a `partial` or a callable object."""
    function = handler.func if isinstance(handler, partial) else handler
    return getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
