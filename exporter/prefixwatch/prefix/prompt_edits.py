"""Names the differences in `system` and `tools`."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from prefixwatch.model.edit import Edit
from prefixwatch.prefix import keys
from prefixwatch.prefix.check import PrefixCheck, ToolChange
from prefixwatch.prefix.entries import Record, Turn
from prefixwatch.prefix.fingerprints import BlockFingerprint, LineDigests
from prefixwatch.prefix.ledger import Ledger
from prefixwatch.prefix.line_changes import Change, changed_fields, changed_lines, share_a_line
from prefixwatch.prefix.line_patches import line_digests_of
from prefixwatch.prefix.parts import block_pairs, part_of, size_change

_KIND_WORDS = {"date": "a date", "time": "a time", "number": "a number", "id": "an id", "whitespace": "whitespace"}


def prompt_edits(check: PrefixCheck, record: Record | Turn, place: tuple[int, int]) -> list[Edit]:
    """The edits since the record was made, as a block at this message and index sees them."""
    ledger, present = check.ledger, check.prefix.system.blocks
    in_tools = [_tool_edit(ledger, change) for change in check.tool_changes(record, place) or ()]
    if check.has_system(record.system):
        return in_tools
    recorded = check.recorded_system(record.system)
    if recorded is None:
        return [Edit("system_rerendered", "system", "the system prompt differs"), *in_tools]
    if in_tools and _share_no_line(ledger, recorded, present):
        before, after = (part_of(side[0]) if side else None for side in (recorded, present))
        return [Edit("prompt_swapped", "system", "another call's system prompt and tools were sent", before, after)]
    return [*_system_edits(ledger, recorded, present), *in_tools]


def _system_edits(ledger: Ledger, old: Sequence[BlockFingerprint], new: Sequence[BlockFingerprint]) -> Iterator[Edit]:
    for before, after in block_pairs(old, new):
        path = f"system.{after.index if after else before and before.index}"
        edit = Edit("system_rerendered", path, size_change(before, after), part_of(before), part_of(after))
        changes = _changes(ledger, before.digest, after.digest, changed_lines) if before and after else []
        for change in changes:
            line = change.line + (after.blank_lines if after else 0)
            yield replace(edit, line=line, only=change.only, detail=f"line {line}: {_words(change)}")
        if not changes:
            yield edit


def _tool_edit(ledger: Ledger, tools: ToolChange) -> Edit:
    before, after = tools
    path = f"tools.{before.name if before else after and after.name}"
    edit = Edit("tool_schema_changed", path, "the definition differs", part_of(before), part_of(after))
    if not (before and after):
        return replace(edit, cause="tool_set_changed", detail=f"the tool was {'added' if after else 'removed'}")
    if before.digest == after.digest:
        return replace(edit, detail="only a null in a schema or example, or eager_input_streaming: false, differs")
    for change in _changes(ledger, before.digest, after.digest, changed_fields):
        return replace(edit, field=change.field, only=change.only, detail=f"{change.field}: {_words(change)}")
    return edit


def _share_no_line(ledger: Ledger, old: Sequence[BlockFingerprint], new: Sequence[BlockFingerprint]) -> bool:
    ledger.load(keys.line_digests(block.digest) for block in (*old, *new))
    was, now = ([line_digests_of(block.digest, ledger) for block in side] for side in (old, new))
    return None not in (*was, *now) and not share_a_line(filter(None, was), filter(None, now))


def _changes(
    ledger: Ledger, before: int, after: int, compare: Callable[[LineDigests, LineDigests], list[Change]]
) -> list[Change]:
    old, new = line_digests_of(before, ledger), line_digests_of(after, ledger)
    return compare(old, new) if old and new else []


def _words(change: Change) -> str:
    if change.only:
        kinds = " and ".join(_KIND_WORDS[kind] for kind in change.only)
        return f"only {kinds} {'differs' if len(change.only) == 1 else 'differ'}"
    return "the text differs" if change.action == "changed" else f"it was {change.action}"
