"""A cache that is bounded in bytes, and whose hits cost one plain dictionary look-up."""

from collections.abc import Callable
from itertools import islice
from typing import Generic, TypeVar

V = TypeVar("V")

# What a dictionary spends on an item, with its key.
_ITEM_BYTES = 100
# One key in this many is remembered after it is evicted.
_SAMPLE = 32
_MAX_REMEMBERED = 10_000


class Cache(dict[int, V | None], Generic[V]):
    """Keyed by digest. `cache[key]` is None on a miss.

    It holds two generations, and drops the older when the newer is full. A generation starts at `items`, and grows as
    old keys are asked for again, so memory follows the conversations that are alive and not the rate of requests.
    """

    def __init__(self, megabytes: float, items: int, size_of: Callable[[V], int] = lambda value: 0) -> None:
        super().__init__()
        self._max_bytes, self._items, self._size_of = megabytes * 2**20 / 2, items, size_of
        self._older: dict[int, V | None] = {}
        self._evicted: set[int] = set()
        self._reused = self._measured = self._bytes = 0

    def __missing__(self, key: int) -> V | None:
        value = self._older.pop(key, None)
        if value is not None:
            self[key] = value
            self._reused += 1
        elif key in self._evicted:
            self._evicted.remove(key)
            self._items += _SAMPLE
        return value

    def everything(self) -> dict[int, V]:
        return {key: value for key, value in (self._older | self).items() if value is not None}

    def age(self, *, keep_all_that_fits: bool = False) -> None:
        """Call this between jobs, so that nothing disappears in the middle of one."""
        new = islice(reversed(self.values()), len(self) - self._measured)
        self._bytes += sum([_ITEM_BYTES + self._size_of(value) for value in new if value is not None])
        self._measured = len(self)
        self._items = max(self._items, 3 * self._reused)
        if self._bytes > self._max_bytes or (len(self) > self._items and not keep_all_that_fits):
            self._start_generation()

    def clear(self) -> None:
        super().clear()
        self._older = {}
        self._reused = self._measured = self._bytes = 0

    def _start_generation(self) -> None:
        if len(self._evicted) > _MAX_REMEMBERED:
            self._evicted.clear()
        self._evicted.update([key for key in self._older if not key % _SAMPLE])
        # One job can add far more than a generation's worth. The newest items stay.
        kept, excess = iter(self.items()), self._bytes - self._max_bytes
        while excess > 0 and (item := next(kept, None)):
            excess -= _ITEM_BYTES + (0 if item[1] is None else self._size_of(item[1]))
        older = dict(kept)
        self.clear()
        self._older = older
