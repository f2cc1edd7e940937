"""The tap on `httpx` and `httpx2`, which sees the calls of the `anthropic` SDK, LiteLLM and hand-written clients.

It wraps `_send_single_request`, which is above every transport, LiteLLM's aiohttp one included. That is also inside
the client's authentication and event hooks, so they see neither the beta nor a refusal of it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from prefixwatch.logs import report_bug
from prefixwatch.taps import in_process, vendors
from prefixwatch.taps.call import current_call
from prefixwatch.taps.httpx_call import HttpxCall, body_of, plain_url, sdk_requests
from prefixwatch.taps.patches import patch, unpatch
from prefixwatch.wire.envelope import envelope_of
from prefixwatch.wire.routes import may_be_route, route_of

_SEND = "_send_single_request"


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
        return call.run(lambda sent: original(client, sent, *args, **kwargs))

    return send_single_request


def _wrap_async(library: Any, original: Callable[..., Any]) -> Callable[..., Any]:
    async def send_single_request(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        call = _begin(library, request)
        if call is None:
            return await original(client, request, *args, **kwargs)
        return await call.run_async(lambda sent: original(client, sent, *args, **kwargs))

    return send_single_request


def _begin(library: Any, request: Any) -> HttpxCall | None:
    try:
        session = in_process.session
        if session is None or current_call() or not may_be_route(request.url.path):
            return None
        route = route_of(plain_url(request.url))
        if route is None or route.method != request.method:
            return None
        body = body_of(library, request)
        is_claude: bool | None
        if sdk := sdk_requests.pop(request, None):
            is_claude, model = True, sdk.model
        elif route.is_bedrock_path:
            is_claude, model = vendors.is_claude(route, body), route.model
        else:
            # Other services have a `/v1/messages` too.
            envelope = envelope_of(body)
            is_claude = "anthropic-version" in request.headers or envelope.is_messages_request
            model = route.model or envelope.model
        if is_claude is False:
            return None
        call = HttpxCall(session, route, model, library, request, body)
        call.is_known_claude = bool(is_claude)
        call.offer_beta(sdk)
        return call
    except Exception as error:
        report_bug(error)
    return None
