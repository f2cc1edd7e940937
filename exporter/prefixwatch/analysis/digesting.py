"""The request's half of parsing. The proxy has it done early, so that a body needn't stay in memory for its reply."""

from collections.abc import Sequence

from msgspec import Raw, Struct, msgpack
from msgspec.structs import replace

from prefixwatch.analysis.caching import caches_for_an_hour
from prefixwatch.analysis.parsed import SentThinking
from prefixwatch.model.exchange import MAX_BODY_BYTES
from prefixwatch.model.observation import SkipReason
from prefixwatch.prefix import canonical
from prefixwatch.prefix.fingerprinter import MAX_MESSAGES, Fingerprinter, Prefix
from prefixwatch.prefix.fingerprints import THINKING_TYPES, CacheSettings, MessageFingerprint
from prefixwatch.prefix.history import EMPTY, History
from prefixwatch.wire.jsonio import ANY, UNREADABLE
from prefixwatch.wire.request import Request, parse_request
from prefixwatch.wire.routes import Route

_PACKED = msgpack.Decoder(tuple[list[MessageFingerprint], list[SentThinking]])


class ParsedRequest(Struct, frozen=True, gc=False):
    request: Request
    prefix: Prefix | None = None
    skipped: SkipReason | None = None
    sent_thinking: Sequence[SentThinking] = ()
    caches_for_an_hour: bool = False
    settings: CacheSettings | None = None


NO_REQUEST = ParsedRequest(Request([]))


def read_request(
    body: bytes | Raw, route: Route | None, fingerprinter: Fingerprinter, betas: str = "", *, in_detail: bool
) -> ParsedRequest:
    """`in_detail` also describes each thinking block, which is slow and explains only a 400 for a corrupted one."""
    if not body:
        return NO_REQUEST
    request = NO_REQUEST.request
    if len(body) > MAX_BODY_BYTES:
        return ParsedRequest(request, skipped="too_large")
    try:
        request = parse_request(body, route)
        if len(request.messages) > MAX_MESSAGES:
            return ParsedRequest(request, skipped="too_many_messages")
        prefix = fingerprinter.of_request(request)
        thinking = _sent_thinking(request, prefix.history, fingerprinter) if in_detail else ()
        return ParsedRequest(
            request, prefix, None, thinking, settings=fingerprinter.settings.of_request(request, betas)
        )
    except UNREADABLE:
        return ParsedRequest(request, skipped="unreadable")


class Digest:
    """A parsed request that holds no text. Its messages are packed, which takes a tenth of the memory."""

    def __init__(self, parsed: ParsedRequest, body: bytes | Raw) -> None:
        prefix = parsed.prefix
        messages = [step.message for step in prefix.history.steps] if prefix else []
        self._packed = msgpack.encode((messages, parsed.sent_thinking))
        self._rest = ParsedRequest(
            request=parsed.request.without_text(),
            prefix=prefix and Prefix(prefix.system, prefix.tools, EMPTY, attribution=prefix.attribution),
            skipped=parsed.skipped,
            caches_for_an_hour=caches_for_an_hour(body),
            settings=parsed.settings,
        )

    @property
    def size(self) -> int:
        return len(self._packed)

    def unpacked(self) -> ParsedRequest:
        messages, thinking = _PACKED.decode(self._packed)
        prefix = self._rest.prefix and replace(self._rest.prefix, history=History.of(messages))
        return replace(self._rest, prefix=prefix, sent_thinking=thinking)


def _sent_thinking(request: Request, history: History, fingerprinter: Fingerprinter) -> list[SentThinking]:
    return [
        SentThinking(
            message=message,
            index=index,
            signature_size=len(str(block.get("signature") or block.get("data") or "")),
            text=fingerprinter.of_visible_text(block),
            has_text_field=isinstance(block.get("thinking"), str),
        )
        for message, (raw, step) in enumerate(zip(request.messages, history.steps, strict=True))
        if step.message.role == "assistant"
        for index, block in enumerate(canonical.as_blocks(ANY.decode(raw).get("content")))
        if type(block) is dict and block.get("type") in THINKING_TYPES
    ]
