"""Finds and names the differences between two histories."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import zip_longest

from msgspec import Struct

from prefixwatch.model.causes import Cause
from prefixwatch.model.edit import Edit
from prefixwatch.prefix.align import align
from prefixwatch.prefix.check import Placed
from prefixwatch.prefix.fingerprints import THINKING_TYPES, BlockFingerprint
from prefixwatch.prefix.parts import part_of, size_change
from prefixwatch.text import count_of

_RESERIALIZED_MESSAGES = 3
_OUTRANK_RESERIALIZED = ("system_message_edited", "media_stripped", "first_message_rewritten")


class _Message(Struct, gc=False):
    index: int
    role: str
    settings: int
    blocks: list[BlockFingerprint]
    """Content only: thinking is compared as a chain, not here."""
    identities: list[int]
    digest: Hashable


class Located(Struct, gc=False):
    edit: Edit
    recorded_at: range
    """The messages that it touches in the producing request."""
    whole_messages: bool = False


def message_edits(recorded: Sequence[Placed], present: Sequence[Placed], block: int) -> list[Located]:
    """The edits before the thinking block with this key, in order."""
    old, new = _before(recorded, block), _before(present, block)
    opening = next((message for message in old if message.role != "system"), None)
    edits: list[Located] = []
    position = 0
    for removed, added in _stretches(old, new):
        if _content(removed) != _content(added):
            edits += _stretch_edits(removed, added, opening, position)
        position = removed[-1].index + 1 if removed else position
    return edits


def extends(recorded: Sequence[Placed], present: Sequence[Placed]) -> bool:
    """Whether the request only appends to the recorded history, thinking aside."""
    old, new = _content(_before(recorded, None)), _content(_before(present, None))
    return old == new[: len(old)]


def block_pairs(
    old: Sequence[BlockFingerprint], new: Sequence[BlockFingerprint]
) -> Iterator[tuple[BlockFingerprint | None, BlockFingerprint | None]]:
    """Each block that changed, vanished or appeared."""
    for removed, added in align(old, new, (_block_digest, _block_identity, _block_type)):
        if len(removed) == len(added) == 1 and removed[0].digest == added[0].digest:
            continue
        removed, added = _without_common_start(removed, added)
        removed, added = _without_common_start(removed[::-1], added[::-1])
        yield from zip_longest(removed[::-1], added[::-1])


def is_slight(edit: Edit) -> bool:
    before, after = edit.before, edit.after
    if not (before and after and before.type == after.type):
        return False
    return abs(before.size - after.size) <= max(4, before.size // 10)


def looks_reserialized(edits: list[Located]) -> bool:
    return len({each.recorded_at for each in edits if is_slight(each.edit)}) >= _RESERIALIZED_MESSAGES


def blame_reserializing(edits: list[Located]) -> None:
    for each in edits:
        if is_slight(each.edit) and each.edit.cause not in _OUTRANK_RESERIALIZED:
            each.edit.cause = "reserialized"


def _before(placed: Sequence[Placed], key: int | None) -> list[_Message]:
    """The block's prefix: from the last compaction block up to the block itself."""
    messages: list[_Message] = []
    for index, message in placed:
        blocks: list[BlockFingerprint] = []
        identities = []
        reached = False
        for block in message.blocks:
            if block.type in THINKING_TYPES:
                identities.append(block.digest)
                if reached := block.digest == key:
                    break
            elif block.type != "fallback":
                if block.type == "compaction":
                    messages, blocks = [], []
                blocks.append(block)
                if block.identity:
                    identities.append(block.identity)
        if blocks or reached or message.role != "assistant":
            digest = (message.role, message.settings, *[block.digest for block in blocks])
            messages.append(_Message(index, message.role, message.settings, blocks, identities, digest))
        if reached:
            break
    return messages


def _stretches(old: list[_Message], new: list[_Message]) -> Iterator[tuple[Sequence[_Message], Sequence[_Message]]]:
    """Corresponding stretches of the two histories. The block's own message is the last on both sides."""
    cut = len(old) - len(new)
    if cut > 0 and _common_length(old[cut:-1], new[:-1]) == len(new) - 1:
        # Tried first, since a repeated message such as "Go on." would make a truncation look like a cut.
        yield old[:cut], ()
        yield old[cut:-1], new[:-1]
        yield old[-1:], new[-1:]
        return
    i, j = _common_start(old, new)
    yield old[:i], new[:j]
    if i == len(old):
        return
    for removed, added in align(old[i:-1], new[j:-1], (_message_identities, _message_digest, _message_digest)):
        same = _common_length(removed, added)
        tail = _common_length(removed[same:][::-1], added[same:][::-1])
        yield removed[:same], added[:same]
        yield removed[same : len(removed) - tail], added[same : len(added) - tail]
        yield removed[len(removed) - tail :], added[len(added) - tail :]
    yield old[-1:], new[-1:]


def _common_start(old: list[_Message], new: list[_Message]) -> tuple[int, int]:
    """How many messages on each side say the same. A paused turn may be two on one side and one on the other."""
    i = j = 0
    while i < len(old) and j < len(new):
        if old[i].digest == new[j].digest and (i + 1 == len(old)) == (j + 1 == len(new)):
            i, j = i + 1, j + 1
            continue
        old_end, new_end = _turn_end(old, i), _turn_end(new, j)
        is_level = (old_end == len(old)) == (new_end == len(new))
        if not (is_level and old_end > i and new_end > j and _content(old[i:old_end]) == _content(new[j:new_end])):
            break
        i, j = old_end, new_end
    return i, j


