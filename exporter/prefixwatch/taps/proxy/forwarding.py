"""Forwards one request to the upstream, and observes it on the way."""

import time
from functools import partial

import aiohttp
from aiohttp import hdrs, web
from multidict import CIMultiDict
from opentelemetry.trace import get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from yarl import URL

from prefixwatch.model.exchange import Exchange, Labels
from prefixwatch.runtime.observer import Observer
from prefixwatch.taps.proxy import open_files
from prefixwatch.taps.proxy.bodies import RequestBody
from prefixwatch.taps.proxy.intake import Intake
from prefixwatch.taps.proxy.responses import Relayed, end_to_end, refusal, relay
from prefixwatch.taps.proxy.sending import Sender
from prefixwatch.taps.proxy.traffic import Traffic, reason_for_path
from prefixwatch.taps.response_buffer import ResponseBuffer
from prefixwatch.wire.headers import (
    LABEL_PREFIX,
    OBSERVED_HEADER,
    client_from_headers,
    labels_from_headers,
    session_from_headers,
    user_agent_from_headers,
)
from prefixwatch.wire.routes import Route, route_of

_SIGNED = (
    "this request is signed with AWS SigV4, which covers the host, so it can't pass through a proxy. Observe it in "
    "the process instead, with prefixwatch.instrument() or `prefixwatch run`."
)
_TRACE_CONTEXT = TraceContextTextMapPropagator()
_UPSTREAM_ERRORS = (aiohttp.ClientError, TimeoutError)


class Forwarder:
    def __init__(self, upstream: str, session: aiohttp.ClientSession, observer: Observer, traffic: Traffic) -> None:
        self._upstream, self._observer, self._traffic = upstream, observer, traffic
        self._intake = Intake(observer)
        self._sender = Sender(session, mode=observer.settings.beta_header)
        self.is_draining = False

    def drain(self) -> None:
        self.is_draining = True

    async def forward(self, request: web.BaseRequest) -> web.StreamResponse:
        target = request.raw_path
        if not target.startswith("/"):
            return refusal(400, "it is a reverse proxy. Set it as the client's base URL, and not as its HTTP proxy.")
        if request.headers.get(hdrs.AUTHORIZATION, "").startswith("AWS4-") or "X-Amz-Signature=" in target:
            self._traffic.note_unobserved("signed")
            return refusal(400, _SIGNED)
        headers = end_to_end(request.headers)
        labels = self._observer.labels
        if LABEL_PREFIX in " ".join(headers).lower():
            labels = labels_from_headers(headers).over(labels)
            headers = CIMultiDict(each for each in headers.items() if not each[0].lower().startswith(LABEL_PREFIX))
        headers.popall(hdrs.HOST, None)
        if headers.pop(hdrs.EXPECT, "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

        url = self._upstream + target
        route = route_of(url)
        if route is None or request.method != route.method:
            return await self._pass(request, url, headers)
        exchange = _begin(request, url, labels)
        body = await self._intake.admit(request, exchange, route)
        try:
            await body.read()
            return await self._observe(request, headers, body, exchange, route)
        finally:
            body.release()

    async def _pass(self, request: web.BaseRequest, url: str, headers: CIMultiDict[str]) -> web.StreamResponse:
        self._traffic.note_unobserved(reason_for_path(request.path))
        payload = request.content if request.body_exists else None
        try:
            async with await self._sender.send(request.method, URL(url, encoded=True), headers, payload) as upstream:
                return await relay(request, self._response_for(upstream), upstream.content)
        except _UPSTREAM_ERRORS as error:
            return self._failure(error)

    async def _observe(
        self, request: web.BaseRequest, headers: CIMultiDict[str], body: RequestBody, exchange: Exchange, route: Route
    ) -> web.StreamResponse:
        try:
            upstream, head = await self._sender.send_observed(request.method, headers, body, exchange, route)
        except BaseException as error:  # A client that leaves cancels this task.
            exchange.ended = time.time()
            self._submit(route, exchange)
            if not isinstance(error, _UPSTREAM_ERRORS):
                raise
            failure = self._failure(error)
            failure.headers[OBSERVED_HEADER] = "1"
            return failure

        buffer = None
        try:
            response = self._response_for(upstream)
            if OBSERVED_HEADER in upstream.headers:
                self._traffic.note_unobserved("counted_upstream")
            else:
                response.headers[OBSERVED_HEADER] = "1"
                exchange.status, exchange.response_headers = upstream.status, upstream.raw_headers
                exchange.content_encoding = upstream.headers.get(hdrs.CONTENT_ENCODING, "")
                submit = partial(self._submit, route)
                buffer = ResponseBuffer(exchange, submit, by_lines=route.operation == "batch_results")
            return await relay(request, response, upstream.content, head, buffer)
        finally:
            upstream.release()  # This closes the connection unless the body was read to its end.
            if buffer:
                buffer.finish()

    def _response_for(self, upstream: aiohttp.ClientResponse) -> Relayed:
        response = Relayed(status=upstream.status, reason=upstream.reason, headers=end_to_end(upstream.headers))
        if self.is_draining:
            response.force_close()
        return response

    def _submit(self, route: Route, exchange: Exchange) -> None:
        self._observer.submit(exchange)
        if route.operation != "count_tokens":
            self._traffic.note_observed(exchange.user_agent)

    def _failure(self, error: BaseException) -> web.Response:
        if open_files.is_exhausted(error):
            self._traffic.note_turned_away()
            response = refusal(503, "it has reached its limit on open files.")
            response.force_close()
            return response
        if isinstance(error, aiohttp.ClientHttpProxyError):
            return refusal(502, f"the network's forward proxy (HTTPS_PROXY) answered {error.status}.")
        return refusal(502, f"the upstream didn't answer ({type(error).__name__}).")


def _begin(request: web.BaseRequest, url: str, labels: Labels) -> Exchange:
    headers = request.headers
    parent = get_current_span(_TRACE_CONTEXT.extract(headers)) if "traceparent" in headers else None
    return Exchange(
        url=url,
        started=time.time(),
        labels=labels,
        client=client_from_headers(headers),
        user_agent=user_agent_from_headers(headers),
        session=session_from_headers(headers),
        betas=",".join(headers.getall("anthropic-beta", ())),
        request_encoding=headers.get(hdrs.CONTENT_ENCODING, ""),
        parent_span=parent.get_span_context() if parent else None,
    )
