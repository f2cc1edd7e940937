"""An integration's releases: in which order they came, and which still run."""

from collections import defaultdict
from functools import cached_property

from msgspec import Struct

from prefixwatch.model.tally import MINUTE
from prefixwatch.settings import DAY
from prefixwatch.store.queries import Queries, TurnRow
from prefixwatch.store.recent import Recent

ReleaseKey = tuple[str, str]
"""An integration, and one of its releases."""

ENOUGH_CONVERSATIONS = 20
# A release has stopped when the others have gone on for this many of its usual gaps between conversations.
_SILENT_GAPS = 10
# A release with very little traffic has shown no usual gap yet, so it is taken to have run for at least this long.
_SHORTEST_RUN = 10 * MINUTE


class Release(Struct, gc=False):
    """Only requests that continue a conversation count here, since no others can show a finding."""

    integration: str
    name: str
    first_seen: float
    last_seen: float
    conversations: int
    follow_ups: int
    by_turn: dict[int, TurnRow]

    @classmethod
    def of(cls, integration: str, rows: list[TurnRow]) -> "Release":
        counts = [row.conversations for row in rows]
        first, last = min(row.first_seen for row in rows), max(row.last_seen for row in rows)
        return cls(integration, rows[0].release, first, last, max(counts), sum(counts), {row.turn: row for row in rows})

    @property
    def longest_silence(self) -> float:
        """In seconds, before it is taken to have stopped."""
        usual_gap = max(self.last_seen - self.first_seen, _SHORTEST_RUN) / max(self.conversations, 1)
        return min(max(_SILENT_GAPS * usual_gap, MINUTE), DAY)


class Releases:
    """Covers all traffic, whatever the filter: whether a fix held doesn't depend on what is in view."""

    def __init__(self, queries: Queries) -> None:
        self.queries = queries
        self._running: dict[tuple[str, float | None], set[str]] = {}
        self._by_integration: dict[str, dict[str, Release]] = {}
        for integration, rows in queries.turns_reached().items():
            groups: defaultdict[str, list[TurnRow]] = defaultdict(list)
            for row in rows:
                groups[row.release].append(row)
            releases = sorted(
                [Release.of(integration, each) for each in groups.values()], key=lambda each: each.first_seen
            )
            self._by_integration[integration] = {each.name: each for each in releases}

    @cached_property
    def recent(self) -> Recent:
        return Recent.of(self.queries.database)

    @cached_property
    def latest(self) -> float:
        return max((each.last_seen for known in self._by_integration.values() for each in known.values()), default=0)

    def of(self, integration: str) -> dict[str, Release]:
        """By name, in the order of their first traffic."""
        return self._by_integration.get(integration, {})

    def in_order(self, integration: str, names: list[str]) -> list[str]:
        known = self.of(integration)
        return sorted(names, key=lambda name: (known[name].first_seen if name in known else float("inf"), name))

    def running(self, integration: str, at: float | None = None) -> set[str]:
        """As of the integration's latest traffic, or of `at` if that is earlier."""
        if (integration, at) not in self._running:
            begun = [each for each in self.of(integration).values() if at is None or each.first_seen < at]
            now = max((min(each.last_seen, at or each.last_seen) for each in begun), default=0)
            took_over = max(
                (each.first_seen for each in begun if each.conversations >= ENOUGH_CONVERSATIONS), default=0
            )
            self._running[integration, at] = {
                each.name for each in begun if each.last_seen >= max(took_over, now - each.longest_silence)
            }
        return self._running[integration, at]
