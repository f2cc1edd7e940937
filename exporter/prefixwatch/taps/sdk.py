"""The tap on the `anthropic` SDK. All that depends on its private names is in this module.

It wraps `_attempt_request`, which every client runs once per HTTP attempt: inside any middleware, and around the
cloud clients' rewriting and signing. It watches bytes, and leaves the SDK's objects alone. An SDK without that method
is left to the tap on its HTTP library.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from prefixwatch.logs import guarded, report_bug
from prefixwatch.taps import beta, in_process
from prefixwatch.taps.call import current_span
from prefixwatch.taps.httpx_call import HttpxCall, plain_url
from prefixwatch.taps.in_process import Session
from prefixwatch.taps.patches import patch, unpatch
from prefixwatch.wire.rejections import BETA
from prefixwatch.wire.routes import Route, route_of

_ATTEMPT = "_attempt_request"
_CREDENTIALS = ("api_key", "auth_token", "aws_access_key", "aws_profile")

# By the time of an attempt, the SDK's own span has replaced the caller's as the current one.
_callers_conversation: ContextVar[str] = ContextVar("prefixwatch_callers_conversation", default="")


def is_supported(anthropic: Any) -> bool:
    return _base_client(anthropic) is not None


def install(anthropic: Any) -> None:
    if base := _base_client(anthropic):
        patch(base.SyncAPIClient, "request", _wrap_request)
        patch(base.AsyncAPIClient, "request", _wrap_request_async)
        patch(base.SyncAPIClient, _ATTEMPT, _wrap_attempt)
        patch(base.AsyncAPIClient, _ATTEMPT, _wrap_attempt_async)


def uninstall(anthropic: Any) -> None:
    if base := _base_client(anthropic):
        for client in (base.SyncAPIClient, base.AsyncAPIClient):
            unpatch(client, "request")
            unpatch(client, _ATTEMPT)


def _base_client(anthropic: Any) -> Any:
    """The module with the clients' base classes, if they are as this tap expects."""
    base = getattr(anthropic, "_base_client", None)
    clients = [getattr(base, name, None) for name in ("SyncAPIClient", "AsyncAPIClient")]
    return base if hasattr(base, "httpx2") and all(hasattr(client, _ATTEMPT) for client in clients) else None


def _wrap_request(original: Callable[..., Any]) -> Callable[..., Any]:
    def request(*args: Any, **kwargs: Any) -> Any:
        token = _callers_conversation.set(current_span()[1])
        try:
            return original(*args, **kwargs)
        finally:
            _callers_conversation.reset(token)

    return request


def _wrap_request_async(original: Callable[..., Any]) -> Callable[..., Any]:
    async def request(*args: Any, **kwargs: Any) -> Any:
        token = _callers_conversation.set(current_span()[1])
        try:
            return await original(*args, **kwargs)
        finally:
            with suppress(ValueError):  # A coroutine that is garbage collected ends in another context.
                _callers_conversation.reset(token)

    return request


def _wrap_attempt(original: Callable[..., Any]) -> Callable[..., Any]:
    def attempt_request(client: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        call = _begin(client, options, kwargs.get("call"))
        if call is None:
            return original(client, options, *args, **kwargs)
        return call.run(lambda: original(client, call.options_to_send(), *args, **kwargs))

    return attempt_request


def _wrap_attempt_async(original: Callable[..., Any]) -> Callable[..., Any]:
    async def attempt_request(client: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        call = _begin(client, options, kwargs.get("call"))
        if call is None:
            return await original(client, options, *args, **kwargs)
        return await call.run_async(lambda: original(client, call.options_to_send(), *args, **kwargs))

    return attempt_request


def _begin(client: Any, options: Any, traced: Any) -> "_SdkCall | None":
    try:
        session, route = in_process.session, route_of(options.url)
        if session and route and route.method == options.method.upper():
            return _SdkCall(session, route, client, options, traced)
    except Exception as error:
        report_bug(error)
    return None


class _SdkCall(HttpxCall):
    def __init__(self, session: Session, route: Route, client: Any, options: Any, traced: Any) -> None:
        body = options.json_data
        model = str(body.get("model") or "") if type(body) is dict else ""
        # With the SDK's own tracing on, the current span is the SDK's, and the caller's is its parent.
        super().__init__(session, route, options.url, model, getattr(traced.span, "parent", None) if traced else None)
        self.exchange.session = self.exchange.session or _callers_conversation.get()
        self.library, self._options, self._callers_headers = sys.modules["httpx2"], options, options.headers
        if route.operation in ("messages", "batch_create"):
            self._offer_beta(client, model)

    def _offer_beta(self, client: Any, model: str) -> None:
        headers = dict(self._callers_headers or ())
        callers = client._client.headers.get(beta.HEADER, "")
        defaults = (client.default_headers, client._custom_headers)
        if beta.HEADER in " ".join([*defaults[0], *defaults[1], *headers]).lower():
            # Each layer replaces the one before it, as in the SDK.
            given = [value for layer in defaults for name, value in layer.items() if name.lower() == beta.HEADER]
            given += [headers.pop(name) for name in list(headers) if name.lower() == beta.HEADER]
            callers = given[-1] if given and isinstance(given[-1], str) else callers
        self.has_callers_beta = BETA in callers
        if not self.has_callers_beta:
            self._headers_with_beta = headers | {beta.HEADER: beta.merged(callers)}
            route = route_of(plain_url(client.base_url).rstrip("/") + self._options.url) or self.route
            credential = next(filter(None, map(vars(client).get, _CREDENTIALS)), "")
            self.beta = self.session.beta.begin(route, model, str(credential))

    def options_to_send(self) -> Any:
        # Not by attribute, which pydantic makes slow and would record as set by the caller.
        vars(self._options)["headers"] = self._headers_with_beta if self.beta.adds_beta else self._callers_headers
        return self._options

    def response_in(self, result: Any) -> Any:
        response = result[0]
        try:
            if isinstance(response, self.library.Response):
                self.note_httpx_request(response.request)
                # With middleware, the SDK wraps a Bedrock stream in a response that turns its frames into SSE.
                inner = getattr(response.stream, "_response", None)
                return inner if isinstance(inner, self.library.Response) else response
        except Exception as error:
            report_bug(error)
        return response

    def __exit__(self, *raised: Any) -> None:
        vars(self._options)["headers"] = self._callers_headers
        if raised[1]:
            with guarded():
                self._note_failure(raised[1])
        super().__exit__(*raised)

    def _note_failure(self, error: BaseException) -> None:
        if isinstance(request := vars(error).get("request"), self.library.Request):
            self.note_httpx_request(request)
            # An event hook of the application's has raised for the status. A refusal must not go on for ever.
            if isinstance(error.__cause__, self.library.HTTPStatusError):
                response = error.__cause__.response
                self.complete(response.status_code, response.headers.raw, getattr(response, "_content", b""))
