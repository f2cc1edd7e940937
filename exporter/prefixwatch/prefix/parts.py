"""Describes the two sides of an edit from their fingerprints."""

from prefixwatch.model.edit import Part
from prefixwatch.prefix.fingerprints import BlockFingerprint, ToolFingerprint


def part_of(item: BlockFingerprint | ToolFingerprint | None) -> Part | None:
    if item is None:
        return None
    return Part(item.type if isinstance(item, BlockFingerprint) else "tool", item.size, f"{item.digest:016x}")


def size_change(before: BlockFingerprint | None, after: BlockFingerprint | None) -> str:
    if before and after:
        if before.type != after.type:
            return f"{before.type} of {before.size:,} bytes became {after.type} of {after.size:,} bytes"
        if before.size == after.size:
            return f"{before.type} changed, and is still {after.size:,} bytes"
        return f"{before.type} went from {before.size:,} to {after.size:,} bytes"
    block = before or after
    return f"{block.type} of {block.size:,} bytes was {'added' if after else 'removed'}" if block else ""
