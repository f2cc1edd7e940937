"""The tap on boto3's `bedrock-runtime` clients, through botocore's event hooks.

Hooks belong to each client, and botocore keeps no list of clients. So `_make_api_call` is wrapped to register them on a
client's first use, which also reaches clients made before `instrument()`, and to resend after a refused beta.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from prefixwatch.logs import report_bug
from prefixwatch.model.exchange import MAX_BODY_BYTES, Exchange
from prefixwatch.taps import in_process
from prefixwatch.taps.in_process import Session
from prefixwatch.taps.response_buffer import ResponseBuffer
from prefixwatch.wire.converse import RESPONSE_FIELD_PATH
from prefixwatch.wire.jsonio import UNREADABLE
from prefixwatch.wire.rejections import BETA, refuses_beta

_INVOKE = ("InvokeModel", "InvokeModelWithResponseStream")
_CONVERSE = ("Converse", "ConverseStream")
_CONVERSE_FIELDS, _CONVERSE_PATHS = "additionalModelRequestFields", "additionalModelResponseFieldPaths"
_FIELDS = msgspec.json.Decoder(dict[str, Raw])


class _Call:
    """One API call, which botocore may attempt several times."""

    def __init__(self, session: Session, host: str, exchange: Exchange) -> None:
        self.session, self.host, self.exchange = session, host, exchange
        self.added_beta = self.was_refused = self.is_resend = False


_call: ContextVar[_Call | None] = ContextVar("prefixwatch_boto_call", default=None)
_is_installed = False


def install(module: Any) -> None:
    """`module` is `botocore.client`."""
    global _is_installed
    if not _is_installed:
        _is_installed = True
        module.BaseClient._make_api_call = _wrap(module.BaseClient._make_api_call)


def uninstall(_module: Any) -> None:
    """The tap stays, and does nothing without a session."""


def _wrap(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def make_api_call(client: Any, operation_name: str, api_params: dict[str, Any]) -> Any:
        call = None
        try:
            call = _begin(client, operation_name, api_params)
        except Exception as error:
            report_bug(error)
        if call is None:
            return original(client, operation_name, api_params)
        token = _call.set(call)
        try:
            try:
                return original(client, operation_name, api_params)
            except Exception:
                if not call.was_refused:
                    raise
            call.is_resend, call.added_beta, call.exchange.beta_sent = True, False, False
            result = original(client, operation_name, api_params)
            call.session.beta.pause(call.host, call.exchange.model)
            return result
        finally:
            _call.reset(token)

    return make_api_call


def _begin(client: Any, operation: str, params: dict[str, Any]) -> _Call | None:
    session = in_process.session
    if session is None or operation not in (*_INVOKE, *_CONVERSE, "CountTokens"):
        return None
    model = str(params.get("modelId", ""))
    if client.meta.service_model.service_name != "bedrock-runtime" or not _may_be_claude(model, params):
        return None
    if not getattr(client, "_has_prefixwatch_hooks", False):
        client.meta.events.register("before-call.bedrock-runtime", _add_beta, unique_id="prefixwatch-beta")
        client.meta.events.register("before-send.bedrock-runtime", _before_send, unique_id="prefixwatch-send")
        client.meta.events.register("before-parse.bedrock-runtime", _before_parse, unique_id="prefixwatch-parse")
        client.meta.events.register("response-received.bedrock-runtime", _after_attempt, unique_id="prefixwatch-end")
        client._has_prefixwatch_hooks = True
    exchange = session.begin("", model)
    # Reading `account_id` itself could refresh the credentials, on the caller's time.
    credentials = vars(client._get_credentials() or _Call)
    exchange.cloud_account = str(credentials.get("account_id") or credentials.get("_account_id") or "")
    return _Call(session, str(client.meta.endpoint_url), exchange)


def _may_be_claude(model: str, params: dict[str, Any]) -> bool:
    """The ARN of an application's inference profile or of provisioned throughput doesn't name its model."""
    if "claude" in model or "anthropic" in model:
        return True
    body = params.get("body")
    if isinstance(body, str | bytes):
        return "anthropic_version" in body if isinstance(body, str) else b"anthropic_version" in body
    return model.startswith("arn:") and "thinking" in (params.get("additionalModelRequestFields") or ())


def _hook(handler: Callable[..., None]) -> Callable[..., None]:
    """A hook that returned anything would replace botocore's own result."""

    def guarded(**event: Any) -> None:
        try:
            if call := _call.get():
                handler(call, **event)
        except Exception as error:
            report_bug(error)

    return guarded


@_hook
def _add_beta(call: _Call, model: Any, params: dict[str, Any], **_: Any) -> None:
    """On Bedrock the beta travels in the body. This runs once that is serialized, and before it is signed."""
    body, is_converse = params["body"], model.name in _CONVERSE
    if call.is_resend or model.name == "CountTokens" or not isinstance(body, str | bytes) or len(body) > MAX_BODY_BYTES:
        return
    with suppress(*UNREADABLE):
        parts: dict[str, Any] = _FIELDS.decode(body)
        holder: dict[str, Any] = _FIELDS.decode(parts.get(_CONVERSE_FIELDS, b"{}")) if is_converse else parts
        callers = msgspec.json.decode(holder.get("anthropic_beta", b"[]"), type=list[str])
        call.added_beta = (
            BETA not in callers and "messages" in parts and call.session.beta.allows(call.host, call.exchange.model)
        )
        is_reported = not is_converse or RESPONSE_FIELD_PATH.encode() in bytes(parts.get(_CONVERSE_PATHS, b""))
        call.exchange.beta_sent = is_reported and (call.added_beta or BETA in callers)
        if call.added_beta:
            holder["anthropic_beta"] = [*callers, BETA]
            params["body"] = msgspec.json.encode(parts | {_CONVERSE_FIELDS: holder} if is_converse else holder)


@_hook
def _before_send(call: _Call, request: Any, **_: Any) -> None:
    body = request.body.encode() if isinstance(request.body, str) else request.body
    if hasattr(body, "getvalue"):
        body = body.getvalue()
    exchange = call.exchange
    exchange.url, exchange.status = request.url, 0
    exchange.omitted = "too_large" if isinstance(body, bytes | bytearray) and len(body) > MAX_BODY_BYTES else None
    exchange.request = bytes(body) if isinstance(body, bytes | bytearray) and not exchange.omitted else b""


@_hook
def _before_parse(call: _Call, response_dict: dict[str, Any], **_: Any) -> None:
    call.exchange.status = response_dict["status_code"]
    headers = [(name.encode(), value.encode()) for name, value in response_dict["headers"].items()]
    exchange, body = replace(call.exchange, response_headers=headers), response_dict["body"]
    if isinstance(body, bytes):
        call.was_refused = call.added_beta and exchange.status == 400 and refuses_beta(body)
        if not call.was_refused:
            call.session.observer.submit(replace(exchange, response=body, ended=time.time()))
    elif hasattr(body, "_raw_stream"):
        body._raw_stream = _Tee(body._raw_stream, ResponseBuffer(exchange, call.session.observer.submit))
    else:
        response_dict["body"] = _Tee(body, ResponseBuffer(exchange, call.session.observer.submit))


@_hook
def _after_attempt(call: _Call, **_: Any) -> None:
    if not call.exchange.status:
        call.session.observer.submit(replace(call.exchange, ended=time.time()))


class _Tee:
    """Stands in for urllib3's response, inside botocore's `StreamingBody` or `EventStream`."""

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
