"""Turns a request's losses into occurrences, and shares what they cost among their findings."""

from collections.abc import Sequence

from msgspec.structs import astuple, replace

from prefixwatch.analysis.assessment import Assessment
from prefixwatch.analysis.caching import Waste
from prefixwatch.analysis.grouping import finding_id, location_of, place_of
from prefixwatch.analysis.loss import Loss
from prefixwatch.model.edit import Edit
from prefixwatch.model.observation import FindingShare
from prefixwatch.model.occurrence import LOSING, Caller, Occurrence, public_id
from prefixwatch.model.tally import FindingTally
from prefixwatch.prefix import keys
from prefixwatch.prefix.entries import Incident
from prefixwatch.prefix.ledger import Ledger
from prefixwatch.text import label

MAX_EDITS = 100
_MAX_LOCATIONS = 10


def occurrence_of(assessment: Assessment, loss: Loss, waste: Waste, ledger: Ledger) -> Occurrence:
    parsed, link = assessment.parsed, assessment.link
    response, position, caller = parsed.response, parsed.exchange.position, parsed.caller
    producer = ledger.get(loss.producer, Caller) if loss.producer else None
    differences = [
        name
        for name in ("release", "process", "model")
        if producer and getattr(producer, name) != getattr(caller, name)
    ]
    across_releases = loss.kind in ("edit", "latent") and "release" in differences
    ids: dict[tuple[str, str], str] = {}
    edits: list[Edit] = []
    for edit in loss.edits:
        group = (edit.cause, place_of(edit))
        # Past the limit, an edit is kept only if it is the first of its finding.
        if group not in ids or len(edits) < MAX_EDITS:
            ids[group] = ids.get(group) or finding_id(parsed.series.integration, loss.kind, edit, across_releases)
            edits.append(replace(edit, finding=ids[group]))
    return Occurrence(
        id=public_id(keys.occurrence(loss.kind, loss.key)),
        kind=loss.kind,
        request=position.request if position else None,
        file=label(position.file) if position else "",
        line=position.line if position else 0,
        time=parsed.time,
        time_is_known=bool(parsed.exchange.started),
        block=loss.block,
        outcome=loss.outcome,
        **parsed.series._asdict(),
        edits=edits,
        more_edits=len(loss.edits) - len(edits),
        conversation=public_id(link.conversation) if link.conversation else "",
        conversation_name=parsed.conversation_name,
        turn=link.turn,
        finding=edits[0].finding,
        blocks=loss.blocks,
        thinking_tokens=loss.tokens,
        cache_write_tokens=response.usage.first.written if loss.kind in ("edit", "latent") else 0,
        wasted_cache_tokens=waste.tokens,
        cache_miss_reason=response.cache_miss_reason,
        produced_by=producer,
        broken_by=caller,
        callers_differ_in=differences,
        hint=response.hint,
        suspects=loss.suspects,
        operation=parsed.route.operation,
        request_id=response.request_id,
        response_id=response.id,
        trace_id=parsed.trace_id,
    )


def shares_of(found: Occurrence, waste: Waste) -> list[FindingShare]:
    edits: dict[str, list[Edit]] = {}
    for edit in found.edits:
        edits.setdefault(edit.finding, []).append(edit)
    is_at_risk = found.kind == "edit" and found.outcome not in LOSING
    shares = []
    for number, (finding, own) in enumerate(edits.items()):
        amounts = (found.blocks, found.thinking_tokens, found.cache_write_tokens, *astuple(waste))
        blocks, tokens, written, wasted, wasted_1h, uncached = even_parts(amounts, number, len(edits))
        tally = FindingTally(
            blocks=blocks,
            lost_tokens=0 if is_at_risk else tokens,
            at_risk_tokens=tokens if is_at_risk else 0,
            cache_write_tokens=written,
            wasted_cache_tokens=wasted,
            wasted_1h_cache_tokens=wasted_1h,
            wasted_uncached_tokens=uncached,
        )
        if found.kind == "edit" and found.outcome:
            setattr(tally, found.outcome, 1)
        else:
            tally.other_occurrences, tally.other_failed_requests = 1, int(found.outcome == "rejected")
        locations = tuple(dict.fromkeys([label(location_of(found.kind, edit)) for edit in own]))[:_MAX_LOCATIONS]
        shares.append(FindingShare(finding, found.kind, own[0].cause, place_of(own[0]), tally, locations))
    return shares


def later_shares(incident: Incident, is_rejected: bool, waste: Waste, stripped: Loss | None) -> list[FindingShare]:
    """A later request fails again, or pays for the break: in cache writes, and in valid thinking that it strips."""
    amounts = (waste.tokens, waste.at_1h, *((stripped.blocks, stripped.tokens) if stripped else (0, 0)))
    shares = []
    for number, (finding, cause, place) in enumerate(incident.findings if is_rejected or any(amounts) else ()):
        wasted, wasted_1h, blocks, tokens = even_parts(amounts, number, len(incident.findings))
        tally = FindingTally(
            blocks=blocks,
            lost_tokens=tokens,
            wasted_cache_tokens=wasted,
            wasted_1h_cache_tokens=wasted_1h,
            other_failed_requests=int(is_rejected),
        )
        shares.append(FindingShare(finding, "edit", cause, place, tally))
    return shares


def even_parts(amounts: Sequence[int], number: int, sharers: int) -> list[int]:
    """An even part of each amount. The first sharers take what is left over."""
    return [amount // sharers + (number < amount % sharers) for amount in amounts]
