"""The two sides of an HTTP exchange, in the spellings of capture lines, HAR files and cassettes."""

import base64
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from prefixwatch.captures.saved import ABSENT, MESSAGES_URL, Foreign, Item, Saved, Unusable, first_byte
from prefixwatch.errors import CaptureError
from prefixwatch.model.exchange import Exchange
from prefixwatch.wire.compression import decompressed
from prefixwatch.wire.headers import (
    client_from_headers,
    labels_from_headers,
    session_from_headers,
    user_agent_from_headers,
)
from prefixwatch.wire.jsonio import ANY, UNREADABLE, Json, decode
from prefixwatch.wire.rejections import BETA
from prefixwatch.wire.routes import route_of

T = TypeVar("T")

NO_REQUEST_BODY = Unusable("the request was recorded without its body, so no edit can be found. Record the bodies too")

_COMPRESSION_MAGIC = {b"\x1f\x8b": "gzip", b"\x28\xb5": "zstd"}
# JSON, server-sent events, an AWS event stream or an HTML error page.
_PLAIN_STARTS = b'{[" \r\n\0ed:<'
_REDACTED = {"**REDACTED**", "REDACTED", "[REDACTED]", "<REDACTED>", "[FILTERED]"}


class Side(Struct, gc=False):
    """A request or a response."""

    url: str = ""
    uri: str = ""
    method: str = ""
    status: Any = None
    status_code: Any = None
    code: Any = None
    headers: Json | list[Json] | None = None
    body: Raw = ABSENT
    body_raw: Raw = ABSENT
    parsed_body: Raw = ABSENT
    body_type: str = ""
    body_content: str = ""
    post_data: Raw = field(default=ABSENT, name="postData")
    content: Raw = ABSENT


class _Text(Struct, gc=False):
    """How HAR holds a body."""

    text: str | None = None
    encoding: str | None = None


class _Wrapper(Struct, forbid_unknown_fields=True, gc=False):
    """How cassettes hold a body. An object with any other field is the body itself."""

    string: "str | _Wrapper | None" = None
    base64_string: str | None = None
    encoding: str | None = None
    type: Literal["json", "text", "binary", "none"] | None = None
    content: Raw = ABSENT


class _Outcome(Struct, gc=False):
    error: Any = None


_TEXT, _WRAPPER, _OUTCOME = Decoder(_Text), Decoder(_Wrapper), Decoder(_Outcome)


def read_entries(entries: Iterable[T], read: Callable[[T], tuple[Side, Side | None, float]]) -> Iterator[Item]:
    """For a recording of all of a program's traffic. `read` gives an entry's request, response and time."""
    for entry in entries:
        request = None
        try:
            request, response, started = read(entry)
            yield _read_entry(request, response, started)
        except (CaptureError, ValueError, TypeError, *UNREADABLE) as error:
            url = request and (request.url or request.uri)
            yield Foreign(url) if url and not route_of(url) else Unusable(f"an entry can't be read: {error}")


def _read_entry(request: Side, response: Side | None, started: float) -> Item:
    exchange = sent(request.url or request.uri or MESSAGES_URL, header_values(request.headers))
    if request.method.upper() in ("OPTIONS", "HEAD"):
        return Foreign(request.method)  # A browser's preflight has the API's URL, but is no request to it.
    exchange.started, exchange.request = started, body_of(request)
    route = route_of(exchange.url)
    if route and route.method == "POST" and not exchange.request:
        return NO_REQUEST_BODY
    if response is None:
        return Saved(exchange, "request", is_nested=True)
    return Saved(with_response(exchange, response), is_nested=True)


