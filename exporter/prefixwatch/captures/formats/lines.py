"""Our own capture lines, bare request bodies, and responses on their own."""

import re
from contextlib import suppress
from typing import Any, ClassVar

from msgspec import Raw, Struct, ValidationError, field
from msgspec.json import Decoder
from msgspec.structs import asdict, replace

from prefixwatch.captures import http
from prefixwatch.captures.formats.claude_code import without_erased_blocks
from prefixwatch.captures.saved import (
    ABSENT,
    MESSAGES_URL,
    BodyFiles,
    Foreign,
    Format,
    Item,
    NotACaptureError,
    Saved,
    Unusable,
    first_byte,
)
from prefixwatch.captures.times import unix_time
from prefixwatch.captures.unread import UNREAD_RESPONSE, holds_a_response
from prefixwatch.model.exchange import Exchange, Labels
from prefixwatch.wire.capture_line import Sender
from prefixwatch.wire.jsonio import ANY, UNREADABLE, decode
from prefixwatch.wire.routes import route_of

_HOLDS_MESSAGES = re.compile(rb'"messages\\*"\s*:')
_OTHER_PROVIDER = re.compile(r"(?:[\w-]+/)?(?:gpt-|o\d\b|gemini|grok|mistral|llama)")
_UNREAD = 'the request\'s body is somewhere that isn\'t read. Save each exchange as {"request": BODY, "response": BODY}'


class _Half(http.Side):
    """It is itself the body if it has `messages`, `type` or `output`."""

    messages: Raw = ABSENT
    type: str = ""
    output: Raw = ABSENT
    input_transformations: Raw = ABSENT
    timestamp: Any = None


class _Halves(Struct, gc=False):
    request: Raw = ABSENT
    response: Raw = ABSENT


class _Messages(Struct, gc=False):
    messages: list[Raw]
    model: str = ""


_HALF, _HALVES, _MESSAGES = Decoder(_Half), Decoder(_Halves), Decoder(_Messages)


class Line(Format):
    keys: ClassVar = {"request"}

    url: str = ""
    request: _Half | str | None = None
    response: _Half | list[Raw] | str | None = None
    time: Any = None
    timestamp: Any = None
    recorded_at: Any = None
    started_date_time: Any = field(default=None, name="startedDateTime")
    conversation_id: str | int | None = None
    messages: Raw = ABSENT
    message: Raw = ABSENT
    result: "Line | None" = None
    sender: Sender | None = field(default=None, name="prefixwatch")

    def read(self, data: bytes, body_files: BodyFiles) -> list[Item]:
        request = self.request if isinstance(self.request, _Half) else _Half()
        if request.method.upper() in ("OPTIONS", "HEAD"):
            return [Foreign(request.method)]
        exchange = http.sent(self.url or request.url or request.uri, http.header_values(request.headers))
        # In a HAR entry, `time` is how long the request took.
        time = self.started_date_time or self.recorded_at or self.time or self.timestamp or request.timestamp
        exchange.ended = unix_time(self.response.timestamp) if isinstance(self.response, _Half) else 0.0
        exchange.started = unix_time(time) or exchange.ended
        if sender := self.sender:
            exchange = replace(exchange, **asdict(sender))
        if self.conversation_id is not None:
            exchange.labels = Labels(conversation=str(self.conversation_id)).over(exchange.labels)
        if self.messages and first_byte(self.messages) != b"[":
            return [Unusable('this isn\'t a Messages request: its "messages" is no array, as if a logger had cut it')]
        exchange.request = self._request_body(request, data)

        if self.response is not None:
            exchange = _with_response(exchange, self.response, data)
        elif not (exchange.request or self.request):
            exchange = self._with_own_response(exchange, data)
        if not exchange.request:
            return [_without_request(exchange, data, is_lone=self.request is None)]
        exchange.url = exchange.url or _url_for(exchange.request)
        if not exchange.response and holds_a_response(data, exchange.request):
            return [UNREAD_RESPONSE, Saved(exchange, "request")]
        return [Saved(exchange, "request" if self.response is None else "exchange")]

    def _request_body(self, request: _Half, data: bytes) -> bytes | Raw:
        if self.messages:
            return Raw(without_erased_blocks(data))
        if isinstance(self.request, str):
            return self.request.encode()
        return decode(_HALVES, data).request if request.messages else http.body_of(request)

    def _with_own_response(self, exchange: Exchange, data: bytes) -> Exchange:
        """For a document that is a response, or holds one and nothing else."""
        try:
            whole, message = decode(_HALF, data), (self.result or self).message
        except ValidationError:
            raise NotACaptureError from None
        if whole.type in ("message", "error") or whole.input_transformations:
            exchange.status, exchange.response = http.status_of(data), Raw(without_erased_blocks(data))
        elif first_byte(message) == b"{":
            exchange.status, exchange.response = 200, message
        elif whole.body and (whole.status or whole.status_code):
            return http.with_response(exchange, whole)
        else:
            raise NotACaptureError
        return exchange


def _with_response(exchange: Exchange, response: _Half | list[Raw] | str, data: bytes) -> Exchange:
    if isinstance(response, str):
        exchange.response = response.encode()
    elif isinstance(response, list):
        exchange.response = http.json_body(decode(_HALVES, data).response)
    elif response.type or response.output:
        exchange.response = decode(_HALVES, data).response
    else:
        return http.with_response(exchange, response)
    exchange.status = http.status_of(exchange.response)
    return exchange


def _without_request(exchange: Exchange, data: bytes, is_lone: bool) -> Item:
    exchange.url = exchange.url or MESSAGES_URL
    if (route := route_of(exchange.url)) and route.method == "POST":
        if not exchange.response:
            return Unusable("this exchange has neither a request body nor a response body")
        if len(_HOLDS_MESSAGES.findall(data)) > len(_HOLDS_MESSAGES.findall(exchange.response)):
            return Unusable(_UNREAD)
        if not is_lone:
            return http.NO_REQUEST_BODY
    return Saved(exchange, "response" if is_lone and route and route.method == "POST" else "exchange")


def _url_for(body: bytes | Raw) -> str:
    """For a body that was saved without its URL."""
    with suppress(*UNREADABLE, LookupError, TypeError):
        request = decode(_MESSAGES, body)
        if _OTHER_PROVIDER.match(request.model):
            return request.model
        first = decode(ANY, request.messages[0])["content"][0]
        if type(first) is dict and "type" not in first:
            return "/model/unknown/converse"  # Converse's blocks have no `type`.
    return MESSAGES_URL
