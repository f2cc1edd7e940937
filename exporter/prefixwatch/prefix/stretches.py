"""Splits two histories into stretches of messages that correspond."""

from collections.abc import Container, Hashable, Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from prefixwatch.prefix.align import align, common_length, differing_middle
from prefixwatch.prefix.check import Placed
from prefixwatch.prefix.fingerprints import LISTING, THINKING_TYPES, BlockFingerprint, MessageFingerprint


class Message(Struct, gc=False):
    index: int
    role: str
    settings: int
    blocks: list[BlockFingerprint]
    """Content only: thinking is compared as a chain, not here."""
    identities: list[int]
    digest: Hashable


Stretch = Sequence[Message]


def comparable(
    recorded: Sequence[Placed], present: Sequence[Placed], key: int | None
) -> tuple[list[Message], list[Message]]:
    """Both prefixes of the thinking block with this key, without the differences that the API ignores.

    Where one side has merged two messages of a role, it is split again.
    """
    merged = _merged(recorded, present) | _merged(present, recorded)
    replies = {each.blocks[0].digest for _, each in recorded if each.blocks and each.blocks[0].type in THINKING_TYPES}
    listings = _listings(recorded)
    ignored = listings if listings and _listings(present) <= listings else ()
    return _messages_before(recorded, key, merged, ignored), _messages_before(present, key, merged | replies, ignored)


def _merged(apart: Sequence[Placed], other: Sequence[Placed]) -> set[int]:
    """The first block of each message that follows one of the same role, where the other side has it inside one."""
    pairs = pairwise([message for _, message in apart])
    followers = {second.blocks[0].content for first, second in pairs if first.role == second.role and second.blocks}
    return followers and followers & {block.content for _, message in other for block in message.blocks[1:]}


def _listings(placed: Sequence[Placed]) -> set[int]:
    return {block.content for _, message in placed for block in message.blocks if block.type == LISTING}


def _messages_before(
    placed: Sequence[Placed], key: int | None, openers: Container[int], ignored: Container[int]
) -> list[Message]:
    """From the last compaction block up to the block with this key. A message is split before each of `openers`."""
    messages: list[Message] = []
    for index, message in placed:
        blocks: list[BlockFingerprint] = []
        identities: list[int] = []
        reached = False
        for block in message.blocks:
            content = block.content
            if blocks and content in openers:
                messages.append(_message(index, message, blocks, identities))
                blocks, identities = [], []
            if block.type in THINKING_TYPES:
                identities.append(content)
                if reached := content == key:
                    break
            elif block.type != "fallback" and content not in ignored:
                if block.type == "compaction":
                    messages, blocks = [], []
                blocks.append(block)
                if block.identity:
                    identities.append(block.identity)
        if blocks or reached or message.role != "assistant":
            messages.append(_message(index, message, blocks, identities))
        if reached:
            break
    return messages


def content_of(messages: Stretch) -> list[Hashable]:
    """Equal for stretches that differ only in how an assistant turn is split into messages."""
    return [
        digest
        for message in messages
        for digest in ([block.content for block in message.blocks] if message.role == "assistant" else [message.digest])
    ]


def stretches(old: list[Message], new: list[Message]) -> Iterator[tuple[Stretch, Stretch]]:
    """Covers both histories, in order. Their last messages correspond."""
    cut = len(old) - len(new)
    if cut > 0 and common_length(_digests(old[cut:-1]), _digests(new[:-1])) == len(new) - 1:
        # Tried first, since a repeated message such as "Go on." would make a truncation look like a cut.
        yield old[:cut], ()
        yield old[cut:-1], new[:-1]
        yield old[-1:], new[-1:]
        return
    i, j = _common_start(old, new)
    yield old[:i], new[:j]
    if i == len(old):
        return
    for removed, added in align(old[i:-1], new[j:-1], (_identities, _digest, _digest)):
        start, end = differing_middle(_digests(removed), _digests(added))
        yield removed[:start], added[:start]
        yield removed[start : len(removed) - end], added[start : len(added) - end]
        yield removed[len(removed) - end :], added[len(added) - end :]
    yield old[-1:], new[-1:]


def _message(index: int, whole: MessageFingerprint, blocks: list[BlockFingerprint], identities: list[int]) -> Message:
    digest = (whole.role, whole.settings, *[block.content for block in blocks])
    return Message(index, whole.role, whole.settings, blocks, identities, digest)


def _common_start(old: list[Message], new: list[Message]) -> tuple[int, int]:
    """How many messages on each side say the same. A paused turn may be two on one side and one on the other."""
    i = j = 0
    while i < len(old) and j < len(new):
        if old[i].digest == new[j].digest and (i + 1 == len(old)) == (j + 1 == len(new)):
            i, j = i + 1, j + 1
            continue
        old_end, new_end = _turn_end(old, i), _turn_end(new, j)
        both_or_neither_end = (old_end == len(old)) == (new_end == len(new))
        are_replies = old_end > i and new_end > j
        if not (both_or_neither_end and are_replies and content_of(old[i:old_end]) == content_of(new[j:new_end])):
            break
        i, j = old_end, new_end
    return i, j


def _turn_end(messages: list[Message], start: int) -> int:
    return next((n for n in range(start, len(messages)) if messages[n].role != "assistant"), len(messages))


def _digests(messages: Stretch) -> list[Hashable]:
    return [message.digest for message in messages]


def _identities(message: Message) -> list[Hashable]:
    return [(message.role, identity) for identity in message.identities]


def _digest(message: Message) -> tuple[Hashable]:
    return (message.digest,)
