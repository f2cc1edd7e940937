"""A call of a `bedrock-runtime` client, followed through the event hooks that botocore and aiobotocore share.

Hooks belong to each client, and botocore keeps no list of clients. So the taps wrap `_make_api_call` to register them
on a client's first use, which also reaches clients made before `instrument()`, and to resend after a refused beta.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw

from prefixwatch.logs import report_bug
from prefixwatch.model.exchange import MAX_BODY_BYTES, RawHeaders
from prefixwatch.taps import in_process, vendors
from prefixwatch.taps.call import Call, current_call
from prefixwatch.taps.response_buffer import ResponseBuffer
from prefixwatch.wire.converse import RESPONSE_FIELD_PATH
from prefixwatch.wire.jsonio import UNREADABLE
from prefixwatch.wire.rejections import BETA
from prefixwatch.wire.routes import route_of

_PATHS = {
    "InvokeModel": "invoke",
    "InvokeModelWithResponseStream": "invoke-with-response-stream",
    "Converse": "converse",
    "ConverseStream": "converse-stream",
    "CountTokens": "count-tokens",
}
_CONVERSE_FIELDS, _CONVERSE_PATHS = "additionalModelRequestFields", "additionalModelResponseFieldPaths"
_FIELDS = msgspec.json.Decoder(dict[str, Raw])


class BetaRefusedError(Exception):
    """Leaves botocore's loop of retries, which would send the beta again. It never reaches the application."""


class BotoCall(Call):
    """One API call, which botocore may attempt several times."""

    is_observed = True
    is_refused = False
    _is_prepared = False
    _shows_array = True

    @property
    def sends_beta(self) -> bool:
        return self._shows_array and super().sends_beta

    def before_call(self, params: dict[str, Any], **_: Any) -> None:
        """On Bedrock the beta travels in the body. This runs once that is serialized, and before it is signed."""
        if self._is_prepared:
            return
        self._is_prepared = True
        body = _content(params["body"])
        is_claude = vendors.is_claude(self.route, body)
        self.is_observed, self.is_known_claude = is_claude is not False, bool(is_claude)
        # A file couldn't be sent twice.
        can_change = isinstance(params["body"], str | bytes | bytearray) and len(body) <= MAX_BODY_BYTES
        if is_claude and can_change and self.route.operation != "count_tokens":
            with suppress(*UNREADABLE):
                self._offer_beta(params, _FIELDS.decode(body))

    def _offer_beta(self, params: dict[str, Any], parts: dict[str, Any]) -> None:
        is_converse = self.route.operation == "converse"
        holder: dict[str, Any] = _FIELDS.decode(parts.get(_CONVERSE_FIELDS, b"{}")) if is_converse else parts
        callers = msgspec.json.decode(holder.get("anthropic_beta", b"[]"), type=list[str])
        self._shows_array = not is_converse or RESPONSE_FIELD_PATH.encode() in bytes(parts.get(_CONVERSE_PATHS, b""))
        self.has_callers_beta = BETA in callers
        if "messages" in parts and not self.has_callers_beta:
            self.beta = self.session.beta.begin(self.route, self.route.model, self.exchange.cloud_account)
        if self.beta.adds_beta:
            holder["anthropic_beta"] = [*callers, BETA]
            params["body"] = msgspec.json.encode(parts | {_CONVERSE_FIELDS: holder} if is_converse else holder)

    def before_send(self, request: Any, **_: Any) -> None:
        if not self.awaits_response:
            self.beta.start_over()
            self.exchange.started = time.time()
        self.awaits_response, self.is_refused = True, False
        self.note_request(request.url, _raw_headers(request.headers), _content(request.body))

    def should_resend(self, response: dict[str, Any], head: bytes) -> bool:
        # Without its `Content-Encoding`, since botocore has decoded the body.
        headers = {"content-type": response["headers"].get("content-type", "")}
        self.is_refused = self.beta.should_resend(response["status_code"], headers, head)
        return self.is_refused

    def note_response(self, response: dict[str, Any] | None, parsed: dict[str, Any]) -> Any:
        """Returns the `StreamingBody` or `EventStream`, if the application has yet to read the response."""
        if response is None:
            self.complete(0, (), b"")
        elif not isinstance(response["body"], bytes):
            return parsed["stream"] if "stream" in parsed else parsed["body"]
        elif not self.should_resend(response, response["body"]):
            self.complete(response["status_code"], _raw_headers(response["headers"]), response["body"])
        return None

    def buffer_for(self, response: dict[str, Any]) -> ResponseBuffer:
        return self.stream(response["status_code"], _raw_headers(response["headers"]))


def begin(client: Any, operation: str, params: dict[str, Any], on_response: Callable[..., Any]) -> BotoCall | None:
    """None for a call that isn't observed. `on_response` is the hook that gets each response."""
    session = in_process.session
    if session is None or operation not in _PATHS:
        return None
    try:
        model = str(params.get("modelId", ""))
        if client.meta.service_model.service_name != "bedrock-runtime" or vendors.names_another_vendor(model):
            return None
        url = f"{client.meta.endpoint_url}/model/{model}/{_PATHS[operation]}"
        if (route := route_of(url)) is None:
            return None
        _register_hooks(client, on_response)
        call = BotoCall(session, route, url, model)
        call.awaits_response = False  # Nothing is sent for a stubbed call or one with bad parameters.
        # Reading `account_id` itself could refresh the credentials, on the caller's time.
        credentials = getattr(client._get_credentials(), "__dict__", {})
        call.exchange.cloud_account = str(credentials.get("account_id") or credentials.get("_account_id") or "")
        return call
    except Exception as error:
        report_bug(error)
    return None


def observed_call() -> BotoCall | None:
    call = current_call()
    return call if isinstance(call, BotoCall) and call.is_observed else None


def is_event_stream(body: Any) -> bool:
    return hasattr(body, "get_initial_response")


def _raw_headers(headers: Any) -> RawHeaders:
    return [(_content(name), _content(value)) for name, value in headers.items()]


def _register_hooks(client: Any, on_response: Callable[..., Any]) -> None:
    if not getattr(client, "_has_prefixwatch_hooks", False):
        hooks = {
            "before-call": _hook(BotoCall.before_call),
            "before-send": _hook(BotoCall.before_send),
            "response-received": on_response,
        }
        for event, hook in hooks.items():
            client.meta.events.register(f"{event}.bedrock-runtime", hook, unique_id=f"prefixwatch-{event}")
        client._has_prefixwatch_hooks = True


def _hook(method: Callable[..., None]) -> Callable[..., None]:
    """A hook that returned anything would replace botocore's own result."""

    def guarded(**event: Any) -> None:
        try:
            if call := observed_call():
                method(call, **event)
        except Exception as error:
            report_bug(error)

    return guarded


def _content(body: Any) -> bytes:
    """Empty for a file that can't be read without moving it."""
    if hasattr(body, "getvalue"):
        body = body.getvalue()
    if isinstance(body, str):
        return body.encode(errors="replace")
    return bytes(body) if isinstance(body, bytes | bytearray) else b""
