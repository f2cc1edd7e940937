"""Did the fix hold? A release is judged only on the conversations that began under it."""

from collections import Counter
from typing import Literal

from prefixwatch.settings import DAY
from prefixwatch.store.queries import FindingRow, TurnRow

Status = Literal["new", "ongoing", "gone", "back"]

MIN_CLEAN_CONVERSATIONS = 20
# If three breaks were expected and none came, chance explains it less than one time in twenty.
MIN_EXPECTED_BREAKS = 3
# A date that breaks fewer conversations than this breaks them at midnight, so a fix has to live through one.
_MIDNIGHT_RATE = 0.2


def status_of(finding: FindingRow, broke: list[TurnRow], judged: list[TurnRow], now: float) -> tuple[Status, str]:
    """The status, and the release that it is gone or back since. `judged` covers the finding's whole integration."""
    status: Status = "new" if finding.first_seen > now - DAY else "ongoing"
    since = ""
    broken: Counter[str] = Counter()
    for row in broke:
        broken[row.release] += row.begun_in_release
    if finding.across_releases:
        return _after_deploy(finding, judged) or (status, since)
    if finding.cause == "unobserved" or not broken.total():
        return status, since

    # Only a conversation that got as far as the turn at which they usually break says anything.
    turn = _median_turn(broke)
    reached = {row.release: row for row in judged if row.turn == turn}
    first_seen: dict[str, float] = {}
    for row in sorted(judged, key=lambda row: row.first_seen):
        first_seen.setdefault(row.release, row.first_seen)

    breaks = exposed = 0
    clean: list[TurnRow] = []
    for release in first_seen:
        if broken[release]:
            breaks += broken[release]
            exposed += reached[release].begun_in_release if release in reached else 0
            clean = []
            if status == "gone":
                status, since = "back", release
        elif breaks and release and release in reached:
            clean.append(reached[release])
            if _is_enough(clean, breaks / max(breaks, exposed), "date" in finding.example.first_edit.only):
                status, since = "gone", clean[0].release
    return status, since


def _after_deploy(finding: FindingRow, judged: list[TurnRow]) -> tuple[Status, str] | None:
    """A deploy's breaks are over once a day of traffic has passed without one."""
    release = finding.example.release
    later = [row for row in judged if row.last_seen > finding.last_seen + DAY]
    return ("gone", release) if any(row.conversations >= MIN_CLEAN_CONVERSATIONS for row in later) else None


def _median_turn(rows: list[TurnRow]) -> int:
    remaining = sum(row.begun_in_release for row in rows) / 2
    for row in sorted(rows, key=lambda row: row.turn):
        if (remaining := remaining - row.begun_in_release) <= 0:
            break
    return row.turn


def _is_enough(clean: list[TurnRow], rate: float, is_a_date: bool) -> bool:
    conversations = sum(row.begun_in_release for row in clean)
    if is_a_date and rate < _MIDNIGHT_RATE and max(row.last_seen for row in clean) - clean[0].first_seen < DAY:
        return False
    return conversations >= MIN_CLEAN_CONVERSATIONS and conversations * rate >= MIN_EXPECTED_BREAKS
