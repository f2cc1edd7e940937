"""Removes the differences that the API ignores, so that equal prefixes become equal bytes.

The rules were revised after 0.2.0. Released stores hold digests of `encoded`, so that form never changes. The revised
rules decide what is an edit, and for most blocks and tools the two forms are the same bytes.
"""

from typing import Any

from msgspec.json import Encoder

from prefixwatch.wire.jsonio import Json

MEDIA_TYPES = ("image", "document")

_BLOCK_DEFAULTS: Json = {"is_error": False, "citations": [], "caller": {"type": "direct"}}
_TOOL_DEFAULTS: Json = {
    "type": "custom",
    "strict": False,
    "defer_loading": False,
    "description": "",
    "allowed_callers": ["direct"],
}
_MESSAGE_DEFAULTS: Json = {"clear_at": "never", "output_config": {}}
# Fields that hold further blocks. Anything else, such as a tool's input, is opaque content.
_NESTING_FIELDS = frozenset(("content", "source", "tool", "tool_changes", "tool_references"))
_TEXT_OR_BLOCKS = ("tool_result", "mcp_tool_result", "content")
# Fields whose JSON the model reads as it is, nulls included.
_VERBATIM_FIELDS = frozenset(("input", "input_schema", "input_examples", "output_schema", "output_examples"))
_DEFINING_TYPES = ("tool_addition", "compaction")

_sorted_json = Encoder(order="sorted").encode


def encoded(value: Any) -> bytes:
    data = _sorted_json(value)
    return _sorted_json(_without_nulls(value)) if b'":null' in data else data


def block_forms(block: Json) -> tuple[bytes, bytes]:
    """A canonical block's bytes under the released rules, and under the revised ones."""
    data = _sorted_json(block)
    if b'":null' in data or "caller" in block or block.get("type") in _DEFINING_TYPES:
        return both_forms(block)
    return data, data


def both_forms(block_or_tool: Json) -> tuple[bytes, bytes]:
    return encoded(released(block_or_tool)), _sorted_json(_revised(block_or_tool))


def released(value: Any) -> Any:
    """The released rules took `eager_input_streaming: false` for a default."""
    if type(value) is list:
        return list(map(released, value))
    if type(value) is not dict:
        return value
    return {
        name: item if name in _VERBATIM_FIELDS else released(item)
        for name, item in value.items()
        if not (name == "eager_input_streaming" and item is False)
    }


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
    return _sorted_json(_without_signatures(_revised(block))).decode()


def message_settings(message: Json) -> Json:
    """Whatever a message has beside its role and content."""
    return _without_defaults({**message, "role": None, "content": None}, _MESSAGE_DEFAULTS)


def _without_defaults(fields: Json, defaults: Json) -> Json:
    return {
        name: value
        for name, value in fields.items()
        if value is not None and name != "cache_control" and value != defaults.get(name)
    }


def _revised(value: Any) -> Any:
    if type(value) is list:
        return list(map(_revised, value))
    if type(value) is not dict or value.get("type") == "json":  # Converse's result that is JSON.
        return value
    result = {
        name: item if name in _VERBATIM_FIELDS else _revised(item)
        for name, item in value.items()
        if item is not None and name != "caller" and (name, item) != ("input_examples", [])
    }
    for name in ("input_schema", "output_schema"):
        if type(schema := result.get(name)) is dict:
            unset = [key for key in ("properties", "required") if schema.get(key) is None]
            result[name] = {key: item for key, item in schema.items() if key not in unset}
    return result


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
