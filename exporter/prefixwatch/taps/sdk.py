"""Tells the tap on `httpx2` what only the `anthropic` SDK knows, and adds the beta before the SDK signs a request.

All that depends on the SDK's private names is in this module. An SDK without them is left to the other tap alone.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from prefixwatch.logs import report_bug
from prefixwatch.taps import http_clients, in_process
from prefixwatch.taps.call import callers_span, current_span
from prefixwatch.taps.httpx_call import SdkRequest, body_of, offer_beta, plain_url, sdk_requests
from prefixwatch.taps.patches import patch, unpatch
from prefixwatch.wire.routes import may_be_route, route_of

_CREDENTIALS = ("api_key", "auth_token", "aws_access_key", "aws_profile")


def is_supported(anthropic: Any) -> bool:
    base = getattr(anthropic, "_base_client", None)
    can_build = hasattr(getattr(base, "BaseClient", None), "_build_request")
    can_sign = hasattr(getattr(base, "AsyncAPIClient", None), "_prepare_request")
    return can_build and can_sign and http_clients.is_supported(getattr(base, "httpx2", None))


def install(anthropic: Any) -> None:
    if is_supported(anthropic):
        base = anthropic._base_client
        http_clients.install(base.httpx2)  # Without it, a refusal of the beta wouldn't be resent.
        patch(base.SyncAPIClient, "request", _wrap_request)
        patch(base.AsyncAPIClient, "request", _wrap_request_async)
        patch(base.BaseClient, "_build_request", _wrap_build)


def uninstall(anthropic: Any) -> None:
    if is_supported(anthropic):
        base = anthropic._base_client
        unpatch(base.SyncAPIClient, "request")
        unpatch(base.AsyncAPIClient, "request")
        unpatch(base.BaseClient, "_build_request")


def _wrap_request(original: Callable[..., Any]) -> Callable[..., Any]:
    def request(*args: Any, **kwargs: Any) -> Any:
        token = callers_span.set(current_span())
        try:
            return original(*args, **kwargs)
        finally:
            callers_span.reset(token)

    return request


def _wrap_request_async(original: Callable[..., Any]) -> Callable[..., Any]:
    async def request(*args: Any, **kwargs: Any) -> Any:
        token = callers_span.set(current_span())
        try:
            return await original(*args, **kwargs)
        finally:
            with suppress(ValueError):  # A coroutine that is garbage collected ends in another context.
                callers_span.reset(token)

    return request


def _wrap_build(original: Callable[..., Any]) -> Callable[..., Any]:
    def build_request(client: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        request = original(client, options, *args, **kwargs)
        try:
            return _noted(client, options.json_data, request)
        except Exception as error:
            report_bug(error)
        return request

    return build_request


def _noted(client: Any, fields: Any, request: Any) -> Any:
    """The request to send, once per attempt: after any middleware and the cloud's rewriting, and before signing."""
    session = in_process.session
    route = route_of(plain_url(request.url)) if session and may_be_route(request.url.path) else None
    if session is None or route is None or route.method != request.method:
        return request
    # This spares the other tap a pass over the body.
    model = route.model or (str(fields.get("model") or "") if isinstance(fields, dict) else "")
    if hasattr(client, "aws_region") and (body := body_of(sys.modules["httpx2"], request)):
        credential = str(next(filter(None, map(vars(client).get, _CREDENTIALS)), ""))
        call, to_send = offer_beta(session.beta, route, model, credential, request, body)
        without_beta = request if call.adds_beta else None  # A weak key's value must not be the key.
        sdk_requests[to_send] = SdkRequest(model, call, without_beta, client._prepare_request)
        return to_send
    sdk_requests[request] = SdkRequest(model)
    return request
