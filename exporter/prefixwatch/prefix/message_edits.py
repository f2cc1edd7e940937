"""Names the differences between two histories."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import zip_longest

from msgspec import Struct

from prefixwatch.model.causes import Cause
from prefixwatch.model.edit import Edit
from prefixwatch.prefix.align import align
from prefixwatch.prefix.check import Placed
from prefixwatch.prefix.fingerprints import BlockFingerprint
from prefixwatch.prefix.parts import block_pairs, part_of, size_change
from prefixwatch.prefix.stretches import Message, Stretch, comparable, content_of, stretches
from prefixwatch.text import count_of

# Text that loses fewer bytes than this was reworded, and lost no reminder.
SHORTEST_REMINDER = 16


class Located(Struct, gc=False):
    edit: Edit
    recorded_at: range
    """The messages that it touches in the producing request."""
    whole_messages: bool = False


def message_edits(recorded: Sequence[Placed], present: Sequence[Placed], block: int, is_newest: bool) -> list[Located]:
    """The edits before the thinking block with this key, in order. `is_newest`: it is in the request's last reply."""
    return list(_Comparison(*comparable(recorded, present, block), is_newest).edits())


def extends(recorded: Sequence[Placed], present: Sequence[Placed]) -> bool:
    """Whether the request only appends to the recorded history, thinking aside."""
    old, new = map(content_of, comparable(recorded, present, None))
    return old == new[: len(old)]


class _Comparison:
    def __init__(self, old: list[Message], new: list[Message], is_newest: bool) -> None:
        self._old, self._new = old, new
        self._opening = next((message for message in old if message.role != "system"), None)
        asking = next((message for message in reversed(old[:-1]) if message.role != "system"), None)
        self._newest_turn = asking if is_newest and asking and asking.role == "user" else None

    def edits(self) -> Iterator[Located]:
        position = 0
        for removed, added in stretches(self._old, self._new):
            if content_of(removed) != content_of(added):
                yield from self._stretch_edits(removed, added, position)
            position = removed[-1].index + 1 if removed else position

    def _stretch_edits(self, old: Stretch, new: Stretch, position: int) -> Iterator[Located]:
        old_turns, new_turns = ([message for message in side if message.role != "system"] for side in (old, new))
        if len(old_turns) > len(new_turns) and any(message.role == "assistant" for message in old_turns):
            yield Located(self._shortening(old, new, new_turns), range(old[0].index, old[-1].index + 1), True)
            return
        for removed, added in align(old, new, (_blocks, lambda message: (message.role,))):
            for before, after in zip_longest(removed, added[: len(removed)]):
                touched = range(before.index, before.index + 1)
                if after and before.role == after.role:
                    yield from (Located(edit, touched) for edit in self._pair_edits(before, after))
                elif after:
                    yield Located(self._role_change(before, after), touched)
                else:
                    yield Located(self._removal(before), touched, whole_messages=True)
                position = before.index + 1
            if inserted := added[len(removed) :]:
                edit = Edit("block_inserted", f"messages.{inserted[0].index}", _whole("inserted", len(inserted)))
                edit.after, edit.role = part_of(_first_block(inserted)), inserted[0].role
                yield Located(edit, range(position, position), whole_messages=True)

    def _shortening(self, old: Stretch, new: Stretch, new_turns: Stretch) -> Edit:
        before = part_of(_first_block(old))
        if new_turns:
            detail = _whole(f"replaced by {len(new):,}", len(old))
            return Edit("compaction_summary", f"messages.{new[0].index}", detail, before, part_of(_first_block(new)))
        cause: Cause = "rolling_truncation" if any(each is self._opening for each in old) else "tail_kept"
        return Edit(cause, f"messages.{old[0].index}", _whole("removed", len(old)), before)

    def _removal(self, message: Message) -> Edit:
        cause: Cause = "block_removed"
        if message.role == "system":
            cause = "system_message_edited"
        elif message.blocks and all(_is_tool_block(block) for block in message.blocks):
            cause = "tool_call_removed"
        elif message is self._opening and self._new[0].role == "assistant":
            cause = "rolling_truncation"
        detail, first = f"the {message.role} message was removed", _first_block([message])
        return Edit(
            cause, f"messages.{message.index}", detail, part_of(first), role=message.role, tool=self._tool(first)
        )

    def _role_change(self, before: Message, after: Message) -> Edit:
        cause: Cause = "first_message_rewritten" if before is self._opening else "message_rewritten"
        cause = "system_message_edited" if before.role == "system" else cause
        return Edit(cause, f"messages.{after.index}", f"the role {before.role} became {after.role}", role=before.role)

    def _pair_edits(self, old: Message, new: Message) -> Iterator[Edit]:
        if old.settings != new.settings:
            cause: Cause = "system_message_edited" if old.role == "system" else "message_rewritten"
            yield Edit(cause, f"messages.{new.index}", "a setting such as clear_at changed", role=old.role)
        for before, after in block_pairs(old.blocks, new.blocks):
            block = before or after
            assert block
            path = (
                f"messages.{new.index}.content.{after.index}"
                if after
                else f"messages.{old.index}.content.{block.index}"
            )
            tool = self._tool(block)
            detail = size_change(before, after, f"{tool}'s {block.type}" if tool else f"{old.role} {block.type}")
            cause = self._block_cause(old, before, after)
            yield Edit(cause, path, detail, part_of(before), part_of(after), role=old.role, tool=tool)

    def _block_cause(self, message: Message, before: BlockFingerprint | None, after: BlockFingerprint | None) -> Cause:
        if message.role == "system":
            return "system_message_edited"
        if before is None:
            return "first_message_rewritten" if message is self._opening else "block_inserted"
        if _is_tool_block(before) and (after is None or after.type != before.type):
            return "tool_call_removed"
        if before.media and (after is None or after.media != before.media):
            return "media_stripped"
        if after is None or self._lost_its_reminder(message, before, after):
            return "block_removed"
        if _is_tool_block(before):
            # A result whose id changed only follows its call's.
            is_result = before.type.endswith("tool_result") and before.identity == after.identity
            return "tool_results_rewritten" if is_result else "tool_use_rewritten"
        return "first_message_rewritten" if message is self._opening else "message_rewritten"

    def _lost_its_reminder(self, message: Message, before: BlockFingerprint, after: BlockFingerprint) -> bool:
        """Whether text that came with the newest turn, in the same block as the question, is gone one turn later."""
        if message is not self._newest_turn or not before.type == after.type == "text":
            return False
        # An opening message that is rebuilt on every turn also shrinks at times, but not by much.
        least = max(SHORTEST_REMINDER, before.size // 4 if message is self._opening else 0)
        return before.size - after.size >= least

    def _tool(self, block: BlockFingerprint | None) -> str:
        return self._tools_by_call.get(block.identity, "") if block and _is_tool_block(block) else ""

    @cached_property
    def _tools_by_call(self) -> dict[int, str]:
        messages = (*self._old, *self._new)
        return {block.identity: block.tool for message in messages for block in message.blocks if block.tool}


def _is_tool_block(block: BlockFingerprint) -> bool:
    return block.type.endswith(("tool_use", "tool_result"))


def _first_block(messages: Stretch) -> BlockFingerprint | None:
    return next((block for message in messages for block in message.blocks), None)


def _whole(action: str, count: int) -> str:
    return f"{count_of(count, 'message')} {'was' if count == 1 else 'were'} {action}"


def _blocks(message: Message) -> list[Hashable]:
    return [(message.role, block.content) for block in message.blocks]
