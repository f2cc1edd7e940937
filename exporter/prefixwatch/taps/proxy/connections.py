"""Stands between the event loop and aiohttp's handler of each client, to bound what clients take together."""

import asyncio
from collections.abc import Callable

# A client that uploads faster than the upstream reads has a few reads waiting in memory. Large reads take less CPU,
# so clients get them until these could add up to much.
_LARGE_READ_BYTES = 2**17
_MAX_WITH_LARGE_READS = 40
_SMALL_READ_BYTES = 2**13


class Clients:
    """A protocol factory. `make_handler` is given the size of the connection's reads."""

    def __init__(
        self, make_handler: Callable[[int], asyncio.Protocol], limit: int, on_full: Callable[[], None]
    ) -> None:
        self._make_handler, self._limit, self._on_full = make_handler, limit, on_full
        # All connections share it, since each read is copied out before the next.
        self._buffer = memoryview(bytearray(_LARGE_READ_BYTES))
        self._with_large_reads: set[_Connection] = set()
        self._with_small_reads: set[_Connection] = set()

    def __call__(self) -> asyncio.BaseProtocol:
        if len(self._with_large_reads) + len(self._with_small_reads) >= self._limit:
            self._on_full()
            return _TurnedAway()
        if len(self._with_large_reads) < _MAX_WITH_LARGE_READS:
            group, size = self._with_large_reads, _LARGE_READ_BYTES
        else:
            group, size = self._with_small_reads, _SMALL_READ_BYTES
        connection = _Connection(self._make_handler(size), self._buffer[:size], group.discard)
        group.add(connection)
        return connection


class _Connection(asyncio.BufferedProtocol):
    __slots__ = ("_buffer", "_handler", "_on_lost")

    def __init__(self, handler: asyncio.Protocol, buffer: memoryview, on_lost: Callable[["_Connection"], None]) -> None:
        self._handler, self._buffer, self._on_lost = handler, buffer, on_lost

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._handler.connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._on_lost(self)
        self._handler.connection_lost(error)

    def get_buffer(self, size_hint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, size: int) -> None:
        self._handler.data_received(self._buffer[:size].tobytes())

    def pause_writing(self) -> None:
        self._handler.pause_writing()

    def resume_writing(self) -> None:
        self._handler.resume_writing()


class _TurnedAway(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()
