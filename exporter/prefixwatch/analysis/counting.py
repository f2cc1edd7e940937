"""Makes a request's observation, with what it adds to each count."""

from collections.abc import Iterator

from msgspec.structs import replace

from prefixwatch.analysis.assessment import Assessment
from prefixwatch.analysis.explaining import Candidates, Explanation
from prefixwatch.analysis.surcharges import with_surcharges
from prefixwatch.model.observation import JUDGED, FindingShare, Observation, Shape
from prefixwatch.model.occurrence import LOSING
from prefixwatch.model.tally import ConversationCount, Tally
from prefixwatch.model.transformations import ALLOWED
from prefixwatch.prefix import keys
from prefixwatch.text import label
from prefixwatch.wire.models import runs_check

_SHORT_DIGEST = 0xFFFF
# For one that is compared with thousands of others.
_LONGER_DIGEST = 0xFFFF_FFFF


def conversation_claims(assessment: Assessment, explanation: Explanation) -> tuple[int, ...]:
    """What counts once in a conversation."""
    claims = [claim for _, claim in _conversation_counts(assessment, explanation)]
    if explanation.occurrences and assessment.link.conversation:
        claims += [_finding_claim(assessment, share) for share in explanation.shares if share.tally.occurrences]
    return tuple(claims)


def observation_of(candidates: Candidates, explanation: Explanation, won: tuple[int, ...]) -> Observation:
    """`won` holds those of its conversation claims that the request was the first to make."""
    assessment = candidates.assessment
    parsed, link, response = assessment.parsed, assessment.link, assessment.parsed.response
    shares = [
        replace(share, tally=replace(share.tally, conversations=1))
        if share.tally.occurrences and _finding_claim(assessment, share) in won
        else share
        for share in explanation.shares
    ]
    counts = [name for name, claim in _conversation_counts(assessment, explanation) if claim in won] if won else ()
    return Observation(
        time=parsed.time,
        time_is_known=bool(parsed.exchange.started),
        position=parsed.exchange.position,
        ended=parsed.exchange.ended or parsed.time,
        series=parsed.series,
        provider=parsed.route.provider,
        operation=parsed.route.operation,
        requested_model=parsed.requested_model,
        served_model=label(response.model),
        status=response.status,
        request_id=response.request_id,
        response_id=response.id,
        entries=response.entries,
        cache_miss_reason=response.cache_miss_reason,
        parent_span=parsed.exchange.parent_span,
        trace_id=parsed.trace_id,
        logged_ids=parsed.exchange.logged_ids,
        conversation_name=parsed.conversation_name,
        skipped=parsed.skipped,
        was_replayed_earlier=candidates.was_replayed_earlier,
        verdict=assessment.judgement.verdict,
        conversation=link.conversation,
        origin=link.origin,
        turn=link.turn,
        shape=_shape(candidates),
        occurrences=explanation.occurrences,
        shares=tuple(shares and with_surcharges(shares, assessment)),
        recovered=explanation.recovered,
        tally=_tally(assessment, explanation),
        origin_counts=tuple(counts),
    )


def _finding_claim(assessment: Assessment, share: FindingShare) -> int:
    return keys.conversation_with_finding(assessment.link.conversation, int(share.finding, 16), share.kind == "edit")


def _conversation_counts(assessment: Assessment, explanation: Explanation) -> Iterator[tuple[ConversationCount, int]]:
    link, conversation = assessment.link, assessment.link.conversation
    if link.origin is None:
        return
    if link.starts_conversation:
        yield "conversations", conversation
    if assessment.judgement.verdict in JUDGED:
        yield "judged_conversations", keys.judged_conversation(conversation)
    for found in explanation.occurrences:
        if found.kind == "edit":
            yield "broken_conversations", keys.broken_conversation(conversation)
            if found.outcome != "dropped" and assessment.parsed.mismatch_behavior != "drop_block":
                yield "exposed_conversations", keys.exposed_conversation(conversation)


