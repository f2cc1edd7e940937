"""What the stand-in is told to say."""

from typing import Any

import msgspec
from msgspec import Struct


class ToolCall(Struct, forbid_unknown_fields=True):
    name: str
    input: dict[str, Any] = {}


class Reply(Struct, forbid_unknown_fields=True):
    text: str = ""
    tool_calls: list[ToolCall] = []
    thinking: str | None = ""
    """The thinking block's visible text. None leaves the block out."""
    thinking_tokens: int = 120
    status: int = 200
    """Anything else is an error, with `text` as its message."""


def read_script(data: bytes) -> list[Reply]:
    """A JSON array whose items are replies, or strings that stand for a reply's text."""
    items = msgspec.json.decode(data.decode("utf-8-sig"), type=list[Reply | str])
    return [Reply(item) if isinstance(item, str) else item for item in items]
