"""Chains message prints, to give each thinking block the digest of the messages before it.

The digest is a polynomial over content blocks. So a whole message is applied with one multiplication, and an
assistant turn counts the same whether it is replayed as one message or, after `pause_turn`, as several.
"""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.msgpack import Encoder
from xxhash import xxh3_64_intdigest

from prefixwatch.prefix.digests import BASE, PRIME
from prefixwatch.prefix.fingerprints import THINKING_TYPES, BlockFingerprint, MessageFingerprint

# Stand-ins for a predecessor's key.
NO_PREDECESSOR = 0
ANY_PREDECESSOR = 1

_ROLE_ENDS = 2
_TURN = 0x1D8E4E27C47D124F
# A shorter reply, such as "Done.", tells no two conversations apart.
_DISTINCTIVE_BYTES = 64
_packed = Encoder().encode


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
    """A message's effect on the chain: `chain * scale + value`, paused at each block that is not plain content."""

    message: MessageFingerprint
    pauses: tuple[tuple[int, int, BlockFingerprint], ...]
    scale: int
    value: int
    layout: int
    """A digest of the print itself, wire indexes and thinking included."""
    distinctive: bool
    bare_reply: bool
    """An assistant message with no thinking."""


def step_of(message: MessageFingerprint) -> Step:
    pauses = []
    scale, value, size = 1, 0, 0
    is_reply = bare_reply = message.role == "assistant"
    if not is_reply:
        scale, value = BASE, (xxh3_64_intdigest(message.role.encode()) + message.settings) % PRIME
    for block in message.blocks:
        kind = block.type
        if kind in THINKING_TYPES or kind == "fallback" or kind == "compaction":
            pauses.append((scale, value, block))
            scale, value = 1, 0
            bare_reply = bare_reply and kind == "fallback"
            if kind != "compaction":
                continue
        scale, value = scale * BASE % PRIME, (value * BASE + block.digest) % PRIME
        size += block.size
    if not is_reply:
        scale, value = scale * BASE % PRIME, (value * BASE + _ROLE_ENDS) % PRIME
    layout = xxh3_64_intdigest(_packed(message))
    return Step(message, tuple(pauses), scale, value, layout, size >= _DISTINCTIVE_BYTES, bare_reply)


class History:
    __slots__ = ("bare_turns", "chain", "compaction", "first_live", "layouts", "predecessor", "steps", "thoughts")

    def __init__(self, steps: Iterable[Step] = ()) -> None:
        self.steps: list[Step] = []
        self.layouts = [0]
        """`layouts[n]` identifies the first n messages, and is the key under which they are stored."""
        self.thoughts: list[ThinkingBlock] = []
        self.bare_turns: list[tuple[int, int]] = []
        """The index and turn key of each assistant message with no thinking."""
        self.first_live = 0
        """The thoughts before this one stand before a compaction block, where the API no longer looks."""
        self.chain = self.compaction = 0
        self.predecessor = NO_PREDECESSOR
        if steps:
            self.extend(steps)

    def extend(self, steps: Iterable[Step]) -> None:
        chain, predecessor, compaction, layout = self.chain, self.predecessor, self.compaction, self.layouts[-1]
        thoughts, layouts = self.thoughts, self.layouts
        start = len(self.steps)
        self.steps += steps
        for position, step in enumerate(self.steps[start:], start):
            for scale, value, block in step.pauses:
                if scale != 1:
                    chain = (chain * scale + value) % PRIME
                if block.type == "compaction":
                    chain, predecessor, compaction = 0, NO_PREDECESSOR, block.identity
                    self.first_live = len(thoughts)
                    self.bare_turns.clear()
                elif block.type == "fallback":
                    predecessor = ANY_PREDECESSOR
                else:
                    thoughts.append(ThinkingBlock(block.digest, position, block.index, chain, predecessor, compaction))
                    predecessor = block.digest
            chain = (chain * step.scale + step.value) % PRIME
            layout = (layout * BASE + step.layout) % PRIME
            layouts.append(layout)
            if step.bare_reply:
                self.bare_turns.append((position, self._turn_key(position, chain)))
        self.chain, self.predecessor, self.compaction = chain, predecessor, compaction

    def copy(self) -> "History":
        other = History()
        other.steps, other.layouts = self.steps.copy(), self.layouts.copy()
        other.thoughts, other.bare_turns = self.thoughts.copy(), self.bare_turns.copy()
        other.chain, other.predecessor = self.chain, self.predecessor
        other.compaction, other.first_live = self.compaction, self.first_live
        return other

    @property
    def last_turn_key(self) -> int:
        """How the last message will be recognised if it comes back without its thinking."""
        return self._turn_key(len(self.steps) - 1, self.chain)

    def _turn_key(self, position: int, chain: int) -> int:
        step = self.steps[position]
        if step.distinctive and position:
            chain = self.steps[position - 1].value
            for scale, value, _ in step.pauses:
                chain = chain * scale + value
            chain = chain * step.scale + step.value
        return (chain + _TURN) % PRIME

    def tools_named(self) -> dict[str, tuple[int, int]]:
        """The place at which each tool is first named."""
        places: dict[str, tuple[int, int]] = {}
        for position, step in enumerate(self.steps):
            for block in step.message.blocks:
                for name in block.tools_named:
                    places.setdefault(name, (position, block.index))
        return places
