"""What is kept of a prefix in place of its text.

These are stored as arrays. A new field goes at the end, with a default, and enters no key.
"""

from collections.abc import Sized

from msgspec import Struct

THINKING_TYPES = ("thinking", "redacted_thinking")
LISTING = "mcp_tool_listing"


class Stored(Struct, array_like=True, gc=False):
    pass


class BlockFingerprint(Stored):
    type: str
    index: int
    """Its place on the wire."""
    digest: int
    """For a thinking block, the digest of its signature: the key of its record."""
    size: int = 0
    identity: int = 0
    """What survives an edit: a tool call's id, or a compaction block's signature."""
    media: int = 0
    """The digest of the images and documents that it is or holds."""
    by_url: bool = False
    tools_named: tuple[str, ...] = ()
    blank_lines: int = 0
    """Lines before the text begins. The digest ignores them, but line numbers must not."""
    signed: bool = False
    tool: str = ""
    """The tool that it calls."""
    servers_named: tuple[str, ...] = ()
    revised: int | None = None
    """Its digest under the revised rules of `canonical`, or 0 if that is `digest`. 0.1.0 and 0.2.0 made none."""

    @property
    def content(self) -> int:
        """The digest that tells whether it was edited."""
        return self.revised or self.digest


class MessageFingerprint(Stored):
    role: str
    blocks: tuple[BlockFingerprint, ...]
    settings: int = 0
    key_order: int = 0
    """A short digest of its calls' inputs as they were written. Only the prompt cache depends on it."""


class ToolFingerprint(Stored):
    name: str
    digest: int
    size: int
    deferred: bool = False
    unpinned: int = 0
    """For an MCP toolset that pins its `tools`, the digest that it has without them."""
    revised: int = 0
    """As for a block. Every release stores tools under the same keys, so only a record tells whether this is known."""

    @property
    def content(self) -> int:
        return self.revised or self.digest

    def is_same(self, other: "ToolFingerprint", has_revised: bool) -> bool:
        if self.digest == other.digest and not has_revised:
            return True
        is_pinning = self.digest == other.unpinned or self.unpinned == other.digest
        return is_pinning or self.content == other.content


class SystemFingerprint(Stored, tag=1):
    key: int
    blocks: tuple[BlockFingerprint, ...]


class ToolsFingerprint(Stored, tag=2):
    key: int
    tools: tuple[ToolFingerprint, ...]
    """In order of name."""


class LineDigests(Stored, tag=3):
    """Digests of each line of a system block, or of each field of a tool. See `line_digests`."""

    rows: bytes
    fields: tuple[str, ...] = ()


class SentTool(Stored):
    name: str
    schema: int
    key_order: int
    """Short digests of its schema: with the keys sorted, and as they were written."""


class CacheSettings(Stored, tag=20):
    """What the prompt cache depends on, and the prefix check doesn't."""

    key: int
    parameters: dict[str, str]
    """Empty for one that isn't set. A value that could hold text is `#` and its digest."""
    tools: tuple[SentTool, ...]
    """In the order sent."""


def size_in_memory(parts: Sized) -> int:
    """Roughly the bytes of a fingerprint that has these blocks or tools."""
    return 150 + 230 * len(parts)
