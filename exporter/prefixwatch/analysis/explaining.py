"""Gathers everything that one request shows: its occurrences of each kind, and what they cost."""

from collections.abc import Collection, Iterator
from secrets import randbits

from msgspec import Struct

from prefixwatch.analysis import breaks, escalation, routing, stripping
from prefixwatch.analysis.assessment import Assessment
from prefixwatch.analysis.caching import Waste
from prefixwatch.analysis.corruption import Damage
from prefixwatch.analysis.loss import Loss, tokens_of
from prefixwatch.analysis.misses import Miss
from prefixwatch.analysis.occurrences import later_shares, occurrence_of, shares_of
from prefixwatch.analysis.recording import Recorder
from prefixwatch.model.edit import Edit
from prefixwatch.model.observation import FindingShare
from prefixwatch.model.occurrence import LOSING, Occurrence, Recovery
from prefixwatch.prefix import keys
from prefixwatch.prefix.entries import Incident
from prefixwatch.prefix.ledger import Ledger


class Candidates(Struct, frozen=True, gc=False):
    """The blocks that a request fails or loses. Each counts only on the first request, in any process, to claim it."""

    assessment: Assessment
    missing: dict[int, int]
    damage: Damage | None = None
    was_replayed_earlier: bool = False

    @property
    def claims(self) -> tuple[int, ...]:
        judgement = self.assessment.judgement
        # With its body let go, a request can't tell a new failure from a repeat.
        if self.assessment.parsed.skipped == "memory_pressure" or not (judgement.failures or self.has_losses):
            return ()
        lost = [*self.missing, *[each.key for each in judgement.routed if each.outcome != "allowed"]]
        lost += [each.key for each in judgement.failures if each.outcome in LOSING]
        lost += [self.damage.key] if self.damage else []
        return (*[failure.key for failure in judgement.failures], *map(keys.lost_block, lost))

    def stripped(self, won: Collection[int]) -> dict[int, int]:
        """The missing blocks that no request left out before."""
        return {key: message for key, message in self.missing.items() if keys.lost_block(key) in won}

    @property
    def has_losses(self) -> bool:
        return bool(self.missing or self.assessment.judgement.routed or self.damage)

    @property
    def incident_key(self) -> int:
        """Where the break would be, if this is a 400 or may be the retry of one. Otherwise 0."""
        link = self.assessment.link
        may_be_retry = self.assessment.judgement.failures or self.missing or link.is_rewritten_retry
        return keys.incident(link.conversation, link.turn) if may_be_retry and link.conversation else 0

    def incident_to_load(self, won: Collection[int]) -> int:
        """0 for a request that is the first to fail a block, since that is a new break and no retry."""
        return 0 if any(failure.key in won for failure in self.assessment.judgement.failures) else self.incident_key


class Explanation(Struct, frozen=True, gc=False):
    occurrences: tuple[Occurrence, ...] = ()
    shares: tuple[FindingShare, ...] = ()
    recovered: tuple[int, Recovery] | None = None


_NOTHING = Explanation()


