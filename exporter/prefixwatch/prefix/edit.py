"""One difference between a block's record and its prefix now."""

from msgspec import Struct

from prefixwatch.prefix.prints import BlockPrint, ToolPrint


class Part(Struct, frozen=True, gc=False):
    """One side of an edit."""

    type: str
    size: int
    """In bytes: of the text, or of the JSON for other blocks."""
    digest: str
    """Finds the text, where content capture has kept it."""

    @classmethod
    def of(cls, item: BlockPrint | ToolPrint | None) -> "Part | None":
        if item is None:
            return None
        return cls(item.type if isinstance(item, BlockPrint) else "tool", item.size, f"{item.digest:016x}")


class Edit(Struct, gc=False):
    cause: str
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


def size_change(before: BlockPrint | None, after: BlockPrint | None) -> str:
    if before and after:
        if before.type != after.type:
            return f"{before.type} of {before.size:,} bytes became {after.type} of {after.size:,} bytes"
        if before.size == after.size:
            return f"{before.type} changed, and is still {after.size:,} bytes"
        return f"{before.type} went from {before.size:,} to {after.size:,} bytes"
    block = before or after
    return f"{block.type} of {block.size:,} bytes was {'added' if after else 'removed'}" if block else ""
