"""Our own capture lines, bare requests and lone responses. HAR and VCR entries have the same two sides."""

import base64
import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from prefixwatch.errors import CaptureError
from prefixwatch.model.exchange import Exchange, Labels
from prefixwatch.wire.headers import client_from_headers, labels_from_headers, session_from_headers
from prefixwatch.wire.jsonio import ANY, UNREADABLE, Json, decode
from prefixwatch.wire.rejections import BETA
from prefixwatch.wire.routes import route_of

MESSAGES_URL = "/v1/messages"

_NOTHING = Raw()
_MILLISECONDS_FROM = 1e11
_LATEST_TIME = 4e9


class NotACaptureError(CaptureError):
    """Sound JSON, about something else."""


class _Side(Struct, rename="camel", gc=False):
    """A request or a response, in any of the formats. It is a bare body itself if it has `messages` or a `type`."""

    url: str = ""
    uri: str = ""
    method: str = ""
    status: Any = None
    status_code: int | None = field(default=None, name="status_code")
    headers: Json | list[Json] | None = None
    body: Raw = _NOTHING
    parsed_body: Raw = field(default=_NOTHING, name="parsed_body")
    post_data: Json | None = None
    content: Raw = _NOTHING
    messages: Raw = _NOTHING
    error: Any = None
    type: str = ""


class _Document(_Side):
    request: _Side | None = None
    response: _Side | str | None = None
    time: Any = None
    timestamp: Any = None
    started_date_time: str | None = None
    recorded_at: str | None = field(default=None, name="recorded_at")
    conversation_id: str | int | None = field(default=None, name="conversation_id")
    message: Raw = _NOTHING
    result: "_Document | None" = None
    input_transformations: Raw = field(default=_NOTHING, name="input_transformations")


class _Halves(Struct, gc=False):
    request: Raw = _NOTHING
    response: Raw = _NOTHING


class Saved(Struct, gc=False):
    exchange: Exchange
    is_bare: bool = False
    """A request with no response."""
    is_incidental: bool = False
    """From a format that records all of a program's traffic, so another URL is no surprise."""
    is_lone_response: bool = False


_DOCUMENT, _HALVES, _SIDE, _LIST = Decoder(_Document), Decoder(_Halves), Decoder(_Side), Decoder(list[Raw])


def read(data: bytes | Raw, is_incidental: bool = False) -> list[Saved]:
    document = decode(_DOCUMENT, data)
    request, response = document.request, document.response
    exchange = Exchange(url=document.url or (request and (request.url or request.uri)) or "", started=_time(document))
    headers = _headers(request) if request else {}
    named = Labels(conversation="" if document.conversation_id is None else str(document.conversation_id))
    exchange.labels, exchange.client = named.over(labels_from_headers(headers)), client_from_headers(headers)
    exchange.user_agent, exchange.session = headers.get("user-agent", ""), session_from_headers(headers)
    exchange.beta_sent = BETA in headers.get("anthropic-beta", "")

    if document.messages:
        exchange.request = data
    elif request:
        exchange.request = decode(_HALVES, data).request if request.messages else _body(request)
    if isinstance(response, str):
        exchange.response = response.encode()
        exchange.status = _status_of(exchange.response)
    elif response and response.type:
        exchange.response = decode(_HALVES, data).response
        exchange.status = _status_of(exchange.response)
    elif response:
        _read_response(response, exchange)
    elif not exchange.request and not request:
        _read_lone_response(document.result or document, data, exchange)
    if request and request.method.upper() in ("OPTIONS", "HEAD"):
        exchange.url = request.method  # A browser's preflight has the API's URL, but is no request to it.
    exchange.url = exchange.url or _url_for(exchange.request)
    is_bare, is_lone_response = response is None and bool(exchange.request), not (request or exchange.request)
    if not (is_incidental or exchange.request or exchange.response) and route_of(exchange.url):
        raise CaptureError("this exchange has neither a request body nor a response body")
    return [Saved(exchange, is_bare, is_incidental, is_lone_response)]


