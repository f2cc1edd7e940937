"""A call of a `bedrock-runtime` client, followed through the event hooks that botocore and aiobotocore share.

Hooks belong to each client, and botocore keeps no list of clients. So the taps wrap `_make_api_call` to register them
on a client's first use, which also reaches clients made before `instrument()`, and to resend after a refused beta.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from prefixwatch.logs import report_bug
from prefixwatch.model.exchange import RawHeaders
from prefixwatch.taps import in_process, vendors
from prefixwatch.taps.bedrock_body import offer_beta
from prefixwatch.taps.beta import is_possible_refusal
from prefixwatch.taps.call import Call, current_call
from prefixwatch.taps.response_buffer import ResponseBuffer
from prefixwatch.wire import eventstream
from prefixwatch.wire.routes import route_of

_PATHS = {
    "InvokeModel": "invoke",
    "InvokeModelWithResponseStream": "invoke-with-response-stream",
    "Converse": "converse",
    "ConverseStream": "converse-stream",
    "CountTokens": "count-tokens",
}

Watch = Callable[[Any, ResponseBuffer], None]
"""Makes a `StreamingBody` or an `EventStream` copy what is read from it to the buffer."""


class BotoCall(Call):
    """One API call, which botocore may attempt several times."""

    credential = ""
    is_observed = True
    should_resend = False
    """The last attempt's 400 may have been a refusal of the beta."""
    _is_resend = False

    def before_call(self, params: dict[str, Any], **_: Any) -> None:
        """Runs once the body is serialized, and before it is signed."""
        if self.should_resend:
            self._is_resend = True
            return
        body = _content(params["body"])
        is_claude = vendors.is_claude(self.route, body)
        self.is_observed, self.is_known_claude = is_claude is not False, bool(is_claude)
        if is_claude and isinstance(params["body"], str | bytes | bytearray):  # A file couldn't be sent twice.
            self.beta, body = offer_beta(self.session.beta, self.route, self.credential, body)
            if self.beta.adds_beta:
                params["body"] = body

    def before_send(self, request: Any, **_: Any) -> None:
        self.beta.restart_clock()
        if not self.awaits_response:
            self.exchange.started = time.time()
        self.awaits_response, self.should_resend = True, False
        self.note_request(request.url, _raw_headers(request.headers), _content(request.body))

    def on_response(self, response_dict: Any, parsed_response: Any, watch: Watch, **_: Any) -> None:
        if response_dict is None:
            self.complete(0, (), b"")
            return
        status, body = response_dict["status_code"], response_dict["body"]
        headers = _raw_headers(response_dict["headers"])
        if self._is_resend:
            self.beta.resend_worked(status)
        else:
            self.beta.note_status(status)
            self.should_resend = self.beta.may_resend(status) and is_possible_refusal(body)
        if not isinstance(body, bytes):
            watch(parsed_response["stream" if "stream" in parsed_response else "body"], self.stream(status, headers))
        elif not self.should_resend:
            self.complete(status, headers, body)


def begin(client: Any, operation: str, params: dict[str, Any], watch: Watch) -> BotoCall | None:
    """None for a call that isn't observed."""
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
        _register_hooks(client, watch)
        call = BotoCall(session, route, url, model)
        call.awaits_response = False  # Nothing is sent for a stubbed call or one with bad parameters.
        # Reading `account_id` itself could refresh the credentials, on the caller's time.
        credentials = getattr(client._get_credentials(), "__dict__", {})
        call.exchange.cloud_account = str(credentials.get("account_id") or credentials.get("_account_id") or "")
        call.credential = call.exchange.cloud_account or str(credentials.get("access_key", ""))
        return call
    except Exception as error:
        report_bug(error)
    return None


def call_errors() -> tuple[type[Exception], ...]:
    errors = sys.modules["botocore.exceptions"]
    return errors.ClientError, errors.BotoCoreError


def is_event_stream(body: Any) -> bool:
    return hasattr(body, "get_initial_response")


def add_events(buffer: ResponseBuffer, chunk: bytes) -> None:
    buffer.add(chunk)
    # botocore raises for an error event, and leaves the stream open until it is garbage collected.
    if eventstream.ERROR_HEADER in chunk and eventstream.error_in(eventstream.frames(chunk)):
        buffer.finish()


def _raw_headers(headers: Any) -> RawHeaders:
    return [(_content(name), _content(value)) for name, value in headers.items()]


def _register_hooks(client: Any, watch: Watch) -> None:
    if not getattr(client, "_has_prefixwatch_hooks", False):
        hooks = {
            "before-call": _hook(BotoCall.before_call),
            "before-send": _hook(BotoCall.before_send),
            "response-received": _hook(partial(BotoCall.on_response, watch=watch)),
        }
        for event, hook in hooks.items():
            client.meta.events.register(f"{event}.bedrock-runtime", hook, unique_id=f"prefixwatch-{event}")
        client._has_prefixwatch_hooks = True


def _hook(method: Callable[..., None]) -> Callable[..., None]:
    """A hook that returned anything would replace botocore's own result."""

    def guarded(**event: Any) -> None:
        try:
            call = current_call()
            if isinstance(call, BotoCall) and call.is_observed:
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
