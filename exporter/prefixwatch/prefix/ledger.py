"""The ledger: for each reply seen produced, a record of its prefix, and what is needed to explain a change."""

from collections.abc import Collection, Iterable
from itertools import count
from secrets import randbits
from typing import Any, Protocol, TypeVar

from prefixwatch.prefix.cache import Cache
from prefixwatch.prefix.entries import LedgerEntry, Record, Segment, Turn, size_of
from prefixwatch.prefix.fingerprints import MessageFingerprint
from prefixwatch.prefix.history import EMPTY, History

E = TypeVar("E", bound=LedgerEntry)

# Histories are also cut at multiples of this, so that one which diverges shares the segments before the divergence.
_SEGMENT_MESSAGES = 16


class Shared(Protocol):
    """The ledger of other processes. When it can't be reached it knows nothing, and grants every claim."""

    def fetch(self, keys: Collection[int]) -> dict[int, LedgerEntry]: ...

    def claim(self, keys: Collection[int]) -> Collection[int]: ...

    def unclaimed(self, keys: Collection[int]) -> Collection[int]: ...


class Ledger:
    def __init__(self, shared: Shared | None = None) -> None:
        self._shared = shared
        self.entries: Cache[LedgerEntry] = Cache(14, 5_000, size_of)
        self.absent: Cache[bool] = Cache(2, 3_000)
        """Keys that were looked for in vain, and aren't asked for again."""
        self.claimed: Cache[bool] = Cache(2, 6_000)
        """Things that count once and have been counted, such as a block's first failure."""
        self._segment_keys: Cache[int] = Cache(2, 2_000)
        """By layout."""
        self._caches: tuple[Cache[Any], ...] = (self.entries, self.absent, self.claimed, self._segment_keys)
        self._unsaved: dict[int, LedgerEntry] = {}
        self._postponed: Iterable[int] = ()
        # A conversation's claims are the three keys beside its own.
        self._new_keys = count(4 * randbits(58), 4)

    def age(self, *, keep_all_that_fits: bool) -> None:
        for cache in self._caches:
            cache.age(keep_all_that_fits=keep_all_that_fits)

    def forget(self) -> None:
        for cache in self._caches:
            cache.clear()

    def take_unsaved(self) -> dict[int, LedgerEntry]:
        unsaved, self._unsaved = self._unsaved, {}
        return unsaved

    def put(self, key: int, entry: LedgerEntry) -> None:
        self.entries[key] = self._unsaved[key] = entry

    def keep(self, key: int, entry: LedgerEntry) -> None:
        """Put an entry that the key determines, unless it is there already."""
        if self.entries[key] is None:
            self.put(key, entry)

    def save_again(self) -> None:
        """For a store that has lost what it had."""
        self._unsaved.update(self.entries.everything())
        self._segment_keys.clear()

    def unknown(self, keys: Iterable[int]) -> list[int]:
        entries, absent = self.entries, self.absent
        return [key for key in keys if entries[key] is None and not absent[key]]

    def load(self, keys: Iterable[int]) -> None:
        if self._shared and (wanted := set(self.unknown(keys))):
            self.entries.update(self._shared.fetch(wanted))

    def postpone(self, keys: Iterable[int]) -> None:
        """For keys that most batches don't need. The first request that does loads them all, with `load_postponed`."""
        self._postponed = keys

    def load_postponed(self) -> None:
        keys, self._postponed = self._postponed, ()
        self.load(keys)

    def give_up_on(self, keys: Iterable[int]) -> None:
        """Stop asking the store for those of these keys that it didn't have."""
        self.absent.update(dict.fromkeys(self.unknown(keys), True))

    def peek(self, key: int, kind: type[E]) -> E | None:
        """Look among the entries already loaded."""
        entry = self.entries[key]
        return entry if isinstance(entry, kind) else None

    def get(self, key: int, kind: type[E]) -> E | None:
        if self.entries[key] is None:
            self.load((key,))
        return self.peek(key, kind)

    def claim(self, keys: Iterable[int]) -> set[int]:
        """Of these keys, those that no process has claimed before."""
        new = {key for key in keys if not self.claimed[key]}
        self.claimed.update(dict.fromkeys(new, True))
        return set(self._shared.claim(new)) if self._shared and new else new

    def load_claims(self, keys: Iterable[int]) -> None:
        """Add to `claimed` those of these keys that another process has claimed. This claims none."""
        if self._shared and (unknown := {key for key in keys if not self.claimed[key]}):
            self.claimed.update(dict.fromkeys(unknown.difference(self._shared.unclaimed(unknown)), True))

    def new_key(self) -> int:
        """For an entry that is only ever reached through another. Consecutive keys share their pages in the store."""
        return next(self._new_keys)

    def put_history(self, history: History, earlier: Record | Turn | None = None) -> int:
        """Keep a history, at the cost of its new messages, and return its key. It may begin with `earlier`'s."""
        layouts, kept = history.layouts, self._segment_keys
        if earlier and earlier.history:
            kept[earlier.layout or earlier.history] = earlier.history
        start = length = len(history.steps)
        while start and kept[layouts[start]] is None:
            start -= 1
        key = kept[layouts[start]] or 0
        while start < length:
            end = min(length, start - start % _SEGMENT_MESSAGES + _SEGMENT_MESSAGES)
            segment = Segment(key, tuple([step.message for step in history.steps[start:end]]), layouts[end])
            key = kept[layouts[end]] = self.new_key()
            self.put(key, segment)
            start = end
        return key

    def messages(self, key: int, known: History = EMPTY) -> list[MessageFingerprint] | None:
        """The history kept under a key, or None if part of it is gone. What it shares with `known` isn't loaded."""
        lengths = {layout: length for length, layout in enumerate(known.layouts)}
        segments, shared = [], 0
        while key:
            if (segment := self.get(key, Segment)) is None:
                return None
            if shared := lengths.get(segment.layout or key, 0):
                break
            segments.append(segment)
            key = segment.parent
        own = [message for segment in reversed(segments) for message in segment.messages]
        return [step.message for step in known.steps[:shared]] + own
