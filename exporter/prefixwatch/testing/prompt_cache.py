"""The stand-in's prompt cache, by the rules that Anthropic documents. Its tokens are four bytes each."""

import time
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from msgspec.json import encode

from prefixwatch.prefix import canonical
from prefixwatch.prefix.cache import Cache
from prefixwatch.prefix.fingerprinter import Prefix
from prefixwatch.prefix.fingerprints import THINKING_TYPES
from prefixwatch.testing.binding import RefusalError, Routing
from prefixwatch.wire.jsonio import Json
from prefixwatch.wire.models import model_of, runs_check
from prefixwatch.wire.rejections import BETA

BYTES_PER_TOKEN = 4
_SHORT_LIFE, _LONG_LIFE = 300, 3600
_MAX_MARKERS = 4
_LOOKBACK = 20
_FRAMING_TOKENS = 4


class _Block(NamedTuple):
    identity: object
    size: int = 0
    marker: Json | None = None
    type: str = ""


class _Point(NamedTuple):
    """The prompt up to the end of a block."""

    key: int
    tokens: int
    position: int
    life: int
    """Of the entry that is written there, or 0 if it has no marker."""


class PromptCache:
    """An entry can be read as soon as it is written, since the stand-in answers one request at a time."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._entries: Cache[tuple[float, int]] = Cache(16, 50_000)
        """When each was last used, and its life."""

    def usage(self, request: Json, prefix: Prefix, routing: Routing, dropped: Collection[str]) -> Json:
        """`dropped` holds the paths of the thinking that the model doesn't get."""
        now, points = self._clock(), _points(request, prefix, routing, dropped)
        markers = [point for point in points if point.life and point.tokens >= model_of(routing.model).shortest_cached]
        read = 0
        for point in points:
            if (entry := self._entries[point.key]) and now - entry[0] <= entry[1] and _is_in_reach(point, markers):
                read, self._entries[point.key] = point.tokens, (now, entry[1])
        self._entries.update({marker.key: (now, marker.life) for marker in markers})
        self._entries.age()
        cached = max([marker.tokens for marker in markers], default=0)
        for_an_hour = max([read, *[marker.tokens for marker in markers if marker.life == _LONG_LIFE]])
        return {
            "input_tokens": _FRAMING_TOKENS + points[-1].tokens - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
            "cache_creation": {
                "ephemeral_5m_input_tokens": cached - for_an_hour,
                "ephemeral_1h_input_tokens": for_an_hour - read,
            },
        }


def check_markers(request: Json) -> None:
    contents = [request.get("tools"), request.get("system"), *[each.get("content") for each in request["messages"]]]
    blocks = [request, *[block for content in contents for block in canonical.as_blocks(content)]]
    if (found := sum([bool(block.get("cache_control")) for block in blocks])) > _MAX_MARKERS:
        raise RefusalError(f"A maximum of {_MAX_MARKERS} blocks with cache_control may be provided. Found {found}.")


def _is_in_reach(point: _Point, markers: list[_Point]) -> bool:
    return any(point.tokens <= each.tokens and each.position - point.position <= _LOOKBACK for each in markers)


def _points(request: Json, prefix: Prefix, routing: Routing, dropped: Collection[str]) -> list[_Point]:
    blocks = list(_blocks(request, prefix, routing, dropped))
    blocks[-1] = blocks[-1]._replace(marker=blocks[-1].marker or request.get("cache_control"))
    points, key, size, position, last_type = [], 0, 0, 0, ""
    for block in blocks:
        key, size = hash((key, block.identity)), size + block.size
        position += not (block.type == last_type and block.type in ("tool_use", "tool_result"))
        life = 0 if not block.marker else _LONG_LIFE if block.marker.get("ttl") == "1h" else _SHORT_LIFE
        points.append(_Point(key, size // BYTES_PER_TOKEN, position, life))
        last_type = block.type
    return points


def _blocks(request: Json, prefix: Prefix, routing: Routing, dropped: Collection[str]) -> Iterator[_Block]:
    """In the prompt's order. A setting stands where a change of it starts to miss, and here every beta counts."""
    yield _Block((routing.model, routing.organization, routing.betas - {BETA}))
    for tool in request.get("tools") or ():
        if not canonical.is_deferred(tool):
            definition = canonical.encoded(canonical.tool(tool))
            yield _Block((definition, encode(tool.get("input_schema"))), len(definition), tool.get("cache_control"))
    yield _Block(request.get("speed") or "standard")
    system = canonical.as_blocks(request.get("system"))
    for block in prefix.system.blocks:
        yield _Block(block.digest, block.size, _marker(system, block.index))
    yield _Block(_settings_of_messages(request, prefix, routing.model))
    yield from _message_blocks(request, prefix, routing.model, dropped)


def _settings_of_messages(request: Json, prefix: Prefix, model: str) -> tuple[object, ...]:
    thinking, choice = request.get("thinking") or {}, request.get("tool_choice") or {}
    return (
        thinking.get("type") or ("adaptive" if runs_check(model) else "disabled"),
        thinking.get("budget_tokens"),
        (request.get("output_config") or {}).get("effort") or "high",
        choice.get("type") or "auto",
        choice.get("name"),
        any(block.media for step in prefix.history.steps for block in step.message.blocks),
    )


def _message_blocks(request: Json, prefix: Prefix, model: str, dropped: Collection[str]) -> Iterator[_Block]:
    messages = [step.message for step in prefix.history.steps]
    held = len(messages) - len(request["messages"])  # The server holds a thread's earlier messages.
    questions = [
        number
        for number, message in enumerate(messages)
        if message.role == "user" and any(block.type != "tool_result" for block in message.blocks)
    ]
    thinking_from = 0 if model_of(model).keeps_thinking else max(questions, default=0)
    for number, message in enumerate(messages):
        sent = canonical.as_blocks(request["messages"][number - held].get("content")) if number >= held else []
        for block in message.blocks:
            is_dropped = number < thinking_from or f"messages.{number - held}.content.{block.index}" in dropped
            if not (block.type in THINKING_TYPES and is_dropped):
                identity = (message.role, message.settings, message.key_order, block.digest)
                yield _Block(identity, block.size, _marker(sent, block.index), block.type)


def _marker(blocks: list[Json], index: int) -> Json | None:
    marker: Json | None = blocks[index].get("cache_control") if index < len(blocks) else None
    return marker
