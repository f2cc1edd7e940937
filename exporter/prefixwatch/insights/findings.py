"""Reads the findings of a range from a store."""

from functools import lru_cache
from operator import itemgetter

from msgspec.structs import replace

from prefixwatch.insights.finding import Finding, InRelease, ranked
from prefixwatch.insights.garbage import collection_paused
from prefixwatch.insights.prices import cost_of, hour_entry
from prefixwatch.insights.projection import months_of, with_traffic
from prefixwatch.insights.releases import Releases
from prefixwatch.insights.status import Standings, usual_turn
from prefixwatch.model.causes import describe
from prefixwatch.model.dimensions import Series
from prefixwatch.model.occurrence import LOSING, OUTCOMES, Occurrence
from prefixwatch.model.tally import FindingTally
from prefixwatch.recipes.fixes import fix_at
from prefixwatch.store.occurrences import latest_examples, occurrences_in
from prefixwatch.store.queries import Filter, FindingRow, Ignored, Queries, TurnRow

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
    found = occurrences_in(queries, where, limit, finding.id, finding.kind)[::-1]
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