def _read_response(response: _Side, exchange: Exchange) -> None:
    status = response.status.get("code") if type(response.status) is dict else response.status
    status = response.status_code if status is None else status
    exchange.response = _body(response)
    if status is None and not exchange.response:
        raise CaptureError('the response has neither a "status" nor a "body"')
    exchange.status = _status_of(exchange.response) if status is None else msgspec.convert(status, int, strict=False)
    headers = _headers(response)
    exchange.response_headers = [(name.encode(), value.encode()) for name, value in headers.items()]
    # Recorders keep the header whether or not they decode the body.
    if bytes(memoryview(exchange.response)[:1]) not in b"{ \r\n\0ed:<":
        exchange.content_encoding = headers.get("content-encoding", "")


def _read_lone_response(document: _Document, data: bytes | Raw, exchange: Exchange) -> None:
    if document.type in ("message", "error", "errored") or document.input_transformations:
        exchange.status, exchange.response = _status_of(data), data
    elif document.message and bytes(memoryview(document.message)[:1]) == b"{":
        exchange.status, exchange.response = 200, document.message
    elif document.body and (document.status or document.status_code):
        _read_response(document, exchange)
    else:
        raise NotACaptureError(
            'this isn\'t a capture. Expected {"url", "request", "response"}, a request body with "messages", '
            "a response, a HAR file or a VCR cassette"
        )


def _status_of(body: bytes | Raw) -> int:
    """For a response that was saved without its status."""
    with suppress(*UNREADABLE):
        if decode(_SIDE, body).error:
            return 400
    return 200


def _url_for(request: bytes | Raw) -> str:
    """Converse's blocks have no `type`."""
    with suppress(*UNREADABLE, LookupError, TypeError):
        first = decode(ANY, decode(_LIST, decode(_SIDE, request).messages)[0])["content"][0]
        if type(first) is dict and "type" not in first:
            return "/model/unknown/converse"
    return MESSAGES_URL


class _Wrapped(Struct, gc=False):
    """How VCR and HAR hold a body. Any other object is the body itself."""

    string: Any = None
    base64_string: str | None = None
    text: str | None = None
    encoding: str | None = None


_WRAPPED = Decoder(_Wrapped)
_WRAPPER_START = re.compile(rb'\{\s*"(?:string|base64_string|encoding)"')


def _body(side: _Side) -> bytes | Raw:
    if side.post_data:
        return _unwrapped(msgspec.convert(side.post_data, _Wrapped))
    if side.parsed_body:
        return side.parsed_body
    body = side.body or side.content
    start = bytes(memoryview(body)[:40])
    if start.startswith(b'"'):
        return str(decode(ANY, body)).encode()
    if start.startswith(b"{") and (not side.body or _WRAPPER_START.match(start)):
        return _unwrapped(decode(_WRAPPED, body))
    if start.startswith(b"["):
        # A stream, saved as its events or its chunks.
        items = decode(ANY, body)
        return b"".join(
            each.encode() if type(each) is str else b"data: %s\n\n" % msgspec.json.encode(each) for each in items
        )
    return b"" if start == b"null" else body


def _unwrapped(body: _Wrapped) -> bytes:
    if type(body.string) is dict:
        return _unwrapped(msgspec.convert(body.string, _Wrapped))
    text = str(body.base64_string or body.string or body.text or "")
    return base64.b64decode(text) if body.base64_string or body.encoding == "base64" else text.encode()


def _headers(side: _Side) -> dict[str, str]:
    headers = side.headers or {}
    pairs = (
        headers.items() if isinstance(headers, dict) else [(each.get("name"), each.get("value")) for each in headers]
    )
    return {
        str(name).lower(): ",".join(map(str, value)) if type(value) is list else str(value) for name, value in pairs
    }


def _time(document: _Document) -> float:
    # In a HAR entry, `time` is how long the request took.
    value = document.started_date_time or document.recorded_at or document.time or document.timestamp
    if not value:
        return 0.0
    seconds = -1.0
    with suppress(ValueError, TypeError, OverflowError):
        seconds = float(value)
        seconds /= 1000 if seconds > _MILLISECONDS_FROM else 1
    for parse in (datetime.fromisoformat, parsedate_to_datetime) if seconds < 0 else ():
        with suppress(ValueError, TypeError, OverflowError, AttributeError):
            moment = parse(value)
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
            break
    if not 0 <= seconds < _LATEST_TIME:
        raise CaptureError(f"the time {str(value)[:40]!r} is neither ISO 8601 nor Unix time")
    return seconds
