"""Streams that copy their chunks to a `ResponseBuffer`, and can be read ahead without the application noticing."""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from typing import Generic, TypeVar

from prefixwatch.taps.beta import BetaCall, Headers
from prefixwatch.taps.response_buffer import ResponseBuffer
from prefixwatch.wire import eventstream

Chunks = TypeVar("Chunks")


class _Tee(Generic[Chunks]):
    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self._held: list[bytes] = []
        self._error: Exception | None = None
        """From reading ahead. It is raised where the application would have met it."""
        self.buffer: ResponseBuffer | None = None

    def finish(self) -> None:
        if self.buffer:
            while self._held:
                self.buffer.add(self._held.pop(0))
            self.buffer.finish()

    def _adder_for(self, first: bytes) -> Callable[[bytes], object]:
        """Server-sent events come in hundreds of chunks, and have no frames to search for an error."""
        return self.buffer.add if self.buffer and first[:6] == b"event:" else self._pass

    def _pass(self, chunk: bytes) -> bytes:
        if self.buffer:
            self.buffer.add(chunk)
            # botocore raises for an error event and leaves the stream open until it is garbage collected.
            if eventstream.ERROR_HEADER in chunk and eventstream.error_in(eventstream.frames(chunk)):
                self.finish()
        return chunk


class Tee(_Tee[Iterable[bytes]]):
    def read_ahead(self, call: BetaCall, status: int, headers: Headers) -> bytes:
        """As much of the body as the beta's policy needs, which is usually none."""
        head = b""
        try:
            while call.needs_more(status, headers, head):
                self._chunks = iter(self._chunks)
                self._held.append(next(self._chunks))
                head += self._held[-1]
        except StopIteration:
            pass
        except Exception as error:
            self._error = error
        return head

    def __iter__(self) -> Iterator[bytes]:
        try:
            while self._held:
                yield self._pass(self._held.pop(0))
            if self._error:
                raise self._error
            add = None
            for chunk in self._chunks:
                add = add or self._adder_for(chunk)
                add(chunk)
                yield chunk
        finally:
            self.finish()


class AsyncTee(_Tee[AsyncIterable[bytes]]):
    async def read_ahead(self, call: BetaCall, status: int, headers: Headers) -> bytes:
        head = b""
        try:
            while call.needs_more(status, headers, head):
                self._chunks = aiter(self._chunks)
                self._held.append(await anext(self._chunks))
                head += self._held[-1]
        except StopAsyncIteration:
            pass
        except Exception as error:
            self._error = error
        return head

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while self._held:
                yield self._pass(self._held.pop(0))
            if self._error:
                raise self._error
            add = None
            async for chunk in self._chunks:
                add = add or self._adder_for(chunk)
                add(chunk)
                yield chunk
        finally:
            self.finish()
