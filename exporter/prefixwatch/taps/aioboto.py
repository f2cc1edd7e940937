"""The tap on aiobotocore's `bedrock-runtime` clients, and so on aioboto3's."""

import sys
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from prefixwatch.taps.boto_call import add_events, begin, call_errors, is_event_stream
from prefixwatch.taps.patches import patch, unpatch
from prefixwatch.taps.response_buffer import ResponseBuffer
from prefixwatch.taps.tees import tee


def is_supported(module: Any) -> bool:
    """`module` is `aiobotocore.client`."""
    return "_make_api_call" in getattr(getattr(module, "AioBaseClient", None), "__dict__", ())


def install(module: Any) -> None:
    if is_supported(module):
        patch(module.AioBaseClient, "_make_api_call", _wrap)


def uninstall(module: Any) -> None:
    if is_supported(module):
        unpatch(module.AioBaseClient, "_make_api_call")


def _wrap(original: Callable[..., Any]) -> Callable[..., Any]:
    async def make_api_call(client: Any, operation_name: str, api_params: dict[str, Any]) -> Any:
        call = begin(client, operation_name, api_params, _watch)
        if call is None:
            return await original(client, operation_name, api_params)
        with call:
            try:
                return await original(client, operation_name, api_params)
            except Exception:
                if call.should_resend:
                    with suppress(*call_errors()):  # The application then gets the first error.
                        return await original(client, operation_name, api_params)
                raise

    return make_api_call


def _watch(body: Any, buffer: ResponseBuffer) -> None:
    # The HTTP library's response. In aiobotocore 2, a `StreamingBody` is a proxy for it.
    raw = getattr(body, "_raw_stream", None) or body.__wrapped__
    if hasattr(raw, "aiter_raw"):  # The optional httpx backend, which has no event streams.
        library = sys.modules[type(raw).__module__.partition(".")[0]]
        raw.stream = tee(library, raw.stream, buffer, is_async=True)
    else:
        raw.content = (_Events if is_event_stream(body) else _Body)(raw.content, buffer)


class _Body:
    """Stands in for aiohttp's `StreamReader`, which the application can reach through a `StreamingBody`."""

    def __init__(self, reader: Any, buffer: ResponseBuffer) -> None:
        self._reader, self._buffer = reader, buffer

    def __getattr__(self, name: str) -> Any:
        reader = self.__dict__.get("_reader")
        attribute = getattr(reader, name)
        if name.startswith("read"):
            return partial(self._read, attribute)
        # aiohttp's iterators call the `read` methods, so they are given this object as theirs.
        return partial(getattr(type(reader), name), self) if name.startswith("iter_") else attribute

    def __aiter__(self) -> Any:
        return type(self._reader).__aiter__(self)

    async def _read(self, read: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = await read(*args, **kwargs)
        self._buffer.add(result[0] if isinstance(result, tuple) else result)  # `readchunk` returns a pair.
        if self._reader.at_eof():
            self._buffer.finish()
        return result


class _Events(_Body):
    """The same, inside an `EventStream`."""

    async def iter_chunks(self) -> AsyncIterator[tuple[bytes, bool]]:
        try:
            async for chunk, ends_http_chunk in self._reader.iter_chunks():
                add_events(self._buffer, chunk)
                yield chunk, ends_http_chunk
        finally:
            self._buffer.finish()
