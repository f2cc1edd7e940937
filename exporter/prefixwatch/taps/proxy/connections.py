"""Stands between the event loop and aiohttp's handler of each client, to bound what clients take together."""

import asyncio
from collections.abc import Callable

# Each uploading client may have one read waiting for the upstream, so reads shrink as clients grow in number.
_ALL_READS_BYTES = 8 * 2**20
_MAX_READ_BYTES = 2**18
_MIN_READ_BYTES = 2**13


class Clients:
    """A protocol factory."""

    def __init__(self, make_handler: Callable[[], asyncio.Protocol], limit: int, on_full: Callable[[], None]) -> None:
        self._make_handler, self._limit, self._on_full = make_handler, limit, on_full
        self._count = 0
        self._space = memoryview(bytearray(_MAX_READ_BYTES))
        self.buffer = self._space
        """Shared, since each read is copied out before the next."""

    def __call__(self) -> asyncio.BaseProtocol:
        if self._count >= self._limit:
            self._on_full()
            return _TurnedAway()
        self._add(1)
        return _Connection(self._make_handler(), self)

    def remove(self) -> None:
        self._add(-1)

    def _add(self, number: int) -> None:
        self._count += number
        self.buffer = self._space[: max(_ALL_READS_BYTES // (self._count or 1), _MIN_READ_BYTES)]


class _Connection(asyncio.BufferedProtocol):
    __slots__ = ("_clients", "_handler")

    def __init__(self, handler: asyncio.Protocol, clients: Clients) -> None:
        self._handler, self._clients = handler, clients

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._handler.connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._clients.remove()
        self._handler.connection_lost(error)

    def get_buffer(self, size_hint: int) -> memoryview:
        return self._clients.buffer

    def buffer_updated(self, size: int) -> None:
        self._handler.data_received(self._clients.buffer[:size].tobytes())

    def pause_writing(self) -> None:
        self._handler.pause_writing()

    def resume_writing(self) -> None:
        self._handler.resume_writing()


class _TurnedAway(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()
