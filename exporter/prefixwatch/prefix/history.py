"""Chains message fingerprints, to give each thinking block the digest of the messages before it.

The digest is a polynomial over content blocks. So a whole message is applied with one multiplication, and an
assistant turn counts the same whether it is replayed as one message or, after `pause_turn`, as several.
"""

from collections.abc import Iterable

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from prefixwatch.prefix import keys
from prefixwatch.prefix.digests import BASE, PRIME
from prefixwatch.prefix.fingerprints import THINKING_TYPES, BlockFingerprint, MessageFingerprint

# Values that take the place of a predecessor's key.
NO_PREDECESSOR = 0
ANY_PREDECESSOR = 1

_ROLE_ENDS = 2
# A shorter reply, such as "Done.", tells no two conversations apart.
_DISTINCTIVE_BYTES = 64


class ThinkingBlock(Struct, gc=False):
    """A thinking block, and the prefix that it has in this request."""

    key: int
    message: int
    index: int
    chain: int
    predecessor: int
    compaction: int
    """The identity of the compaction block that its prefix starts from, or 0."""

    @property
    def path(self) -> str:
        return f"messages.{self.message}.content.{self.index}"


class Step(Struct, gc=False):
    """A message's effect on the chain: `chain * scale + value`."""

    message: MessageFingerprint
    stops: tuple[tuple[int, int, BlockFingerprint], ...]
    """Each thinking, fallback or compaction block, with the scale and value of the content before it."""
    scale: int
    value: int
    layout: int
    is_distinctive: bool
    lacks_thinking: bool
    """It is an assistant message, and has none."""


class TurnKeys(Struct, frozen=True, gc=False):
    """How an assistant message is recognised, whatever became of its thinking."""

    message: int
    chain: int
    in_context: int
    """Made from the message and the one before it or, if it is short, all before it."""
    main: int
    """Made from its last block alone, so it survives edits around it. If that block is short, it is `in_context`."""
    is_call: bool
    """The last block is a tool call, whose id makes `main` certain."""


def step_of(message: MessageFingerprint) -> Step:
    stops = []
    scale, value, size = 1, 0, 0
    is_reply = lacks_thinking = message.role == "assistant"
    if not is_reply:
        scale, value = BASE, (xxh3_64_intdigest(message.role.encode()) + message.settings) % PRIME
    for block in message.blocks:
        kind = block.type
        if kind in THINKING_TYPES or kind == "fallback" or kind == "compaction":
            stops.append((scale, value, block))
            scale, value = 1, 0
            lacks_thinking = lacks_thinking and kind == "fallback"
            if kind != "compaction":
                continue
        scale, value = scale * BASE % PRIME, (value * BASE + block.digest) % PRIME
        size += block.size
    if not is_reply:
        scale, value = scale * BASE % PRIME, (value * BASE + _ROLE_ENDS) % PRIME
    return Step(message, tuple(stops), scale, value, keys.layout(message), size >= _DISTINCTIVE_BYTES, lacks_thinking)


class History(Struct, frozen=True, gc=False):
    """It holds tuples, which the garbage collector stops tracking. Lists would bring on full collections."""

    steps: tuple[Step, ...] = ()
    layouts: tuple[int, ...] = (0,)
    """`layouts[n]` identifies the first n messages."""
    thinking: tuple[ThinkingBlock, ...] = ()
    """What the API looks at: the blocks after the last compaction block."""
    compacted_thinking: tuple[ThinkingBlock, ...] = ()
    turns_without_thinking: tuple[TurnKeys, ...] = ()
    chain: int = 0
    predecessor: int = NO_PREDECESSOR
    compaction: int = 0
    fallbacks: int = 0
    blocks: int = 0

    @classmethod
    def of(cls, messages: Iterable[MessageFingerprint]) -> "History":
        return EMPTY.extended(tuple(map(step_of, messages)))

    def extended(self, added: tuple[Step, ...]) -> "History":
        chain, predecessor, compaction, fallbacks = self.chain, self.predecessor, self.compaction, self.fallbacks
        steps, layouts, blocks = self.steps + added, list(self.layouts), self.blocks
        thinking, compacted, turns = list(self.thinking), self.compacted_thinking, list(self.turns_without_thinking)
        layout = layouts[-1]
        for position, step in enumerate(added, len(self.steps)):
            for scale, value, block in step.stops:
                if scale != 1:
                    chain = (chain * scale + value) % PRIME
                if block.type == "compaction":
                    chain, predecessor, compaction = 0, NO_PREDECESSOR, block.identity
                    thinking, compacted, turns = [], (*compacted, *thinking), []
                elif block.type == "fallback":
                    predecessor, fallbacks = ANY_PREDECESSOR, fallbacks + 1
                else:
                    thinking.append(ThinkingBlock(block.digest, position, block.index, chain, predecessor, compaction))
                    predecessor = block.digest
            chain = (chain * step.scale + step.value) % PRIME
            layout = (layout * BASE + step.layout) % PRIME
            layouts.append(layout)
            blocks += len(step.message.blocks) + 1
            if step.lacks_thinking:
                turns.append(_turn_keys(steps, position, chain))
        return History(
            steps,
            tuple(layouts),
            tuple(thinking),
            compacted,
            tuple(turns),
            chain,
            predecessor,
            compaction,
            fallbacks,
            blocks,
        )

    @property
    def last_turn(self) -> TurnKeys:
        return _turn_keys(self.steps, len(self.steps) - 1, self.chain)

    @property
    def last_reply(self) -> int:
        """The index of the last assistant message that another message follows, or -1."""
        steps = self.steps
        for index in range(len(steps) - 2, -1, -1):
            if steps[index].message.role == "assistant":
                return index
        return -1


EMPTY = History()


def _turn_keys(steps: tuple[Step, ...], position: int, chain: int) -> TurnKeys:
    step, context = steps[position], chain
    if step.is_distinctive and position:
        context = steps[position - 1].value
        for scale, value, _ in step.stops:
            context = context * scale + value
        context = context * step.scale + step.value
    last = step.message.blocks[-1] if step.message.blocks else None
    is_call = last is not None and last.type == "tool_use"
    in_context = keys.turn_in_context(context)
    is_unique = last is not None and (is_call or last.size >= _DISTINCTIVE_BYTES)
    main = keys.turn_by_last_block(last.digest) if last and is_unique else in_context
    return TurnKeys(position, chain, in_context, main, is_call)
