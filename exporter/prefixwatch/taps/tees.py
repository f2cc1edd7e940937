"""Response streams of `httpx` and `httpx2` that copy their chunks to a `ResponseBuffer`."""

from collections.abc import AsyncIterator, Iterator
from functools import cache
from typing import Any

from prefixwatch.taps.response_buffer import ResponseBuffer


class _Tee:
    def __init__(self, stream: Any, buffer: ResponseBuffer) -> None:
        self._stream, self._buffer = stream, buffer

    @property
    def elapsed(self) -> object:
        """httpx2 reads this from the stream."""
        return getattr(self._stream, "elapsed", None)


class _SyncTee(_Tee):
    def __iter__(self) -> Iterator[bytes]:
        add = self._buffer.add
        try:
            for chunk in self._stream:
                add(chunk)
                yield chunk
        finally:
            self._buffer.finish()

    def close(self) -> None:
        self._buffer.finish()
        self._stream.close()


class _AsyncTee(_Tee):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        add = self._buffer.add
        try:
            async for chunk in self._stream:
                add(chunk)
                yield chunk
        finally:
            self._buffer.finish()

    async def aclose(self) -> None:
        self._buffer.finish()
        await self._stream.aclose()


def tee(library: Any, stream: Any, buffer: ResponseBuffer, *, is_async: bool) -> _Tee:
    """`library` is the module `httpx` or `httpx2`."""
    return _tee_type(library, is_async)(stream, buffer)


@cache
def _tee_type(library: Any, is_async: bool) -> type[_Tee]:
    """Each library checks that a stream is of its own base class."""
    bases = (_AsyncTee, library.AsyncByteStream) if is_async else (_SyncTee, library.SyncByteStream)
    return type("ObservedStream", bases, {})
