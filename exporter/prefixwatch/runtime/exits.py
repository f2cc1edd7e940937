"""Runs a last flush where a process ends without running `atexit` hooks.

The children of multiprocessing, Celery and RQ end with `os._exit`, and uvicorn by raising again the SIGTERM that it
caught. Python has no hook for either, so those two functions are wrapped, in a process that has made a call.
"""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from types import ModuleType
from typing import Any

from prefixwatch.logs import guarded, log

_raise_signal = signal.raise_signal
_wrappers: dict[tuple[ModuleType, str], Any] = {}
_sigterm_handler: Callable[..., None] | None = None


def wrap_exits(flush: Callable[[], None]) -> None:
    _wrap(os, "_exit", lambda *_: True, flush)
    _wrap(signal, "raise_signal", _is_fatal_sigterm, flush)


def handle_sigterm(flush: Callable[[], None]) -> None:
    """For `flush_on_sigterm`. An application that has its own handler keeps it."""
    global _sigterm_handler

    def flush_and_die(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        try:
            flush()
        finally:
            _raise_signal(signal.SIGTERM)

    if _is_fatal_sigterm(signal.SIGTERM):
        try:
            signal.signal(signal.SIGTERM, flush_and_die)
            _sigterm_handler = flush_and_die
        except ValueError:
            log.warning("flush_on_sigterm has no effect, since instrument() wasn't called on the main thread")


def restore() -> None:
    """What another library has wrapped or replaced since stays, with nothing to flush."""
    for (module, name), wrapper in list(_wrappers.items()):
        if getattr(module, name) is wrapper:
            setattr(module, name, _wrappers.pop((module, name)).__wrapped__)
    if _sigterm_handler and signal.getsignal(signal.SIGTERM) is _sigterm_handler:
        with suppress(ValueError):  # Only the main thread can.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _is_fatal_sigterm(number: object = None, *_: object) -> bool:
    return number == signal.SIGTERM and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


def _wrap(module: ModuleType, name: str, ends_process: Callable[..., bool], flush: Callable[[], None]) -> None:
    if (module, name) in _wrappers:
        return
    original = getattr(module, name)

    @wraps(original)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        try:
            with guarded():
                if ends_process(*arguments):
                    flush()
        finally:
            # Also after a KeyboardInterrupt, or a forked child would return into its parent's code.
            result = original(*arguments, **keywords)
        return result

    wrapper.__module__ = module.__name__  # So that it can still be pickled, as a process's target.
    _wrappers[module, name] = wrapper
    setattr(module, name, wrapper)
