"""What the traffic in view proves. The gate and readiness are both this one judgement."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from math import inf
from typing import Literal, get_args

from msgspec import Struct

from prefixwatch.insights.depth import Depth
from prefixwatch.insights.finding import Finding
from prefixwatch.insights.releases import ENOUGH_CONVERSATIONS, Release, Releases
from prefixwatch.insights.status import Standings, usual_turn
from prefixwatch.model.occurrence import public_id
from prefixwatch.model.tally import Tally, ratio
from prefixwatch.store.queries import Filter, FindingRow, TurnRow
from prefixwatch.text import count_of

State = Literal["not ready", "not enough evidence", "ready"]
STATES: tuple[State, ...] = get_args(State)
ReleaseKey = tuple[str, str]
"""An integration, and one of its releases."""

_NAMED = 3


class Result(Struct, kw_only=True):
    state: State
    broken_conversations: int
    """Those that broke in the range, whenever they began, by a finding that counts."""
    would_be_rejected: int
    """Those of them that didn't set `drop_block`, and so get a 400 wherever the check is enforced."""
    judged_conversations: int
    share: float | None
    """Broken over judged. None when too few were judged to give one."""
    fix_first: list[str]
    """Ids of findings, the one that broke most conversations first. Empty unless it is not ready."""
    reasons: list[str]
    """Why it isn't ready, and what would settle it."""
    notes: list[str]
    """What went wrong in this traffic, and doesn't count."""


