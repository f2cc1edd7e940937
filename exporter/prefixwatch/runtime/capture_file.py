"""The file that the `record` setting names. The workers of any number of processes append to it."""

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from prefixwatch.logs import guarded, log
from prefixwatch.model.exchange import Exchange, Labels
from prefixwatch.runtime.queue import OpenRequest
from prefixwatch.wire.capture_line import capture_line

_OWNER_ONLY = 0o600


class CaptureFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._has_failed = False
        # The bodies that the proxy lets go wait for their responses in a file with no name.
        self._bodies: IO[bytes] | None = None
        self._places: WeakKeyDictionary[Future[Any], tuple[int, int]] = WeakKeyDictionary()

    def add(self, open_requests: Sequence[OpenRequest], exchanges: Sequence[Exchange], defaults: Labels) -> None:
        """After one failure it writes no more, since a capture with gaps would mislead."""
        if self._has_failed:
            return
        try:
            for request in open_requests:
                self._hold(request)
            if exchanges:
                self._append(exchanges, defaults)
        except OSError as error:
            self._has_failed = True
            log.warning("recording to %s has stopped, and calls go on: %s", self._path, error.strerror)
            self._places.clear()
        if self._bodies and not self._places:
            self._bodies.close()
            self._bodies = None

    def _append(self, exchanges: Sequence[Exchange], defaults: Labels) -> None:
        # Opened for each batch, since a daemon closes our descriptors, and gives their numbers to its own files.
        with open_private(self._path) as file:
            for exchange in exchanges:
                whole, line = self._with_body(exchange), b""
                with guarded():
                    line = capture_line(whole, defaults)
                _write(file, line)

    def _hold(self, request: OpenRequest) -> None:
        self._bodies = self._bodies or TemporaryFile(buffering=0, dir=self._path.parent)  # noqa: SIM115
        body = bytes(request.exchange.request)
        self._places[request.digest] = (self._bodies.seek(0, os.SEEK_END), len(body))
        _write(self._bodies, body)

    def _with_body(self, exchange: Exchange) -> Exchange:
        if not (self._bodies and exchange.digest):
            return exchange
        start, size = self._places.pop(exchange.digest)
        self._bodies.seek(start)
        return replace(exchange, request=self._bodies.read(size))


@contextmanager
def open_private(path: Path) -> Iterator[FileIO]:
    """For appending. Whether it is new or not, only its owner can then read it."""
    never_wait = getattr(os, "O_NONBLOCK", 0)  # For a named pipe that nobody reads.
    with FileIO(path, "a", opener=lambda name, flags: os.open(name, flags | never_wait, _OWNER_ONLY)) as file:
        status = os.fstat(file.fileno())
        if os.name == "posix" and stat.S_ISREG(status.st_mode):
            if status.st_uid != os.geteuid():
                raise PermissionError(errno.EPERM, "It belongs to another user")
            if stat.S_IMODE(status.st_mode) != _OWNER_ONLY:
                os.fchmod(file.fileno(), _OWNER_ONLY)
        yield file


def _write(file: IO[bytes], data: bytes) -> None:
    """In one call, so that no other process's line can land inside it."""
    if file.write(data) != len(data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
