"""Lists every edit between a stale block's record and its prefix now: system, then tools, then messages."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from prefixwatch.model.edit import Edit
from prefixwatch.prefix import message_edits as messages
from prefixwatch.prefix.check import Placed, PrefixCheck
from prefixwatch.prefix.fingerprints import LineDigests, SystemFingerprint, ToolFingerprint, ToolsFingerprint
from prefixwatch.prefix.history import ThinkingBlock
from prefixwatch.prefix.ledger import Ledger, Record, line_digests_key
from prefixwatch.prefix.line_digests import Change, changed_field, changed_line
from prefixwatch.prefix.parts import part_of, size_change

_KIND_WORDS = {"date": "a date", "time": "a time", "number": "a number", "id": "an id", "whitespace": "whitespace"}


class Stale(NamedTuple):
    thought: ThinkingBlock
    record: Record
    kept_predecessor: int


def diagnose(check: PrefixCheck, first: Stale, last: Stale) -> list[Edit]:
    """The edits before `first`. Two causes show only over a longer stretch, which `last` provides."""
    in_system, in_messages = list(_system_edits(check, first.record)), _message_edits(check, first)
    if in_system or any(messages.is_slight(each.edit) for each in in_messages):
        wider = in_messages if last is first else _message_edits(check, last)
        _blame_moved_messages(in_system, wider)
        if messages.looks_reserialized(wider):
            messages.blame_reserializing(in_messages)
    return [*in_system, *_tool_edits(check, first), *(each.edit for each in in_messages)]


def _system_edits(check: PrefixCheck, record: Record) -> Iterator[Edit]:
    if record.system == check.prefix.system.key:
        return
    recorded = check.ledger.get(record.system, SystemFingerprint)
    if recorded is None:
        yield Edit("system_rerendered", "system", "the system prompt differs")
        return
    for before, after in messages.block_pairs(recorded.blocks, check.prefix.system.blocks):
        path = f"system.{after.index if after else before and before.index}"
        edit = Edit("system_rerendered", path, size_change(before, after), part_of(before), part_of(after))
        if before and after and (change := _change(check.ledger, before.digest, after.digest, changed_line)):
            edit.line, edit.only = change.line + after.blank_lines, change.only
            edit.detail = f"line {edit.line}: {_words(change)}"
        yield edit


def _tool_edits(check: PrefixCheck, stale: Stale) -> Iterator[Edit]:
    if stale.record.tools == check.prefix.tools.key:
        return
    recorded = check.ledger.get(stale.record.tools, ToolsFingerprint)
    if recorded is None:
        return
    old, new = ({tool.name: tool for tool in side} for side in check.visible_tools(stale.thought, recorded))
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            yield _tool_edit(check.ledger, name, old.get(name), new.get(name))


def _tool_edit(ledger: Ledger, name: str, before: ToolFingerprint | None, after: ToolFingerprint | None) -> Edit:
    edit = Edit("tool_schema_changed", f"tools.{name}", "the definition differs", part_of(before), part_of(after))
    if not (before and after):
        edit.cause, edit.detail = "tool_set_changed", f"the tool was {'added' if after else 'removed'}"
    elif change := _change(ledger, before.digest, after.digest, changed_field):
        edit.field, edit.only = change.field, change.only
        edit.detail = f"{change.field}: {_words(change)}"
    return edit


def _change(
    ledger: Ledger, before: int, after: int, compare: Callable[[LineDigests, LineDigests], Change | None]
) -> Change | None:
    old, new = ledger.get(line_digests_key(before), LineDigests), ledger.get(line_digests_key(after), LineDigests)
    return compare(old, new) if old and new else None


def _words(change: Change) -> str:
    if change.only:
        kinds = " and ".join(_KIND_WORDS[kind] for kind in change.only)
        return f"only {kinds} {'differs' if len(change.only) == 1 else 'differ'}"
    return "the text differs" if change.action == "changed" else f"it was {change.action}"


def _message_edits(check: PrefixCheck, stale: Stale) -> list[messages.Located]:
    thought, record = stale.thought, stale.record
    follows = check.follows(thought, record, stale.kept_predecessor)
    if follows and thought.chain == record.chain:
        return []
    recorded = check.ledger.messages(record.history, check.prefix.history)
    present = check.messages_for(thought, record)
    if recorded is None or present is None:
        return []
    placed = list(enumerate(recorded))
    edits = messages.message_edits(placed, present, thought.key)
    if edits and messages.extends(placed, present):
        moved = Edit("predecessor_missing", thought.path, "this thinking block has moved")
        return [messages.Located(moved, range(0))]
    if not follows:
        _add_predecessor_edit(edits, placed, present, stale)
    return edits


def _add_predecessor_edit(
    edits: list[messages.Located], recorded: Sequence[Placed], present: Sequence[Placed], stale: Stale
) -> None:
    expected = stale.record.predecessor
    is_restored = _find(present, expected) and not _find(recorded, stale.thought.predecessor)
    if not is_restored and (place := _find(recorded, expected)):
        if any(each.whole_messages and place[0] in each.recorded_at for each in edits):
            return  # It went with its message, and that removal is the edit.
        detail = f"the thinking block that stood here {'has moved' if _find(present, expected) else 'is missing'}"
    else:
        place = _find(present, stale.thought.predecessor) or (stale.thought.message, stale.thought.index)
        detail = "this thinking block wasn't sent when the next one was produced"
    edit = Edit("predecessor_missing", f"messages.{place[0]}.content.{place[1]}", detail)
    earlier = sum(each.recorded_at.start < place[0] for each in edits)
    edits.insert(earlier, messages.Located(edit, range(place[0], place[0] + 1)))


def _find(placed: Sequence[Placed], key: int) -> tuple[int, int] | None:
    places = ((index, block.index) for index, message in placed for block in message.blocks if block.digest == key)
    return next(places, None) if key else None


def _blame_moved_messages(in_system: list[Edit], in_messages: list[messages.Located]) -> None:
    """When `system` grows by at least the size of a system message that vanished, the message was moved there."""
    vanished = [
        each.edit.before.size
        for each in in_messages
        if each.whole_messages and each.edit.cause == "system_message_edited" and each.edit.before
    ]
    for edit in in_system if vanished else ():
        if edit.after and edit.after.size - (edit.before.size if edit.before else 0) >= min(vanished):
            edit.cause, edit.detail = "system_message_edited", "a system message was moved into the system prompt"
