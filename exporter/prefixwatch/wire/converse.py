"""Rewrites Bedrock's Converse format as the Messages API's, block for block, so that indexes stay those on the wire."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct, field
from msgspec.json import Decoder
from msgspec.structs import replace

from prefixwatch.wire.eventstream import Frame
from prefixwatch.wire.jsonio import ANY, UNREADABLE, Json, decode, whole_number
from prefixwatch.wire.message import Message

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


class _Part(_Wire):
    """The start of a streamed block, or a delta."""

    text: str = ""
    tool_use: _ToolUse | None = None
    tool_result: _ToolResult | list[Json] | None = None
    reasoning_content: _Reasoning | None = None
    citation: Json | None = None


class _Response(_Wire):
    """A whole response, or any one event of a stream."""

    output: _Output | None = None
    usage: Json | None = None
    extra: Json | None = field(default=None, name="additionalModelResponseFields")
    content_block_index: int = 0
    start: _Part | None = None
    delta: _Part | None = None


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
    """None when the stream ended before `messageStart`."""
    message = None
    parts: defaultdict[int, list[_Part]] = defaultdict(list)
    for kind, payload in frames:
        with suppress(*UNREADABLE):
            event = decode(_RESPONSE, payload)
            if kind == "messageStart":
                message = Message()
            elif part := event.start or event.delta:
                parts[event.content_block_index].append(part)
            elif message:
                message.usage = _usage(event) if event.usage else message.usage
                if (entries := _entries(event)) is not None:
                    message.input_transformations = entries
    if message:
        message.content = list(map(_joined, parts.values()))
    return message


def _joined(parts: list[_Part]) -> Json:
    """The block that a response would hold if it weren't streamed."""
    first, text = parts[0], "".join([part.text for part in parts])
    if call := first.tool_use:
        arguments, sent = {}, "".join([str(part.tool_use.input or "") for part in parts if part.tool_use])
        with suppress(*UNREADABLE):
            arguments = decode(ANY, sent.encode())
        return _call(replace(call, input=arguments))
    if type(result := first.tool_result) is _ToolResult:
        content = [item for part in parts if type(part.tool_result) is list for item in part.tool_result]
        with suppress(*UNREADABLE):
            return _result(replace(result, content=content))
    if thoughts := [part.reasoning_content for part in parts if part.reasoning_content]:
        signature = next((each.signature for each in reversed(thoughts) if each.signature), None)
        return _thinking(_Reasoning("".join([each.text for each in thoughts]), signature, thoughts[0].redacted_content))
    if citations := [part.citation for part in parts if part.citation]:
        return _block({"citationsContent": {"content": [{"text": text}], "citations": citations}})
    return _block({"text": text})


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


def _call(call: _ToolUse) -> Json:
    return {"type": "tool_use", "id": call.tool_use_id, "name": call.name, "input": call.input}


def _result(result: _ToolResult) -> Json:
    content, failed = list(map(_block, result.content)), result.status == "error"
    return {"type": "tool_result", "tool_use_id": result.tool_use_id, "content": content, "is_error": failed}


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
            return _call(msgspec.convert(value, _ToolUse))
        case "toolResult":
            return _result(msgspec.convert(value, _ToolResult))
    return {"type": kind, "value": value}


def _tool(tool: Json) -> Json:
    spec = dict(msgspec.convert(tool.get("toolSpec") or next(iter(tool.values()), {}), Json))
    schema = spec.pop("inputSchema", None)
    return spec | {"input_schema": schema.get("json") if type(schema) is dict else schema}
