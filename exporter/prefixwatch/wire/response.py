"""Reads a response, whatever its encoding and framing, into a `ParsedResponse`."""

from contextlib import suppress

from msgspec import Struct
from msgspec.json import Decoder

from prefixwatch.model.exchange import RawHeaders
from prefixwatch.model.transformations import Transformation
from prefixwatch.text import label
from prefixwatch.wire import converse, eventstream, rejections, stream
from prefixwatch.wire.jsonio import UNREADABLE, Json, decode, whole_number
from prefixwatch.wire.message import Message, tokens
from prefixwatch.wire.routes import Route
from prefixwatch.wire.usage import NO_USAGE, Usage, usage_of

_MESSAGE = Decoder(Message, float_hook=whole_number)


class ParsedResponse(Struct, kw_only=True, frozen=True, gc=False):
    status: int
    request_id: str
    organization: str
    hint: str
    """What the API says differs. Never relied on."""
    rejection: rejections.Rejection | None = None
    corruption: rejections.Corruption | None = None
    lacked_beta: bool = False
    answered: bool = False
    """A message began, so the fields below mean something."""
    id: str = ""
    model: str = ""
    blocks: tuple[Json, ...] = ()
    entries: tuple[Transformation, ...] | None = None
    thinking_tokens: int = 0
    usage: Usage = NO_USAGE
    cache_miss_reason: str = ""


def parse_response(route: Route, status: int, raw_headers: RawHeaders, content: bytes) -> ParsedResponse:
    headers = {name.lower(): value for name, value in raw_headers}
    request_id = _header(headers.get(b"request-id") or headers.get(b"x-amzn-requestid"))
    organization = _header(headers.get(b"anthropic-organization-id"))
    hint = _header(headers.get(b"anthropic-thinking-prefix-mismatch"))
    message = _read_message(route, content) if 200 <= status < 300 else None
    if message is None:
        # Gateways pass the API's 400 on under other statuses, and Bedrock as the first event of a 200 stream.
        error = content if status >= 300 or _is_error_event(content) else b""
        rejection = rejections.prefix_rejection(error)
        return ParsedResponse(
            status=status,
            request_id=request_id,
            organization=organization,
            hint=(rejection and rejection.hint) or hint,
            rejection=rejection,
            corruption=rejections.corruption(error),
            lacked_beta=rejections.lacked_beta(error),
        )
    blocks = message.blocks
    return ParsedResponse(
        status=status,
        request_id=request_id,
        organization=organization,
        hint=hint,
        answered=True,
        id=label(message.id or ""),
        model=_serving_model(message, blocks),
        blocks=blocks,
        entries=message.entries,
        thinking_tokens=tokens(message.usage, "output_tokens_details", "thinking_tokens"),
        usage=usage_of(message),
        cache_miss_reason=label(message.cache_miss_reason) if message.diagnostics else "",
    )


def _is_error_event(content: bytes) -> bool:
    if eventstream.is_framed(content):
        return eventstream.error_in(eventstream.frames(content)) is not None
    return b'"error"' in content[:256]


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


def _serving_model(message: Message, blocks: tuple[Json, ...]) -> str:
    """After a fallback in mid-stream, `message_start` names the model that gave up."""
    model = message.model
    for block in blocks:
        if block.get("type") == "fallback" and type(block.get("to")) is dict:
            model = block["to"].get("model") or model
    return str(model or "")
