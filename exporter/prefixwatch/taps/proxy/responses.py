"""What the client gets: the upstream's response with no header of aiohttp's, or an answer of our own."""

import asyncio

import aiohttp
from aiohttp import hdrs, web
from multidict import CIMultiDict, CIMultiDictProxy, istr

from prefixwatch.taps.response_buffer import ResponseBuffer

_HOP_BY_HOP = (
    hdrs.KEEP_ALIVE,
    hdrs.PROXY_AUTHENTICATE,
    hdrs.PROXY_AUTHORIZATION,
    istr("Proxy-Connection"),
    hdrs.TE,
    hdrs.TRAILER,
    hdrs.TRANSFER_ENCODING,
    hdrs.UPGRADE,
)
_ADDED_BY_AIOHTTP = (hdrs.SERVER, hdrs.DATE, hdrs.CONTENT_TYPE)


def end_to_end(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    """Without those that describe one connection."""
    result = headers.copy()
    for name in filter(headers.__contains__, _HOP_BY_HOP):
        del result[name]
    for names in result.popall(hdrs.CONNECTION, ()):
        for named in names.split(","):
            result.popall(named.strip(), None)
    return result


class Relayed(web.StreamResponse):
    # The headers then share a packet with the first chunk, when that is at hand.
    _send_headers_immediately = False

    async def _prepare_headers(self) -> None:
        absent = [name for name in _ADDED_BY_AIOHTTP if name not in self.headers]
        await super()._prepare_headers()
        for name in absent:
            self.headers.pop(name, None)


async def relay(
    request: web.BaseRequest,
    response: Relayed,
    content: aiohttp.StreamReader,
    chunk: bytes = b"",
    buffer: ResponseBuffer | None = None,
) -> web.StreamResponse:
    """`chunk` is what has already been read of the content."""
    try:
        writer = await response.prepare(request)
        if writer and not (chunk or content.total_bytes):
            writer.send_headers()
        while True:
            chunk = chunk or await content.readany()
            if buffer:
                buffer.add(chunk)
            if content.at_eof():
                await response.write_eof(chunk)
                return response
            await response.write(chunk)  # Waits while the client is slow, which in turn slows the upstream.
            chunk = b""
    except (aiohttp.ClientError, ConnectionError):
        # A cut must reach the client as a cut, and never as a response that ended well.
        if request.transport:
            request.transport.close()
        raise asyncio.CancelledError from None


def refusal(status: int, message: str) -> web.Response:
    """An error of the proxy's own, in the API's shape so that SDKs show it."""
    kind = "invalid_request_error" if status < 500 else "api_error"
    error = {"type": kind, "message": f"prefixwatch proxy: {message}"}
    return web.json_response({"type": "error", "error": error}, status=status)
