"""An integration's releases: in which order they came, which still run, and what each has served since a given time."""

from bisect import bisect_left
from collections import defaultdict
from functools import cached_property
from itertools import accumulate

from msgspec import Struct

from prefixwatch.model.tally import HOUR, MINUTE, hour_of
from prefixwatch.settings import DAY
from prefixwatch.store.queries import Filter, Queries, TurnRow

ENOUGH_CONVERSATIONS = 20
# A release has stopped when the others have gone on for this many of its usual gaps between conversations.
_SILENT_GAPS = 10
# A release with very little traffic has shown no usual gap yet, so it is taken to have run for at least this long.
_SHORTEST_RUN = 10 * MINUTE
# How far back traffic is read: no further than a question needs.
_WINDOWS = (DAY, 7 * DAY, 30 * DAY)


class Release(Struct, gc=False):
    """Only requests that continue a conversation count here, since no others can show a finding."""

    name: str
    first_seen: float
    last_seen: float
    conversations: int
    follow_ups: int
    by_turn: dict[int, TurnRow]

    @classmethod
    def of(cls, rows: list[TurnRow]) -> "Release":
        counts = [row.conversations for row in rows]
        first, last = min(row.first_seen for row in rows), max(row.last_seen for row in rows)
        return cls(rows[0].release, first, last, max(counts), sum(counts), {row.turn: row for row in rows})


class _Cumulative:
    def __init__(self, counts: list[tuple[int, int]]) -> None:
        """The start and count of each period, in order."""
        self._starts = [start for start, _ in counts]
        self._sums = [0, *accumulate(count for _, count in counts)]

    def since(self, time: float) -> int:
        return self._sums[-1] - self._sums[bisect_left(self._starts, time)]


_FollowUps = dict[tuple[str, ...], _Cumulative]
_NONE = _Cumulative([])


class Releases:
    """Covers all traffic, whatever the filter: whether a fix held doesn't depend on what is in view."""

    def __init__(self, queries: Queries) -> None:
        self._queries = queries
        self._read: dict[tuple[Filter, int], _FollowUps] = {}
        self._running: dict[tuple[str, float | None], set[str]] = {}
        self._by_integration: dict[str, dict[str, Release]] = {}
        for integration, rows in queries.turns_reached().items():
            groups: defaultdict[str, list[TurnRow]] = defaultdict(list)
            for row in rows:
                groups[row.release].append(row)
            releases = sorted(map(Release.of, groups.values()), key=lambda each: each.first_seen)
            self._by_integration[integration] = {each.name: each for each in releases}

    @cached_property
    def latest(self) -> float:
        return max((each.last_seen for known in self._by_integration.values() for each in known.values()), default=0)

    def of(self, integration: str) -> dict[str, Release]:
        """By name, in the order of their first traffic."""
        return self._by_integration.get(integration, {})

    def begun_in(self, where: Filter) -> list[tuple[str, Release]]:
        """Each named release whose first traffic is in the range, with its integration."""
        labels = where.labels
        return [
            (integration, each)
            for integration, known in self._by_integration.items()
            if integration in labels.get("integration", [integration])
            for each in known.values()
            if each.name and each.name in labels.get("release", [each.name])
            if (where.since or 0) <= each.first_seen < (where.until or float("inf"))
        ]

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
                each.name for each in begun if each.last_seen >= max(took_over, now - _longest_silence(each))
            }
        return self._running[integration, at]

    def reached_since(self, integration: str, release: Release, turn: int, time: float) -> float:
        """Conversations begun under a release that reached a turn after `time`.

        Turns aren't kept by time, so where the release ran before and after, this goes by its share of follow-ups.
        """
        row = release.by_turn.get(turn)
        if row is None or row.last_seen <= time:
            return 0
        if row.first_seen > time:
            return row.begun_in_release
        return row.begun_in_release * min(
            1, self._follow_ups_since(integration, release.name, time) / release.follow_ups
        )

    def _follow_ups_since(self, integration: str, release: str, time: float) -> int:
        hour, key = hour_of(time), (integration, release)
        window = next((each for each in _WINDOWS if hour >= self.latest - each), _WINDOWS[-1])
        hours = self._follow_ups(Filter(since=hour_of(self.latest - window)), HOUR).get(key, _NONE)
        later = hours.since(hour + HOUR)
        # The minutes of the first hour cost a query, so they are read only where they could change a status.
        if (hours.since(hour) - later) * 10 <= later or release not in self.running(integration):
            return later
        return later + self._follow_ups(Filter(since=hour, until=hour + HOUR), MINUTE).get(key, _NONE).since(time)

    def _follow_ups(self, where: Filter, step: int) -> _FollowUps:
        if (where, step) not in self._read:
            counts: defaultdict[tuple[str, ...], list[tuple[int, int]]] = defaultdict(list)
            for period in self._queries.periods(where, step, ("integration", "release"), ("follow_ups",)):
                counts[period.labels].append((period.start, period.tally.follow_ups))
            self._read[where, step] = {labels: _Cumulative(each) for labels, each in counts.items()}
        return self._read[where, step]


def _longest_silence(release: Release) -> float:
    usual_gap = max(release.last_seen - release.first_seen, _SHORTEST_RUN) / max(release.conversations, 1)
    return min(max(_SILENT_GAPS * usual_gap, MINUTE), DAY)