def _shape(candidates: Candidates) -> Shape | None:
    prefix, failures = candidates.assessment.parsed.prefix, candidates.assessment.judgement.failures
    if prefix is None:
        return None
    history, stale = prefix.history, [failure.block.message for failure in failures if failure.block]
    turns, routed = history.turns_without_thinking, candidates.assessment.judgement.routed
    replayed = history.thinking[-1].key if history.thinking else turns[-1].chain if turns else 0
    return Shape(
        system=prefix.system.key & _SHORT_DIGEST,
        tools=prefix.tools.key & _SHORT_DIGEST,
        messages=len(history.steps),
        thinking_blocks=len(history.thinking),
        stale_blocks=len(stale),
        first_stale_message=stale[0] if stale else 0,
        last_stale_message=stale[-1] if stale else 0,
        stripped_blocks=len(candidates.missing),
        first_stale_break=keys.occurrence("edit", failures[0].key) if failures else 0,
        request=history.chain & _SHORT_DIGEST,
        replayed=replayed & _LONGER_DIGEST,
        routed_blocks=sum([each.outcome != "allowed" for each in routed]) if routed else 0,
    )


def _tally(assessment: Assessment, explanation: Explanation) -> Tally:
    tally = Tally() if assessment.parsed.route.operation == "count_tokens" else _request_tally(assessment)
    for found in explanation.occurrences:
        cause, blocks, tokens = found.first_edit.cause, found.blocks, found.thinking_tokens
        if found.kind == "edit" and found.outcome:
            setattr(tally, found.outcome, 1)
            tally.unobserved, tally.cache_write_tokens = int(cause == "unobserved"), found.cache_write_tokens
            if found.outcome not in LOSING:
                tally.at_risk_blocks, tally.at_risk_tokens = blocks, tokens
        elif found.kind == "stripped":
            tally.stripped_blocks, tally.stripped_tokens = blocks, tokens
            tally.stripped_empty_blocks = blocks if cause == "empty_blocks_skipped" else 0
        elif found.kind == "routing":
            tally.routed_blocks += blocks
            tally.routed_tokens += tokens
        elif found.kind == "corrupted":
            tally.corrupted_requests, tally.corrupted_blocks, tally.corrupted_tokens = 1, blocks, tokens
    for share in explanation.shares:
        if share.kind == "edit" and not (share.tally.allowed or share.tally.predicted):
            tally.lost_blocks += share.tally.blocks + share.tally.later_lost_blocks
            tally.lost_tokens += share.tally.lost_tokens
            tally.later_lost_tokens += share.tally.later_lost_tokens
            tally.later_rejected |= share.tally.later_rejected
            tally.later_dropped |= share.tally.later_dropped
        tally.wasted_cache_tokens += share.tally.wasted_cache_tokens
        tally.wasted_1h_cache_tokens += share.tally.wasted_1h_cache_tokens
    if miss := assessment.miss:
        tally.unattributed_cache_tokens = miss.rewritten.tokens + miss.unmarked - tally.wasted_cache_tokens
    return tally


def _request_tally(assessment: Assessment) -> Tally:
    parsed, judgement, response = assessment.parsed, assessment.judgement, assessment.parsed.response
    tally = Tally()
    setattr(tally, judgement.verdict, 1)
    if not parsed.has_answer:
        tally.array_missing = int(response.lacked_beta and parsed.exchange.beta_sent)
        tally.binding_refused = int(response.lacked_beta)
        return tally
    use = response.usage.total
    tally.cache_read_tokens, tally.uncached_tokens = use.read, use.uncached
    tally.cache_creation_tokens, tally.cache_creation_1h_tokens = use.written, use.written_1h
    tally.follow_ups = int(assessment.link.turn > 1)
    tally.unanalysed = int(bool(parsed.skipped) and judgement.verdict == "mismatch")
    if response.entries is not None:
        tally.array_present, tally.tolerated = 1, int(ALLOWED in [entry.type for entry in response.entries])
    elif response.rejection and judgement.failures:
        tally.rejected_requests, tally.enforced = 1, int(not parsed.mismatch_behavior)
    elif response.answered and parsed.exchange.beta_sent:
        tally.array_missing = int(bool(response.thinking_tokens) or runs_check(parsed.series.model))
    if judgement.agreement is not None:
        tally.agreed, tally.disagreed = int(judgement.agreement), int(not judgement.agreement)
    if judgement.records:
        tally.drop_block_requests = int(parsed.mismatch_behavior == "drop_block")
        tally.replayed_empty = int(assessment.replays_empty_thinking)
        tally.unrecorded = int(judgement.verdict in JUDGED and judgement.records[-1] is None)
    return tally
