"""Runs the application's code on its own hub, where gevent or eventlet has patched the process.

Our threads are real, but the locks and sockets of the application's log handlers and span processors belong to its
hub, and using them from another thread can hang a greenlet. So our threads queue such calls, and a greenlet polls for
them while the worker runs. In a process that isn't patched, each function here is a plain call.
"""

import _thread
import logging
import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from prefixwatch.logs import guarded, log
from prefixwatch.process import Event, is_green, is_our_thread

_POLL_SECONDS = 0.01
_POLLER_IS_GONE_SECONDS = 1.0

_calls: deque[Callable[[], object]] = deque()
_last_poll = 0.0


def call(function: Callable[[], object]) -> None:
    """Calls are made in order, and an error in one is logged."""
    if is_green() and is_our_thread():
        _calls.append(function)
    else:
        with guarded():
            function()


def serve_while(is_needed: Callable[[], bool]) -> None:
    """Called on the application's thread when it hands us work."""
    global _last_poll
    if is_green() and not is_our_thread() and time.monotonic() - _last_poll > _POLLER_IS_GONE_SECONDS:
        _last_poll = time.monotonic()
        _thread.start_new_thread(_poll_while, (is_needed,))  # Patched, so this starts a greenlet.


def wait(event: Event, timeout: float) -> None:
    """Wait for one of our threads, and let other greenlets run meanwhile."""
    deadline = time.monotonic() + timeout
    while is_green() and not event.is_set() and time.monotonic() < deadline:
        try:
            time.sleep(_POLL_SECONDS)
        except (AssertionError, RuntimeError):  # This is the hub itself, in a signal handler, and it can't yield.
            event.wait(_POLL_SECONDS)
        for _ in range(len(_calls)):
            _call_next()
    event.wait(max(0.0, deadline - time.monotonic()))


def route_records(logger: logging.Logger) -> None:
    """What our threads log with this logger is handled on the hub."""
    logger.addFilter(_handle_on_hub)


def _call_next() -> None:
    with suppress(IndexError):  # Another greenlet has taken it.
        call(_calls.popleft())


def _poll_while(is_needed: Callable[[], bool]) -> None:
    global _last_poll
    _last_poll = mine = time.monotonic()
    while _last_poll == mine:  # Or another greenlet has taken over, since this one was held up.
        if _calls:
            _call_next()
        elif is_needed():
            _last_poll = mine = time.monotonic()
            time.sleep(_POLL_SECONDS)
        else:
            _last_poll = 0.0


def _handle_on_hub(record: logging.LogRecord) -> bool:
    if not (is_green() and is_our_thread()):
        return True
    call(lambda: logging.getLogger(record.name).callHandlers(record))
    return False


def _reset_after_fork() -> None:
    global _last_poll
    _last_poll = 0.0
    _calls.clear()


route_records(log)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
