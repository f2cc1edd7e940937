"""Runs a last flush before the calls that end a process without running `atexit` hooks.

The children of multiprocessing, Celery and RQ end with `os._exit`, and uvicorn by raising again the signal that it
caught. Python has no hook for these, so they are wrapped, in a process that has made a call.
"""

import os
import signal
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

from prefixwatch.logs import guarded
from prefixwatch.process import is_our_thread

_FATAL_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT") if hasattr(signal, name)]


def _always(*_: object) -> bool:
    return True


def _is_fatal(number: object = None, *_: object) -> bool:
    return isinstance(number, int) and number in _FATAL_SIGNALS and signal.getsignal(number) is signal.SIG_DFL


def _kills_this_process(pid: object = None, number: object = None, *_: object) -> bool:
    return pid == os.getpid() and _is_fatal(number)


# Each with a test of whether its arguments end the process. The other os.exec functions call these two.
_EXITS: list[tuple[ModuleType, str, Callable[..., bool]]] = [
    (os, "_exit", _always),
    (os, "execv", _always),
    (os, "execve", _always),
    (os, "kill", _kills_this_process),
    (signal, "raise_signal", _is_fatal),
]
_wrappers: dict[tuple[ModuleType, str], Any] = {}


def wrap_exits(flush: Callable[[], None]) -> None:
    for module, name, ends_process in _EXITS:
        if (module, name) not in _wrappers:
            wrapper = _wrappers[module, name] = _flushing_first(getattr(module, name), ends_process, flush)
            wrapper.__module__ = module.__name__  # So that it can still be pickled, as a process's target.
            setattr(module, name, wrapper)


def unwrap_exits() -> None:
    """A wrapper that another library has wrapped since stays, with nothing to flush."""
    for (module, name), wrapper in list(_wrappers.items()):
        if getattr(module, name) is wrapper:
            setattr(module, name, _wrappers.pop((module, name)).__wrapped__)


def _flushing_first(original: Any, ends_process: Callable[..., bool], flush: Callable[[], None]) -> Any:
    @wraps(original)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        try:
            with guarded():
                if ends_process(*arguments) and not is_our_thread():
                    flush()
        finally:
            # Also after a KeyboardInterrupt, or a forked child would return into its parent's code.
            result = original(*arguments, **keywords)
        return result

    return wrapper
