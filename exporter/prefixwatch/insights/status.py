"""Did the fix hold? A finding is gone when the traffic that runs now would have shown it, and hasn't."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from heapq import nlargest
from math import inf, nextafter
from typing import Literal, NamedTuple

from prefixwatch.insights.depth import Depth, grains
from prefixwatch.insights.releases import ENOUGH_CONVERSATIONS, Release, Releases
from prefixwatch.model.occurrence import public_id
from prefixwatch.model.tally import HOUR, MINUTE, hour_of
from prefixwatch.settings import DAY
from prefixwatch.store.queries import Filter, FindingRow, TurnRow

Status = Literal["new", "ongoing", "gone", "back", "ignored"]

# If three were expected and none came, chance explains it less than one time in twenty.
EXPECTED_AFTER_A_DEPLOY = 3
# With no deploy to explain it, every lull would be tested, and one in twenty would pass.
EXPECTED_WITHOUT_A_DEPLOY = 10
# A date that breaks fewer conversations than this breaks them at midnight, so a fix has to live through one.
_MIDNIGHT_RATE = 0.2
# A rare fault that strikes the first conversation would otherwise seem to strike them all, and then to be gone.
_FEWEST_FOR_A_RATE = 10
_FIRST_FOLLOW_UP = 2
_BACK_FOR = 7 * DAY
_LULLS_TESTED = 3


class Standing(NamedTuple):
    status: Status
    release: str = ""
    """The one that it is gone since, or back in."""
    open_in: tuple[str, ...] = ()
    """The releases that have shown it, but for any that still runs and has been clean for long enough."""
    returned: float = 0
    """When it came back."""


class _Showing(NamedTuple):
    """A period in which conversations first showed a finding."""

    start: float
    end: float
    conversations: int


def usual_turn(shown: list[TurnRow]) -> int:
    """The median turn at which conversations first showed a finding."""
    remaining = sum(row.conversations for row in shown) / 2
    for row in sorted(shown, key=lambda row: row.turn):
        if (remaining := remaining - row.conversations) <= 0:
            return max(row.turn, _FIRST_FOLLOW_UP)
    return _FIRST_FOLLOW_UP


class Standings:
    """Of these findings, by all traffic: whether a fix held doesn't depend on what is in view."""

    def __init__(self, releases: Releases, ids: Collection[str]) -> None:
        self.releases, self._ids, self._depth = releases, ids, Depth(releases, Filter())

    def of(self, finding: FindingRow, shown: list[TurnRow]) -> Standing:
        """`shown` counts the conversations that showed the finding."""
        status: Status = "new" if finding.first_seen > time.time() - DAY else "ongoing"
        if finding.across_releases:
            # A deploy's breaks come from conversations in flight, which may be resumed hours later.
            known = self.releases.of(finding.integration).values()
            later = [each for each in known if each.last_seen > finding.last_seen + DAY]
            if any(each.conversations >= ENOUGH_CONVERSATIONS for each in later):
                return Standing("gone", finding.example.release)
            return Standing(status, "", tuple(dict.fromkeys(row.release for row in shown)))
        course = _Course(finding, shown, self.releases, self._depth)
        return course.gone() or course.back(self._showings[finding.id]) or Standing(status, "", course.open_in)

    def gone(self, finding: FindingRow, shown: list[TurnRow]) -> Standing | None:
        """For any finding but a deploy's own."""
        return _Course(finding, shown, self.releases, self._depth).gone()

    def still_fails(self, finding: FindingRow) -> bool:
        """Whether conversations that it broke earlier got a 400 in the last hour of traffic."""
        return self._last_failed.get(finding.id, 0) > max(finding.last_seen + MINUTE, self.releases.latest - HOUR)

    @cached_property
    def _last_failed(self) -> dict[str, float]:
        failed = [each for each in self.releases.recent.requests if each.detail.status == 400]
        return {public_id(key): each.time for each in failed for _, key in each.detail.findings}

    @cached_property
    def _showings(self) -> defaultdict[str, list[_Showing]]:
        """For each finding, oldest first: from the rollups, and then from the latest requests."""
        releases, recent = self.releases, self.releases.recent
        showings: defaultdict[str, list[_Showing]] = defaultdict(list)
        for where, step in grains(releases.latest, Filter(), _BACK_FOR):
            for period in releases.queries.finding_periods(where, step, self._ids, ("conversations",)):
                if period.tally.conversations and period.end <= recent.since:
                    showings[period.labels[0]].append(_Showing(period.start, period.end, period.tally.conversations))
        first: dict[tuple[int, int], float] = {}
        for at, conversation, detail in recent.requests:
            for kind, key in detail.findings:
                if kind != "edit" or detail.break_id:
                    first.setdefault((key, conversation), at)
        for (key, _), at in first.items():
            showings[public_id(key)].append(_Showing(at, at, 1))
        return showings


