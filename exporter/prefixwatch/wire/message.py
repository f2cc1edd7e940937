"""The parts of a response message that matter here."""

from typing import Any

from msgspec import Struct

from prefixwatch.wire.jsonio import Json

PREFIX_MISMATCH = "prefix_binding_mismatch"
DROPPED = "thinking_dropped"
ALLOWED = "thinking_mismatch_allowed"
OTHER_BINDINGS = ("model_binding_mismatch", "organization_binding_mismatch", "end_user_binding_mismatch")


class Entry(Struct, frozen=True, gc=False):
    """One item of `input_transformations`. Values that we don't know are kept."""

    type: str = ""
    reason: str = ""
    path: str = ""


class Message(Struct, gc=False):
    """Loosely typed, so that a surprise in one field doesn't cost the others."""

    id: Any = None
    model: Any = None
    content: Any = None
    usage: Any = None
    input_transformations: Any = None

    @property
    def blocks(self) -> list[Json]:
        return [block for block in self.content if type(block) is dict] if type(self.content) is list else []

    @property
    def entries(self) -> list[Entry] | None:
        """None when the array is absent, which means "not reported" and never "clean"."""
        if type(self.input_transformations) is not list:
            return None
        return [
            Entry(str(item.get("type") or ""), str(item.get("reason") or ""), str(item.get("path") or ""))
            if type(item) is dict
            else Entry()
            for item in self.input_transformations
        ]

    def tokens(self, *path: str) -> int:
        value = self.usage
        for name in path:
            value = value.get(name) if type(value) is dict else None
        return value if type(value) is int and 0 <= value < 2**31 else 0