def explain(
    candidates: Candidates, claims_won: tuple[int, ...], missing: dict[int, int], ledger: Ledger, recorder: Recorder
) -> Explanation:
    """The request was the first to make `claims_won`, and the first to leave out the `missing` blocks."""
    assessment, incident_key = candidates.assessment, candidates.incident_key
    parsed, miss = assessment.parsed, assessment.miss
    if not (incident_key or claims_won or candidates.damage or assessment.link.turns or miss):
        return _NOTHING
    won = set(claims_won)
    failures = [failure for failure in assessment.judgement.failures if failure.key in won]
    stripped = stripping.explain(assessment, missing, ledger) if missing else None
    others = list(_other_losses(candidates, won, ledger))
    occurrences: list[Occurrence] = []
    shares: list[FindingShare] = []
    recovered, waste = None, miss.of_edit if miss else Waste()
    is_rejected, carried = parsed.response.rejection is not None, escalation.carried_by(assessment, won, ledger)

    incident = ledger.peek(incident_key, Incident) if incident_key else None
    if is_rejected and not (failures or carried or incident):
        # 0.2.0 didn't keep which break a block belongs to. A 400 must be in some finding, so it is a break again.
        failures = [failure for failure in assessment.judgement.failures if keys.lost_block(failure.key) in won]

    if incident and not failures:
        shares += later_shares(incident, is_rejected, waste, stripped)
        recovered, stripped = (incident.break_id, _recovery(candidates)), None
    elif edited := (
        breaks.explain(parsed, failures, ledger, recorder)
        if failures
        else breaks.latent(assessment, stripped is not None, ledger, recorder)
    ):
        occurrences.append(occurrence_of(assessment, edited, waste, ledger))
        shares += shares_of(occurrences[0], waste)
        incident = Incident(int(occurrences[0].id, 16), tuple([(s.finding, s.cause, s.place) for s in shares]))
        escalation.remember(incident, failures, ledger)
        if is_rejected and incident_key:
            ledger.put(incident_key, incident)

    is_edited = bool(occurrences or recovered)
    if carried:
        if not is_edited:  # The cache missed where the API dropped the blocks.
            shares += later_shares(carried[0][0], False, waste, None)
        shares += escalation.shares_of(carried, won, is_rejected, shares)
        if is_rejected and incident_key:
            ledger.keep(incident_key, carried[0][0])

    is_edited |= bool(carried)
    losses = [(loss, Waste()) for loss in others]
    if stripped:
        # Thinking that was sent before, and so was cached, is an edit as far as the cache is concerned.
        is_the_only_change = miss and miss.is_prefix_changed and not (is_edited or assessment.edits_last_turn)
        losses.append((stripped, waste if is_the_only_change else Waste()))
    if miss:
        losses += _cache_losses(assessment, miss, is_edited)
    for loss, own in losses:
        occurrences.append(occurrence_of(assessment, loss, own, ledger))
        shares += shares_of(occurrences[-1], own)
    return Explanation(tuple(occurrences), tuple(shares), recovered)


def _other_losses(candidates: Candidates, won: set[int], ledger: Ledger) -> Iterator[Loss]:
    assessment, damage = candidates.assessment, candidates.damage
    if damage and (error := assessment.parsed.response.corruption):
        is_new = keys.lost_block(damage.key) in won
        yield Loss(
            kind="corrupted",
            key=damage.key,
            edits=[Edit(error.cause, damage.path, damage.detail, role="assistant")],
            block=damage.path,
            outcome="rejected",
            blocks=int(is_new),
            tokens=tokens_of([damage.record]) if is_new else 0,
            producer=damage.record.producer if damage.record else 0,
        )
    if routed := [each for each in assessment.judgement.routed if keys.lost_block(each.key) in won]:
        yield from routing.explain(assessment.parsed, routed, ledger)


def _cache_losses(assessment: Assessment, miss: Miss, is_edited: bool) -> Iterator[tuple[Loss, Waste]]:
    producer = assessment.previous.producer if assessment.previous else 0
    if causes := miss.changes or (miss.suspect and not is_edited and (miss.suspect,)):
        yield Loss(kind="cache", key=randbits(60), edits=list(causes), producer=producer), miss.rewritten
    if miss.unmarked:
        edit = Edit("history_unmarked", "messages", "the history stands after the last cache marker, if there is one")
        yield Loss(kind="cache", key=randbits(60), edits=[edit]), Waste(miss.unmarked, uncached=miss.unmarked)


def _recovery(candidates: Candidates) -> Recovery:
    parsed = candidates.assessment.parsed
    if not parsed.response.answered:
        return ""
    if parsed.mismatch_behavior == "drop_block":
        return "drop_block"
    return "stripped" if candidates.missing or candidates.assessment.link.is_rewritten_retry else ""