def sent(url: str, headers: Mapping[str, str]) -> Exchange:
    """An exchange with what the request's headers say."""
    if not headers:
        return Exchange(url=url)
    return Exchange(
        url=url,
        labels=labels_from_headers(headers),
        client=client_from_headers(headers),
        user_agent=user_agent_from_headers(headers),
        session=session_from_headers(headers),
        betas=headers.get("anthropic-beta", ""),
        beta_sent=BETA in headers.get("anthropic-beta", ""),
        trace_id=headers.get("traceparent", "").partition("-")[2].partition("-")[0],
    )


def with_response(exchange: Exchange, response: Side) -> Exchange:
    status = response.status.get("code") if type(response.status) is dict else response.status
    status = next((each for each in (response.code, status, response.status_code) if each is not None), None)
    body = body_of(response)
    if status is None and not body:
        raise CaptureError('the response has neither a "status" nor a "body"')
    exchange.response = body
    exchange.status = status_of(body) if status is None else msgspec.convert(status, int, strict=False)
    exchange.response_headers = raw_headers(header_values(response.headers))
    return exchange


def status_of(body: bytes | Raw) -> int:
    """For a response that was saved without its status."""
    with suppress(*UNREADABLE):
        if decode(_OUTCOME, body).error:
            return 400
    return 200


def header_values(headers: Json | list[Json] | None) -> dict[str, str]:
    """By lower-case name, without those that the recorder redacted."""
    if not headers:
        return {}
    pairs = headers.items() if isinstance(headers, dict) else [(h.get("name"), h.get("value")) for h in headers]
    return {str(name).lower(): text for name, value in pairs if (text := _header_text(value)) not in _REDACTED}


def raw_headers(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode()) for name, value in headers.items()]


def _header_text(value: Any) -> str:
    if type(value) is list:
        return ",".join(map(_header_text, value))
    if type(value) is dict:
        return base64.b64decode(value.get("base64_string", "")).decode(errors="replace")
    return str(value)


def body_of(side: Side) -> bytes | Raw:
    body = _stored_body(side)
    if first_byte(body) in _PLAIN_STARTS:
        return body
    # The header alone won't do: recorders keep it when they decode the body, and some redact it when they don't.
    encoding = _COMPRESSION_MAGIC.get(bytes(body)[:2]) or header_values(side.headers).get("content-encoding", "")
    return decompressed(body, encoding) or body


def _stored_body(side: Side) -> bytes | Raw:
    if side.parsed_body:
        return side.parsed_body
    if side.body_content:
        return bytes.fromhex(side.body_content) if side.body_type == "binary" else side.body_content.encode()
    if not side.body and first_byte(held := side.post_data or side.content) == b"{":
        text = decode(_TEXT, held)
        if text.text:
            return base64.b64decode(text.text) if text.encoding == "base64" else text.text.encode()
        return _unwrapped(held) or b""
    body = side.body or side.body_raw or side.content
    if first_byte(body) == b"{" and (inner := _unwrapped(body)) is not None:
        return inner
    return json_body(body)


def _unwrapped(body: Raw) -> bytes | Raw | None:
    try:
        wrapper = decode(_WRAPPER, body)
    except msgspec.ValidationError:
        return None
    if isinstance(wrapper.string, _Wrapper):
        wrapper = wrapper.string
    if wrapper.type == "binary":
        return bytes.fromhex(decode(ANY, wrapper.content))
    if wrapper.type:
        return json_body(wrapper.content)
    if wrapper.content:
        return None  # A response that has nothing but its content.
    text = str(wrapper.base64_string or wrapper.string or "")
    return base64.b64decode(text) if wrapper.base64_string or wrapper.encoding == "base64" else text.encode()


def json_body(value: bytes | Raw) -> bytes | Raw:
    """A body that was saved as JSON, as a string, or as an array of a stream's events or chunks."""
    start = first_byte(value)
    if start == b'"':
        return str(decode(ANY, value)).encode()
    if start == b"[":
        return b"".join(
            each.encode() if type(each) is str else b"data: %s\n\n" % msgspec.json.encode(each)
            for each in decode(ANY, value)
        )
    return b"" if start == b"n" else value
