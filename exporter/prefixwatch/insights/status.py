"""Did the fix hold? A finding is gone when the traffic that runs now would have shown it, and hasn't."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from prefixwatch.insights.releases import ENOUGH_CONVERSATIONS, Release, Releases
from prefixwatch.model.tally import HOUR, hour_of
from prefixwatch.settings import DAY
from prefixwatch.store.queries import FindingRow, TurnRow

Status = Literal["new", "ongoing", "gone", "back", "ignored"]

# If three were expected and none came, chance explains it less than one time in twenty.
EXPECTED_AFTER_A_DEPLOY = 3
# With no deploy to explain it, every lull would be tested, and one in twenty would pass.
EXPECTED_WITHOUT_A_DEPLOY = 10
# A date that breaks fewer conversations than this breaks them at midnight, so a fix has to live through one.
_MIDNIGHT_RATE = 0.2
_FIRST_FOLLOW_UP = 2


class Standing(NamedTuple):
    status: Status
    release: str = ""
    """The one that it is gone since, or back in."""
    open_in: tuple[str, ...] = ()
    """The releases that have shown it, but for any that still runs and has been clean for long enough."""


def standing_of(finding: FindingRow, shown: list[TurnRow], releases: Releases, now: float) -> Standing:
    """`shown` counts the conversations that showed the finding."""
    status: Status = "new" if finding.first_seen > now - DAY else "ongoing"
    if not finding.across_releases:
        return _Evidence(finding, shown, releases).standing(status)
    # A deploy's breaks come from conversations in flight, which may be resumed hours later.
    later = [each for each in releases.of(finding.integration).values() if each.last_seen > finding.last_seen + DAY]
    if any(each.conversations >= ENOUGH_CONVERSATIONS for each in later):
        return Standing("gone", finding.example.release)
    return Standing(status, "", tuple(dict.fromkeys(row.release for row in shown)))


class _Evidence:
    """A release is judged on the conversations that began under it and reached the turn at which the finding shows."""

    def __init__(self, finding: FindingRow, shown: list[TurnRow], releases: Releases) -> None:
        self._finding, self._releases, self._all = finding, releases, releases.of(finding.integration)
        own = [row for row in shown if row.begun_in_release]
        self._turn = max(_median_turn(own), _FIRST_FOLLOW_UP)
        self._affected: dict[str, int] = {}
        self._last_seen: dict[str, float] = {}
        for row in own:
            self._affected[row.release] = self._affected.get(row.release, 0) + row.begun_in_release
            self._last_seen[row.release] = max(row.last_seen, self._last_seen.get(row.release, 0))
        # `shown` has only each conversation's first occurrence, and nothing for one whose start wasn't seen.
        latest = finding.example.release
        if latest in self._affected or not own:
            self._affected.setdefault(latest, 1)
            self._last_seen[latest] = finding.last_seen

    def standing(self, status: Status) -> Standing:
        running = self._releases.running(self._finding.integration)
        open_in = tuple([name for name in self._affected if not (name in running and self._has_run_clean(name))])
        if running.isdisjoint(open_in):
            if (fixed_in := self._fixed_in()) is not None:
                return Standing("gone", fixed_in, open_in)
            if not running.isdisjoint(self._affected) or self._has_run_clean(self._finding.example.release):
                return Standing("gone", "", open_in)
        back_in = self._back_in()
        return Standing("back", back_in, open_in) if back_in else Standing(status, "", open_in)

    def _has_run_clean(self, name: str) -> bool:
        """As after a change of configuration, or any fix where releases aren't labelled."""
        release, last = self._all.get(name), self._last_seen.get(name)
        if release is None or last is None or not self._finding.example.time_is_known:
            return False
        clean = self._reached_since(release, last)
        if clean < ENOUGH_CONVERSATIONS:
            return False
        # The rate is that of the hours in which it occurred, since the release may have been healthy for long before.
        exposed = self._reached_since(release, hour_of(self._finding.first_seen) - HOUR) - clean
        rate = self._affected[name] / max(self._affected[name], exposed)
        return self._is_enough(clean, rate, release.last_seen - last, EXPECTED_WITHOUT_A_DEPLOY)

    def _fixed_in(self) -> str | None:
        """The first release to follow those that showed it or, after a rollback, the one that has served most since."""
        last = max(self._last_seen.values())
        later = [each for each in self._all.values() if each.last_seen > last and each.name not in self._affected]
        clean = {each.name: reached for each in later if (reached := self._reached_since(each, last))}
        seconds = max([each.last_seen for each in later], default=last) - last
        if not self._is_enough_after_a_deploy(sum(clean.values()), seconds, self._affected):
            return None
        newest = max((self._all[name].first_seen for name in self._affected if name in self._all), default=0)
        return next((name for name in clean if self._all[name].first_seen > newest), max(clean, key=clean.__getitem__))

    def _back_in(self) -> str:
        """The latest release to show it after the releases before had been enough to call it gone."""
        if len(self._affected) < 2:
            return ""
        back_in, earlier, clean = "", list[str](), list[Release]()
        for release in self._all.values():
            if release.name not in self._affected:
                clean += [release] if earlier and release.name else []
                continue
            if clean:
                seconds = max([each.last_seen for each in clean]) - clean[0].first_seen
                if self._is_enough_after_a_deploy(sum(map(self._reached, clean)), seconds, earlier):
                    back_in = release.name
            earlier.append(release.name)
            clean = []
        return back_in

    def _is_enough_after_a_deploy(self, clean: float, seconds: float, affected: Collection[str]) -> bool:
        if clean < ENOUGH_CONVERSATIONS:
            return False
        shown = sum([self._affected[name] for name in affected])
        exposed = sum([self._reached(self._all[name]) for name in affected if name in self._all])
        return self._is_enough(clean, shown / max(shown, exposed), seconds, EXPECTED_AFTER_A_DEPLOY)

    def _is_enough(self, clean: float, rate: float, seconds: float, expected: int) -> bool:
        is_a_date = "date" in self._finding.example.edit_of(self._finding.id).only
        return clean * rate >= expected and not (is_a_date and rate < _MIDNIGHT_RATE and seconds < DAY)

    def _reached(self, release: Release) -> float:
        row = release.by_turn.get(self._turn)
        return row.begun_in_release if row else 0

    def _reached_since(self, release: Release, time: float) -> float:
        return self._releases.reached_since(self._finding.integration, release, self._turn, time)


def _median_turn(rows: list[TurnRow]) -> int:
    remaining = sum(row.begun_in_release for row in rows) / 2
    for row in sorted(rows, key=lambda row: row.turn):
        if (remaining := remaining - row.begun_in_release) <= 0:
            return row.turn
    return 0
