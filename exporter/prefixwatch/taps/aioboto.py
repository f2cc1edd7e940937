"""The tap on aiobotocore's `bedrock-runtime` clients, and so on aioboto3's."""

import sys
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

from prefixwatch.logs import guarded
from prefixwatch.taps.boto_call import BetaRefusedError, BotoCall, begin, is_event_stream, observed_call
from prefixwatch.taps.httpx_call import stream_types
from prefixwatch.taps.patches import patch, unpatch
from prefixwatch.taps.response_buffer import ResponseBuffer
from prefixwatch.taps.tees import AsyncTee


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
        call = begin(client, operation_name, api_params, _on_response)
        if call is None:
            return await original(client, operation_name, api_params)
        with call:
            try:
                return await original(client, operation_name, api_params)
            except Exception:  # Not only ours, which another library's wrapper may have replaced.
                if not call.is_refused:
                    raise
            return await original(client, operation_name, api_params)

    return make_api_call


async def _on_response(response_dict: Any, parsed_response: Any, **_: Any) -> None:
    if call := observed_call():
        with guarded():
            if (body := call.note_response(response_dict, parsed_response)) is not None:
                await _watch(call, response_dict, body)
        if call.is_refused:
            raise BetaRefusedError


async def _watch(call: BotoCall, response: dict[str, Any], body: Any) -> None:
    # The HTTP library's response. In aiobotocore 2, a `StreamingBody` is a proxy for it.
    raw = getattr(body, "_raw_stream", None) or body.__wrapped__
    if hasattr(raw, "aiter_raw"):  # The optional httpx backend, which has no event streams.
        library = sys.modules[type(raw).__module__.partition(".")[0]]
        raw.stream = stream_types(library)[1](raw.stream)
        raw.stream.buffer = call.buffer_for(response)
    elif is_event_stream(body):
        await _watch_events(call, response, raw)
    else:
        call.should_resend(response, b"")  # Never for a plain 200, but the policy learns that it worked.
        raw.content = _Body(raw.content, call.buffer_for(response))


async def _watch_events(call: BotoCall, response: dict[str, Any], raw: Any) -> None:
    raw.content = events = _Events(raw.content)
    try:
        head = await events.read_ahead(call.beta, response["status_code"], response["headers"])
    except BaseException:
        raw.close()
        raise
    if call.should_resend(response, head):
        raw.close()
    else:
        events.buffer = call.buffer_for(response)


class _Events(AsyncTee):
    """Stands in for aiohttp's `StreamReader`, inside an `EventStream`."""

    def __init__(self, reader: Any) -> None:
        super().__init__(reader.iter_any())
        self._reader = reader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("_reader"), name)

    async def iter_chunks(self) -> AsyncIterator[tuple[bytes, bool]]:
        async for chunk in self:
            yield chunk, False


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
