"""Keeps other traffic, and bodies that a logger damaged, from being judged."""

import re

import msgspec
from msgspec import Raw
from msgspec.json import Decoder
from msgspec.structs import replace

from prefixwatch.captures.saved import MESSAGES_URL, Foreign, Saved, Unusable
from prefixwatch.model.exchange import Exchange
from prefixwatch.wire.jsonio import UNREADABLE, decode
from prefixwatch.wire.routes import route_of
from prefixwatch.wire.stream import sse_payloads

REDACTION = rb"(?i:redacted|filtered|scrubbed|masked|\*\*\*)"
TAIL_BYTES = 16_384

_LOOKS_LIKE_CLAUDE = re.compile(rb'"type"\s*:\s*"message(?:_start)?"|bound to a different conversation')
_NOT_CLAUDE = re.compile(rb'"object"\s*:\s*"(?:response|chat\.completion)|"type"\s*:\s*"response\.')
# One placeholder for every signature. Those with a number in them still tell the blocks apart.
_REDACTED_SIGNATURE = re.compile(rb'"signature"\s*:\s*"[^"\d]{0,20}%s[^"\d]{0,20}"' % REDACTION)
# An application may shorten a tool's result, but only a logger shortens a signature.
_CUT_SIGNATURE = re.compile(
    rb'"signature"\s*:\s*"[A-Za-z0-9+/]{16,}\s*(?:\.\.\.|\xe2\x80\xa6|\\u2026|[\[<(][^"]{0,20}(?i:truncated))'
)
_OBJECT_START = re.compile(rb'\s*\{\s*(?:["}]|$)')
_ANY_JSON = Decoder(Raw)

_CUT_REQUEST = Unusable("the request's body was cut short by whatever saved it. Raise that logger's limit on size")
_CUT_RESPONSE = Unusable("the response's body was cut short by whatever saved it. Raise that logger's limit on size")
_BAD_EVENT = Unusable("an event in the response's stream isn't JSON, so the reply isn't known")
_NOT_JSON = Unusable("the request's body was saved as something other than JSON")
_CUT_STRINGS = Unusable("long strings were cut short by whatever saved them. Raise that logger's limit on size")
_REDACTED = Unusable("the signatures were redacted, so one thinking block can't be told from another")
_NO_REPLY = Unusable(
    "the response has no body that can be read, so its outcome is predicted and its use of the cache is unknown",
    is_note=True,
)
_NO_REASON = Unusable("this 400 has no body that can be read, so whether it is a break is unknown", is_note=True)
_UNDATED = Unusable("this request has no time but the Date of its response, which isn't used", is_note=True)


def screened(saved: Saved) -> list[Saved | Unusable | Foreign]:
    exchange = saved.exchange
    route = route_of(exchange.url)
    if route is None:
        is_claude = _LOOKS_LIKE_CLAUDE.search(exchange.response, 0, 4096)
        if not (exchange.request and is_claude) or _NOT_CLAUDE.search(exchange.response, 0, 4096):
            return [Foreign(exchange.url, not saved.is_nested)]
        exchange.url = f"//gateway{MESSAGES_URL}"  # A gateway with a path of its own.
    elif route.is_bedrock_path and is_other_vendors(route.model):
        return [Foreign(route.model, not saved.is_nested)]
    elif route.operation not in ("messages", "converse"):
        return [saved]
    if damage := _damage(exchange):
        return [damage]
    is_undated = not exchange.started and any(name == b"date" for name, _ in exchange.response_headers)
    return [*_by_response(saved), _UNDATED] if is_undated else _by_response(saved)


def _by_response(saved: Saved) -> list[Saved | Unusable | Foreign]:
    exchange = saved.exchange
    if exchange.status != 200:
        return [_NO_REASON, saved] if exchange.status == 400 and not exchange.response else [saved]
    is_cut = _is_cut_json(exchange.response) or _is_cut_stream(exchange.response)
    fault = _CUT_RESPONSE if is_cut else _BAD_EVENT if _has_a_bad_event(exchange.response) else None
    if exchange.request and (fault or not exchange.response):
        # The next request replays what is missing. Browsers often leave a stream's body out of a HAR file.
        bare = replace(saved, part="request", exchange=replace(exchange, response=b""))
        return [fault or _NO_REPLY, bare]
    return [fault or saved]


def is_other_vendors(bedrock_model: str) -> bool:
    """A model's id starts with its vendor. The ARN of an application's inference profile doesn't say."""
    name = bedrock_model.rpartition("/")[2].lower()
    return "." in name and "anthropic" not in name and "claude" not in name


def _damage(exchange: Exchange) -> Unusable | None:
    request = exchange.request
    if request and isinstance(request, bytes) and not _OBJECT_START.match(request):
        return _NOT_JSON
    if _is_cut_json(request):
        return _CUT_REQUEST
    if exchange.status not in (0, 200):
        return None  # A damaged signature that the API refused is the application's doing.
    body = exchange.response or memoryview(request)[-TAIL_BYTES:]
    if _CUT_SIGNATURE.search(body):
        return _CUT_STRINGS
    return _REDACTED if _REDACTED_SIGNATURE.search(body) else None


def _is_cut_json(body: bytes | Raw) -> bool:
    """A `Raw` body has been parsed already, as a part of its document."""
    if isinstance(body, Raw) or not _OBJECT_START.match(body):
        return False
    try:
        decode(_ANY_JSON, body)
    except msgspec.DecodeError:
        return True
    except RecursionError:
        pass  # The analysis names this fault.
    return False


def _is_cut_stream(body: bytes | Raw) -> bool:
    """A client that hangs up leaves whole events. A logger's limit falls inside one."""
    if isinstance(body, Raw) or not body.startswith((b"event:", b"data:")):
        return False
    return b"message_stop" not in body[-256:] and not body[-256:].rstrip().endswith(b"}")


def _has_a_bad_event(body: bytes | Raw) -> bool:
    """Without that event the reply would differ from its replay, which would look like an edit."""
    if isinstance(body, Raw) or not body.startswith((b"event:", b"data:")):
        return False
    try:
        _ANY_JSON.decode_lines(b"\n".join([each for each in sse_payloads(body) if each.strip() != b"[DONE]"]))
    except UNREADABLE:
        return True
    return False
