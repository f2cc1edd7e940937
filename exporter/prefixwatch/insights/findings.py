"""Findings: one row for each thing to fix, with its status, its cost and its fix."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from operator import itemgetter
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from prefixwatch.insights.garbage import collection_paused
from prefixwatch.insights.prices import HourEntry, cost_of, hour_entry
from prefixwatch.insights.projection import months_of, with_traffic
from prefixwatch.insights.releases import Releases
from prefixwatch.insights.status import Standings, Status, usual_turn
from prefixwatch.model.causes import Cause, Kind, describe
from prefixwatch.model.dimensions import Series
from prefixwatch.model.edit import Edit
from prefixwatch.model.occurrence import LOSING, OUTCOMES, Occurrence
from prefixwatch.model.tally import FindingTally
from prefixwatch.recipes.fixes import fix_at
from prefixwatch.store.examples import latest_examples
from prefixwatch.store.queries import Filter, FindingRow, Ignored, Queries, TurnRow

Order = Literal["harm", "money", "reasoning"]
ORDERS: tuple[Order, ...] = get_args(Order)

ACROSS_RELEASES = (
    "These conversations began under another release, so the deploy itself edited them. They end as those "
    "conversations do. To avoid it, store the system prompt and tools with each conversation."
)
LATENT = (
    "No thinking is replayed across this edit today. It misses the prompt cache, and will break the conversation "
    "once there is thinking to lose."
)
_LOCATIONS_LISTED = 5
_cached_fix = lru_cache(maxsize=4096)(fix_at)


class InRelease(Struct, gc=False):
    """What a finding did under one release."""

    broken_conversations: int = 0
    exposed_conversations: int = 0
    """Those that get a 400 wherever the check is enforced."""
    other_occurrences: int = 0
    is_broken: bool = False
    """It broke a request, or one failed or lost reasoning for an earlier break."""


class Finding(Struct, kw_only=True, gc=False):
    """Counts and dollars cover the range. Status, `first_seen`, `last_seen`, `turns` and `locations` cover all time."""

    id: str
    kind: Kind
    integration: str
    cause: Cause
    place: str
    locations: dict[str, int]
    """Its most common places, with how often it occurred in each."""
    title: str
    across_releases: bool
    status: Status
    status_release: str
    open_in: tuple[str, ...]
    """The releases that have shown it, but for any that still runs and has been clean for long enough."""
    still_fails: bool
    """Conversations that it broke earlier are getting 400s now."""
    ignored: Ignored | None
    occurrences: int
    breaks: int
    outcomes: dict[str, int]
    later_outcomes: dict[str, int]
    """Requests that were the first to lose, `rejected` or `dropped`, blocks that a break had only put at risk."""
    failed_requests: int
    conversations: int
    blocks: int
    lost_tokens: int
    """An estimate."""
    at_risk_tokens: int
    """An estimate, for breaks that were allowed or predicted, less what has been lost since."""
    cache_write_tokens: int
    wasted_cache_tokens: int
    wasted_usd: float | None
    wasted_usd_per_month: float | None
    lost_usd: float | None
    unpriced_models: list[str]
    unpriced_cache_tokens: int
    """The part of `wasted_cache_tokens` that `wasted_usd` leaves out."""
    hour_entry: HourEntry | None = None
    """For `expired`: what one-hour entries would have done to the integration's bill."""
    first_seen: float
    last_seen: float
    time_is_known: bool
    releases: list[str]
    """In the order of their first traffic."""
    by_release: dict[str, InRelease]
    models: list[str]
    accounts: list[str]
    turns: dict[int, int]
    """How many conversations first showed it at each turn."""
    usual_turn: int
    """The median of those turns."""
    explanation: str
    fix: str
    fix_code: str
    fix_language: str
    made_by: str
    """The framework or product that the fix is for. Empty for a plain SDK."""
    example: Occurrence
    """The latest under the filters."""
    example_is_outside_filters: bool
    """The store keeps none under them, so `example` is the latest of all."""

    @property
    def edit(self) -> Edit:
        return self.example.edit_of(self.id)

    @property
    def is_over(self) -> bool:
        return self.status == "gone" and not self.still_fails

    @property
    def status_words(self) -> str:
        words, before_release = {"gone": ("gone", "since"), "back": ("back again", "in")}.get(
            self.status, (self.status, "")
        )
        words += f" {before_release} {self.status_release}" if self.status_release else ""
        return words + (", but requests still fail" if self.status == "gone" and self.still_fails else "")

    def is_fixed_in(self, release: str) -> bool:
        return self.status == "gone" and release not in self.open_in


_MEASURES: dict[Order, Callable[[Finding], tuple[float, ...]]] = {
    "harm": lambda each: (
        not each.is_over,
        each.failed_requests,
        each.lost_tokens,
        each.at_risk_tokens,
        each.blocks,
        each.kind != "cache",
        each.wasted_cache_tokens,
    ),
    "money": lambda each: (each.wasted_usd or 0, each.wasted_cache_tokens, each.lost_usd or 0),
    "reasoning": lambda each: (each.lost_tokens, each.at_risk_tokens, each.blocks),
}


def ranked(findings: Iterable[Finding], order: Order = "harm") -> list[Finding]:
    """The worst first. Those that are ignored follow all the others."""
    measure = _MEASURES[order]
    return sorted(
        findings,
        key=lambda each: (each.ignored is None, *measure(each), each.conversations, -each.first_seen),
        reverse=True,
    )


