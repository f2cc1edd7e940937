"""The kinds of entry in the ledger, and their stored form.

An entry never changes once it is stored. Each is an array: add fields at the end only, and never reuse a tag.
"""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import astuple

from prefixwatch.model.causes import Cause
from prefixwatch.model.dimensions import Series
from prefixwatch.model.occurrence import Caller
from prefixwatch.prefix import keys
from prefixwatch.prefix.fingerprints import (
    CacheSettings,
    LineDigests,
    MessageFingerprint,
    Stored,
    SystemFingerprint,
    ToolsFingerprint,
    size_in_memory,
)
from prefixwatch.prefix.history import TurnKeys

_CALLER_TAG = 7


class CacheState(Stored):
    """What a request left in the prompt cache."""

    tokens: int
    long_lived: int
    """Those of them that live for an hour."""
    time: int
    """0 if it isn't known."""
    uncached: int = 0
    """The tokens after its last marker."""
    settings: int = 0
    """The key of its `CacheSettings`. This and the fields below are 0 in a state that 0.2.0 wrote."""
    messages: int = 0
    layout: int = 0
    key_order: int = 0
    """These three describe the messages that it sent."""
    recent_misses: int = 0
    """A bit for each of the latest requests, set where it missed by a large part and with no cause."""


class Record(Stored, tag=4):
    """The prefix that a thinking block was produced under. Its key is the digest of the block's signature."""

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
    attribution: int = 0
    fallbacks: int = 0
    """How many `fallback` markers its history holds."""
    text: int = 0
    """A short digest of its visible text."""
    signature_size: int = 0
    cache: CacheState | None = None
    layout: int = 0
    """Of that segment."""
    model: str = ""
    """The one that produced it, if that was seen."""
    revised: int | None = None
    """As in `ThinkingBlock`, like `listings`. See `revising` for a record of 0.1.0 or 0.2.0, which has neither."""
    listings: tuple[int, ...] = ()
    continued_at: int | None = None
    """Its index in its reply, where that reply continued another."""
    has_revised_tools: bool = False
    """`tools` was made under the revised rules, and not by 0.1.0 or 0.2.0."""


class Segment(Stored, tag=5):
    """The messages that a history adds to an earlier one."""

    parent: int
    messages: tuple[MessageFingerprint, ...]
    layout: int = 0
    """Of the whole history up to its end. In schema 0001 this is 0, and the segment's key is its layout."""


class Turn(Stored, tag=6):
    """A response, under a key that it still has when it is replayed without its thinking."""

    conversation: int
    turn: int
    thinking: tuple[int, ...] = ()
    system: int = 0
    tools: int = 0
    history: int = 0
    """As in `Record`. It is 0 where the prefix wasn't kept."""
    chain: int = 0
    """Of the messages up to and including the reply."""
    producer: int = 0
    replayed: bool = False
    """Its request replayed thinking."""
    replayed_empty: bool = False
    cache: CacheState | None = None
    layout: int = 0
    context: int = 0
    """Its key in context, which tells it from the same reply elsewhere."""
    revised: int | None = None
    """Like `chain`, under the revised rules."""

    @property
    def has_revised_tools(self) -> bool:
        return self.revised is not None

    def has_messages_of(self, replayed: TurnKeys) -> bool:
        if self.revised is None or replayed.revised is None:
            return self.chain == replayed.chain
        return self.revised == replayed.revised


class Conversation(Stored, tag=8):
    """Where a conversation began, which is where it is counted."""

    started: int
    series: Series


class Snapshot(Stored, tag=9):
    """A whole prefix that a later exchange refers to: a thread, a summarised history, or a submitted request."""

    system: int
    tools: int
    history: int
    conversation: int = 0
    turn: int = 0
    checked: bool = True
    """For a summary: its model runs the prefix check, so the turns kept after it stay valid."""


class Submission(Stored, tag=10):
    """A request in a Message Batch, waiting for its result."""

    prefix: Snapshot
    model: str
    mismatch_behavior: str
    labels: tuple[str, ...]
    call_site: str
    process: str
    beta_sent: bool
    framework: str = ""


class Incident(Stored, tag=11):
    """A break, kept for the later requests that pay for it: the retry of a 400, and those that carry its blocks."""

    break_id: int
    findings: tuple[tuple[str, Cause, str], ...] = ()
    """The id, cause and place of each."""


class Flag(Stored, tag=12):
    """A marker with no data. Only its key's presence matters."""


class LinePatch(Stored, tag=21):
    """In place of a system block's `LineDigests`, where few of its rows differ from those of another."""

    base: int
    """The key of the other's `LineDigests`."""
    pieces: tuple[bytes | tuple[int, int], ...]
    """Each is a new row, or where a run of rows starts and ends in the base's bytes."""


_Array = (
    SystemFingerprint
    | ToolsFingerprint
    | LineDigests
    | LinePatch
    | Record
    | Segment
    | Turn
    | Conversation
    | Snapshot
    | Submission
    | Incident
    | Flag
    | CacheSettings
)
LedgerEntry = _Array | Caller

_encode = msgspec.msgpack.Encoder().encode
_ARRAYS: msgspec.msgpack.Decoder[_Array] = msgspec.msgpack.Decoder(_Array)


def encode(entry: LedgerEntry) -> bytes:
    """`Caller` is an object in reports, so it becomes a tagged array here."""
    return _encode((_CALLER_TAG, *astuple(entry)) if type(entry) is Caller else entry)


def decode(data: bytes) -> LedgerEntry:
    if data[1] != _CALLER_TAG:
        return _ARRAYS.decode(data)
    values: list[Any] = msgspec.msgpack.decode(data)[1:]
    return msgspec.convert(dict(zip(Caller.__struct_fields__, values, strict=False)), Caller)


def references(entry: LedgerEntry) -> Iterable[int]:
    """The entries that must be kept for as long as this one is."""
    match entry:
        case Record() | Turn():
            settings = entry.cache.settings if entry.cache else 0
            return entry.system, entry.tools, entry.history, entry.conversation, entry.producer, settings
        case Snapshot():
            return entry.system, entry.tools, entry.history, entry.conversation
        case Segment():
            return (entry.parent,)
        case LinePatch():
            return (entry.base,)
        case SystemFingerprint():
            return [keys.line_digests(block.digest) for block in entry.blocks]
        case ToolsFingerprint():
            return [keys.line_digests(tool.digest) for tool in entry.tools]
    return ()


def size_of(entry: LedgerEntry) -> int:
    """Roughly its bytes in memory."""
    if type(entry) is Segment:
        return sum([size_in_memory(message.blocks) for message in entry.messages])
    if type(entry) is LineDigests:
        return 200 + len(entry.rows) + 150 * len(entry.fields)
    if type(entry) is SystemFingerprint:
        return size_in_memory(entry.blocks)
    return size_in_memory(entry.tools) if isinstance(entry, (ToolsFingerprint, CacheSettings)) else 400
