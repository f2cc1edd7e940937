"""A listening socket with a thread for each connection. Both stay real when gevent or eventlet has patched Python."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from prefixwatch.logs import report_bug
from prefixwatch.process import Event, original, sleep, start_thread

# A patched socket can be used only by the thread that made it.
Socket: type[socket.socket] = original("socket", "socket")

_BACKLOG = 128
_POLL_SECONDS = 0.5
_RETRY_SECONDS = 0.01


class Listener:
    def __init__(self, family: int, address: str | tuple[str, int]) -> None:
        self._socket = Socket(family)
        self._stopped: Event | None = None
        try:
            if os.name == "posix":  # On Windows it would let two processes have the port.
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._socket.bind(address)
            self._socket.listen(_BACKLOG)
        except OSError:
            self._socket.close()
            raise
        self._socket.settimeout(_POLL_SECONDS)

    def serve(self, handle: Callable[[socket.socket], object], timeout: float) -> None:
        self._stopped = Event()
        start_thread("prefixwatch-metrics", partial(self._accept, handle, timeout, self._stopped))

    def close(self) -> None:
        """The address stays taken while the accepting thread waits on it, so wake that thread and let it end."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self.release()
        if self._stopped:
            self._stopped.wait(2 * _POLL_SECONDS)

    def release(self) -> None:
        """Close this process's descriptor only. In a forked child, the parent goes on listening."""
        self._socket.close()

    def _accept(self, handle: Callable[[socket.socket], object], timeout: float, stopped: Event) -> None:
        while self._socket.fileno() >= 0:
            try:
                # `accept()` would wrap the descriptor in the patched class.
                connection = Socket(fileno=self._socket._accept()[0])  # type: ignore[attr-defined]
                connection.settimeout(timeout)
                start_thread("prefixwatch-metrics", partial(_answer, handle, connection))
            except TimeoutError:
                pass
            except (OSError, RuntimeError):  # Closed, or out of descriptors or threads.
                sleep(_RETRY_SECONDS)
        stopped.set()


def _answer(handle: Callable[[socket.socket], object], connection: socket.socket) -> None:
    try:
        with suppress(OSError), connection:
            handle(connection)
    except Exception as error:
        report_bug(error)
