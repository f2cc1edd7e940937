"""The prefix check: does a replayed block still have the prefix that its record describes?"""

from collections.abc import Iterator
from typing import Literal

from prefixwatch.prefix.digests import derive
from prefixwatch.prefix.fingerprinter import Prefix
from prefixwatch.prefix.fingerprints import MessageFingerprint, ToolFingerprint, ToolsFingerprint
from prefixwatch.prefix.history import ANY_PREDECESSOR, NO_PREDECESSOR, History, ThinkingBlock, step_of
from prefixwatch.prefix.ledger import Ledger, Record, Snapshot

State = Literal["intact", "stale", "unknown"]
# A message and its index on the wire.
Placed = tuple[int, MessageFingerprint]

_MAX_NESTED_COMPACTIONS = 64


def summary_key(compaction: int) -> int:
    return derive("summary", compaction)


class PrefixCheck:
    """Compares the blocks of one request with their records."""

    def __init__(self, prefix: Prefix, ledger: Ledger) -> None:
        self.prefix = prefix
        self.ledger = ledger
        self._named: dict[str, tuple[int, int]] | None = None
        self._same_tools: dict[tuple[int, frozenset[str]], bool] = {}
        self._expanded_chains: dict[tuple[int, int], dict[int, int]] = {}

    def state(self, thought: ThinkingBlock, record: Record, kept_predecessor: int) -> State:
        """`kept_predecessor` is the nearest block before it that the API may not have dropped."""
        if record.system != self.prefix.system.key or not self.follows(thought, record, kept_predecessor):
            return "stale"
        chain: int | None = thought.chain
        if record.compaction != thought.compaction:
            chain = self._chain_before_compaction(thought, record)
        if chain is not None and chain != record.chain:
            return "stale"
        if record.tools != self.prefix.tools.key:
            if (recorded := self.ledger.get(record.tools, ToolsFingerprint)) is None:
                return "unknown"
            if not self._has_same_tools(thought, recorded):
                return "stale"
        return "unknown" if chain is None else "intact"

    @staticmethod
    def follows(thought: ThinkingBlock, record: Record, kept_predecessor: int) -> bool:
        # Whether a dropped block counts as a predecessor is undocumented, so both readings pass.
        if record.predecessor == ANY_PREDECESSOR or thought.predecessor in (NO_PREDECESSOR, ANY_PREDECESSOR):
            return True
        recorded = (record.predecessor, record.other_predecessor)
        return thought.predecessor in recorded or kept_predecessor == NO_PREDECESSOR or kept_predecessor in recorded

    def visible_tools(
        self, thought: ThinkingBlock, recorded: ToolsFingerprint
    ) -> tuple[list[ToolFingerprint], list[ToolFingerprint]]:
        named = self._named_before(thought)
        return recorded.visible(named), self.prefix.tools.visible(named)

    def messages_for(self, thought: ThinkingBlock, record: Record) -> list[Placed] | None:
        """The request's messages, with each summary that is newer than the block replaced by what it summarised.

        None if a summary's messages aren't known. A compaction block that the API didn't sign replaces nothing.
        """
        placed = list(enumerate(step.message for step in self.prefix.history.steps))
        compaction = thought.compaction
        for _ in range(_MAX_NESTED_COMPACTIONS):
            if compaction in (0, record.compaction):
                return placed
            position, block = next((n, b) for n, b, identity in _compactions(placed) if identity == compaction)
            wire_index, message = placed[position]
            summary = self.ledger.get(summary_key(compaction), Snapshot)
            summarised = self.ledger.messages(summary.history) if summary and summary.history else None
            if summarised is None:
                return None if message.blocks[block].signed else placed
            earlier = list(enumerate(summarised))
            rest = MessageFingerprint(message.role, message.blocks[block + 1 :], message.settings)
            placed = earlier + ([(wire_index, rest)] if rest.blocks else []) + placed[position + 1 :]
            compaction = next((identity for _, _, identity in reversed(list(_compactions(earlier)))), 0)
        return None

    def _chain_before_compaction(self, thought: ThinkingBlock, record: Record) -> int | None:
        span = (thought.compaction, record.compaction)
        if span not in self._expanded_chains:
            history = History(step_of(message) for _, message in self.messages_for(thought, record) or ())
            self._expanded_chains[span] = {each.key: each.chain for each in history.thoughts}
        return self._expanded_chains[span].get(thought.key)

    def _has_same_tools(self, thought: ThinkingBlock, recorded: ToolsFingerprint) -> bool:
        question = (recorded.key, self._named_before(thought))
        if question not in self._same_tools:
            before, after = self.visible_tools(thought, recorded)
            self._same_tools[question] = before == after
        return self._same_tools[question]

    def _named_before(self, thought: ThinkingBlock) -> frozenset[str]:
        if self._named is None:
            self._named = self.prefix.history.tools_named()
        return frozenset(name for name, place in self._named.items() if place < (thought.message, thought.index))


def _compactions(placed: list[Placed]) -> Iterator[tuple[int, int, int]]:
    """Each compaction block's message, its place among that message's prints, and its identity."""
    for position, (_, message) in enumerate(placed):
        for place, block in enumerate(message.blocks):
            if block.type == "compaction":
                yield position, place, block.identity