@collection_paused()
def findings_in(
    queries: Queries, where: Filter, only: str | None = None, releases: Releases | None = None
) -> list[Finding]:
    """Those that occurred in the range, ranked by harm. `only` is the id of one."""
    tallies = queries.finding_tallies(where, None if only is None else [only])
    if not tallies:
        return []
    releases = releases or Releases(queries)
    turns, locations, ignored = queries.turns(tallies), queries.locations(tallies), queries.ignored()
    standings, period = Standings(releases, tallies), with_traffic(queries, where)
    rows, counted = queries.findings(tallies), queries.bounds(where)
    examples = {row.id: row.example for row in rows if counted.includes(row.example)}
    examples |= latest_examples(queries.database, counted, tallies.keys() - examples.keys())
    findings = ranked(
        _finding(
            row,
            examples.get(id),
            tallies[id],
            turns.get(id, []),
            locations.get(id, {}),
            ignored.get(id),
            standings,
            period,
        )
        for row in rows
        for id in [row.id]
    )
    for each in findings:
        if each.cause == "expired":
            traffic = queries.tallies(replace(where, integration=(each.integration,)))
            each.hour_entry = hour_entry(tallies[each.id], traffic)
    return findings


def examples_of(finding: Finding, queries: Queries, where: Filter, limit: int) -> list[Occurrence]:
    """The latest first. If the range has none of its cause, the finding's own."""
    found = queries.occurrences(where, limit, finding.id, finding.kind)[::-1]
    return [each for each in found if each.edit_of(finding.id).cause == finding.cause] or [finding.example]


def _finding(
    row: FindingRow,
    in_view: Occurrence | None,
    tallies: dict[Series, FindingTally],
    turns: list[TurnRow],
    locations: dict[str, int],
    ignored: Ignored | None,
    standings: Standings,
    period: tuple[float, float],
) -> Finding:
    total, example, description = FindingTally.total(tallies.values()), in_view or row.example, describe(row.cause)
    kind = example.kind
    if kind in ("edit", "latent"):
        # A retry adds its cost to the range after its break's, with no occurrence of its own.
        kind = "latent" if total.other_occurrences and not _has_broken(total) else "edit"
    standing = standings.of(row, turns)
    by_release = _by_release(tallies)
    cost = cost_of([(series.model, tally) for series, tally in tallies.items()])
    months = months_of(row, standing, *period)
    fix = _cached_fix(row.cause, example.broken_by)
    by_turn: dict[int, int] = {}
    for each in turns:
        by_turn[each.turn] = by_turn.get(each.turn, 0) + each.conversations
    notes = (description.explanation, row.across_releases and ACROSS_RELEASES, kind == "latent" and LATENT)
    return Finding(
        id=row.id,
        kind=kind,
        integration=row.integration,
        cause=row.cause,
        place=row.place,
        locations=dict(sorted(locations.items(), key=itemgetter(1), reverse=True)[:_LOCATIONS_LISTED]),
        title=description.title + (" across a deploy" if row.across_releases else ""),
        across_releases=row.across_releases,
        status="ignored" if ignored else standing.status,
        status_release="" if ignored else standing.release,
        open_in=standing.open_in,
        still_fails=standings.still_fails(row),
        ignored=ignored,
        occurrences=total.occurrences,
        breaks=total.breaks,
        outcomes={outcome: number for outcome in OUTCOMES if (number := getattr(total, outcome))},
        later_outcomes={each: number for each in LOSING if (number := getattr(total, f"later_{each}"))},
        failed_requests=total.failed_requests,
        conversations=sum([each.broken_conversations for each in by_release.values()])
        if kind == "edit"
        else total.conversations,
        blocks=total.blocks,
        lost_tokens=total.lost_tokens,
        at_risk_tokens=max(total.at_risk_tokens - total.later_lost_tokens, 0),
        cache_write_tokens=total.cache_write_tokens,
        wasted_cache_tokens=total.wasted_cache_tokens,
        wasted_usd=cost.wasted,
        wasted_usd_per_month=round(cost.wasted / months, 8) if months and cost.wasted is not None else None,
        lost_usd=cost.lost,
        unpriced_models=cost.unpriced_models,
        unpriced_cache_tokens=cost.unpriced_cache_tokens,
        first_seen=row.first_seen,
        last_seen=row.last_seen,
        time_is_known=example.time_is_known,
        releases=standings.releases.in_order(row.integration, [name for name in by_release if name]),
        by_release=by_release,
        models=sorted({series.model for series in tallies}),
        accounts=sorted({series.account for series in tallies}),
        turns=dict(sorted(by_turn.items())),
        usual_turn=usual_turn(turns),
        explanation=" ".join([note for note in notes if note]),
        fix=fix.words,
        fix_code=fix.code,
        fix_language=fix.language,
        made_by=fix.made_by,
        example=example,
        example_is_outside_filters=in_view is None,
    )


def _by_release(tallies: dict[Series, FindingTally]) -> dict[str, InRelease]:
    by_release: dict[str, InRelease] = {}
    for series, tally in tallies.items():
        counts = by_release.setdefault(series.release, InRelease())
        # `conversations` also counts those in which the edit was only latent, and each broken one has a break.
        counts.broken_conversations += min(tally.conversations, tally.breaks)
        counts.exposed_conversations += min(tally.conversations, tally.breaks - tally.dropped)
        counts.is_broken |= _has_broken(tally)
        counts.other_occurrences += tally.other_occurrences
    return by_release


def _has_broken(tally: FindingTally) -> bool:
    return bool(tally.breaks or tally.failed_requests or tally.later_dropped)
