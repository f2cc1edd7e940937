"""How many conversations reached a turn within a period: the measure of all evidence that a finding didn't show."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from math import inf

from msgspec.structs import replace

from prefixwatch.insights.releases import Release, Releases
from prefixwatch.model.tally import HOUR, MINUTE, Tally, hour_of
from prefixwatch.settings import DAY
from prefixwatch.store.queries import Filter, Period

_BY_THE_MINUTE = 6 * HOUR
_BY_THE_HOUR = 30 * DAY


def grains(latest: float, labels: Filter, by_the_hour: float) -> Iterator[tuple[Filter, int]]:
    """The ranges and steps in which to read a trend that ends at `latest`, oldest first."""
    fine = hour_of(latest - _BY_THE_MINUTE)
    yield replace(labels, since=hour_of(latest - by_the_hour), until=fine), HOUR
    yield replace(labels, since=fine, until=None), MINUTE


class Depth:
    def __init__(self, releases: Releases, labels: Filter) -> None:
        """Counts only the traffic with these labels."""
        self._releases, self._labels = releases, replace(labels, since=None, until=None)
        self._is_of_whole_releases = self._labels.labels.keys() <= {"integration", "release"}

    def reached(self, release: Release, turn: int, since: float = 0, until: float = inf) -> float:
        """Turns aren't rolled up by time. So the latest requests are counted, and earlier ones are estimated."""
        row = release.by_turn.get(turn)
        if row is None or row.last_seen < since or row.first_seen >= until:
            return 0
        if since <= row.first_seen and row.last_seen < until and self._is_of_whole_releases:
            return row.begun_in_release
        times = self._arrivals.get((release.integration, release.name, turn), [])
        reached: float = bisect_left(times, until) - bisect_left(times, since)
        if max(since, row.first_seen) < (recent := self._releases.recent.since):
            follow_ups = self._follow_ups_between(release, since, min(until, recent, row.last_seen + HOUR))
            reached += row.begun_in_release * follow_ups / release.follow_ups
        return min(reached, row.begun_in_release)

    @cached_property
    def _arrivals(self) -> dict[tuple[str, str, int], list[float]]:
        """By integration, release and turn, when each conversation first reached it."""
        first: defaultdict[tuple[str, str, int], dict[int, float]] = defaultdict(dict)
        for time, conversation, detail in self._releases.recent.within(self._labels):
            if detail.verdict != "error" and detail.operation != "count_tokens":
                first[detail.series.integration, detail.series.release, detail.turn].setdefault(conversation, time)
        return {key: list(times.values()) for key, times in first.items()}

    def _follow_ups_between(self, release: Release, since: float, until: float) -> int:
        """Only whole periods count."""
        periods = self._periods.get((release.integration, release.name), [])
        first = bisect_left(periods, since, key=lambda each: each.start)
        last = bisect_right(periods, until, key=lambda each: each.end)
        return sum([each.tally.follow_ups for each in periods[first:last]])

    @cached_property
    def _periods(self) -> dict[tuple[str, ...], list[Period[Tally]]]:
        periods: defaultdict[tuple[str, ...], list[Period[Tally]]] = defaultdict(list)
        for where, step in grains(self._releases.latest, self._labels, _BY_THE_HOUR):
            for period in self._releases.queries.periods(where, step, ("integration", "release"), ("follow_ups",)):
                periods[period.labels].append(period)
        return periods
