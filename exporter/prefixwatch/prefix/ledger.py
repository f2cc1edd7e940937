"""The ledger: for each thinking block seen produced, a record of its prefix, and what is needed to explain a change.

Entries never change once stored. They are stored as arrays: add fields at the end only, and never reuse a tag.
"""

from collections.abc import Collection, Iterable
from typing import Any, Protocol, TypeVar

from prefixwatch.model.dimensions import Series
from prefixwatch.prefix.cache import Cache
from prefixwatch.prefix.digests import derive
from prefixwatch.prefix.fingerprints import LineDigests, MessageFingerprint, Stored, SystemFingerprint, ToolsFingerprint
from prefixwatch.prefix.history import History, ThinkingBlock

# Histories are also cut at multiples of this, so that one which diverges shares the segments before the divergence.
_SEGMENT_MESSAGES = 16


class Record(Stored, tag=4):
    """A thinking block's prefix. Keyed by the digest of its signature."""

    system: int
    tools: int
    chain: int
    predecessor: int
    history: int
    """The key of the segment that ends with the block's own message."""
    conversation: int
    turn: int
    producer: int
    checked: bool
    """Its model runs the prefix check."""
    tokens: int = 0
    empty: bool = False
    compaction: int = 0
    other_predecessor: int = 0
    """The last block before it that the API didn't drop, where that is another one."""
    siblings: tuple[int, ...] = ()
    """All the thinking of its response, where there were several blocks."""
    presumed: bool = False
    """Taken from a replay on which the API said nothing: it can show a change, but proves no match."""

    @classmethod
    def of(cls, thought: ThinkingBlock, around: "Snapshot", checked: bool) -> "Record":
        prefix = (around.system, around.tools, thought.chain, thought.predecessor, around.history)
        return cls(*prefix, around.conversation, around.turn, 0, checked, compaction=thought.compaction)


class Segment(Stored, tag=5):
    """The messages that a history adds to an earlier one."""

    parent: int
    messages: tuple[MessageFingerprint, ...]


class Turn(Stored, tag=6):
    """A response, keyed by what it says outside its thinking."""

    conversation: int
    turn: int
    thinking: tuple[int, ...] = ()


class Producer(Stored, tag=7):
    model: str
    release: str
    process: str
    call_site: str


class Conversation(Stored, tag=8):
    """Where a conversation began, which is where it is counted."""

    started: int
    series: Series


class Snapshot(Stored, tag=9):
    """A whole prefix that a later exchange refers to: a thread, a summarised history, or a request in a batch."""

    system: int
    tools: int
    history: int
    conversation: int = 0
    turn: int = 0


class Submission(Stored, tag=10):
    """A request in a Message Batch, waiting for its result."""

    prefix: Snapshot
    model: str
    mismatch_behavior: str
    labels: tuple[str, str, str, str]
    call_site: str
    process: str
    beta_sent: bool


class Incident(Stored, tag=11):
    """A break that was answered with a 400, waiting for its retry."""

    break_id: int


class Flag(Stored, tag=12):
    """A fact that its key states in full."""


LedgerEntry = (
    SystemFingerprint
    | ToolsFingerprint
    | LineDigests
    | Record
    | Segment
    | Turn
    | Producer
    | Conversation
    | Snapshot
    | Submission
    | Incident
    | Flag
)
E = TypeVar("E", bound=LedgerEntry)


def line_digests_key(digest: int) -> int:
    return derive("outline", digest)


def accepted_key(block: int) -> int:
    return derive("accepted", block)


def references(entry: LedgerEntry) -> Iterable[int]:
    """The entries that must be kept for as long as this one is."""
    match entry:
        case Record():
            return entry.system, entry.tools, entry.history, entry.conversation, entry.producer
        case Snapshot():
            return entry.system, entry.tools, entry.history, entry.conversation
        case Segment():
            return (entry.parent,)
        case Turn():
            return (entry.conversation,)
        case SystemFingerprint():
            return [line_digests_key(block.digest) for block in entry.blocks]
        case ToolsFingerprint():
            return [line_digests_key(tool.digest) for tool in entry.tools]
    return ()


