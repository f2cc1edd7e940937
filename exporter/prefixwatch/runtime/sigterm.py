"""Delays a fatal SIGTERM until queued observations are stored.

A handler from `signal.signal` would be visible to the application, could be set only by the main thread, and wouldn't
run while that thread is in C code. `faulthandler` sets one below Python, which writes to a pipe that a thread of ours
reads. It is in place only while there is something to lose, and only where SIGTERM has its default action.
"""

import faulthandler
import io
import os
import signal
import sys
from collections.abc import Callable

from prefixwatch.process import Lock, start_thread

_DEFAULT_ACTION = None
_kill = os.kill  # Taken before `exits` wraps it with another flush.


def can_be_fatal() -> bool:
    """Windows ends a process with no signal, and the kernel spares a container's first process."""
    return sys.platform != "win32" and os.getpid() != 1


class SigtermGuard:
    def __init__(self, has_work: Callable[[], bool], flush: Callable[[], None]) -> None:
        import ctypes  # Only a process that makes a call pays for loading it.

        self._has_work, self._flush = has_work, flush
        address = ctypes.c_void_p
        self._get_action = ctypes.PYFUNCTYPE(address, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
        self._set_action = ctypes.PYFUNCTYPE(address, ctypes.c_int, address)(("PyOS_setsig", ctypes.pythonapi))
        self._alarm = ctypes.cast(ctypes.CDLL(None).alarm, address).value
        self._handler: int | None = None
        self._lock = Lock()
        self._was_signalled = self._is_closed = self._is_checked = False
        self._reader, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        start_thread(self._wait_for_signal)

    def arm(self) -> None:
        """Called for each request, so SIGTERM's action is looked at only once between updates."""
        if self._is_checked:
            return
        with self._lock:
            self._is_checked = True
            if self._get_action(signal.SIGTERM) is not _DEFAULT_ACTION or self._is_closed:
                return
            faulthandler.unregister(signal.SIGTERM)  # In case the application replaced our handler for a while.
            # Our thread can't run while C code holds the GIL. So the handler chains to libc's alarm(), whose argument
            # is then the signal's number, and SIGALRM ends the process 15 seconds later if we haven't.
            self._set_action(signal.SIGTERM, self._alarm)
            faulthandler.register(signal.SIGTERM, self._writer, all_threads=False, chain=True)
            self._handler = self._get_action(signal.SIGTERM)

    def update(self) -> None:
        with self._lock:
            self._is_checked = False  # First, so that work which arrives just too late to be seen arms it again.
            if self._has_work():
                self.arm()
            else:
                self._disarm()

    def suspend(self) -> None:
        """Until `resume`. A child that inherited the handler would report its own SIGTERM to its parent."""
        self._lock.acquire()
        self._disarm()

    def resume(self) -> None:
        self.update()
        self._lock.release()

    def close(self) -> None:
        with self._lock:
            self._disarm()
            if not self._is_closed:
                self._is_closed = True
                os.close(self._writer)

    def close_in_child(self) -> None:
        self._disarm()
        os.close(self._writer)
        os.close(self._reader)

    def end_if_signalled(self) -> None:
        """A process that reaches its own end during the delay must still be seen to die of the signal."""
        if self._was_signalled:
            with self._lock:
                self._set_action(signal.SIGTERM, _DEFAULT_ACTION)
                _kill(os.getpid(), signal.SIGTERM)

    def _disarm(self) -> None:
        self._is_checked = False
        if self._handler and self._get_action(signal.SIGTERM) == self._handler:
            faulthandler.unregister(signal.SIGTERM)
            self._set_action(signal.SIGTERM, _DEFAULT_ACTION)
        self._handler = None

    def _wait_for_signal(self) -> None:
        if io.FileIO(self._reader, closefd=False).read(1):  # Not os.read, which eventlet patches.
            self._was_signalled = self._is_closed = True
            try:
                self._flush()
            finally:
                self.end_if_signalled()
        else:
            os.close(self._reader)
