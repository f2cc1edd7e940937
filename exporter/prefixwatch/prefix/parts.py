"""Pairs up the blocks that differ, and describes the two sides of an edit."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import zip_longest

from prefixwatch.model.edit import Edit, Part
from prefixwatch.prefix.align import align, differing_middle
from prefixwatch.prefix.fingerprints import BlockFingerprint, ToolFingerprint

BlockPair = tuple[BlockFingerprint | None, BlockFingerprint | None]


def block_pairs(old: Sequence[BlockFingerprint], new: Sequence[BlockFingerprint]) -> Iterator[BlockPair]:
    """Each block that changed, vanished or appeared."""
    for removed, added in align(old, new, (lambda block: (block.content,), _identity, lambda block: (block.type,))):
        start, end = differing_middle([block.content for block in removed], [block.content for block in added])
        yield from zip_longest(removed[start : len(removed) - end], added[start : len(added) - end])


def part_of(item: BlockFingerprint | ToolFingerprint | None) -> Part | None:
    if item is None:
        return None
    kind = item.type if isinstance(item, BlockFingerprint) else "tool"
    return Part(kind, item.size, f"{item.content:016x}")


def size_change(before: BlockFingerprint | None, after: BlockFingerprint | None, name: str = "") -> str:
    """`name` is what to call the block, if not its type."""
    block = before or after
    assert block
    name = name or block.type
    if not (before and after):
        return f"{name} of {block.size:,} bytes was {'added' if after else 'removed'}"
    if before.type != after.type:
        return f"{name} of {before.size:,} bytes became {after.type} of {after.size:,} bytes"
    if before.digest == after.digest:
        return f"{name} differs only in a null, or in eager_input_streaming: false"
    if before.size == after.size:
        return f"{name} changed, and is still {after.size:,} bytes"
    return f"{name} went from {before.size:,} to {after.size:,} bytes"


def is_slight(edit: Edit) -> bool:
    before, after = edit.before, edit.after
    if not (before and after and before.type == after.type):
        return False
    return abs(before.size - after.size) <= max(4, before.size // 10)


def _identity(block: BlockFingerprint) -> tuple[Hashable, ...]:
    return ((block.type, block.identity),) if block.identity else ()