class Evidence:
    def __init__(self, releases: Releases, where: Filter, findings: list[Finding]) -> None:
        """`findings` are those in view."""
        self._releases, self._where, self._depth = releases, where, Depth(releases, where)
        self._standings = Standings(releases, ())
        self.findings: defaultdict[ReleaseKey, list[Finding]] = defaultdict(list)
        self._gone = {finding.id for finding in findings if finding.is_over}
        for finding in findings:
            for release in finding.by_release:
                self.findings[finding.integration, release].append(finding)

    def judge(self, tallies: Mapping[ReleaseKey, Tally], limit: float, *, counts_fixed: bool) -> Result:
        """`counts_fixed`: breaks count even if their release has since been shown free of the finding."""
        total = Tally.total([Tally(), *tallies.values()])
        counted: defaultdict[str, int] = defaultdict(int)
        left_out: dict[str, defaultdict[str, int]] = {"ignored": defaultdict(int), "gone": defaultdict(int)}
        broken = rejected = 0
        for key, tally in tallies.items():
            own = {}
            for finding in self.findings[key]:
                if not (finding.kind == "edit" and (part := finding.by_release[key[1]]).is_broken):
                    continue
                if finding.ignored or (finding.is_fixed_in(key[1]) and not counts_fixed):
                    left_out[finding.status][finding.id] += max(part.broken_conversations, 1)
                else:
                    own[finding.id] = part
                    counted[finding.id] += part.broken_conversations
            estimate = _distinct(tally.broken_conversations, [max(p.broken_conversations, 1) for p in own.values()])
            placed, unplaced = self._recently_broken(key, own)
            broken += max(estimate, placed + unplaced) + max(tally.unanalysed - unplaced, 0)
            rejected += _distinct(tally.exposed_conversations, [part.exposed_conversations for part in own.values()])

        # Conversations are tallied where they began, so one that began out of view and broke in it is added.
        judged = total.judged_conversations + max(broken - total.broken_conversations, 0)
        is_over = broken > 0 and broken / judged > limit
        reasons = [*(_why_over(broken, judged, limit, total) if is_over else self._what_is_missing(tallies, judged))]
        if is_over and counted and counts_fixed and self._gone.issuperset(counted):
            reasons.append("What broke them is gone. To judge only the traffic since, give --release or --since.")
        return Result(
            state="not ready" if is_over else "not enough evidence" if reasons else "ready",
            broken_conversations=broken,
            would_be_rejected=min(rejected, broken),
            judged_conversations=judged,
            share=ratio(broken, judged) if judged >= ENOUGH_CONVERSATIONS else None,
            fix_first=sorted(counted, key=lambda each: -counted[each]) if is_over else [],
            reasons=reasons,
            notes=list(_notes(total, left_out)),
        )

    def _recently_broken(self, key: ReleaseKey, findings: Mapping[str, object]) -> tuple[int, int]:
        """The conversations that these findings cost something, and the requests that are in no conversation."""
        found = [each for each, ids in self._recent_costs[key] if not ids.isdisjoint(findings)] if findings else []
        return len(set(found) - {0}), found.count(0)

    @cached_property
    def _recent_costs(self) -> defaultdict[ReleaseKey, list[tuple[int, set[str]]]]:
        """Rollups count a conversation only at its first break, which may be before the range."""
        costs: defaultdict[ReleaseKey, list[tuple[int, set[str]]]] = defaultdict(list)
        for _, conversation, detail in self._releases.recent.within(self._where):
            if ids := {public_id(key) for kind, key in detail.findings if kind == "edit"}:
                costs[detail.series.integration, detail.series.release].append((conversation, ids))
        return costs

    def _what_is_missing(self, tallies: Mapping[ReleaseKey, Tally], judged: int) -> Iterator[str]:
        if judged < ENOUGH_CONVERSATIONS:
            yield (
                f"{count_of(judged, 'conversation')} could be judged, and it takes {ENOUGH_CONVERSATIONS}. "
                f"Send {ENOUGH_CONVERSATIONS - judged} more, each long enough to replay thinking."
            )
        for integration in dict.fromkeys(key[0] for key in tallies):
            releases = [each for each in self._releases.of(integration).values() if (integration, each.name) in tallies]
            if untested := self._deepest_untested(integration, releases):
                finding, turn, reached = untested
                yield (
                    f"In {integration}, finding {finding.id} ({finding.cause}) usually shows at turn {turn}, which "
                    f"{count_of(reached, 'conversation')} reached. It takes {ENOUGH_CONVERSATIONS} to rule it out. "
                    f"Send {ENOUGH_CONVERSATIONS - reached} more that long."
                )

    def _deepest_untested(self, integration: str, releases: list[Release]) -> tuple[FindingRow, int, int] | None:
        """An open edit, in view or not, its usual turn, and how few got there. Traffic that tests it tests the rest."""
        since, until = self._where.since or 0, self._where.until or inf
        for turn, shown in sorted(self._edits[integration].items(), reverse=True):
            reached = int(sum([self._depth.reached(each, turn, since, until) for each in releases]))
            for finding in self._releases.queries.findings(shown) if reached < ENOUGH_CONVERSATIONS else ():
                gone = self._standings.gone(finding, shown[finding.id])
                if finding.first_seen < until and (not gone or any(each.name in gone.open_in for each in releases)):
                    return finding, turn, reached
        return None

    @cached_property
    def _edits(self) -> defaultdict[str, dict[int, dict[str, list[TurnRow]]]]:
        """By integration and usual turn, those that aren't ignored, each with the turns at which it showed."""
        queries = self._releases.queries
        integrations, ignored = queries.recurring_edits(), queries.ignored()
        turns = queries.turns(integrations)
        edits: defaultdict[str, dict[int, dict[str, list[TurnRow]]]] = defaultdict(dict)
        for id in integrations.keys() - ignored.keys():
            shown = turns.get(id, [])
            edits[integrations[id]].setdefault(usual_turn(shown), {})[id] = shown
        return edits


def _distinct(total: int, by_finding: list[int]) -> int:
    """How many conversations these findings broke. Rollups don't say which share one, so this errs high."""
    return max([min(total, sum(by_finding)), *by_finding])


def _why_over(broken: int, judged: int, limit: float, total: Tally) -> Iterator[str]:
    yield f"{broken:,} of {count_of(judged, 'judged conversation')} broke{f', over {limit * 100:g}%' if limit else ''}."
    if total.unanalysed:
        yield (
            f"The API reported a mismatch on {count_of(total.unanalysed, 'request')} whose analysis was skipped, and "
            "each counts as a conversation. The metric prefixwatch_analysis_skipped_total says why. To name the edit, "
            "run `prefixwatch check` on a capture of that traffic."
        )


def _notes(total: Tally, left_out: Mapping[str, Mapping[str, int]]) -> Iterator[str]:
    if total.corrupted_requests:
        yield (
            f"{count_of(total.corrupted_requests, 'request')} got a 400 for a corrupted thinking block. That is no "
            "break, so it doesn't count here, but those conversations are stuck."
        )
    for status, findings in left_out.items():
        named = [f"{id} ({count_of(number, 'conversation')})" for id, number in list(findings.items())[:_NAMED]]
        if named:
            more = f" and {len(findings) - _NAMED:,} more" if len(findings) > _NAMED else ""
            yield f"Left out as {status}: finding {', '.join(named)}{more}."
