"""The tap on `httpx` and `httpx2`, for Claude calls by anything but the supported SDK: LiteLLM, older SDKs, scripts.

It wraps `_send_single_request`, which is above every transport, LiteLLM's aiohttp one included. That is also inside
the client's authentication and event hooks, so they see neither the beta nor a refusal of it.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from prefixwatch.logs import report_bug
from prefixwatch.taps import beta, in_process, vendors
from prefixwatch.taps.call import current_call
from prefixwatch.taps.httpx_call import HttpxCall, plain_url
from prefixwatch.taps.in_process import Session
from prefixwatch.taps.patches import patch, unpatch
from prefixwatch.wire.envelope import envelope_of
from prefixwatch.wire.rejections import BETA
from prefixwatch.wire.routes import Route, may_be_route, route_of

_SEND = "_send_single_request"
_SIGNATURE = re.compile(rb"signature|hmac", re.IGNORECASE)


def is_supported(library: Any) -> bool:
    return all(hasattr(getattr(library, name, None), _SEND) for name in ("Client", "AsyncClient"))


def install(library: Any) -> None:
    if is_supported(library):
        patch(library.Client, _SEND, partial(_wrap, library))
        patch(library.AsyncClient, _SEND, partial(_wrap_async, library))


def uninstall(library: Any) -> None:
    if is_supported(library):
        unpatch(library.Client, _SEND)
        unpatch(library.AsyncClient, _SEND)


def _wrap(library: Any, original: Callable[..., Any]) -> Callable[..., Any]:
    def send_single_request(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        call = _begin(library, request)
        if call is None:
            return original(client, request, *args, **kwargs)
        return call.run(lambda: original(client, call.request_to_send(), *args, **kwargs))

    return send_single_request


def _wrap_async(library: Any, original: Callable[..., Any]) -> Callable[..., Any]:
    async def send_single_request(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        call = _begin(library, request)
        if call is None:
            return await original(client, request, *args, **kwargs)
        return await call.run_async(lambda: original(client, call.request_to_send(), *args, **kwargs))

    return send_single_request


def _begin(library: Any, request: Any) -> "_ClientCall | None":
    try:
        session = in_process.session
        if session is None or current_call() or not may_be_route(request.url.path):
            return None
        route = route_of(plain_url(request.url))
        if route is None or route.method != request.method:
            return None
        # A body that is an iterator can be read only once, and that is for the transport to do.
        body = b"".join(request.stream) if isinstance(request.stream, library.ByteStream) else b""
        if route.is_bedrock_path:
            is_claude, model = vendors.is_claude(route, body), route.model
        else:
            # Other services have a `/v1/messages` too.
            envelope = envelope_of(body)
            is_claude = "anthropic-version" in request.headers or envelope.is_messages_request
            model = route.model or envelope.model
        if is_claude is False:
            return None
        call = _ClientCall(session, route, model, library, request, body)
        call.is_known_claude = bool(is_claude)
        return call
    except Exception as error:
        report_bug(error)
    return None


class _ClientCall(HttpxCall):
    def __init__(self, session: Session, route: Route, model: str, library: Any, request: Any, body: bytes) -> None:
        url, headers = plain_url(request.url), request.headers
        super().__init__(session, route, url, model)
        self.library, self._request = library, request
        self.note_request(url, headers.raw, body)
        callers = headers.get(beta.HEADER, "")
        self.has_callers_beta = BETA in callers
        if route.takes_beta_header and body and not self.has_callers_beta and not _is_signed(request):
            # Not `copy.copy`, which leaves out the body's stream.
            self._with_beta = object.__new__(type(request))
            vars(self._with_beta).update(vars(request), headers=headers.copy())
            self._with_beta.headers[beta.HEADER] = beta.merged(callers)
            self.beta = session.beta.begin(route, model, beta.credential_in(headers))

    def request_to_send(self) -> Any:
        return self._with_beta if self.beta.adds_beta else self._request

    def response_in(self, result: Any) -> Any:
        if isinstance(result, self.library.Response):
            result.request = self._request
        return result


def _is_signed(request: Any) -> bool:
    """By SigV4, HTTP message signatures or a gateway's HMAC, any of which may cover the headers."""
    for name, value in request.headers.raw:
        if _SIGNATURE.search(value if name.lower().endswith(b"authorization") else name):
            return True
    return bool(_SIGNATURE.search(request.url.query))