def conversation_key(name: str) -> int:
    return derive("conversation", name)


class Shared(Protocol):
    """The ledger of other processes. When it can't be reached it knows nothing, and grants every claim."""

    def fetch(self, keys: Collection[int]) -> dict[int, LedgerEntry]: ...

    def claim(self, marks: Collection[int]) -> Collection[int]: ...


class Ledger:
    def __init__(self, shared: Shared | None = None) -> None:
        self._shared = shared
        self.entries: Cache[LedgerEntry] = Cache(80_000)
        self.absent: Cache[bool] = Cache(50_000)
        """Keys that were waited for in vain, and aren't asked for again."""
        self.marks: Cache[bool] = Cache(100_000)
        """Things that count once and have been counted, such as a block's first failure."""
        self.unsaved: dict[int, LedgerEntry] = {}
        self.caches: tuple[Cache[Any], ...] = (self.entries, self.absent, self.marks)
        if shared is None:
            self.stand_alone()

    def stand_alone(self) -> None:
        """With no store to fall back on, whatever is evicted is lost."""
        for cache in self.caches:
            cache.grow_fully()

    def put(self, key: int, entry: LedgerEntry) -> None:
        self.entries[key] = self.unsaved[key] = entry

    def keep(self, key: int, entry: LedgerEntry) -> None:
        """Put an entry that the key determines, unless it is there already."""
        if self.entries[key] is None:
            self.put(key, entry)

    def save_again(self) -> None:
        """For a store that has lost what it had."""
        self.unsaved.update(self.entries.everything())

    def unknown(self, keys: Iterable[int]) -> list[int]:
        entries, absent = self.entries, self.absent
        return [key for key in keys if entries[key] is None and not absent[key]]

    def load(self, keys: Iterable[int]) -> None:
        if self._shared and (wanted := set(self.unknown(keys))):
            self.entries.update(self._shared.fetch(wanted))

    def peek(self, key: int, kind: type[E]) -> E | None:
        """Look among the entries already loaded."""
        entry = self.entries[key]
        return entry if isinstance(entry, kind) else None

    def get(self, key: int, kind: type[E]) -> E | None:
        if self.entries[key] is None:
            self.load((key,))
        return self.peek(key, kind)

    def claim(self, marks: Iterable[int]) -> set[int]:
        """Of these marks, those that no process has claimed before."""
        new = {mark for mark in marks if not self.marks[mark]}
        self.marks.update(dict.fromkeys(new, True))
        return set(self._shared.claim(new)) if self._shared and new else new

    def put_history(self, history: History, stored: int = 0) -> int:
        """Keep a history, at the cost of its new messages, and return its key. `stored` is a key known to be kept."""
        layouts, entries = history.layouts, self.entries
        start = length = len(history.steps)
        while start and layouts[start] != stored and entries[layouts[start]] is None:
            start -= 1
        while start < length:
            end = min(length, start - start % _SEGMENT_MESSAGES + _SEGMENT_MESSAGES)
            self.put(layouts[end], Segment(layouts[start], tuple([step.message for step in history.steps[start:end]])))
            start = end
        return layouts[length]

    def messages(self, key: int, known: History | None = None) -> list[MessageFingerprint] | None:
        """The history kept under a key, or None if part of it is gone. What it shares with `known` isn't loaded."""
        lengths = {layout: length for length, layout in enumerate(known.layouts)} if known else {0: 0}
        segments = []
        while key not in lengths:
            if (segment := self.get(key, Segment)) is None:
                return None
            segments.append(segment)
            key = segment.parent
        shared = [step.message for step in known.steps[: lengths[key]]] if known else []
        return shared + [message for segment in reversed(segments) for message in segment.messages]
