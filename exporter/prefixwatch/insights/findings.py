"""Findings: breaks grouped into one row for each thing to fix."""

import time
from collections import Counter, defaultdict

from msgspec import Struct

from prefixwatch.insights.status import Status, status_of
from prefixwatch.model.causes import Cause, Kind, describe
from prefixwatch.model.dimensions import Series
from prefixwatch.model.observation import OUTCOMES, Break
from prefixwatch.store.queries import Filter, Queries, TurnRow

ACROSS_RELEASES = (
    "These conversations began under another release, so the deploy itself edited them. They end as those "
    "conversations do. To avoid it, store the system prompt and tools with each conversation."
)


class Finding(Struct, kw_only=True):
    id: str
    kind: Kind
    integration: str
    cause: Cause
    place: str
    title: str
    across_releases: bool
    status: Status
    status_release: str
    breaks: int
    outcomes: dict[str, int]
    conversations: int
    blocks: int
    lost_tokens: int
    """An estimate, for breaks that were rejected or dropped."""
    at_risk_tokens: int
    """An estimate, for breaks that were allowed or predicted."""
    cache_write_tokens: int
    wasted_cache_tokens: int
    first_seen: float
    last_seen: float
    releases: list[str]
    models: list[str]
    accounts: list[str]
    turns: dict[int, int]
    """How many conversations first broke at each turn, over all time."""
    explanation: str
    fix: str
    example: Break

    @property
    def status_words(self) -> str:
        words = {"gone": "gone since {}", "back": "back again in {}"}
        return words.get(self.status, self.status).format(self.status_release or "an unnamed release")


def findings_in(queries: Queries, where: Filter, only: str | None = None) -> list[Finding]:
    """Ranked by reasoning lost, and then by reasoning at risk."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    series: defaultdict[str, list[Series]] = defaultdict(list)
    for finding, labels, sums in queries.finding_counts(where, None if only is None else [only]):
        counts[finding].update(sums)
        series[finding].append(labels)
    rows = queries.findings(counts)
    turns: defaultdict[tuple[str, str], list[TurnRow]] = defaultdict(list)
    for turn in queries.turns(row.integration for row in rows):
        turns[turn.integration, turn.finding].append(turn)

    findings = []
    for row in rows:
        total, broke = counts[row.id], turns[row.integration, row.id]
        cause = describe(row.cause)
        status, release = status_of(row, broke, turns[row.integration, ""], time.time())
        by_turn: Counter[int] = Counter()
        for each in broke:
            by_turn[each.turn] += each.conversations
        findings.append(
            Finding(
                id=row.id,
                kind=row.example.kind,
                integration=row.integration,
                cause=row.cause,
                place=row.place,
                title=cause.title + (" across a deploy" if row.across_releases else ""),
                across_releases=row.across_releases,
                status=status,
                status_release=release,
                breaks=sum(total[outcome] for outcome in OUTCOMES),
                outcomes={outcome: total[outcome] for outcome in OUTCOMES if total[outcome]},
                conversations=total["conversations"],
                blocks=total["blocks"],
                lost_tokens=total["lost_tokens"],
                at_risk_tokens=total["at_risk_tokens"],
                cache_write_tokens=total["cache_write_tokens"],
                wasted_cache_tokens=total["wasted_cache_tokens"],
                first_seen=row.first_seen,
                last_seen=row.last_seen,
                releases=sorted({each.release for each in series[row.id] if each.release}),
                models=sorted({each.model for each in series[row.id]}),
                accounts=sorted({each.account for each in series[row.id]}),
                turns=dict(sorted(by_turn.items())),
                explanation=f"{cause.explanation} {ACROSS_RELEASES}" if row.across_releases else cause.explanation,
                fix=cause.fix,
                example=row.example,
            )
        )
    return sorted(findings, key=lambda each: (-each.lost_tokens, -each.at_risk_tokens, -each.blocks, each.first_seen))
