"""Rewrites Bedrock's Converse format as the Messages API's, block for block, so that indexes stay those on the wire."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from prefixwatch.wire import stream
from prefixwatch.wire.eventstream import Frame
from prefixwatch.wire.jsonio import UNREADABLE, Json, decode, whole_number
from prefixwatch.wire.message import Message
from prefixwatch.wire.stream import Delta, Event

# Converse passes on only those fields of the model's own response that the request asks for.
RESPONSE_FIELD_PATH = "/input_transformations"


class _Wire(Struct, rename="camel", gc=False):
    pass


class _Reasoning(_Wire):
    text: str = ""
    signature: str | None = None
    redacted_content: str | None = None
    reasoning_text: "_Reasoning | None" = None


class _ToolUse(_Wire):
    tool_use_id: str | None = None
    name: str | None = None
    input: Any = None


class _ToolResult(_Wire):
    tool_use_id: str | None = None
    content: list[Json] = []
    status: str | None = None


class _Turn(_Wire):
    role: str = ""
    content: list[Json] = []


class _ToolConfig(_Wire):
    tools: list[Json] = []
    tool_choice: dict[str, Json] | None = None


class _Request(_Wire):
    messages: list[_Turn]
    system: list[Json] | None = None
    tool_config: _ToolConfig | None = None
    model_id: str | None = None
    extra: Json | None = field(default=None, name="additionalModelRequestFields")


class _Output(_Wire):
    message: _Turn


class _BlockDelta(_Wire):
    text: str = ""
    tool_use: _ToolUse | None = None
    reasoning_content: _Reasoning | None = None


class _Response(_Wire):
    """A whole response, or any one event of a stream."""

    output: _Output | None = None
    usage: Json | None = None
    extra: Json | None = field(default=None, name="additionalModelResponseFields")
    content_block_index: int = 0
    start: _BlockDelta | None = None
    delta: _BlockDelta | None = None


_REQUEST, _RESPONSE = Decoder(_Request, float_hook=whole_number), Decoder(_Response, float_hook=whole_number)


def as_messages_request(body: bytes | Raw) -> bytes:
    request = decode(_REQUEST, body)
    extra = request.extra or {}
    tools = (
        [_tool(tool) for tool in request.tool_config.tools if "cachePoint" not in tool] if request.tool_config else []
    )
    choices = (request.tool_config and request.tool_config.tool_choice) or {}
    return msgspec.json.encode(
        {
            "model": request.model_id,
            **{name: extra.get(name) for name in ("thinking", "output_config", "speed", "anthropic_beta")},
            "tool_choice": next(({"type": kind} | fields for kind, fields in choices.items()), None),
            "system": [_block(block) for block in request.system or ()],
            "tools": tools + (extra["tools"] if type(extra.get("tools")) is list else []),
            "messages": [{"role": turn.role, "content": list(map(_block, turn.content))} for turn in request.messages],
        }
    )


def read_response(body: bytes) -> Message | None:
    response = decode(_RESPONSE, body)
    if response.output is None:
        return None
    content = [_block(block) for block in response.output.message.content]
    return Message(content=content, usage=_usage(response), input_transformations=_entries(response))


def assemble(frames: Iterable[Frame]) -> Message | None:
    events = []
    started: set[int] = set()
    for kind, payload in frames:
        with suppress(*UNREADABLE):
            event = decode(_RESPONSE, payload)
            index = event.content_block_index
            if kind == "messageStart":
                events.append(Event("message_start", message=Message()))
            elif part := event.start or event.delta:
                if index not in started:
                    started.add(index)
                    events.append(Event("content_block_start", index, content_block=_opening(part)))
                events.append(Event("content_block_delta", index, _delta(part)))
            else:
                events.append(Event("message_delta", usage=_usage(event), input_transformations=_entries(event)))
    return stream.assemble(events)


def _opening(part: _BlockDelta) -> Json:
    if part.tool_use:
        return {"type": "tool_use", "id": part.tool_use.tool_use_id, "name": part.tool_use.name, "input": {}}
    if part.reasoning_content:
        return _thinking(_Reasoning(redacted_content=part.reasoning_content.redacted_content))
    return {"type": "text", "text": ""}


def _delta(part: _BlockDelta) -> Delta:
    if part.tool_use:
        return Delta(partial_json=str(part.tool_use.input or ""))
    if part.reasoning_content:
        return Delta(thinking=part.reasoning_content.text, signature=part.reasoning_content.signature)
    return Delta(text=part.text)


def _usage(response: _Response) -> Json:
    usage = response.usage or {}
    details = usage.get("cacheDetails")
    by_ttl = {
        f"ephemeral_{each.get('ttl')}_input_tokens": each.get("inputTokens")
        for each in (details if type(details) is list else ())
        if type(each) is dict
    }
    return {
        "input_tokens": usage.get("inputTokens"),
        "cache_read_input_tokens": usage.get("cacheReadInputTokens"),
        "cache_creation_input_tokens": usage.get("cacheWriteInputTokens"),
        "cache_creation": by_ttl or None,
    }


def _entries(response: _Response) -> Any:
    return (response.extra or {}).get("input_transformations")


def _thinking(reasoning: _Reasoning) -> Json:
    if reasoning.redacted_content:
        return {"type": "redacted_thinking", "data": reasoning.redacted_content}
    text = reasoning.reasoning_text or reasoning
    return {"type": "thinking", "thinking": text.text, "signature": text.signature}


def _block(block: Json) -> Json:
    """A Converse block is an object with one key, which is its type."""
    kind, value = next(((kind, value) for kind, value in block.items() if value is not None), ("text", ""))
    match kind:
        case "text":
            return {"type": "text", "text": value}
        case "cachePoint":
            return {"type": "text", "text": ""}  # Says nothing, and holds its index.
        case "reasoningContent":
            return _thinking(msgspec.convert(value, _Reasoning))
        case "toolUse":
            call = msgspec.convert(value, _ToolUse)
            return {"type": "tool_use", "id": call.tool_use_id, "name": call.name, "input": call.input}
        case "toolResult":
            result = msgspec.convert(value, _ToolResult)
            content, failed = list(map(_block, result.content)), result.status == "error"
            return {"type": "tool_result", "tool_use_id": result.tool_use_id, "content": content, "is_error": failed}
    return {"type": kind, "value": value}


def _tool(tool: Json) -> Json:
    spec = dict(msgspec.convert(tool.get("toolSpec") or next(iter(tool.values()), {}), Json))
    schema = spec.pop("inputSchema", None)
    return spec | {"input_schema": schema.get("json") if type(schema) is dict else schema}
