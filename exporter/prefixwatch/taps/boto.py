"""The tap on boto3's `bedrock-runtime` clients."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from prefixwatch.logs import report_bug
from prefixwatch.taps.boto_call import BetaRefusedError, BotoCall, begin, observed_call, raw_headers
from prefixwatch.taps.patches import patch, unpatch
from prefixwatch.taps.response_buffer import ResponseBuffer
from prefixwatch.taps.tees import Tee


def is_supported(module: Any) -> bool:
    """`module` is `botocore.client`."""
    return hasattr(getattr(module, "BaseClient", None), "_make_api_call")


def install(module: Any) -> None:
    if is_supported(module):
        patch(module.BaseClient, "_make_api_call", _wrap)


def uninstall(module: Any) -> None:
    if is_supported(module):
        unpatch(module.BaseClient, "_make_api_call")


def _wrap(original: Callable[..., Any]) -> Callable[..., Any]:
    def make_api_call(client: Any, operation_name: str, api_params: dict[str, Any]) -> Any:
        call = begin(client, operation_name, api_params, _before_parse)
        if call is None:
            return original(client, operation_name, api_params)
        with call:
            try:
                return original(client, operation_name, api_params)
            except Exception:  # Not only ours, which another library's wrapper may have replaced.
                if not call.is_refused:
                    raise
            return original(client, operation_name, api_params)

    return make_api_call


def _before_parse(response_dict: dict[str, Any], **_: Any) -> None:
    if call := observed_call():
        try:
            _observe(call, response_dict)
        except Exception as error:
            report_bug(error)
        if call.is_refused:
            raise BetaRefusedError


def _observe(call: BotoCall, response: dict[str, Any]) -> None:
    status, headers, body = response["status_code"], response["headers"], response["body"]
    if isinstance(body, bytes):
        call.read_whole(response)
    elif hasattr(body, "_raw_stream"):
        call.should_resend(response, b"")  # A 200 that is no event stream, so the beta was accepted.
        body._raw_stream = _Body(body._raw_stream, call.stream(status, raw_headers(headers)))
    else:
        response["body"] = events = _Events(body)
        if call.should_resend(response, events.read_ahead(call.beta, status, headers)):
            body.close()
        else:
            events.buffer = call.stream(status, raw_headers(headers))


class _Events(Tee):
    """Stands in for urllib3's response, inside botocore's `EventStream`."""

    def __init__(self, raw: Any) -> None:
        super().__init__(raw.stream())
        self._raw = raw

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("_raw"), name)

    def stream(self) -> Iterator[bytes]:
        return iter(self)

    def close(self) -> None:
        self.finish()
        self._raw.close()


class _Body:
    """Stands in for urllib3's response, inside botocore's `StreamingBody`."""

    def __init__(self, raw: Any, buffer: ResponseBuffer) -> None:
        self._raw, self._buffer = raw, buffer

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("_raw"), name)

    def __iter__(self) -> Iterator[bytes]:
        return self._all_of(self._raw)

    @property
    def data(self) -> bytes:
        return self._seen(self._raw.data, is_last=True)

    def read(self, amt: int | None = None, *args: Any, **kwargs: Any) -> bytes:
        chunk = self._raw.read(amt, *args, **kwargs)
        return self._seen(chunk, is_last=amt is None or bool(amt and not chunk))

    def read1(self, *args: Any, **kwargs: Any) -> bytes:
        return self._seen(self._raw.read1(*args, **kwargs))

    def readline(self, *args: Any) -> bytes:
        return self._seen(self._raw.readline(*args))

    def readinto(self, buffer: bytearray | memoryview) -> int:
        chunk = self.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def readlines(self) -> list[bytes]:
        return list(self._all_of(self._raw.readlines()))

    def stream(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        return self._all_of(self._raw.stream(*args, **kwargs))

    def _all_of(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        try:
            for chunk in chunks:
                self._buffer.add(chunk)
                yield chunk
        finally:
            self._buffer.finish()

    def _seen(self, chunk: bytes, *, is_last: bool = False) -> bytes:
        self._buffer.add(chunk or b"")
        if is_last or getattr(self._raw, "length_remaining", None) == 0:
            self._buffer.finish()
        return chunk

    def close(self) -> None:
        self._buffer.finish()
        self._raw.close()
