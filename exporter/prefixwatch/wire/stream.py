"""Rebuilds a message from its stream of events, as far as the stream got."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.json import Decoder

from prefixwatch.wire.jsonio import ANY, UNREADABLE, Json, decode, whole_number
from prefixwatch.wire.message import Message

_DATA_LINE = re.compile(rb"\ndata:(.*)")


class Delta(Struct, gc=False):
    type: str = ""
    text: str = ""
    thinking: str = ""
    partial_json: str = ""
    signature: str | None = None
    citation: Any = None
    content: Any = None
    encrypted_content: Any = None
    input_transformations: Any = None


class Event(Struct, gc=False):
    type: str = ""
    index: int = 0
    delta: Delta | None = None
    content_block: Json | None = None
    message: Message | None = None
    usage: Json | None = None
    input_transformations: Any = None
    diagnostics: Any = None
    context_management: Any = None
    incomplete: Any = None


_EVENT = Decoder(Event, float_hook=whole_number)


def sse_payloads(body: bytes) -> list[bytes]:
    """The API and its gateways write each event's data on one line."""
    return _DATA_LINE.findall(b"\n" + body)


def read_events(payloads: list[bytes]) -> list[Event]:
    """An event that is cut or unreadable is skipped."""
    with suppress(*UNREADABLE):
        return _EVENT.decode_lines(b"\n".join(payloads))
    events = []
    for payload in payloads:
        with suppress(*UNREADABLE):
            events.append(decode(_EVENT, payload))
    return events


def assemble(events: Iterable[Event]) -> Message | None:
    """None when the stream ended before `message_start`."""
    message = None
    blocks: dict[int, Json] = {}
    deltas: defaultdict[int, list[Delta]] = defaultdict(list)
    for event in events:
        kind = event.type
        if kind == "content_block_delta":
            if event.delta:
                deltas[event.index].append(event.delta)
        elif kind == "content_block_start":
            blocks[event.index] = event.content_block or {}
        elif kind == "content_block_stop" and event.incomplete:
            blocks.pop(event.index, None)
        elif kind == "message_start" and event.message:
            message = event.message
        elif kind == "message_delta" and message:
            _finish(message, event)
    if message:
        message.content = [*message.blocks, *[_filled(block, deltas[index]) for index, block in blocks.items()]]
    return message


def _finish(message: Message, event: Event) -> None:
    if event.usage:
        earlier = message.usage if type(message.usage) is dict else {}
        message.usage = earlier | {name: value for name, value in event.usage.items() if value is not None}
    message.diagnostics = event.diagnostics or message.diagnostics
    message.context_management = event.context_management or message.context_management
    for entries in (event.delta and event.delta.input_transformations, event.input_transformations):
        if entries is not None:
            message.input_transformations = entries


def _filled(block: Json, deltas: list[Delta]) -> Json:
    if text := "".join([delta.text for delta in deltas]):
        block["text"] = f"{block.get('text') or ''}{text}"
    if thinking := "".join([delta.thinking for delta in deltas]):
        block["thinking"] = f"{block.get('thinking') or ''}{thinking}"
    if tool_input := "".join([delta.partial_json for delta in deltas]):
        with suppress(*UNREADABLE):
            block["input"] = decode(ANY, tool_input.encode())
    if citations := [delta.citation for delta in deltas if delta.citation]:
        block["citations"] = citations
    for delta in deltas:
        if delta.signature:
            block["signature"] = delta.signature
        if delta.type == "compaction_delta":
            block.update(content=delta.content, encrypted_content=delta.encrypted_content)
    return block
