"""Responses that carry the upstream's headers and no others."""

from aiohttp import hdrs, web
from multidict import CIMultiDict, CIMultiDictProxy

_HOP_BY_HOP = frozenset(
    (
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    )
)
_ADDED_BY_AIOHTTP = (hdrs.SERVER, hdrs.DATE, hdrs.CONTENT_TYPE)


def end_to_end(headers: CIMultiDictProxy[str], private_prefix: str = "\0") -> CIMultiDict[str]:
    """Without those that describe one connection, and those that begin with the prefix."""
    named = headers.get(hdrs.CONNECTION, "").lower().replace(" ", "").split(",")
    result = headers.copy()
    for name in headers:
        lower = name.lower()
        if lower in _HOP_BY_HOP or lower in named or lower.startswith(private_prefix):
            result.popall(name, None)
    return result


class Relayed(web.StreamResponse):
    # The headers then share a packet with the first chunk, when that is at hand.
    _send_headers_immediately = False

    async def _prepare_headers(self) -> None:
        absent = [name for name in _ADDED_BY_AIOHTTP if name not in self.headers]
        await super()._prepare_headers()
        for name in absent:
            self.headers.pop(name, None)


def refusal(status: int, message: str) -> web.Response:
    """An error of the proxy's own, in the API's shape so that SDKs show it."""
    kind = "invalid_request_error" if status < 500 else "api_error"
    error = {"type": kind, "message": f"prefixwatch proxy: {message}"}
    return web.json_response({"type": "error", "error": error}, status=status)
