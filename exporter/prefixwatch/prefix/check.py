"""The prefix check: does a replayed block still have the prefix that its record describes?"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

from prefixwatch.prefix import keys
from prefixwatch.prefix.entries import Record, Snapshot, Turn
from prefixwatch.prefix.fingerprinter import Prefix
from prefixwatch.prefix.fingerprints import (
    BlockFingerprint,
    MessageFingerprint,
    SystemFingerprint,
    ToolFingerprint,
    ToolsFingerprint,
)
from prefixwatch.prefix.history import ANY_PREDECESSOR, NO_PREDECESSOR, History, ThinkingBlock
from prefixwatch.prefix.ledger import Ledger
from prefixwatch.prefix.revising import revise

State = Literal["intact", "stale", "unknown"]
# A message and its index on the wire.
Placed = tuple[int, MessageFingerprint]
ToolChange = tuple[ToolFingerprint | None, ToolFingerprint | None]

_MAX_NESTED_COMPACTIONS = 64
_TOOLSET = "mcp_toolset:"


def all_identical(prefix: Prefix, records: Sequence[Record | None], model: str) -> bool:
    """The fast path for healthy traffic. Where it is true, the model reads every block, and each is "intact"."""
    system, tools, thinking = prefix.system.key, prefix.tools.key, prefix.history.thinking
    if prefix.history.revised is None:
        return False
    siblings: list[int] = []
    for block, record in zip(thinking, records, strict=True):
        if (
            record is None
            or record.revised != block.revised
            or record.system != system
            or record.tools != tools
            or (record.predecessor != block.predecessor and block.predecessor != NO_PREDECESSOR)
            or record.compaction != block.compaction
            or (record.model != model and record.producer)
            or (block.listings and _has_other_listing(block, record))
            or (record.continued_at is not None and is_merged(block, record))
        ):
            return False
        siblings += record.siblings
    return not siblings or {block.key for block in thinking}.issuperset(siblings)


def is_merged(block: ThinkingBlock, record: Record) -> bool:
    """Whether its reply has been merged into the one that it continued."""
    return record.continued_at is not None and block.index > record.continued_at


def _has_other_listing(block: ThinkingBlock, record: Record) -> bool:
    return not set(block.listings).issubset(record.listings)


def follows(block: ThinkingBlock, record: Record, kept_predecessor: int) -> bool:
    """`kept_predecessor` is the nearest block before it that the API didn't drop.

    Whether a dropped block counts as a predecessor is undocumented, so both readings pass.
    """
    if record.predecessor == ANY_PREDECESSOR or block.predecessor in (NO_PREDECESSOR, ANY_PREDECESSOR):
        return True
    recorded = (record.predecessor, record.other_predecessor)
    return block.predecessor in recorded or kept_predecessor == NO_PREDECESSOR or kept_predecessor in recorded


class PrefixCheck:
    """Compares the blocks of one request with their records."""

    def __init__(self, prefix: Prefix, ledger: Ledger) -> None:
        self.prefix = prefix
        self.ledger = ledger
        self._named: dict[str, tuple[int, int]] | None = None
        self._tool_changes: dict[tuple[int, frozenset[str], bool], list[ToolChange]] = {}
        self._restored_blocks: dict[tuple[int, int, int], dict[int, ThinkingBlock]] = {}

    def state(self, block: ThinkingBlock, record: Record, kept_predecessor: int) -> State:
        if not (self.has_system(record.system) and follows(block, record, kept_predecessor)):
            return "stale"
        if is_merged(block, record) or self.missing_neighbour(record):
            return "stale"
        restored: ThinkingBlock | None = block
        if record.compaction != block.compaction or (record.fallbacks and block.chain != record.chain):
            restored = self._restored(block, record)
        if restored and not self.has_messages(restored, record):
            return "stale"
        changes = self.tool_changes(record, (block.message, block.index))
        return "stale" if changes else "unknown" if restored is None or changes is None else "intact"

    def has_messages(self, block: ThinkingBlock, record: Record) -> bool:
        if record.revised is None:
            revise(record, block, self.prefix.history, self.ledger)
        if record.revised is None or block.revised is None:
            return block.chain == record.chain
        return block.revised == record.revised and not _has_other_listing(block, record)

    def missing_neighbour(self, record: Record) -> int:
        """A thinking block that stood side by side with this one and is left out, or 0. All of a run go, or none."""
        for key in record.siblings:
            if key not in self._sent and (other := self.ledger.get(key, Record)) and other.chain == record.chain:
                return key
        return 0

    @cached_property
    def _sent(self) -> set[int]:
        return {block.key for block in self.prefix.history.thinking}

    def has_system(self, key: int) -> bool:
        if key == self.prefix.system.key:
            return True
        recorded = self.recorded_system(key) if self.prefix.attribution else None
        return recorded is not None and keys.system([block.digest for block in recorded]) == self.prefix.system.key

    def recorded_system(self, key: int) -> Sequence[BlockFingerprint] | None:
        system = self.ledger.get(key, SystemFingerprint)
        if system is None:
            return None
        # Schema 0001 kept the attribution block as the first. Since then, the blocks after one start at index 1.
        has_attribution = self.prefix.attribution and len(system.blocks) > len(self.prefix.system.blocks)
        return system.blocks[1:] if has_attribution and system.blocks[0].index == 0 else system.blocks

    def tool_changes(self, record: Record | Turn, place: tuple[int, int]) -> list[ToolChange] | None:
        """Each tool that differs, as a block at this message and index sees them. None if the record is gone."""
        if record.tools == self.prefix.tools.key:
            return []
        question = (record.tools, self._named_before(place), record.has_revised_tools)
        if question not in self._tool_changes:
            if (recorded := self.ledger.get(record.tools, ToolsFingerprint)) is None:
                return None
            self._tool_changes[question] = list(_tool_changes(recorded, self.prefix.tools, *question[1:]))
        return self._tool_changes[question]

    def messages_for(self, block: ThinkingBlock, record: Record) -> list[Placed] | None:
        """The request's messages, with the differences that the API allows undone. None if that can't be done."""
        placed = self._with_summaries_expanded(block.compaction, record.compaction)
        if placed and record.fallbacks:
            recorded = self.ledger.messages(record.history, self.prefix.history)
            return None if recorded is None else _with_fallback_markers(placed, recorded)
        return placed

    def _with_summaries_expanded(self, compaction: int, recorded_compaction: int) -> list[Placed] | None:
        """Replaces each summary that is newer than the block by the messages that it summarised."""
        placed = list(enumerate(step.message for step in self.prefix.history.steps))
        for _ in range(_MAX_NESTED_COMPACTIONS):
            if compaction in (0, recorded_compaction):
                return placed
            position, block = next((n, b) for n, b, identity in _compactions(placed) if identity == compaction)
            wire_index, message = placed[position]
            summary = self.ledger.get(keys.summary(compaction), Snapshot)
            if not message.blocks[block].signed or (summary and not summary.checked):
                return placed  # The API doesn't take such a summary for the messages that it replaces.
            summarised = self.ledger.messages(summary.history) if summary and summary.history else None
            if summarised is None:
                return None
            earlier = list(enumerate(summarised))
            rest = MessageFingerprint(message.role, message.blocks[block + 1 :], message.settings)
            placed = earlier + ([(wire_index, rest)] if rest.blocks else []) + placed[position + 1 :]
            compaction = next((identity for _, _, identity in reversed(list(_compactions(earlier)))), 0)
        return None

    def _restored(self, block: ThinkingBlock, record: Record) -> ThinkingBlock | None:
        question = (block.compaction, record.compaction, record.fallbacks)
        if question not in self._restored_blocks:
            history = History.of(message for _, message in self.messages_for(block, record) or ())
            self._restored_blocks[question] = {each.key: each for each in history.thinking}
        return self._restored_blocks[question].get(block.key)

    def _named_before(self, place: tuple[int, int]) -> frozenset[str]:
        if self._named is None:
            self._named = {}
            for position, step in enumerate(self.prefix.history.steps):
                for block in step.message.blocks:
                    for name in (*block.tools_named, *[_TOOLSET + server for server in block.servers_named]):
                        self._named.setdefault(name, (position, block.index))
        return frozenset(name for name, first in self._named.items() if first < place)


def _tool_changes(
    recorded: ToolsFingerprint, present: ToolsFingerprint, named: frozenset[str], has_revised: bool
) -> Iterator[ToolChange]:
    old, new = ({tool.name: tool for tool in side.tools} for side in (recorded, present))
    for name in sorted(old.keys() | new.keys()):
        before, after = old.get(name), new.get(name)
        if before and after and before.is_same(after, has_revised):
            continue
        before, after = (tool if tool and _is_visible(tool, named) else None for tool in (before, after))
        if before or after:
            yield before, after


def _is_visible(tool: ToolFingerprint, named: frozenset[str]) -> bool:
    """A deferred tool joins the prefix only once something names it. Tool search names MCP tools `server_tool`."""
    if not tool.deferred or tool.name in named:
        return True
    return tool.name.startswith(_TOOLSET) and any(name.startswith(f"{tool.name[len(_TOOLSET) :]}_") for name in named)


def _with_fallback_markers(placed: list[Placed], recorded: Sequence[MessageFingerprint]) -> list[Placed]:
    """A reply may come back without its marker, and with some of the blocks that stood before it."""
    marked = [message for message in recorded if any(block.type == "fallback" for block in message.blocks[:1])]
    restored = []
    for index, message in placed:
        digests = [block.digest for block in message.blocks] if message.role == "assistant" else []
        for original in marked:
            kept = [block.digest for block in original.blocks[1:]]
            if kept and digests[-len(kept) :] == kept:
                message = MessageFingerprint("assistant", (original.blocks[0], *message.blocks[-len(kept) :]))
        restored.append((index, message))
    return restored


def _compactions(placed: list[Placed]) -> Iterator[tuple[int, int, int]]:
    """Each compaction block's message, its place among that message's blocks, and its identity."""
    for position, (_, message) in enumerate(placed):
        for place, block in enumerate(message.blocks):
            if block.type == "compaction":
                yield position, place, block.identity
