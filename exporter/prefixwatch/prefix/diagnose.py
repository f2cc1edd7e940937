"""Lists every edit between a recorded prefix and the prefix now: system, then tools, then messages."""

from collections.abc import Sequence
from typing import NamedTuple

from prefixwatch.model.edit import Edit
from prefixwatch.prefix.check import Placed, PrefixCheck, follows, is_merged
from prefixwatch.prefix.entries import Record, Turn
from prefixwatch.prefix.fingerprints import BlockFingerprint, MessageFingerprint
from prefixwatch.prefix.history import History, ThinkingBlock, TurnKeys
from prefixwatch.prefix.message_edits import Located, extends, message_edits
from prefixwatch.prefix.parts import is_slight
from prefixwatch.prefix.prompt_edits import prompt_edits
from prefixwatch.prefix.revising import recorded_messages

_RESERIALIZED_MESSAGES = 3
# Takes the place of a reply with no thinking, so that its prefix is compared as a thinking block's would be.
_IMAGINED_KEY = -1
_IMAGINED_REPLY = MessageFingerprint("assistant", (BlockFingerprint("thinking", 0, _IMAGINED_KEY),))


class Stale(NamedTuple):
    block: ThinkingBlock
    record: Record
    kept_predecessor: int


def diagnose(check: PrefixCheck, stale: Sequence[Stale]) -> list[Edit]:
    """A swap stands for all the edits before the blocks that another call produced, and for no others."""
    by_prompt: dict[tuple[int, int], list[Edit]] = {}
    own = []
    for each in stale:
        prompt = (each.record.system, each.record.tools)
        if prompt not in by_prompt:
            by_prompt[prompt] = _prompt_edits(check, each)
        if not _is_swap(by_prompt[prompt]):
            own.append(each)
    swap = next(filter(_is_swap, by_prompt.values()), [])
    if not own:
        return swap
    first = own[0]
    edits = _edits_before(check, first, own[-1], by_prompt[first.record.system, first.record.tools])
    return edits + swap if first is stale[0] else swap + edits


def _edits_before(check: PrefixCheck, first: Stale, last: Stale, in_prompt: list[Edit]) -> list[Edit]:
    """The edits before the first block that failed, which has those `in_prompt`, and then any more before the last."""
    in_messages = _message_edits(check, first)
    if last.block is not first.block:
        known = {(edit.cause, edit.path) for edit in in_prompt}
        in_prompt = in_prompt + [edit for edit in _prompt_edits(check, last) if (edit.cause, edit.path) not in known]
        in_messages += _later_edits(check, first, last, in_messages)
    return _with_shared_causes(in_prompt, in_messages)


def diagnose_turn(check: PrefixCheck, replayed: TurnKeys, turn: Turn) -> list[Edit]:
    """The edits before the request's last reply, which has no thinking that could fail."""
    history = check.prefix.history
    in_prompt = prompt_edits(check, turn, (replayed.message, 0))
    if _is_swap(in_prompt):
        return []  # Sending the history with no thinking is the fix for a swap.
    recorded = None if turn.has_messages_of(replayed) else recorded_messages(turn.history, history, check.ledger)
    if not recorded or (history.compaction and History.of(recorded).compaction != history.compaction):
        return in_prompt
    present = [step.message for step in history.steps[: replayed.message]]
    old, new = (list(enumerate([*side, _IMAGINED_REPLY])) for side in (recorded[:-1], present))
    return _with_shared_causes(in_prompt, message_edits(old, new, _IMAGINED_KEY, is_newest=True))


def _prompt_edits(check: PrefixCheck, stale: Stale) -> list[Edit]:
    return prompt_edits(check, stale.record, (stale.block.message, stale.block.index))


def _is_swap(edits: list[Edit]) -> bool:
    return bool(edits) and edits[0].cause == "prompt_swapped"


