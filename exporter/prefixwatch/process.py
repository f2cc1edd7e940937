"""The process that we run in: its name, and threads that stay real when gevent or eventlet has patched it.

`threading`, `queue` and `time.sleep` may be patched before or after this module is imported, so code that runs in the
background uses these in their place.
"""

import os
import signal
import socket
import sys
import threading
import time
from _queue import Empty as Empty
from _queue import SimpleQueue as SimpleQueue
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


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
Lock: Callable[[], threading.Lock] = original("_thread", "allocate_lock")
_start_real_thread = original("_thread", "start_new_thread")
_this_thread = original("_thread", "_local")()
_BLOCKED_SIGNALS = signal.valid_signals() - {signal.SIGSEGV, getattr(signal, "SIGBUS", None)}


def start_thread(name: str, target: Callable[[], object]) -> None:
    """Start a daemon thread. It blocks signals, so that they reach the threads that they would have."""

    def run() -> None:
        _this_thread.is_ours = True
        if hasattr(signal, "pthread_sigmask"):
            signal.pthread_sigmask(signal.SIG_BLOCK, _BLOCKED_SIGNALS)
        target()

    if is_green():
        _start_real_thread(run, ())
    else:
        threading.Thread(target=run, name=name, daemon=True).start()


def is_our_thread() -> bool:
    return hasattr(_this_thread, "is_ours")


def share_gil_until(deadline: float) -> None:
    """Has `sharing_gil` act on this thread until that Unix time."""
    _this_thread.shares_until = deadline


def sharing_gil(items: Iterable[T]) -> Iterator[T]:
    """Gives up the GIL between items, once a millisecond. Python would keep an event loop waiting for 5."""
    until, due = getattr(_this_thread, "shares_until", 0.0), 0.0
    for item in items:
        if until and due < time.time() < until:
            sleep(0)
            due = time.time() + 0.001
        yield item


class OnDemandThread:
    """A thread that is started when there is work, and ends when `work` returns and there is no more."""

    def __init__(self, name: str, has_work: Callable[[], bool], work: Callable[[bool], None]) -> None:
        """`work` is told whether it may wait for more before it returns."""
        self._name, self._has_work, self._work = name, has_work, work
        # Taken by the thread and not by its starter, whom a signal handler's exception could stop halfway.
        self._running = Lock()

    @property
    def is_running(self) -> bool:
        return self._running.locked()

    def start(self, *, or_work_here: bool) -> None:
        """A process may be out of threads, and Python 3.12 starts none while it exits."""
        if not self._running.locked():
            try:
                start_thread(self._name, self._run)
            except RuntimeError as error:
                if "new thread" not in str(error):
                    raise
                if or_work_here:
                    self._run(may_wait=False)

    def _run(self, may_wait: bool = True) -> None:
        while self._has_work() and self._running.acquire(blocking=False):
            try:
                self._work(may_wait)
            finally:
                self._running.release()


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
