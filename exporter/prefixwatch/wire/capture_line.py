"""Writes an exchange as one line of a capture. Headers are chosen by name, so that no credential is among them."""

import base64
import re
from contextlib import suppress
from urllib.parse import urlsplit, urlunsplit

import msgspec
from msgspec import Raw, Struct
from msgspec.json import Decoder
from msgspec.structs import asdict

from prefixwatch.model.exchange import CallSite, Exchange, Labels
from prefixwatch.wire.compression import decompressed
from prefixwatch.wire.headers import LABEL_PREFIX
from prefixwatch.wire.jsonio import UNREADABLE, Json, decode
from prefixwatch.wire.rejections import BETA

LINE_START = b'{"url":'

_RESPONSE_HEADERS = (
    b"content-type",
    b"request-id",
    b"x-amzn-requestid",
    b"anthropic-organization-id",
    b"anthropic-thinking-prefix-mismatch",
)
_API_PATH = re.compile(
    r"/v1/messages.*|/model/.*|/v1\w*/projects/[^/]+/locations/.*|(?:/publishers)?/anthropic/models/.*"
)
_WHOLE_EVENTS = re.compile(rb"(?:event|data):.*\n\r?\n", re.DOTALL)
_FIELDS = Decoder(dict[str, Raw])


class Sender(Struct, omit_defaults=True, gc=False):
    """What a tap knew of a call that its headers don't say."""

    call_site: CallSite = CallSite()
    process: str = ""
    session: str = ""
    cloud_account: str = ""


def capture_line(exchange: Exchange, defaults: Labels) -> bytes:
    request = decompressed(exchange.request, exchange.request_encoding)
    response = decompressed(exchange.response, exchange.content_encoding)
    if exchange.status > 400:  # Only a 400 can be about thinking, and a gateway's error may quote the key.
        response = b""
    elif b"message_stop" not in response[-256:] and (events := _WHOLE_EVENTS.match(response)):
        response = events[0]  # The client hung up. Half an event would be read as damage to the file.
    response_headers = {
        name.lower().decode(): value.decode(errors="replace")
        for name, value in exchange.response_headers
        if name.lower() in _RESPONSE_HEADERS
    }
    line = {
        "url": _without_secrets(exchange.url),
        "time": exchange.started,
        "request": {"headers": _request_headers(exchange, defaults), "body": _body(_without_mcp_secrets(request))},
        "response": {"status": exchange.status, "headers": response_headers, "body": _body(response)},
        "prefixwatch": Sender(exchange.call_site, exchange.process, exchange.session, exchange.cloud_account),
    }
    return msgspec.json.encode(line) + b"\n"


def _request_headers(exchange: Exchange, defaults: Labels) -> dict[str, str]:
    labels = exchange.labels.over(defaults).over(Labels(integration=exchange.client))
    betas = [exchange.betas, BETA if exchange.beta_sent and BETA not in exchange.betas else ""]
    headers = {LABEL_PREFIX + name: value for name, value in asdict(labels).items()}
    headers |= {"user-agent": exchange.user_agent, "anthropic-beta": ",".join(filter(None, betas))}
    # aiohttp keeps a header's stray bytes as lone surrogates, which JSON can't hold.
    return {name: value.encode(errors="replace").decode() for name, value in headers.items() if value}


def _without_secrets(url: str) -> str:
    """The host and the API's own path. Gateways take keys as a user name, in the query, or before that path."""
    parts = urlsplit(url)
    path = _API_PATH.search(parts.path)
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], path[0] if path else "", "", ""))


def _without_mcp_secrets(body: bytes) -> bytes:
    """`mcp_servers` is the one field of a request that is meant to hold credentials."""
    if b'"mcp_servers"' not in body:
        return body
    try:
        fields: Json = decode(_FIELDS, body)
        if servers := msgspec.json.decode(fields.get("mcp_servers", b"null"), type=list[Json] | None):
            fields["mcp_servers"] = [
                {"type": each.get("type"), "name": each.get("name"), "url": _without_secrets(str(each.get("url")))}
                for each in servers
            ]
        if items := msgspec.json.decode(fields.get("requests", b"null"), type=list[dict[str, Raw]] | None):
            fields["requests"] = [
                each | {"params": Raw(_without_mcp_secrets(bytes(each.get("params", b""))) or b"null")}
                for each in items
            ]
    except (*UNREADABLE, ValueError):
        return b""
    return msgspec.json.encode(fields)


def _body(content: bytes) -> Raw | str | Json:
    """JSON stays JSON, with its keys in their order. A stream is text, and AWS's binary one is base64."""
    try:
        text = content.decode()
    except UnicodeError:
        return {"base64_string": base64.b64encode(content).decode()}
    if content.startswith(b"{"):
        with suppress(*UNREADABLE):
            return Raw(msgspec.json.format(content, indent=-1))
    return text
