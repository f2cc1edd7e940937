"""Forwards one request to the upstream, and observes it on the way."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress

import aiohttp
from aiohttp import hdrs, web
from multidict import CIMultiDict
from opentelemetry.trace import get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from yarl import URL

from prefixwatch.model.exchange import MAX_BODY_BYTES, Exchange
from prefixwatch.runtime.observer import Observer
from prefixwatch.taps import beta
from prefixwatch.taps.proxy.responses import Relayed, end_to_end, refusal
from prefixwatch.taps.response_buffer import ResponseBuffer
from prefixwatch.wire.compression import decompressed
from prefixwatch.wire.headers import LABEL_PREFIX, client_from_headers, labels_from_headers, session_from_headers
from prefixwatch.wire.jsonio import UNREADABLE
from prefixwatch.wire.rejections import BETA, MAX_ERROR_BYTES, refuses_beta
from prefixwatch.wire.request import parse_request
from prefixwatch.wire.routes import Route, route_of

_SIGNED = (
    "this request is signed with AWS SigV4, which covers the host, so it can't pass through a proxy. Observe it in "
    "the process instead, with prefixwatch.instrument() or `prefixwatch run`."
)
_ONE_WRITE_BYTES = 2**20
_TRACE_CONTEXT = TraceContextTextMapPropagator()

Body = bytes | AsyncIterator[bytes] | aiohttp.StreamReader | None


class Forwarder:
    def __init__(self, upstream: str, session: aiohttp.ClientSession, observer: Observer) -> None:
        self._upstream, self._session, self._observer = upstream, session, observer
        self.is_draining = False
        self._beta = beta.BetaPolicy(observer.settings.beta_header)

    async def forward(self, request: web.BaseRequest) -> web.StreamResponse:
        target = request.raw_path
        if not target.startswith("/"):
            return refusal(400, "it is a reverse proxy. Set it as the client's base URL, and not as its HTTP proxy.")
        if request.headers.get(hdrs.AUTHORIZATION, "").startswith("AWS4-") or "X-Amz-Signature=" in target:
            return refusal(400, _SIGNED)
        headers = end_to_end(request.headers, LABEL_PREFIX)
        headers.popall(hdrs.HOST, None)
        if headers.pop(hdrs.EXPECT, "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

        url = self._upstream + target
        route = route_of(url)
        body: Body = request.content if request.body_exists else None
        if route is None or request.method != ("GET" if route.operation == "batch_results" else "POST"):
            return await self._pass(request, url, headers, body, None, None)
        self._observer.share_cpu()
        exchange = self._begin(request, url)
        if body is not None:
            body = await _buffered(request.content, request.content_length)
            exchange.request, exchange.omitted = (body, None) if isinstance(body, bytes) else (b"", "too_large")
        return await self._pass(request, url, headers, body, exchange, route)

    def _begin(self, request: web.BaseRequest, url: str) -> Exchange:
        headers = request.headers
        parent = get_current_span(_TRACE_CONTEXT.extract(headers)) if "traceparent" in headers else None
        return Exchange(
            url=url,
            started=time.time(),
            labels=labels_from_headers(headers).over(self._observer.labels),
            client=client_from_headers(headers),
            user_agent=headers.get(hdrs.USER_AGENT, ""),
            session=session_from_headers(headers),
            request_encoding=headers.get(hdrs.CONTENT_ENCODING, ""),
            parent_span=parent.get_span_context() if parent else None,
        )

    async def _pass(
        self,
        request: web.BaseRequest,
        url: str,
        headers: CIMultiDict[str],
        body: Body,
        exchange: Exchange | None,
        route: Route | None,
    ) -> web.StreamResponse:
        buffer = upstream = None
        try:
            if exchange and route and (with_beta := self._with_beta(exchange, route, headers)):
                upstream, first = await self._try_beta(request.method, url, headers, with_beta, exchange, route)
            else:
                upstream, first = await self._send(request.method, url, headers, body), b""
            if exchange and route:
                exchange.status, exchange.response_headers = upstream.status, upstream.raw_headers
                exchange.content_encoding = upstream.headers.get(hdrs.CONTENT_ENCODING, "")
                buffer = ResponseBuffer(exchange, self._observer.submit, by_lines=route.operation == "batch_results")
            response = Relayed(status=upstream.status, reason=upstream.reason, headers=end_to_end(upstream.headers))
            if self.is_draining:
                response.force_close()
            return await _relay(request, response, upstream.content, first, buffer)
        except (aiohttp.ClientError, TimeoutError) as error:
            return refusal(502, f"the upstream didn't answer ({type(error).__name__}).")
        finally:
            if upstream:
                upstream.release()  # This closes the connection unless the body was read to its end.
            if exchange:
                (buffer or ResponseBuffer(exchange, self._observer.submit)).finish()

    def _with_beta(self, exchange: Exchange, route: Route, headers: CIMultiDict[str]) -> CIMultiDict[str] | None:
        callers = ",".join(headers.getall(beta.HEADER, ()))
        exchange.beta_sent = BETA in callers
        # On Bedrock's own paths the beta belongs in the body, which is never touched. A body too large to keep
        # couldn't be sent again after a refusal.
        takes_header = route.operation in ("messages", "batch_create") and not (
            route.provider == "aws.bedrock" and route.model
        )
        if exchange.beta_sent or not takes_header or not exchange.request:
            return None
        if not self._beta.allows(route.host, _model(exchange, route) if self._beta.paused else ""):
            return None
        headers = headers.copy()
        headers[beta.HEADER] = beta.merged(callers)
        return headers

    async def _try_beta(
        self,
        method: str,
        url: str,
        plain: CIMultiDict[str],
        with_beta: CIMultiDict[str],
        exchange: Exchange,
        route: Route,
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        """The response, and what had to be read of its body to know that it stands."""
        exchange.beta_sent = True
        upstream = await self._send(method, url, with_beta, bytes(exchange.request))
        if upstream.status != 400:
            return upstream, b""
        first = b""
        try:
            while len(first) < MAX_ERROR_BYTES and (chunk := await upstream.content.readany()):
                first += chunk
        except BaseException:
            upstream.close()
            raise
        if not refuses_beta(decompressed(first, upstream.headers.get(hdrs.CONTENT_ENCODING, ""), MAX_ERROR_BYTES)):
            return upstream, first
        upstream.release()
        exchange.beta_sent = False
        upstream = await self._send(method, url, plain, bytes(exchange.request))
        if upstream.ok:
            self._beta.pause(route.host, _model(exchange, route))
        return upstream, b""

    async def _send(self, method: str, url: str, headers: CIMultiDict[str], body: Body) -> aiohttp.ClientResponse:
        if isinstance(body, bytes) and len(body) > _ONE_WRITE_BYTES:
            body = _slices(body)
        return await self._session.request(
            method, URL(url, encoded=True), headers=headers, data=body, allow_redirects=False
        )


async def _slices(body: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(body), _ONE_WRITE_BYTES):
        yield body[start : start + _ONE_WRITE_BYTES]


async def _buffered(content: aiohttp.StreamReader, length: int | None) -> Body:
    """The whole body, or, if it is too large to analyse, a stream of it."""
    if length and length > MAX_BODY_BYTES:
        return content
    chunks, size = [], 0
    while not content.at_eof():
        chunks.append(await content.readany())
        if (size := size + len(chunks[-1])) > MAX_BODY_BYTES:
            return _rest(chunks, content)
    return b"".join(chunks)


async def _rest(chunks: list[bytes], content: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    while chunks:
        yield chunks.pop(0)
    async for chunk in content.iter_any():
        yield chunk


async def _relay(
    request: web.BaseRequest,
    response: Relayed,
    content: aiohttp.StreamReader,
    chunk: bytes,
    buffer: ResponseBuffer | None,
) -> web.StreamResponse:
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


def _model(exchange: Exchange, route: Route) -> str:
    with suppress(*UNREADABLE):
        return route.model or parse_request(exchange.request).model or ""
    return ""
