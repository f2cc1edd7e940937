"""One difference between a recorded prefix and the prefix now."""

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
    role: str = ""
    """Of the edited message."""
    tool: str = ""
    """The tool behind an edited call or result."""
    finding: str = ""

    @property
    def is_value(self) -> bool:
        """A value varies in a line that is otherwise fixed, as a clock does."""
        return bool(self.only) and self.only != ("whitespace",)
