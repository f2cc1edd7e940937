"""The parts of a response message that matter here."""

from typing import Any

from msgspec import Struct

from prefixwatch.model.transformations import Transformation
from prefixwatch.wire.jsonio import Json, value_at


class Message(Struct, gc=False):
    """Loosely typed, so that a surprise in one field doesn't cost the others."""

    id: Any = None
    model: Any = None
    content: Any = None
    usage: Any = None
    input_transformations: Any = None
    diagnostics: Any = None
    context_management: Any = None

    @property
    def blocks(self) -> tuple[Json, ...]:
        return tuple([block for block in self.content if type(block) is dict]) if type(self.content) is list else ()

    @property
    def entries(self) -> tuple[Transformation, ...] | None:
        """None when the array is absent, which means "not reported" and never "clean"."""
        if type(self.input_transformations) is not list:
            return None
        entries = [
            Transformation(str(item.get("type") or ""), str(item.get("reason") or ""), str(item.get("path") or ""))
            if type(item) is dict
            else Transformation()
            for item in self.input_transformations
        ]
        return tuple(entries)

    @property
    def cache_miss_reason(self) -> str:
        return str(value_at(self.diagnostics, "cache_miss_reason", "type") or "")

    @property
    def has_context_edits(self) -> bool:
        return bool(value_at(self.context_management, "applied_edits"))


def tokens(usage: Any, *path: str) -> int:
    value = value_at(usage, *path)
    return value if type(value) is int and 0 <= value < 2**31 else 0
