"""Removes the differences that the API ignores, so that equal prefixes become equal bytes.

Stored digests depend on this form. A change here needs a new store format: see docs/architecture.md.
"""

from typing import Any

from msgspec.json import Encoder

from prefixwatch.wire.jsonio import Json

MEDIA_TYPES = ("image", "document")

_BLOCK_DEFAULTS: Json = {"is_error": False, "citations": [], "caller": {"type": "direct"}}
_TOOL_DEFAULTS: Json = {
    "type": "custom",
    "strict": False,
    "eager_input_streaming": False,
    "defer_loading": False,
    "description": "",
    "allowed_callers": ["direct"],
}
_MESSAGE_DEFAULTS: Json = {"clear_at": "never", "output_config": {}}
# Fields that hold further blocks. Anything else, such as a tool's input, is opaque content.
_NESTING_FIELDS = frozenset(("content", "source", "tool", "tool_changes", "tool_references"))
_TEXT_OR_BLOCKS = ("tool_result", "mcp_tool_result", "content")

_sorted_json = Encoder(order="sorted").encode


def encoded(value: Any) -> bytes:
    data = _sorted_json(value)
    return _sorted_json(_without_nulls(value)) if b'":null' in data else data


def as_blocks(content: Any) -> list[Any]:
    """A string stands for one text block."""
    if type(content) is list:
        return content
    if content is None:
        return []
    return [content if type(content) is dict else {"type": "text", "text": content}]


def block(original: Any, nested: list[Json]) -> Json | None:
    """The block's canonical form, or None if it says nothing. Blocks inside it are added to `nested`."""
    if type(original) is not dict:
        return {"type": "unknown", "value": original}
    kind = original.get("type")
    if kind == "url":
        return {"type": "url"}
    result = _without_defaults(original, _BLOCK_DEFAULTS)
    if kind == "text":
        text = result.get("text", "")
        result["text"] = text = text.strip() if type(text) is str else text
        return result if text else None
    if kind == "tool_definition" and type(result.get("definition")) is dict:
        result["definition"] = tool(result["definition"])
    for name in _NESTING_FIELDS.intersection(result):
        value = as_blocks(result[name]) if name == "content" and kind in _TEXT_OR_BLOCKS else result[name]
        if type(value) is list:
            inner = [child for item in value if (child := block(item, nested))]
            nested += inner
            result[name] = inner or None
        elif type(value) is dict and (child := block(value, nested)):
            nested.append(child)
            result[name] = child
    return result


def tool(original: Json) -> Json:
    return _without_defaults(original, _TOOL_DEFAULTS)


def is_deferred(definition: Json) -> bool:
    """An MCP toolset is deferred if all its tools are."""
    default, configs = definition.get("default_config"), definition.get("configs")
    if type(default) is not dict:
        return definition.get("defer_loading") is True
    overrides = [each for each in configs.values() if type(each) is dict] if type(configs) is dict else []
    return default.get("defer_loading") is True and all(each.get("defer_loading") is not False for each in overrides)


def readable(block: Json) -> str:
    """For content capture: plain text where that is all the block says, and otherwise its JSON, less any signature."""
    if block.keys() == {"type", "text"}:
        return str(block["text"])
    inner = block.get("content")
    if block.keys() == {"type", "tool_use_id", "content"} and type(inner) is list and len(inner) == 1:
        return readable(inner[0])
    return encoded(_without_signatures(block)).decode()


def message_settings(message: Json) -> Json:
    """Whatever a message has beside its role and content."""
    return _without_defaults({**message, "role": None, "content": None}, _MESSAGE_DEFAULTS)


def _without_defaults(fields: Json, defaults: Json) -> Json:
    return {
        name: value
        for name, value in fields.items()
        if value is not None and name != "cache_control" and value != defaults.get(name)
    }


def _without_signatures(value: Any) -> Any:
    if type(value) is list:
        return [_without_signatures(item) for item in value]
    if type(value) is not dict:
        return value
    hidden = ("signature", "data") if value.get("type") == "redacted_thinking" else ("signature",)
    return {
        name: item if name == "input" else _without_signatures(item)
        for name, item in value.items()
        if name not in hidden and not name.startswith("encrypted_")
    }


def _without_nulls(value: Any) -> Any:
    if type(value) is dict:
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    if type(value) is list:
        return [_without_nulls(item) for item in value]
    return value
