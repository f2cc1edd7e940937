"""What is kept of a prefix in place of its text. These are stored as arrays: add fields at the end only."""

from collections.abc import Container

from msgspec import Struct

THINKING_TYPES = ("thinking", "redacted_thinking")


class Stored(Struct, array_like=True, omit_defaults=True, gc=False):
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


class MessageFingerprint(Stored):
    role: str
    blocks: tuple[BlockFingerprint, ...]
    settings: int = 0


class ToolFingerprint(Stored):
    name: str
    digest: int
    size: int
    deferred: bool = False


class SystemFingerprint(Stored, tag=1):
    key: int
    blocks: tuple[BlockFingerprint, ...]


class ToolsFingerprint(Stored, tag=2):
    key: int
    tools: tuple[ToolFingerprint, ...]
    """In order of name."""

    def visible(self, named: Container[str]) -> list[ToolFingerprint]:
        """A deferred tool joins the prefix only once something names it."""
        return [tool for tool in self.tools if not tool.deferred or tool.name in named]


class LineDigests(Stored, tag=3):
    """Digests of each line of a system block, or of each field of a tool. See `outline`."""

    rows: bytes
    fields: tuple[str, ...] = ()