def _turn_end(messages: list[_Message], start: int) -> int:
    return next((n for n in range(start, len(messages)) if messages[n].role != "assistant"), len(messages))


def _stretch_edits(
    old: Sequence[_Message], new: Sequence[_Message], opening: _Message | None, position: int
) -> Iterator[Located]:
    cause: Cause
    old_turns, new_turns = ([message for message in side if message.role != "system"] for side in (old, new))
    if len(old_turns) > len(new_turns):
        touched = range(old[0].index, old[-1].index + 1)
        if new_turns:
            detail = _whole(f"replaced by {len(new):,}", len(old))
            edit = Edit("compaction_summary", f"messages.{new[0].index}", detail)
        else:
            cause = "rolling_truncation" if old_turns[0] is opening else "tail_kept"
            edit = Edit(cause, f"messages.{old[0].index}", _whole("removed", len(old)))
        yield Located(edit, touched, whole_messages=True)
        return
    for removed, added in align(old, new, (_message_blocks, _message_role)):
        for before, after in zip_longest(removed, added[: len(removed)]):
            if after and before.role == after.role:
                yield from _pair_edits(before, after, before is opening)
            else:
                yield _whole_message_edit(before, after, before is opening)
            position = before.index + 1
        if inserted := added[len(removed) :]:
            edit = Edit("block_inserted", f"messages.{inserted[0].index}", _whole("inserted", len(inserted)))
            yield Located(edit, range(position, position))


def _whole(action: str, count: int) -> str:
    return f"{count_of(count, 'message')} {'was' if count == 1 else 'were'} {action}"


def _whole_message_edit(before: _Message, after: _Message | None, is_opening: bool) -> Located:
    cause: Cause
    if before.role == "system":
        cause = "system_message_edited"
    elif after:
        cause = "first_message_rewritten" if is_opening else "message_rewritten"
    else:
        cause = "rolling_truncation" if is_opening else "tail_kept"
    detail = f"the role {before.role} became {after.role}" if after else f"the {before.role} message was removed"
    edit = Edit(cause, f"messages.{(after or before).index}", detail)
    if not after and before.role == "system" and before.blocks:
        edit.before = part_of(before.blocks[0])
    return Located(edit, range(before.index, before.index + 1), whole_messages=not after)


def _pair_edits(old: _Message, new: _Message, is_opening: bool) -> Iterator[Located]:
    touched = range(old.index, old.index + 1)
    if old.settings != new.settings:
        cause: Cause = "system_message_edited" if old.role == "system" else "message_rewritten"
        yield Located(Edit(cause, f"messages.{new.index}", "a setting such as clear_at changed"), touched)
    for before, after in block_pairs(old.blocks, new.blocks):
        message, index = (new.index, after.index) if after else (old.index, before.index if before else 0)
        cause = _block_cause(old.role, before, after, is_opening)
        path = f"messages.{message}.content.{index}"
        yield Located(Edit(cause, path, size_change(before, after), part_of(before), part_of(after)), touched)


def _block_cause(role: str, before: BlockFingerprint | None, after: BlockFingerprint | None, is_opening: bool) -> Cause:
    if role == "system":
        return "system_message_edited"
    if before and before.media and (after is None or after.media != before.media):
        return "media_stripped"
    if is_opening:
        return "first_message_rewritten"
    if before is None:
        return "block_inserted"
    if after is None:
        return "block_removed"
    if before.type.endswith("tool_result"):
        return "tool_results_rewritten"
    return "tool_use_rewritten" if before.type.endswith("tool_use") else "message_rewritten"


def _content(messages: Sequence[_Message]) -> list[Hashable]:
    """Equal for stretches that differ only in how an assistant turn is split into messages."""
    return [
        digest
        for message in messages
        for digest in ([block.digest for block in message.blocks] if message.role == "assistant" else [message.digest])
    ]


def _common_length(
    old: Sequence[_Message] | Sequence[BlockFingerprint], new: Sequence[_Message] | Sequence[BlockFingerprint]
) -> int:
    shorter = min(len(old), len(new))
    return next((n for n in range(shorter) if old[n].digest != new[n].digest), shorter)


def _without_common_start(
    old: Sequence[BlockFingerprint], new: Sequence[BlockFingerprint]
) -> tuple[Sequence[BlockFingerprint], Sequence[BlockFingerprint]]:
    same = _common_length(old, new)
    return old[same:], new[same:]


def _message_identities(message: _Message) -> list[Hashable]:
    return [(message.role, identity) for identity in message.identities]


def _message_digest(message: _Message) -> tuple[Hashable]:
    return (message.digest,)


def _message_blocks(message: _Message) -> list[Hashable]:
    return [(message.role, block.digest) for block in message.blocks]


def _message_role(message: _Message) -> tuple[str]:
    return (message.role,)


def _block_digest(block: BlockFingerprint) -> tuple[int]:
    return (block.digest,)


def _block_identity(block: BlockFingerprint) -> tuple[Hashable, ...]:
    return ((block.type, block.identity),) if block.identity else ()


def _block_type(block: BlockFingerprint) -> tuple[str]:
    return (block.type,)
