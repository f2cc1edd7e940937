"""A request's body, from the client to the upstream and to the analysis.

While few requests are open, a body stays until its response ends. Beyond that, the worker digests it while the model
works, and it is let go once sent. A body that finds no room at all is streamed through unanalysed.
"""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import suppress
from io import BytesIO

from aiohttp import StreamReader
from msgspec.structs import replace

from prefixwatch.analysis.digesting import Digest
from prefixwatch.model.exchange import MAX_BODY_BYTES, Exchange, replays_thinking
from prefixwatch.runtime.observer import Observer
from prefixwatch.taps.proxy.room import Room
from prefixwatch.wire.envelope import envelope_of
from prefixwatch.wire.routes import Route

# A connection's own buffers take more than this, so such a body needs no room.
_SMALL_BYTES = 2**14
_UNDECLARED_BYTES = 2**20
_SLICE_BYTES = 2**16
# After this long, an upload holds room only for what it has sent. It is shorter than the line's patience.
RESERVED_SECONDS = 2.0


class RequestBody:
    """Fills in what its exchange says of the body. Call `release` when the exchange has been submitted."""

    def __init__(
        self, content: StreamReader, size: int | None, exchange: Exchange, route: Route, room: Room, observer: Observer
    ) -> None:
        self._expected = _UNDECLARED_BYTES if size is None else size
        self._content, self._exchange, self._room, self._observer = content, exchange, room, observer
        # Other operations are answered at once, with no model to wait for.
        self._waits_for_model = route.operation in ("messages", "converse")
        self._bytes = b""
        self._digest: Future[Digest] | None = None
        self._taken = self._kept = 0
        self._is_released = False

    async def read(self) -> None:
        content, exchange, size = self._content, self._exchange, self._expected
        if size <= _SMALL_BYTES:
            self._bytes = await content.read()
        elif size > MAX_BODY_BYTES:
            exchange.omitted = "too_large"
        elif await self._room.wait():
            await self._read_whole()
        else:
            exchange.omitted = "memory_pressure"
        if not exchange.omitted:
            exchange.request = self._bytes

    def model(self) -> str:
        """Empty for a body that is streamed through."""
        return envelope_of(self._bytes).model

    def can_keep(self, *, for_resend: bool) -> bool:
        if self._exchange.omitted:
            return False
        size = len(self._bytes)
        return size <= _SMALL_BYTES or not self._waits_for_model or self._room.can_keep(size, for_resend=for_resend)

    def keep_or_digest(self, *, for_resend: bool) -> bool:
        """Returns whether it is kept, and so can be sent twice."""
        if self.can_keep(for_resend=for_resend):
            self._keep(self._taken)
            return True
        if not self._exchange.omitted:
            self._digest_now()
        return False

    def payload(self) -> bytes | AsyncIterator[bytes]:
        """aiohttp holds what it is given until the response comes, so a body that is let go is given in slices."""
        is_kept = not (self._digest or self._exchange.omitted)
        return self._bytes if is_kept and len(self._bytes) <= 4 * _SLICE_BYTES else self._slices()

    def release(self) -> None:
        self._bytes, self._is_released = b"", True
        self._give_back()

    async def _read_whole(self) -> None:
        self._take(self._expected)
        # Unlike joining chunks, this never holds the body twice. One that grows leaves holes in the heap.
        buffer = BytesIO(bytes(self._expected))
        lapse = asyncio.get_running_loop().call_later(RESERVED_SECONDS, lambda: self._take(buffer.truncate()))
        try:
            while not self._exchange.omitted and (chunk := await self._content.readany()):
                buffer.write(chunk)
                if buffer.tell() > self._taken:
                    self._take(buffer.tell())
                    if self._taken > MAX_BODY_BYTES:
                        self._exchange.omitted = "too_large"
                    elif self._room.is_overdrawn:
                        self._exchange.omitted = "memory_pressure"
        finally:
            lapse.cancel()
        buffer.truncate()
        self._bytes = buffer.getvalue()
        self._take(len(self._bytes))

    def _digest_now(self) -> None:
        exchange, loop = self._exchange, asyncio.get_running_loop()

        def on_digested(_: object) -> None:
            with suppress(RuntimeError):  # The proxy has stopped.
                loop.call_soon_threadsafe(self._give_back)

        self._digest = self._observer.digest(replace(exchange))
        self._digest.add_done_callback(on_digested)
        exchange.request, exchange.digest, exchange.digested_bytes = b"", self._digest, len(self._bytes)

    async def _slices(self) -> AsyncIterator[bytes]:
        exchange = self._exchange
        if exchange.omitted and not exchange.request_encoding:
            exchange.replays_thinking = replays_thinking(self._bytes)
        chunk = b""
        for start in range(0, len(self._bytes), _SLICE_BYTES):
            yield (chunk := self._bytes[start : start + _SLICE_BYTES])
        if not exchange.request:  # It isn't kept.
            self._bytes = b""
            self._give_back()
        while True:
            overlap, chunk = chunk[-64:], await self._content.readany()
            if not chunk:
                return
            if exchange.replays_thinking is False:
                exchange.replays_thinking = replays_thinking(overlap + chunk)
            yield chunk

    def _give_back(self) -> None:
        """The body's room is free once it has been both sent and digested. The digest's is free at the release."""
        digest = self._digest
        if self._bytes or (digest and not digest.done()):
            return
        self._take(digest.result().size if digest and not (self._is_released or digest.cancelled()) else 0)
        self._keep(self._taken)
        if self._is_released:
            self._digest = None  # Its callback refers to this object, and the cycle would wait for the collector.

    def _keep(self, size: int) -> None:
        self._room.change(kept=size - self._kept)
        self._kept = size

    def _take(self, size: int) -> None:
        self._room.change(taken=size - self._taken)
        self._taken = size
