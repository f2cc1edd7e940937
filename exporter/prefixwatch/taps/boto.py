"""The tap on boto3's `bedrock-runtime` clients."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from prefixwatch.taps.boto_call import add_events, begin, call_errors, is_event_stream
from prefixwatch.taps.patches import patch, unpatch
from prefixwatch.taps.response_buffer import ResponseBuffer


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
        call = begin(client, operation_name, api_params, _watch)
        if call is None:
            return original(client, operation_name, api_params)
        with call:
            try:
                return original(client, operation_name, api_params)
            except Exception:
                if call.should_resend:
                    with suppress(*call_errors()):  # The application then gets the first error.
                        return original(client, operation_name, api_params)
                raise

    return make_api_call


def _watch(body: Any, buffer: ResponseBuffer) -> None:
    body._raw_stream = (_Events if is_event_stream(body) else _Body)(body._raw_stream, buffer)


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


class _Events(_Body):
    """The same, inside an `EventStream`."""

    def stream(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        try:
            for chunk in self._raw.stream(*args, **kwargs):
                add_events(self._buffer, chunk)
                yield chunk
        finally:
            self._buffer.finish()