def _message_edits(check: PrefixCheck, stale: Stale) -> list[Located]:
    block, record, history = stale.block, stale.record, check.prefix.history
    is_in_order = follows(block, record, stale.kept_predecessor)
    neighbour, was_merged = check.missing_neighbour(record), is_merged(block, record)
    if is_in_order and not (neighbour or was_merged) and check.has_messages(block, record):
        return []
    recorded, present = recorded_messages(record.history, history, check.ledger), check.messages_for(block, record)
    if recorded is None or present is None:
        return []
    placed = list(enumerate(recorded))
    edits = message_edits(placed, present, block.key, is_newest=block.message == history.last_reply)
    if edits and extends(placed, present):
        return [Located(Edit("predecessor_missing", block.path, "this thinking block has moved"), range(0))]
    if was_merged:
        edit = Edit("message_rewritten", block.path, "it was merged into the reply that it continues", role="assistant")
        edits.append(Located(edit, range(len(recorded) - 1, len(recorded))))
    if neighbour and (place := _find(placed, neighbour)):
        detail = "this thinking block is missing, and the one beside it was kept"
        edit = Edit("predecessor_missing", f"messages.{place[0]}.content.{place[1]}", detail, role="assistant")
        return [*edits, Located(edit, range(place[0], place[0] + 1))]
    return edits if is_in_order else _with_predecessor_edit(edits, placed, present, stale)


def _later_edits(check: PrefixCheck, first: Stale, last: Stale, earlier: list[Located]) -> list[Located]:
    """The edits between the two blocks."""
    edits = _message_edits(check, last)
    recorded = check.ledger.messages(last.record.history, check.prefix.history) if edits else None
    start = _find(list(enumerate(recorded or ())), first.block.key)
    known = {each.edit.path for each in earlier}
    # One block out of order puts its neighbours out of order too.
    is_reordered = any(each.edit.cause == "predecessor_missing" for each in earlier)
    return [
        each
        for each in edits
        if each.edit.path not in known
        and (start is None or each.recorded_at.start >= start[0] + (not each.recorded_at))
        and not (is_reordered and each.edit.cause == "predecessor_missing")
    ]


def _with_predecessor_edit(
    edits: list[Located], recorded: Sequence[Placed], present: Sequence[Placed], stale: Stale
) -> list[Located]:
    expected = stale.record.predecessor
    is_restored = _find(present, expected) and not _find(recorded, stale.block.predecessor)
    if not is_restored and (place := _find(recorded, expected)):
        if any(each.whole_messages and place[0] in each.recorded_at for each in edits):
            return edits  # It went with its message, and that removal is the edit.
        detail = f"the thinking block that stood here {'has moved' if _find(present, expected) else 'is missing'}"
    else:
        place = _find(present, stale.block.predecessor) or (stale.block.message, stale.block.index)
        detail = "this thinking block wasn't sent when the next one was produced"
    edit = Edit("predecessor_missing", f"messages.{place[0]}.content.{place[1]}", detail, role="assistant")
    earlier = sum(each.recorded_at.start < place[0] for each in edits)
    return [*edits[:earlier], Located(edit, range(place[0], place[0] + 1)), *edits[earlier:]]


def _find(placed: Sequence[Placed], key: int) -> tuple[int, int] | None:
    places = ((index, block.index) for index, message in placed for block in message.blocks if block.digest == key)
    return next(places, None) if key else None


def _with_shared_causes(in_prompt: list[Edit], in_messages: list[Located]) -> list[Edit]:
    """Two causes show only in several edits together."""
    slight = [each for each in in_messages if not each.whole_messages and is_slight(each.edit)]
    # Results that are summarised again keep their size too, but a round trip doesn't stop at results.
    is_only_results = all(each.edit.cause == "tool_results_rewritten" for each in slight)
    if len({each.recorded_at for each in slight}) >= _RESERIALIZED_MESSAGES and not is_only_results:
        for each in slight:
            each.edit.cause = "media_stripped" if each.edit.cause == "media_stripped" else "reserialized"

    # When `system` grows by at least the size of a system message that vanished, the message was moved there.
    vanished = [
        each.edit.before.size
        for each in in_messages
        if each.whole_messages and each.edit.cause == "system_message_edited" and each.edit.before
    ]
    for edit in in_prompt if vanished else ():
        growth = (edit.after.size if edit.after else 0) - (edit.before.size if edit.before else 0)
        if edit.cause == "system_rerendered" and not edit.is_value and growth >= min(vanished):
            edit.cause, edit.detail = "system_message_edited", "a system message was moved into the system prompt"
    return in_prompt + [each.edit for each in in_messages]
