"""What the traffic in view proves. The gate and readiness are both this one judgement."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from math import inf
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from prefixwatch.insights.broken import BrokenConversations, distinct
from prefixwatch.insights.depth import Depth
from prefixwatch.insights.finding import Finding, InRelease
from prefixwatch.insights.releases import ENOUGH_CONVERSATIONS, Release, ReleaseKey, Releases
from prefixwatch.insights.status import Standings, usual_turn
from prefixwatch.model.tally import Tally, ratio
from prefixwatch.store.queries import Filter, FindingRow, TurnRow
from prefixwatch.text import count_of

State = Literal["not ready", "not enough evidence", "ready"]
STATES: tuple[State, ...] = get_args(State)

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
    """What went wrong in this traffic or went untested, and doesn't count."""


class _Untested(NamedTuple):
    """An edit whose usual turn too few conversations reached."""

    finding: FindingRow
    turn: int
    reached: int
    is_gone: bool


class Evidence:
    def __init__(self, releases: Releases, where: Filter, findings: list[Finding]) -> None:
        """`findings` are those in view."""
        self._releases, self._where, self._depth = releases, where, Depth(releases, where)
        self._standings, self._broken = Standings(releases, ()), BrokenConversations(releases, where)
        self.findings: defaultdict[ReleaseKey, list[Finding]] = defaultdict(list)
        self._gone = {finding.id for finding in findings if finding.is_over}
        for finding in findings:
            for release in finding.by_release:
                self.findings[finding.integration, release].append(finding)

    def judge(self, tallies: Mapping[ReleaseKey, Tally], limit: float, *, counts_fixed: bool) -> Result:
        """`counts_fixed`: breaks count even if their release has since been shown free of the finding."""
        total = Tally.total([Tally(), *tallies.values()])
        counted: defaultdict[str, int] = defaultdict(int)
        left_out: dict[str, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
        parts: dict[ReleaseKey, dict[str, InRelease]] = {key: {} for key in tallies}
        rejected = 0
        for key, own in parts.items():
            for finding in self.findings[key]:
                if not (finding.kind == "edit" and (part := finding.by_release[key[1]]).is_broken):
                    continue
                if finding.ignored or (finding.is_fixed_in(key[1]) and not counts_fixed):
                    is_stuck = finding.status == "gone" and finding.still_fails
                    why = "gone, though its conversations still get 400s" if is_stuck else finding.status
                    left_out[why][finding.id] += part.broken_conversations
                else:
                    own[finding.id] = part
                    counted[finding.id] += part.broken_conversations
            exposed = [part.exposed_conversations for part in own.values()]
            rejected += distinct(tallies[key].exposed_conversations, exposed)

        # The quick count is enough to fail on, but not to pass on.
        for in_full in (False, True):
            broken = sum([self._broken.count(key, tallies[key], own, in_full=in_full) for key, own in parts.items()])
            # Conversations are tallied where they began, so one that began out of view and broke in it is added.
            judged = total.judged_conversations + max(broken - total.broken_conversations, 0)
            if is_over := broken > 0 and broken / judged > limit:
                break
        untested = [] if is_over else list(self._untested(tallies))
        reasons = list(_why_over(broken, judged, limit, total) if is_over else _what_is_missing(judged, untested))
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
            notes=list(_notes(total, left_out, untested)),
        )

    def _untested(self, tallies: Mapping[ReleaseKey, Tally]) -> Iterator[_Untested]:
        for integration in dict.fromkeys(key[0] for key in tallies):
            releases = [each for each in self._releases.of(integration).values() if (integration, each.name) in tallies]
            if untested := self._deepest_untested(integration, releases):
                yield untested

    def _deepest_untested(self, integration: str, releases: list[Release]) -> _Untested | None:
        """An open edit, in view or not, or else one that is gone. Traffic that tests it tests the rest."""
        since, until, deepest_gone = self._where.since or 0, self._where.until or inf, None
        for turn, shown in sorted(self._edits[integration].items(), reverse=True):
            reached = int(sum([self._depth.reached(each, turn, since, until) for each in releases]))
            for finding in self._releases.queries.findings(shown) if reached < ENOUGH_CONVERSATIONS else ():
                if finding.first_seen >= until:
                    continue
                gone = self._standings.gone(finding, shown[finding.id])
                if not gone or any(each.name in gone.open_in for each in releases):
                    return _Untested(finding, turn, reached, is_gone=False)
                deepest_gone = deepest_gone or _Untested(finding, turn, reached, is_gone=True)
        return deepest_gone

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


def _what_is_missing(judged: int, untested: list[_Untested]) -> Iterator[str]:
    if judged < ENOUGH_CONVERSATIONS:
        yield (
            f"{count_of(judged, 'conversation')} could be judged, and it takes {ENOUGH_CONVERSATIONS}. "
            f"Send {ENOUGH_CONVERSATIONS - judged} more, each long enough to replay thinking."
        )
    for finding, turn, reached, is_gone in untested:
        if not is_gone:
            yield (
                f"In {finding.integration}, finding {finding.id} ({finding.cause}) usually shows at turn {turn}, which "
                f"{count_of(reached, 'conversation')} reached. It takes {ENOUGH_CONVERSATIONS} to rule it out. "
                f"Send {ENOUGH_CONVERSATIONS - reached} more that long."
            )


def _why_over(broken: int, judged: int, limit: float, total: Tally) -> Iterator[str]:
    yield f"{broken:,} of {count_of(judged, 'judged conversation')} broke{f', over {limit * 100:g}%' if limit else ''}."
    if total.unanalysed:
        yield (
            f"The API reported a mismatch on {count_of(total.unanalysed, 'request')} whose analysis was skipped, and "
            "each counts as a conversation. The metric prefixwatch_analysis_skipped_total says why. To name the edit, "
            "run `prefixwatch check` on a capture of that traffic."
        )


def _notes(total: Tally, left_out: Mapping[str, Mapping[str, int]], untested: list[_Untested]) -> Iterator[str]:
    for finding, turn, reached, is_gone in untested:
        if is_gone:
            yield (
                f"In {finding.integration}, finding {finding.id} ({finding.cause}) is gone, but this traffic could "
                f"miss its return: it showed at turn {turn}, which {count_of(reached, 'conversation')} reached."
            )
    if total.corrupted_requests:
        yield (
            f"{count_of(total.corrupted_requests, 'request')} got a 400 for a corrupted thinking block. That is no "
            "break, so it doesn't count here, but those conversations are stuck."
        )
    for status, findings in left_out.items():
        named = [
            f"{id} ({count_of(number, 'conversation')})" if number else id
            for id, number in list(findings.items())[:_NAMED]
        ]
        more = f" and {len(findings) - _NAMED:,} more" if len(findings) > _NAMED else ""
        yield f"Left out as {status}: finding {', '.join(named)}{more}."
