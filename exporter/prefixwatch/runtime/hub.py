"""Runs the application's code on its own hub, where gevent or eventlet has patched the process.

Our threads are real, but the locks and sockets of the application's log handlers and span processors belong to its
hub, and using them from another thread can hang a greenlet. While our threads have work, a greenlet polls for their
calls. In a process that isn't patched, each function here is a plain call.
"""

import _thread
import logging
import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from prefixwatch.logs import log
from prefixwatch.process import Event, is_green, is_our_thread

_POLL_SECONDS = 0.01
_UNRESPONSIVE_SECONDS = 2.0


class _Poller:
    def __init__(self) -> None:
        self.calls: deque[Callable[[], None]] = deque()
        self.is_running = False
        self.waiters = 0
        self.last_poll = 0.0

    @property
    def is_responsive(self) -> bool:
        is_polled = self.is_running or self.waiters > 0
        return is_polled and time.monotonic() - self.last_poll < _UNRESPONSIVE_SECONDS

    def poll(self) -> None:
        self.last_poll = time.monotonic()
        with suppress(IndexError):
            while True:
                _thread.start_new_thread(self.calls.popleft(), ())  # Patched, so this starts a greenlet.

    def poll_while(self, is_needed: Callable[[], bool]) -> None:
        try:
            while self is _poller and is_needed():
                self.poll()
                time.sleep(_POLL_SECONDS)
        finally:
            self.is_running = False

    def poll_until(self, event: Event, deadline: float) -> None:
        self.waiters, self.last_poll = self.waiters + 1, time.monotonic()
        try:
            while not event.is_set() and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
                self.poll()
        finally:
            self.waiters -= 1


_poller = _Poller()


def serve_while(is_needed: Callable[[], bool]) -> None:
    """Called on the application's thread when it hands us work."""
    if not _poller.is_running and is_green() and not is_our_thread():
        _poller.is_running, _poller.last_poll = True, time.monotonic()
        _thread.start_new_thread(_poller.poll_while, (is_needed,))


def call(function: Callable[[], object]) -> None:
    """Run a function that raises nothing, and wait for it. If the hub doesn't respond, it runs on this thread."""
    if not (is_green() and is_our_thread()):
        function()
        return
    poller, done = _poller, Event()

    def run() -> None:
        try:
            if poller is _poller:  # Greenlets survive a fork.
                function()
        finally:
            done.set()

    poller.calls.append(run)
    while not done.wait(_POLL_SECONDS):
        if not poller.is_responsive:
            try:
                poller.calls.remove(run)
            except ValueError:
                done.wait()
            else:
                run()


def wait(event: Event, timeout: float) -> bool:
    """Wait for one of our threads, and let other greenlets run meanwhile."""
    if not is_green() or is_our_thread():
        return event.wait(timeout)
    deadline = time.monotonic() + timeout
    try:
        _poller.poll_until(event, deadline)
    except (AssertionError, RuntimeError):  # This is the hub itself, in a signal handler, and it can't yield.
        return event.wait(max(0.0, deadline - time.monotonic()))
    return event.is_set()


def route_records(logger: logging.Logger) -> None:
    """What our threads log with this logger is handled on the hub."""
    logger.addFilter(_handle_on_hub)


def _handle_on_hub(record: logging.LogRecord) -> bool:
    if not (is_green() and is_our_thread()):
        return True
    call(lambda: logging.getLogger(record.name).callHandlers(record))
    return False


def _reset_after_fork() -> None:
    global _poller
    _poller = _Poller()


route_records(log)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