class _Course:
    """A release is judged on the conversations that began under it and reached the turn at which the finding shows."""

    def __init__(self, finding: FindingRow, shown: list[TurnRow], releases: Releases, depth: Depth) -> None:
        self._finding, self._depth, self._turn = finding, depth, usual_turn(shown)
        self._all, self._running = releases.of(finding.integration), releases.running(finding.integration)
        self._affected: Counter[str] = Counter()
        self._first_seen: dict[str, float] = {}
        self._last_seen: dict[str, float] = {}
        for row in shown:
            if row.begun_in_release:
                self._affected[row.release] += row.begun_in_release
                self._first_seen[row.release] = min(row.first_seen, self._first_seen.get(row.release, inf))
                self._last_seen[row.release] = max(row.last_seen, self._last_seen.get(row.release, 0))
        # `shown` has only each conversation's first occurrence, and nothing for one whose start wasn't seen.
        latest = finding.example.release
        if latest in self._affected or not self._affected:
            self._affected.setdefault(latest, 1)
            self._first_seen.setdefault(latest, finding.first_seen)
            self._last_seen[latest] = finding.last_seen
        self.open_in = tuple([name for name in self._affected if not (name in self._running and self._ran_clean(name))])

    def gone(self) -> Standing | None:
        if not self._running.isdisjoint(self.open_in):
            return None
        if (fixed_in := self._fixed_in()) is not None:
            return Standing("gone", fixed_in, self.open_in)
        if not self._running.isdisjoint(self._affected) or self._ran_clean(self._finding.example.release):
            return Standing("gone", "", self.open_in)
        return None

    def back(self, showings: list[_Showing]) -> Standing | None:
        """Whether it has shown again after a lull that was enough to call it gone."""
        lulls, earlier, end = [], self._affected.total(), inf
        for showing in reversed([_Showing(self._finding.first_seen, self._finding.first_seen, 0), *showings]):
            if showing.end < end < inf:
                lulls.append((nextafter(showing.end, inf), end, max(earlier, 1)))
            earlier, end = earlier - showing.conversations, showing.start
        for since, until, shown in sorted(nlargest(_LULLS_TESTED, lulls, key=lambda each: each[1] - each[0]))[::-1]:
            later = [name for name in self._affected if self._last_seen[name] >= until]
            if later and self._was_gone(since, until, shown, name := min(later, key=self._first_seen.__getitem__)):
                return Standing("back", name, self.open_in, until)
        return None

    def _was_gone(self, since: float, until: float, shown: int, back_in: str) -> bool:
        """`shown` conversations had shown it before this lull."""
        releases = self._all.values()
        clean = self._reached(releases, since, until)
        if self._first_seen[back_in] >= until or any(since <= each.first_seen < until for each in releases):
            affected = [each for each in releases if self._first_seen.get(each.name, inf) < since]
            return self._is_enough(clean, shown, self._reached(affected, 0, since), until - since, was_deployed=True)
        return self._is_enough(clean, shown, self._reached(releases, self._onset, since), until - since)

    def _ran_clean(self, name: str) -> bool:
        """As after a change of configuration, or any fix where releases aren't labelled."""
        release, last = self._all.get(name), self._last_seen.get(name)
        if release is None or last is None:
            return False
        since = nextafter(last, inf)
        clean, exposed = self._reached([release], since), self._reached([release], self._onset, since)
        return self._finding.example.time_is_known and self._is_enough(
            clean, self._affected[name], exposed, release.last_seen - last
        )

    def _fixed_in(self) -> str | None:
        """The first release to follow those that showed it or, after a rollback, the one that has served most since."""
        last = max(self._last_seen.values())
        later = [each for each in self._all.values() if each.last_seen > last and each.name not in self._affected]
        clean = {each.name: reached for each in later if (reached := self._reached([each], last))}
        affected = [each for each in self._all.values() if each.name in self._affected]
        seconds = max([each.last_seen for each in later], default=last) - last
        shown, exposed = self._affected.total(), self._reached(affected)
        if not self._is_enough(sum(clean.values()), shown, exposed, seconds, was_deployed=True):
            return None
        newest = max([each.first_seen for each in affected], default=0)
        return next((name for name in clean if self._all[name].first_seen > newest), max(clean, key=clean.__getitem__))

    def _is_enough(self, clean: float, shown: int, exposed: float, seconds: float, was_deployed: bool = False) -> bool:
        """Whether `clean` conversations in that many seconds clear a finding that `shown` of `exposed` had shown."""
        expected = EXPECTED_AFTER_A_DEPLOY if was_deployed else EXPECTED_WITHOUT_A_DEPLOY
        rate = shown / max(shown, exposed, 0 if was_deployed else _FEWEST_FOR_A_RATE)
        is_a_date = "date" in self._finding.example.edit_of(self._finding.id).only
        awaits_midnight = is_a_date and rate < _MIDNIGHT_RATE and seconds < DAY
        return clean >= ENOUGH_CONVERSATIONS and clean * rate >= expected and not awaits_midnight

    @property
    def _onset(self) -> float:
        """With no deploy, its rate is that of the hours in which it occurred: the time before may have been healthy."""
        return hour_of(self._finding.first_seen) - HOUR

    def _reached(self, releases: Iterable[Release], since: float = 0, until: float = inf) -> float:
        return sum([self._depth.reached(each, self._turn, since, until) for each in releases])
