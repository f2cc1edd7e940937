"""A bounded cache whose hits cost one plain dictionary look-up."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Cache(dict[K, V | None], Generic[K, V]):
    """`cache[key]` is None on a miss. An item goes once two calls of `age` have found the cache full without it."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size
        self._older: dict[K, V | None] = {}

    def __missing__(self, key: K) -> V | None:
        value = self._older.pop(key, None)
        if value is not None:
            self[key] = value
        return value

    def everything(self) -> dict[K, V]:
        return {key: value for key, value in (self._older | self).items() if value is not None}

    def age(self) -> None:
        """Call this between jobs, so that nothing disappears in the middle of one."""
        if len(self) > self._size:
            self._older = dict(self)
            super().clear()

    def clear(self) -> None:
        super().clear()
        self._older = {}
