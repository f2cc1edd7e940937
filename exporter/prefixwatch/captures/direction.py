"""Tells whether a file runs oldest first or newest first."""

from collections import Counter
from collections.abc import Iterable

from prefixwatch.captures.spool import Entry

# Concurrent writers put a few lines out of order.
_AGREEMENT = 0.9
# Fewer links than this can agree by chance in a shuffled file.
_MIN_LINKS = 4

Place = tuple[float, int, int]


class Directions:
    def __init__(self, links: Iterable[tuple[Entry, Entry]]) -> None:
        """In each link, the first is known to have happened before the second."""
        self._votes = Counter(
            (earlier.group, earlier.number < later.number) for earlier, later in links if earlier.group == later.group
        )

    def is_known(self, entry: Entry) -> bool:
        """Whether its place says when it happened."""
        forward, backward = self._votes[entry.group, True], self._votes[entry.group, False]
        return entry.has_time or max(forward, backward) >= max(_MIN_LINKS, _AGREEMENT * (forward + backward))

    def place(self, entry: Entry) -> Place:
        """Sorts oldest first."""
        is_backward = self._votes[entry.group, False] > self._votes[entry.group, True]
        return entry.time, entry.group, -entry.number if is_backward else entry.number
