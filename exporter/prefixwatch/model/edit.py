"""One difference between a block's record and its prefix now."""

from msgspec import Struct

from prefixwatch.model.causes import Cause


class Part(Struct, frozen=True, gc=False):
    """One side of an edit."""

    type: str
    size: int
    """In bytes: of the text, or of the JSON for other blocks."""
    digest: str
    """Finds the text, where content capture has kept it."""


class Edit(Struct, gc=False):
    cause: Cause
    path: str
    detail: str
    """What changed, in words, with no text from the conversation."""
    before: Part | None = None
    after: Part | None = None
    line: int = 0
    field: str = ""
    only: tuple[str, ...] = ()
    """`date`, `time`, `number`, `id` or `whitespace`, where nothing else differs."""

    @property
    def place(self) -> str:
        """The path with message indexes set aside, which is what breaks are grouped by."""
        if not self.path.startswith("messages"):
            return self.path
        part = self.before or self.after
        return f"messages.*.{part.type}" if part and self.cause != "reserialized" else "messages.*"
