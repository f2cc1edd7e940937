"""Reads a response, whatever its encoding and framing, into a `ParsedResponse`."""

from contextlib import suppress

from msgspec import Struct
from msgspec.json import Decoder

from prefixwatch.model.exchange import RawHeaders
from prefixwatch.model.transformations import Transformation
from prefixwatch.text import label
from prefixwatch.wire import converse, eventstream, rejections, stream
from prefixwatch.wire.jsonio import UNREADABLE, Json, decode, whole_number
from prefixwatch.wire.message import Message
from prefixwatch.wire.routes import Route

_MESSAGE = Decoder(Message, float_hook=whole_number)


class ParsedResponse(Struct, gc=False):
    status: int
    request_id: str = ""
    organization: str = ""
    hint: str = ""
    """The API's own words on what differs. Never relied on."""
    rejection: rejections.Rejection | None = None
    lacked_beta: bool = False
    answered: bool = False
    """A message began, so the fields below mean something."""
    id: str = ""
    model: str = ""
    blocks: list[Json] = []
    entries: list[Transformation] | None = None
    thinking_tokens: int = 0
    cache_write_tokens: int = 0


def parse_response(route: Route, status: int, raw_headers: RawHeaders, content: bytes) -> ParsedResponse:
    headers = {name.lower(): value for name, value in raw_headers}
    reply = ParsedResponse(
        status,
        _header(headers.get(b"request-id") or headers.get(b"x-amzn-requestid")),
        _header(headers.get(b"anthropic-organization-id")),
        _header(headers.get(b"anthropic-thinking-prefix-mismatch")),
    )
    if not 200 <= status < 300:
        # Gateways pass the API's 400 on under other statuses too.
        reply.rejection = rejections.prefix_rejection(content)
        reply.lacked_beta = rejections.lacked_beta(content)
        reply.hint = (reply.rejection and reply.rejection.hint) or reply.hint
    elif message := _read_message(route, content):
        reply.answered = True
        reply.id = label(message.id or "")
        reply.blocks = message.blocks
        reply.model = _serving_model(message, reply.blocks)
        reply.entries = message.entries
        reply.thinking_tokens = message.tokens("output_tokens_details", "thinking_tokens")
        reply.cache_write_tokens = message.tokens("cache_creation_input_tokens")
    return reply


def _header(value: bytes | None) -> str:
    return label(value.decode(errors="replace")) if value else ""


def _read_message(route: Route, content: bytes) -> Message | None:
    if eventstream.is_framed(content):
        frames = eventstream.frames(content)
        if route.operation == "converse":
            return converse.assemble(frames)
        return stream.assemble(stream.read_events(eventstream.invoke_payloads(frames)))
    if not content[:64].lstrip().startswith(b"{"):
        return stream.assemble(stream.read_events(stream.sse_payloads(content)))
    with suppress(*UNREADABLE):
        if route.operation == "converse":
            return converse.read_response(content)
        message = decode(_MESSAGE, content)
        if message.content is not None or message.input_transformations is not None:
            return message
    return None


def _serving_model(message: Message, blocks: list[Json]) -> str:
    """After a fallback in mid-stream, `message_start` names the model that gave up."""
    model = message.model
    for block in blocks:
        if block.get("type") == "fallback" and type(block.get("to")) is dict:
            model = block["to"].get("model") or model
    return str(model or "")
