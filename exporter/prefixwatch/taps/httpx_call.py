"""A call that is answered with a response of `httpx` or `httpx2`. The two have one API, and share no classes."""

from collections.abc import Awaitable, Callable
from functools import cache, lru_cache
from typing import Any, TypeVar

from prefixwatch.logs import report_bug
from prefixwatch.taps.call import Call
from prefixwatch.taps.tees import AsyncTee, Tee

Result = TypeVar("Result")


class HttpxCall(Call):
    library: Any
    """The module `httpx` or `httpx2`."""

    def response_in(self, result: Any) -> Any:
        """The response, in what the wrapped method returned."""
        return result

    def run(self, send: Callable[[], Result]) -> Result:
        """`send` is called again if the beta was refused."""
        with self:
            while True:
                result = send()
                response = self.response_in(result)
                if not isinstance(response, self.library.Response):  # A test's mock.
                    return result
                head = b""
                if not response.is_stream_consumed:
                    response.stream = tee = stream_types(self.library)[0](response.stream)
                    try:
                        head = tee.read_ahead(self.beta, response.status_code, response.headers)
                    except BaseException:
                        response.close()
                        raise
                if self._stands(response, head):
                    return result
                if not response.is_closed:
                    response.close()

    async def run_async(self, send: Callable[[], Awaitable[Result]]) -> Result:
        with self:
            while True:
                result = await send()
                response = self.response_in(result)
                if not isinstance(response, self.library.Response):
                    return result
                head = b""
                if not response.is_stream_consumed:
                    response.stream = tee = stream_types(self.library)[1](response.stream)
                    try:
                        head = await tee.read_ahead(self.beta, response.status_code, response.headers)
                    except BaseException:
                        await response.aclose()
                        raise
                if self._stands(response, head):
                    return result
                if not response.is_closed:
                    await response.aclose()

    def note_httpx_request(self, request: Any) -> None:
        self.note_request(plain_url(request.url), request.headers.raw, getattr(request, "_content", b""))

    def _stands(self, response: Any, head: bytes) -> bool:
        """Whether this is the response that the application gets. If so, it is observed."""
        try:
            status, headers = response.status_code, response.headers
            if response.is_stream_consumed:
                content = getattr(response, "_content", b"")
                if self.beta.should_resend(status, {}, content):  # No headers, since it is already decoded.
                    return False
                self.complete(status, headers.raw, content)
            elif self.beta.should_resend(status, headers, head):
                return False
            elif response.has_redirect_location:
                self.awaits_response = False  # The request that follows the redirect is the one to count.
            else:
                response.stream.buffer = self.stream(status, headers.raw, headers.get("content-encoding", ""))
        except Exception as error:
            report_bug(error)
        return True


def plain_url(url: Any) -> str:
    """Without the user and the query, which can hold credentials."""
    return _joined(url._uri_reference)


@lru_cache(maxsize=256)
def _joined(parts: Any) -> str:
    return f"{parts.scheme}://{parts.netloc}{parts.path or '/'}"


class _Wrapping:
    def __init__(self, stream: Any) -> None:
        super().__init__(stream)  # type: ignore[call-arg]
        self._stream = stream

    @property
    def elapsed(self) -> object:
        """httpx2 reads this from the stream."""
        return getattr(self._stream, "elapsed", None)


class _Stream(_Wrapping, Tee):
    def close(self) -> None:
        self.finish()
        self._stream.close()


class _AsyncStream(_Wrapping, AsyncTee):
    async def aclose(self) -> None:
        self.finish()
        await self._stream.aclose()


@cache
def stream_types(library: Any) -> tuple[type[_Stream], type[_AsyncStream]]:
    """Each library checks that a stream is of its own base class."""
    return (
        type("ObservedStream", (_Stream, library.SyncByteStream), {}),
        type("ObservedAsyncStream", (_AsyncStream, library.AsyncByteStream), {}),
    )
