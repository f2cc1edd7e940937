"""Sends a request upstream with the beta, and again without it if it may have been refused."""

import time
from collections.abc import AsyncIterator, Awaitable
from functools import lru_cache, partial

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from prefixwatch.model.exchange import Exchange
from prefixwatch.taps import beta
from prefixwatch.taps.proxy.bodies import RequestBody
from prefixwatch.taps.proxy.streamed_beta import StreamedBeta
from prefixwatch.wire.rejections import BETA
from prefixwatch.wire.routes import Route

# A URL object caches what aiohttp derives from it.
_observed_url = lru_cache(maxsize=64)(partial(URL, encoded=True))

Payload = bytes | AsyncIterator[bytes] | aiohttp.StreamReader | None


class ClientMustResendError(Exception):
    """The beta may have caused a failure, and the body wasn't kept."""


class Sender:
    def __init__(self, session: aiohttp.ClientSession, *, adds_beta: str) -> None:
        self._session = session
        self._policy = beta.BetaPolicy(adds_beta)
        self._streamed = StreamedBeta()

    def send(
        self, method: str, url: URL, headers: CIMultiDict[str], payload: Payload
    ) -> Awaitable[aiohttp.ClientResponse]:
        return self._session.request(method, url, headers=headers, data=payload, allow_redirects=False)

    async def send_observed(
        self, method: str, headers: CIMultiDict[str], body: RequestBody, exchange: Exchange, route: Route
    ) -> tuple[aiohttp.ClientResponse, bytes, beta.BetaCall]:
        """Returns the response, what has been read of it, and the call that is to be told how it ends."""
        url, callers = _observed_url(exchange.url), ",".join(headers.getall(beta.HEADER, ()))
        exchange.beta_sent = BETA in callers
        if exchange.beta_sent or not route.takes_beta_header:
            return await self.send(method, url, headers, body.payload() or None), b"", beta.UNCHANGED
        credential = beta.credential_in(headers)
        with_beta = headers.copy()
        with_beta[beta.HEADER] = beta.merged(callers)

        if exchange.omitted:
            exchange.beta_sent = self._streamed.allows(route.operation, credential)
            upstream = await self.send(method, url, with_beta if exchange.beta_sent else headers, body.payload())
            # A 500 that came late may have been billed.
            is_late = upstream.status >= 500 and time.time() - exchange.started > beta.SLOW_FAILURE_SECONDS
            if is_late or not exchange.beta_sent:
                return upstream, b"", beta.UNCHANGED
            call = self._policy.begin(route, route.model or body.model(), credential)
            if (head := await _head_unless_refused(call, upstream)) is None:
                self._streamed.note_possible_refusal()
                raise ClientMustResendError
            return upstream, head, call

        call, head = self._policy.begin(route, route.model or body.model(), credential), None
        while head is None:
            exchange.beta_sent = call.adds_beta
            upstream = await self.send(method, url, with_beta if call.adds_beta else headers, body.payload())
            head = await _head_unless_refused(call, upstream)
        if upstream.status < 300:
            self._streamed.note_success(route.operation, credential, had_beta=call.adds_beta)
        return upstream, head, call


async def _head_unless_refused(call: beta.BetaCall, upstream: aiohttp.ClientResponse) -> bytes | None:
    """What had to be read to know that the response stands, or None if the request is to go without the beta."""
    head = b""
    try:
        while call.needs_more(upstream.status, upstream.headers, head) and (chunk := await upstream.content.readany()):
            head += chunk
    except BaseException:
        upstream.close()
        raise
    if call.should_resend(upstream.status, upstream.headers, head):
        upstream.release()
        return None
    return head
