"""Sends a request upstream with the beta, and again without it if it may have been refused."""

from collections.abc import AsyncIterator, Awaitable
from contextlib import suppress

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from prefixwatch.model.exchange import Exchange
from prefixwatch.settings import BetaMode
from prefixwatch.taps import beta
from prefixwatch.taps.proxy.bodies import RequestBody
from prefixwatch.wire.rejections import MAX_ERROR_BYTES
from prefixwatch.wire.routes import Route

Payload = bytes | AsyncIterator[bytes] | aiohttp.StreamReader | None


class Sender:
    def __init__(self, session: aiohttp.ClientSession, *, mode: BetaMode) -> None:
        self._session = session
        self._policy = beta.BetaPolicy(mode)

    def send(
        self, method: str, url: URL, headers: CIMultiDict[str], payload: Payload
    ) -> Awaitable[aiohttp.ClientResponse]:
        return self._session.request(method, url, headers=headers, data=payload, allow_redirects=False)

    async def send_observed(
        self, method: str, headers: CIMultiDict[str], body: RequestBody, exchange: Exchange, route: Route
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        """Returns the response, and what has been read of it."""
        url, callers = URL(exchange.url, encoded=True), ",".join(headers.getall(beta.HEADER, ()))
        call, to_send = beta.BetaCall(callers), headers
        if not route.is_bedrock_path:  # There the beta belongs in the body, which passes as it came.
            model, credential = route.model or body.model(), beta.credential_in(headers)
            call = self._policy.begin(route, model, credential, callers, can_resend=body.can_keep(for_resend=True))
        is_kept = body.keep_or_digest(for_resend=call.may_resend(400))
        if call.adds_beta:
            to_send = headers.copy()
            to_send[beta.HEADER] = beta.merged(callers)
        exchange.beta_sent = call.is_sent
        first = await self.send(method, url, to_send, body.payload() or None)
        call.note_status(first.status)
        if not (is_kept and call.may_resend(first.status)):
            return first, b""
        try:
            error = b""
            while len(error) < MAX_ERROR_BYTES and (chunk := await first.content.readany()):
                error += chunk
            if beta.is_possible_refusal(error, first.headers.get("content-encoding", "")):
                with suppress(aiohttp.ClientError, TimeoutError):  # The client then gets the first error.
                    second = await self.send(method, url, headers, body.payload())
                    if call.resend_worked(second.status):
                        exchange.beta_sent = False
                        first.release()
                        return second, b""
                    second.release()
        except BaseException:
            first.close()
            raise
        return first, error
