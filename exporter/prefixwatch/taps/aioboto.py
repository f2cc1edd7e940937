"""The tap on aiobotocore's `bedrock-runtime` clients, and so on aioboto3's."""

import sys
from collections.abc import AsyncIterator, Callable
from typing import Any

from prefixwatch.logs import report_bug
from prefixwatch.taps.boto_call import BetaRefusedError, BotoCall, begin, observed_call, raw_headers
from prefixwatch.taps.httpx_call import stream_types
from prefixwatch.taps.patches import patch, unpatch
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
        call = begin(client, operation_name, api_params, _before_parse)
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


async def _before_parse(response_dict: dict[str, Any], **_: Any) -> None:
    if call := observed_call():
        try:
            await _observe(call, response_dict)
        except Exception as error:
            report_bug(error)
        if call.is_refused:
            raise BetaRefusedError


async def _observe(call: BotoCall, response: dict[str, Any]) -> None:
    status, headers, body = response["status_code"], response["headers"], response["body"]
    if isinstance(body, bytes):
        call.read_whole(response)
        return
    # The HTTP library's response. It is inside a `StreamingBody`, which in aiobotocore 2 is a proxy for it.
    raw = getattr(body, "_raw_stream", None) or getattr(body, "__wrapped__", body)
    if hasattr(raw, "aiter_raw"):  # The optional httpx backend, which has no event streams.
        library = sys.modules[type(raw).__module__.partition(".")[0]]
        raw.stream = stream_types(library)[1](raw.stream)
        raw.stream.buffer = call.stream(status, raw_headers(headers))
        return
    raw.content = content = _Content(raw.content)
    try:
        head = await content.read_ahead(call.beta, status, headers) if raw is body else b""
    except BaseException:
        raw.close()
        raise
    if call.should_resend(response, head):
        raw.close()
    else:
        content.buffer = call.stream(status, raw_headers(headers))


class _Content(AsyncTee):
    """Stands in for aiohttp's `StreamReader`. An event stream uses `iter_chunks`, and any other body `read`."""

    def __init__(self, reader: Any) -> None:
        super().__init__(reader.iter_any())
        self._reader = reader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("_reader"), name)

    async def iter_chunks(self) -> AsyncIterator[tuple[bytes, bool]]:
        async for chunk in self:
            yield chunk, False

    async def read(self, n: int = -1) -> bytes:
        chunk = self._pass(await self._reader.read(n))
        if self._reader.at_eof():
            self.finish()
        return chunk
