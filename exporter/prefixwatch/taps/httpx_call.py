"""A call made with `httpx` or `httpx2`. The two have one API, and share no classes."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing, closing, suppress
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from prefixwatch.logs import report_bug
from prefixwatch.taps import bedrock_body, beta
from prefixwatch.taps.call import Call
from prefixwatch.taps.in_process import Session
from prefixwatch.taps.tees import tee
from prefixwatch.wire.routes import Route


class SdkRequest(NamedTuple):
    """What the SDK's tap knows of a request. All but `model` are for a client that signs its requests."""

    model: str
    beta_call: beta.BetaCall | None = None
    without_beta: Any = None
    sign: Any = None


sdk_requests: WeakKeyDictionary[Any, SdkRequest] = WeakKeyDictionary()


class HttpxCall(Call):
    def __init__(self, session: Session, route: Route, model: str, library: Any, request: Any, body: bytes) -> None:
        url = plain_url(request.url)
        super().__init__(session, route, url, model)
        self.note_request(url, request.headers.raw, body)
        self._library, self._callers, self._to_send = library, request, request
        self._signing: SdkRequest | None = None

    def __exit__(self, *raised: object) -> None:
        self._to_send = self._signing = None  # On Bedrock, each holds another copy of the body.
        super().__exit__(*raised)

    def offer_beta(self, sdk: SdkRequest | None) -> None:
        request, body = self._callers, bytes(self.exchange.request)
        if sdk and sdk.beta_call:
            self.beta, self._signing = sdk.beta_call, sdk
            self.beta.restart_clock()  # Signing may have waited for credentials.
        elif body and self.is_known_claude and not _is_signed(request):
            credential, model = beta.credential_in(request.headers), self.exchange.model
            self.beta, self._to_send = offer_beta(self.session.beta, self.route, model, credential, request, body)
        else:
            self.beta = beta.BetaCall(request.headers.get(beta.HEADER, ""))

    def run(self, send: Callable[[Any], Any]) -> Any:
        with self:
            response = send(self._to_send)
            if self._may_resend(response) and self._is_possible_refusal(response, _read(response)):
                with suppress(self._library.TransportError):  # The application then gets the first error.
                    if self._signing:
                        self._signing.sign(self._signing.without_beta)
                    second = send(self._without_beta())
                    if self.beta.resend_worked(second.status_code):
                        return self._observed(second)
                    second.close()
            return self._observed(response)

    async def run_async(self, send: Callable[[Any], Awaitable[Any]]) -> Any:
        with self:
            response = await send(self._to_send)
            if self._may_resend(response) and self._is_possible_refusal(response, await _read_async(response)):
                with suppress(self._library.TransportError):
                    if self._signing:
                        await self._signing.sign(self._signing.without_beta)
                    second = await send(self._without_beta())
                    if self.beta.resend_worked(second.status_code):
                        return self._observed(second, is_async=True)
                    await second.aclose()
            return self._observed(response, is_async=True)

    def _may_resend(self, response: Any) -> bool:
        if not isinstance(response, self._library.Response):  # A test's mock.
            return False
        self.beta.note_status(response.status_code)
        return self.beta.may_resend(response.status_code)

    def _is_possible_refusal(self, response: Any, error: bytes) -> bool:
        """Also puts back the body, if we have read it."""
        if response.is_stream_consumed:  # The transport has read and decoded it.
            return beta.is_possible_refusal(getattr(response, "_content", b""))
        spent, response.stream = response.stream, self._library.ByteStream(error)
        response.stream.elapsed = getattr(spent, "elapsed", None)  # httpx2 reads this from the stream.
        return beta.is_possible_refusal(error, response.headers.get("content-encoding", ""))

    def _without_beta(self) -> Any:
        if self._signing is None:
            return self._callers
        request = self._signing.without_beta
        # What was added after signing, such as a trace's context.
        for name, value in self._callers.headers.items():
            if name != beta.HEADER:
                request.headers.setdefault(name, value)
        return request

    def _observed(self, response: Any, *, is_async: bool = False) -> Any:
        if not isinstance(response, self._library.Response):
            return response
        try:
            response.request = self._callers
            status, headers = response.status_code, response.headers
            if response.has_redirect_location:
                self.awaits_response = False  # The request that follows the redirect is the one to count.
            elif response.is_stream_consumed:
                self.complete(status, headers.raw, getattr(response, "_content", b""))
            else:
                buffer = self.stream(status, headers.raw, headers.get("content-encoding", ""))
                response.stream = tee(self._library, response.stream, buffer, is_async=is_async)
        except Exception as error:
            report_bug(error)
        return response


def offer_beta(
    policy: beta.BetaPolicy, route: Route, model: str, credential: str, request: Any, body: bytes
) -> tuple[beta.BetaCall, Any]:
    """Returns the request to send, which is a copy if it gains the beta."""
    callers = request.headers.get(beta.HEADER, "")
    if route.is_bedrock_path:
        call, body = bedrock_body.offer_beta(policy, route, credential, body)
    else:
        call = policy.begin(route, model, credential, callers)
    if not call.adds_beta:
        return call, request
    # Not `copy.copy`, which leaves out the body's stream.
    changed = object.__new__(type(request))
    vars(changed).update(vars(request), headers=request.headers.copy())
    if route.is_bedrock_path:
        changed.stream, changed._content = type(request.stream)(body), body
        changed.headers["Content-Length"] = str(len(body))
    else:
        changed.headers[beta.HEADER] = beta.merged(callers)
    return call, changed


def body_of(library: Any, request: Any) -> bytes:
    """Empty for an iterator, which can be read only once, and that is for the transport to do."""
    return b"".join(request.stream) if isinstance(request.stream, library.ByteStream) else b""


def plain_url(url: Any) -> str:
    """Without the user and the query, which can hold credentials."""
    return _joined(url._uri_reference)


@lru_cache(maxsize=256)
def _joined(parts: Any) -> str:
    return f"{parts.scheme}://{parts.netloc}{parts.path or '/'}"


def _read(response: Any) -> bytes:
    """Closes the stream, since the resend may need its connection."""
    with closing(response.stream) as stream:
        return b"" if response.is_stream_consumed else b"".join(stream)


async def _read_async(response: Any) -> bytes:
    async with aclosing(response.stream) as stream:
        return b"" if response.is_stream_consumed else b"".join([chunk async for chunk in stream])


def _is_signed(request: Any) -> bool:
    """By SigV4, HTTP message signatures or a gateway's HMAC, any of which may cover the headers."""
    parts = [value if name.lower().endswith(b"authorization") else name for name, value in request.headers.raw]
    text = b" ".join([*parts, request.url.query]).lower()
    return b"signature" in text or b"hmac" in text
