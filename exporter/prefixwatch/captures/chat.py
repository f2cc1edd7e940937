"""Rewrites OpenAI's chat format, in which LiteLLM logs, as the Messages API's.

Messages and blocks keep the indexes that LiteLLM gives them on the wire, so that the API's paths still fit.
"""

from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.json import Decoder

from prefixwatch.prefix.canonical import as_blocks
from prefixwatch.wire.jsonio import ANY, UNREADABLE, Json, decode, whole_number

# With any of these, the log doesn't say in what order the reply's blocks came.
_UNORDERED_FIELDS = ("citations", "web_search_results", "tool_results", "server_tool_calls", "compaction_blocks")
_MAX_CACHED_BYTES = 8192


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: Any = None


class _ToolCall(Struct, gc=False):
    id: str | None = None
    function: _Function | None = None


class _Message(Struct, gc=False):
    role: str = ""
    content: Any = None
    thinking_blocks: list[Json] | None = None
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str | None = None
    provider_specific_fields: Json | None = None


class _Usage(Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    prompt_tokens_details: Json | None = None
    completion_tokens_details: Json | None = None


_MESSAGE, _TOOLS = Decoder(_Message, float_hook=whole_number), Decoder(list[Json] | None)


def as_messages(logged: list[Raw]) -> tuple[Raw, list[Raw]]:
    """The system prompt and the messages. Neighbours with the same role become one message."""
    turns = [(_cached_turn if len(each) <= _MAX_CACHED_BYTES else _turn)(bytes(each)) for each in logged]
    merged = [
        (role, b"[%s]" % b",".join([blocks for _, blocks in run if blocks]))
        for role, run in groupby(turns, itemgetter(0))
    ]
    system = merged.pop(0)[1] if merged[0][0] == b"system" else b"[]"
    return Raw(system), [Raw(b'{"role":"%s","content":%s}' % turn) for turn in merged]


def as_tools(logged: Raw) -> Raw:
    return Raw(msgspec.json.encode([_tool(tool) for tool in decode(_TOOLS, logged) or ()]))


def as_message(response: Json) -> bytes:
    """Empty if the response holds no reply."""
    if not response.get("choices"):
        return msgspec.json.encode(response) if "content" in response else b""
    reply = msgspec.convert(msgspec.convert(response["choices"], list[Json])[0].get("message") or {}, _Message)
    extra, usage = (
        reply.provider_specific_fields or {},
        msgspec.convert(response.get("usage") or {}, _Usage, strict=False),
    )
    is_ordered = len(reply.thinking_blocks or ()) <= 1 and not any(map(extra.get, _UNORDERED_FIELDS))
    message = {
        "id": response.get("id"),
        "model": response.get("model"),
        "content": _blocks(reply) if is_ordered else [],
        "usage": _usage(usage),
        "input_transformations": extra.get("input_transformations"),
    }
    return msgspec.json.encode(message)


def _turn(logged: bytes) -> tuple[bytes, bytes]:
    """The role, and the blocks as JSON without the array's brackets."""
    message = decode(_MESSAGE, logged)
    role = {"assistant": b"assistant", "system": b"system", "developer": b"system"}.get(message.role, b"user")
    return role, msgspec.json.encode(_blocks(message))[1:-1]


# Each request repeats the messages of the one before it.
_cached_turn = lru_cache(maxsize=4096)(_turn)


def _blocks(message: _Message) -> list[Any]:
    if message.role == "tool":
        return [{"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.content}]
    calls = [_tool_use(call) for call in message.tool_calls or ()]
    if type(message.content) is str and message.thinking_blocks:
        return _as_written(message.content, message.thinking_blocks, message.provider_specific_fields or {}) + calls
    content = [_part(part) for part in as_blocks(message.content or None)]
    return [block for block in message.thinking_blocks or () if block not in content] + content + calls


def _as_written(text: str, thinking: list[Json], extra: Json) -> list[Any]:
    """LiteLLM joins a reply's text, and notes how much of it came before each thinking block."""
    offsets = extra.get("thinking_text_offsets")  # One LiteLLM proxy forwards them to another like this.
    if type(offsets) is not list or len(offsets) != len(thinking):
        offsets = [block.get("text_offset") for block in thinking]
    blocks: list[Any] = []
    start = 0
    for block, offset in zip(thinking, offsets, strict=True):
        end = max(start, msgspec.convert(offset or 0, int, strict=False))
        blocks += [*_text_blocks(text[start:end]), block]
        start = end
    return blocks + _text_blocks(text[start:])


def _text_blocks(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []


def _part(part: Any) -> Any:
    if type(part) is dict and part.get("type") == "image_url":
        return {"type": "image", "source": {"type": "base64", "data": part.get("image_url")}}
    return part


def _tool_use(call: _ToolCall) -> Json:
    function = call.function or _Function()
    arguments = function.arguments or {}
    if type(arguments) is str:
        with suppress(*UNREADABLE):
            arguments = decode(ANY, arguments.encode())
    return {"type": "tool_use", "id": call.id, "name": function.name, "input": arguments}


def _tool(tool: Json) -> Json:
    function = tool.get("function")
    if type(function) is not dict:
        return tool
    settings = {name: value for name, value in (tool | function).items() if name not in ("type", "function")}
    schema = settings.pop("parameters", None)
    return settings | {"input_schema": schema}


def _usage(usage: _Usage) -> Json:
    """OpenAI's `prompt_tokens` includes the cached ones, and Anthropic's `input_tokens` doesn't."""
    read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    return {
        "input_tokens": (usage.prompt_tokens or 0) - read - written,
        "output_tokens": usage.completion_tokens,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "cache_creation": (usage.prompt_tokens_details or {}).get("cache_creation_token_details"),
        "output_tokens_details": {"thinking_tokens": (usage.completion_tokens_details or {}).get("reasoning_tokens")},
    }
