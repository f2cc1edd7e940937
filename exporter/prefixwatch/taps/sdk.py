"""The tap on the `anthropic` SDK. All that depends on its private names is in this module.

It wraps `_attempt_request`, which every client runs once per HTTP attempt: inside any middleware, and around the
cloud clients' rewriting and signing. It watches bytes, and leaves the SDK's objects alone.
"""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import wraps
from typing import Any

import httpx2

from prefixwatch.logs import log, report_bug
from prefixwatch.model.exchange import MAX_BODY_BYTES
from prefixwatch.taps import beta, in_process
from prefixwatch.taps.in_process import Session
from prefixwatch.taps.response_buffer import ResponseBuffer
from prefixwatch.wire.rejections import BETA, refuses_beta
from prefixwatch.wire.routes import route_of

OLDEST_SUPPORTED = "1.0.0"

_Result = tuple[httpx2.Response, Any]
_METHOD = "_attempt_request"
_installed: list[tuple[type, Any, Any]] = []


def unsupported_reason() -> str | None:
    import anthropic
    from anthropic import _base_client as base

    if hasattr(base, "httpx2") and all(hasattr(each, _METHOD) for each in (base.SyncAPIClient, base.AsyncAPIClient)):
        return None
    return (
        f"anthropic {anthropic.__version__} is unsupported, so its requests are NOT observed. Use anthropic "
        f"{OLDEST_SUPPORTED} or later with the newest prefixwatch, or send its traffic through `prefixwatch proxy`."
    )


def install(_module: object = None) -> None:
    if _installed:
        return
    if reason := unsupported_reason():
        log.error(reason)
        return
    from anthropic._base_client import AsyncAPIClient, SyncAPIClient

    wrappers: dict[type, Callable[[Any], Any]] = {SyncAPIClient: _wrap, AsyncAPIClient: _wrap_async}
    for client, wrap in wrappers.items():
        original = getattr(client, _METHOD)
        setattr(client, _METHOD, wraps(original)(wrap(original)))
        _installed.append((client, original, getattr(client, _METHOD)))


def uninstall(_module: object = None) -> None:
    """If another library has wrapped us since, the tap stays, and does nothing."""
    if all(getattr(client, _METHOD) is ours for client, _, ours in _installed):
        while _installed:
            client, original, _ = _installed.pop()
            setattr(client, _METHOD, original)


def _wrap(original: Callable[..., _Result]) -> Callable[..., _Result]:
    def attempt_request(client: Any, options: Any, *args: Any, **kwargs: Any) -> _Result:
        attempt = _begin(client, options, kwargs)
        if attempt is None:
            return original(client, options, *args, **kwargs)
        with attempt:
            result = original(client, options, *args, **kwargs)
            if attempt.may_be_refusal(result[0]) and attempt.is_refusal(result[0].read()):
                result = original(client, options, *args, **kwargs)
            attempt.response = result[0]
        return result

    return attempt_request


def _wrap_async(original: Callable[..., Awaitable[_Result]]) -> Callable[..., Awaitable[_Result]]:
    async def attempt_request(client: Any, options: Any, *args: Any, **kwargs: Any) -> _Result:
        attempt = _begin(client, options, kwargs)
        if attempt is None:
            return await original(client, options, *args, **kwargs)
        with attempt:
            result = await original(client, options, *args, **kwargs)
            if attempt.may_be_refusal(result[0]) and attempt.is_refusal(await result[0].aread()):
                result = await original(client, options, *args, **kwargs)
            attempt.response = result[0]
        return result

    return attempt_request


def _begin(client: Any, options: Any, kwargs: dict[str, Any]) -> "_Attempt | None":
    try:
        session, route = in_process.session, route_of(options.url)
        if session and route and (options.method.lower() == "post") != (route.operation == "batch_results"):
            return _Attempt(session, client, options, route.operation, kwargs.get("call"))
    except Exception as error:
        report_bug(error)
    return None


