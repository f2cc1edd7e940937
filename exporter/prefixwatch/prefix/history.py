"""Chains message fingerprints, to give each thinking block the digest of the messages before it.

The digest is a polynomial over content blocks, so a whole message is applied with one multiplication. There are two.
`revised` decides what is an edit: it ignores where one message ends and the next of the same role begins. `chain`
follows the rules of 0.1.0 and 0.2.0, whose records hold no other, and whose services read ours.
"""

from collections.abc import Iterable

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from prefixwatch.prefix import keys
from prefixwatch.prefix.digests import BASE, PRIME
from prefixwatch.prefix.fingerprints import LISTING, THINKING_TYPES, BlockFingerprint, MessageFingerprint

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
    revised: int | None
    """None where the prefix holds a fingerprint from an earlier release."""
    listings: tuple[int, ...]
    """The digests of the MCP tool listings in its prefix. `revised` leaves them out, since a client may."""

    @property
    def path(self) -> str:
        return f"messages.{self.message}.content.{self.index}"


class Step(Struct, gc=False):
    """A message's effect on the chain: `chain * scale + value`."""

    message: MessageFingerprint
    stops: tuple[tuple[int, int, int, int, BlockFingerprint], ...]
    """Each thinking, fallback or compaction block, with both scales and values of the content before it."""
    scale: int
    value: int
    revised_scale: int
    revised_value: int
    revisions: int | None
    """The sum of its blocks' `revised` digests, or None if an earlier release made them."""
    listings: tuple[int, ...]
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
    revised: int | None


def step_of(message: MessageFingerprint) -> Step:
    stops = []
    scale, value, revised_scale, revised_value, size = 1, 0, 1, 0, 0
    revisions: int | None = 0
    listings: tuple[int, ...] = ()
    is_reply = lacks_thinking = message.role == "assistant"
    role = 0 if is_reply else (xxh3_64_intdigest(message.role.encode()) + message.settings) % PRIME
    if not is_reply:
        scale, value = BASE, role
        if message.settings and not message.blocks:
            revised_scale, revised_value = BASE, role
    for block in message.blocks:
        kind = block.type
        if kind in THINKING_TYPES or kind == "fallback" or kind == "compaction":
            stops.append((scale, value, revised_scale, revised_value, block))
            scale, value, revised_scale, revised_value = 1, 0, 1, 0
            lacks_thinking = lacks_thinking and kind == "fallback"
            if kind != "compaction":
                continue
        scale, value = scale * BASE % PRIME, (value * BASE + block.digest) % PRIME
        size += block.size
        revisions = None if revisions is None or block.revised is None else revisions + block.revised
        digest = block.revised or block.digest
        if kind == LISTING:
            listings += (digest,)
        else:
            revised_scale, revised_value = revised_scale * BASE % PRIME, (revised_value * BASE + digest + role) % PRIME
    if not is_reply:
        scale, value = scale * BASE % PRIME, (value * BASE + _ROLE_ENDS) % PRIME
    layout, is_distinctive = keys.layout(message), size >= _DISTINCTIVE_BYTES
    effects = scale, value, revised_scale, revised_value
    return Step(message, tuple(stops), *effects, revisions, listings, layout, is_distinctive, lacks_thinking)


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
    revised: int | None = 0
    listings: tuple[int, ...] = ()
    released_layout: int = 0
    """The last of `layouts`, as it is where no block has a `revised` digest."""

    @classmethod
    def of(cls, messages: Iterable[MessageFingerprint]) -> "History":
        return EMPTY.extended(tuple(map(step_of, messages)))

    def extended(self, added: tuple[Step, ...]) -> "History":
        chain, predecessor, compaction, fallbacks = self.chain, self.predecessor, self.compaction, self.fallbacks
        steps, layouts, blocks = self.steps + added, list(self.layouts), self.blocks
        thinking, compacted, turns = list(self.thinking), self.compacted_thinking, list(self.turns_without_thinking)
        layout, released_layout, revised, listings = layouts[-1], self.released_layout, self.revised, self.listings
        for position, step in enumerate(added, len(self.steps)):
            if step.revisions is None:
                revised = None
            if step.listings:
                listings = tuple({*listings, *step.listings})
            for scale, value, revised_scale, revised_value, block in step.stops:
                if scale != 1:
                    chain = (chain * scale + value) % PRIME
                    revised = None if revised is None else (revised * revised_scale + revised_value) % PRIME
                if block.type == "compaction":
                    chain, predecessor, compaction = 0, NO_PREDECESSOR, block.identity
                    revised, listings = (None if step.revisions is None else 0), ()
                    thinking, compacted, turns = [], (*compacted, *thinking), []
                elif block.type == "fallback":
                    predecessor, fallbacks = ANY_PREDECESSOR, fallbacks + 1
                else:
                    prefix = chain, predecessor, compaction, revised, listings
                    thinking.append(ThinkingBlock(block.digest, position, block.index, *prefix))
                    predecessor = block.digest
            chain = (chain * step.scale + step.value) % PRIME
            revised = None if revised is None else (revised * step.revised_scale + step.revised_value) % PRIME
            released_layout = (released_layout * BASE + step.layout) % PRIME
            layout = (layout * BASE + step.layout + (step.revisions or 0)) % PRIME
            layouts.append(layout)
            blocks += len(step.message.blocks) + 1
            if step.lacks_thinking:
                turns.append(_turn_keys(steps, position, chain, revised))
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
            revised,
            listings,
            released_layout,
        )

    @property
    def last_turn(self) -> TurnKeys:
        return _turn_keys(self.steps, len(self.steps) - 1, self.chain, self.revised)

    @property
    def last_reply(self) -> int:
        """The index of the last assistant message that another message follows, or -1."""
        steps = self.steps
        for index in range(len(steps) - 2, -1, -1):
            if steps[index].message.role == "assistant":
                return index
        return -1


EMPTY = History()


def _turn_keys(steps: tuple[Step, ...], position: int, chain: int, revised: int | None) -> TurnKeys:
    step, context = steps[position], chain
    if step.is_distinctive and position:
        context = steps[position - 1].value
        for scale, value, *_ in step.stops:
            context = context * scale + value
        context = context * step.scale + step.value
    last = step.message.blocks[-1] if step.message.blocks else None
    is_call = last is not None and last.type == "tool_use"
    in_context = keys.turn_in_context(context)
    is_unique = last is not None and (is_call or last.size >= _DISTINCTIVE_BYTES)
    main = keys.turn_by_last_block(last.digest) if last and is_unique else in_context
    return TurnKeys(position, chain, in_context, main, is_call, revised)
