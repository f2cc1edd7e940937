"""The process that we run in: its name, and threads that stay real when gevent or eventlet has patched it.

`threading`, `queue` and `time.sleep` may be patched before or after this module is imported, so code that runs in the
background uses these in their place.
"""

import os
import signal
import socket
import sys
from _queue import Empty, SimpleQueue
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

__all__ = [
    "Empty",
    "Event",
    "Lock",
    "SimpleQueue",
    "is_green",
    "is_our_thread",
    "is_uwsgi_master",
    "original",
    "process_name",
    "program_name",
    "sleep",
    "start_thread",
]


@cache
def program_name() -> str:
    spec = getattr(sys.modules.get("__main__"), "__spec__", None)
    if spec and spec.name != "__main__":
        return str(spec.name).removesuffix(".__main__")
    script = sys.argv[0] if getattr(sys, "argv", None) else ""
    return "python" if script in ("", "-c", "-m", "-") else Path(script).stem


def process_name() -> str:
    return _name_of(os.getpid())


@cache
def _name_of(pid: int) -> str:
    return f"{socket.gethostname()}:{pid}"


def is_uwsgi_master() -> bool:
    """It forks from C without the GIL, so a worker hangs for good if one of our threads held it at that moment."""
    uwsgi = sys.modules.get("uwsgi")
    return (
        uwsgi is not None
        and hasattr(uwsgi, "masterpid")
        and uwsgi.worker_id() == 0
        and uwsgi.masterpid() in (0, os.getpid())
    )


def is_green() -> bool:
    """Whether the application's threads, and so its locks, are greenlets."""
    if "greenlet" not in sys.modules:
        return False
    return _is_patched_by_gevent("threading") or _is_patched_by_eventlet("thread")


def _is_patched_by_gevent(module: str) -> bool:
    is_patched = getattr(sys.modules.get("gevent.monkey"), "is_module_patched", None)
    return bool(is_patched and is_patched(module))


def _is_patched_by_eventlet(module: str) -> bool:
    is_patched = getattr(sys.modules.get("eventlet.patcher"), "is_monkey_patched", None)
    return bool(is_patched and is_patched(module))


def original(module: str, name: str) -> Any:
    """A name from the standard library, as it was before gevent or eventlet patched it."""
    if _is_patched_by_gevent(module):
        return sys.modules["gevent.monkey"].get_original(module, name)
    if _is_patched_by_eventlet(module.lstrip("_")):
        return getattr(sys.modules["eventlet.patcher"].original(module), name)
    return getattr(import_module(module), name)


sleep: Callable[[float], None] = original("time", "sleep")
_start_new_thread = original("_thread", "start_new_thread")
_get_ident = original("_thread", "get_ident")
_RLock = original("_thread", "RLock")
_our_threads: set[tuple[int, int]] = set()


def start_thread(target: Callable[[], object]) -> None:
    """Start a real daemon thread. It blocks signals, so that they reach the threads that they would have."""

    def run() -> None:
        identity = (os.getpid(), _get_ident())
        _our_threads.add(identity)
        if hasattr(signal, "pthread_sigmask"):
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGSEGV, signal.SIGBUS})
        try:
            target()
        finally:
            _our_threads.discard(identity)

    _start_new_thread(run, ())


def is_our_thread() -> bool:
    return (os.getpid(), _get_ident()) in _our_threads


class Lock:
    """A real lock. It is reentrant, since a finalizer or a signal handler may interrupt the code that holds it."""

    def __init__(self) -> None:
        # Only its methods are kept, since eventlet replaces every RLock that it finds in an attribute.
        lock = _RLock()
        self.acquire: Callable[..., bool] = lock.acquire
        self.release: Callable[[], None] = lock.release

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()


class Event:
    """A real event, which stays set."""

    def __init__(self) -> None:
        self._is_set = False
        self._wakeups: SimpleQueue[None] = SimpleQueue()

    def set(self) -> None:
        self._is_set = True
        self._wakeups.put(None)

    def is_set(self) -> bool:
        return self._is_set

    def wait(self, timeout: float | None = None) -> bool:
        if not self._is_set:
            with suppress(Empty):
                self._wakeups.get(timeout=timeout)
                self._wakeups.put(None)  # For the next waiter.
        return self._is_set