class _Attempt:
    __slots__ = (
        "added_beta",
        "callers_headers",
        "client",
        "exchange",
        "operation",
        "options",
        "resent",
        "response",
        "session",
    )

    def __init__(self, session: Session, client: Any, options: Any, operation: str, call: Any) -> None:
        self.session, self.client, self.options, self.operation = session, client, options, operation
        self.response: httpx2.Response | None = None
        self.added_beta = self.resent = False
        self.callers_headers = options.headers
        body = options.json_data
        model = str(body.get("model") or "") if type(body) is dict else ""
        # With the SDK's own tracing on, the current span is the SDK's, and the caller's is its parent.
        self.exchange = session.begin(options.url, model, getattr(call.span, "parent", None) if call else None)
        if operation == "messages" or operation == "batch_create":
            self._add_beta()

    def _add_beta(self) -> None:
        headers = dict(self.callers_headers or ())
        # Each layer replaces the one before it, as in the SDK.
        client = self.client
        given = [client._client.headers.get(beta.HEADER)]
        for layer in (client.default_headers, client._custom_headers):
            given += [value for name, value in layer.items() if name.lower() == beta.HEADER]
        given += [headers.pop(name) for name in list(headers) if name.lower() == beta.HEADER]
        callers = given[-1] if isinstance(given[-1], str) else given[0] or ""
        policy = self.session.beta
        if BETA in callers:
            self.exchange.beta_sent = True
        elif policy.allows(self._host() if policy.paused else "", self.exchange.model):
            headers[beta.HEADER] = beta.merged(callers)
            self.options.headers = headers
            self.added_beta = self.exchange.beta_sent = True

    def may_be_refusal(self, response: httpx2.Response) -> bool:
        return self.added_beta and getattr(response, "status_code", 0) == 400

    def is_refusal(self, body: bytes) -> bool:
        """If it is, the request is put back as the caller made it."""
        self.resent = refuses_beta(body)
        if self.resent:
            self.options.headers, self.exchange.beta_sent = self.callers_headers, False
        return self.resent

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        try:
            if self.added_beta:
                self.options.headers = self.callers_headers
            self._observe()
        except Exception as error:
            report_bug(error)

    def _observe(self) -> None:
        exchange, response, observer = self.exchange, self.response, self.session.observer
        if not isinstance(response, httpx2.Response):
            exchange.ended = time.time()
            observer.submit(exchange)
            return
        if self.resent and response.is_success:
            self.session.beta.pause(self._host(), exchange.model)
        request = response.request
        exchange.url, exchange.status, exchange.response_headers = (
            str(request.url),
            response.status_code,
            response.headers.raw,
        )
        body = getattr(request, "_content", b"")
        if len(body) > MAX_BODY_BYTES and self.operation != "batch_create":
            exchange.omitted = "too_large"
        else:
            exchange.request = body
        if response.is_stream_consumed:
            exchange.response, exchange.ended = getattr(response, "_content", b""), time.time()
            observer.submit(exchange)
            return
        exchange.content_encoding = response.headers.get("content-encoding", "")
        buffer = ResponseBuffer(exchange, observer.submit, by_lines=self.operation == "batch_results")
        tee = _AsyncTee if isinstance(self.client._client, httpx2.AsyncClient) else _Tee
        response.stream = tee(response.stream, buffer)

    def _host(self) -> str:
        return str(self.client.base_url.netloc.decode())


class _Watched:
    def __init__(self, stream: Any, buffer: ResponseBuffer) -> None:
        self._stream, self._buffer = stream, buffer

    @property
    def elapsed(self) -> object:
        """httpx2 reads this from the stream."""
        return getattr(self._stream, "elapsed", None)


class _Tee(_Watched, httpx2.SyncByteStream):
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


class _AsyncTee(_Watched, httpx2.AsyncByteStream):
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
