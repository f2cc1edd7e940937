"""A bounded cache whose hits cost one plain dictionary look-up."""

from typing import Generic, TypeVar

V = TypeVar("V")

_FIRST_SHARE = 16
# One key in this many is remembered after it is evicted.
_SAMPLE = 32


class Cache(dict[int, V | None], Generic[V]):
    """Keyed by digest. `cache[key]` is None on a miss.

    It holds two generations. It starts small, and grows towards `limit` as old keys are asked for again, so its
    memory follows the conversations that are alive and not the rate of requests.
    """

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit, self.size = limit, limit // _FIRST_SHARE
        self._older: dict[int, V | None] = {}
        self._evicted: set[int] = set()
        self._reused = 0

    def __missing__(self, key: int) -> V | None:
        value = self._older.pop(key, None)
        if value is not None:
            self[key] = value
            self._reused += 1
        elif key in self._evicted:
            self._evicted.remove(key)
            self.size = min(self._limit, self.size + _SAMPLE)
        return value

    def everything(self) -> dict[int, V]:
        return {key: value for key, value in (self._older | self).items() if value is not None}

    def grow_fully(self) -> None:
        self.size = self._limit

    def age(self) -> None:
        """Call this between jobs, so that nothing disappears in the middle of one."""
        self.size = min(self._limit, max(self.size, 3 * self._reused))
        if len(self) > self.size:
            self._reused = 0
            if len(self._evicted) > self._limit // 4:
                self._evicted.clear()
            self._evicted.update([key for key in self._older if not key % _SAMPLE])
            self._older = dict(self)
            super().clear()

    def clear(self) -> None:
        super().clear()
        self._older = {}
