"""The tap on boto3's `bedrock-runtime` clients."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from prefixwatch.logs import guarded
from prefixwatch.taps.boto_call import BetaRefusedError, BotoCall, begin, is_event_stream, observed_call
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
        call = begin(client, operation_name, api_params, _on_response)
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


def _on_response(response_dict: Any, parsed_response: Any, **_: Any) -> None:
    if call := observed_call():
        with guarded():
            if (body := call.note_response(response_dict, parsed_response)) is not None:
                _watch(call, response_dict, body)
        if call.is_refused:
            raise BetaRefusedError


def _watch(call: BotoCall, response: dict[str, Any], body: Any) -> None:
    raw = body._raw_stream
    if not is_event_stream(body):
        call.should_resend(response, b"")  # Never for a plain 200, but the policy learns that it worked.
        body._raw_stream = _Body(raw, call.buffer_for(response))
        return
    body._raw_stream = events = _Events(raw)
    if call.should_resend(response, events.read_ahead(call.beta, response["status_code"], response["headers"])):
        raw.close()
    else:
        events.buffer = call.buffer_for(response)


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
