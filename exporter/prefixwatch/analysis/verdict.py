"""Judges a request's thinking, block by block, by the API's word and the ledger's."""

from collections.abc import Set
from typing import cast

from msgspec import Struct

from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.model.observation import Verdict
from prefixwatch.model.occurrence import Outcome
from prefixwatch.model.transformations import DROPPED, MODEL_MISMATCH, OTHER_BINDINGS, PREFIX_MISMATCH
from prefixwatch.prefix import keys
from prefixwatch.prefix.check import PrefixCheck, State, all_identical
from prefixwatch.prefix.entries import Flag, Record
from prefixwatch.prefix.history import NO_PREDECESSOR, ThinkingBlock
from prefixwatch.prefix.ledger import Ledger
from prefixwatch.prefix.revising import model_that_produced
from prefixwatch.wire.hosts import is_cloud_host
from prefixwatch.wire.models import reads, runs_check


class Failure(Struct, gc=False):
    """A block that fails the prefix check on this request, or that the API drops for another `reason`."""

    key: int
    path: str
    outcome: Outcome
    block: ThinkingBlock | None = None
    """None where the API's path leads to no block that we can see."""
    record: Record | None = None
    stale: bool = False
    """The ledger sees the difference too."""
    kept_predecessor: int = 0
    reason: str = PREFIX_MISMATCH


class Judgement(Struct, gc=False):
    records: tuple[Record | None, ...]
    """One for each thinking block."""
    silence_accepts: bool
    """The API would have listed a block that failed, so the blocks that it didn't list passed."""
    verdict: Verdict = "unknown"
    failures: tuple[Failure, ...] = ()
    routed: tuple[Failure, ...] = ()
    """Dropped for the model, account or user."""
    unrecorded: tuple[ThinkingBlock, ...] = ()
    overruled: tuple[tuple[ThinkingBlock, Record], ...] = ()
    """Accepted by the API, though the ledger finds them stale."""
    dropped: Set[int] = frozenset()
    """Blocks that the model didn't see, or may not have."""
    unjudged: int = 0
    """How many blocks the ledger can't vouch for."""
    agreement: bool | None = None
    """Whether the ledger alone would have given the API's verdict, where both gave one."""


def judge(parsed: ParsedExchange, conversation: int, ledger: Ledger) -> Judgement:
    response, prefix = parsed.response, parsed.prefix
    records = cast("tuple[Record | None, ...]", tuple([ledger.entries[block.key] for block in parsed.thinking]))
    listed: dict[str, Failure] = {
        entry.path: Failure(0, entry.path, "dropped" if entry.type == DROPPED else "allowed", reason=entry.reason)
        for entry in response.entries or ()
        if entry.reason == PREFIX_MISMATCH or entry.type == DROPPED or entry.reason in OTHER_BINDINGS
    }
    lists_mismatch = bool(listed) and any(each.reason == PREFIX_MISMATCH for each in listed.values())
    judgement = Judgement(records, response.entries is not None and (lists_mismatch or _is_trusted(parsed, ledger)))
    if prefix and (listed or response.rejection or not all_identical(prefix, records, parsed.series.model)):
        _judge_blocks(parsed, PrefixCheck(prefix, ledger), conversation, listed, judgement)
    elif records:
        judgement.unjudged = sum([record.presumed for record in records if record])
    if response.rejection:
        _spread_rejection(parsed, response.rejection.path, judgement)
    if listed or response.rejection:
        _add_unseen(parsed, conversation, listed, judgement)
        _excuse_older_blocks(parsed, judgement)
    judgement.verdict, judgement.agreement = _conclusion(parsed, judgement)
    return judgement


def _is_trusted(parsed: ParsedExchange, ledger: Ledger) -> bool:
    """A gateway can hide a 400 by stripping and retrying. A cloud may run no check, until it has reported a failure."""
    route = parsed.route
    if route.is_claude_api:
        return True
    return is_cloud_host(route.host) and ledger.peek(keys.checking_route(route.provider, route.host), Flag) is not None


def _judge_blocks(
    parsed: ParsedExchange, check: PrefixCheck, conversation: int, listed: dict[str, Failure], judgement: Judgement
) -> None:
    ledger, model, response = check.ledger, parsed.series.model, parsed.response
    model_checks = runs_check(model)
    failures, unrecorded, overruled = [], [], []
    dropped: set[int] = set()
    ledger.load_postponed()
    has_accepted = ledger.peek(keys.overruled(conversation), Flag) is not None
    if has_accepted:
        ledger.load(keys.accepted(block.key) for block in parsed.thinking)

    kept, unreadable = NO_PREDECESSOR, 0
    for block, record in zip(parsed.thinking, judgement.records, strict=True):
        path = parsed.wire_path(block)
        reported = listed.get(path)
        # The API reported this block, so compare it with its literal predecessor.
        predecessor = block.predecessor if reported else kept
        state: State = check.state(block, record, predecessor) if record else "unknown"
        if state == "stale" and has_accepted and (accepted := ledger.peek(keys.accepted(block.key), Record)):
            record, state = accepted, check.state(block, accepted, predecessor)

        outcome: Outcome | None = None
        reason = PREFIX_MISMATCH
        if reported:
            outcome, reason = reported.outcome, reported.reason
            judgement.unjudged += reported.reason != PREFIX_MISMATCH and state != "intact"
        elif record is None:
            judgement.unjudged += 1
            unrecorded.append(block)
        elif not judgement.silence_accepts and reads(model, model_that_produced(record, ledger)) is False:
            # The API drops it, and doesn't check its prefix. Its own array, or its 400, says more than we can.
            if response.entries is None and not response.rejection:
                outcome, reason = "predicted", MODEL_MISMATCH
            dropped.add(block.key)
            unreadable += 1
        elif record.checked and not model_checks:
            judgement.unjudged += 1
            dropped.add(block.key)
        elif state != "stale" or (model_checks and not record.checked):
            judgement.unjudged += state == "unknown" or record.presumed
        elif record.checked and parsed.response.rejection:
            outcome = "rejected"
        elif block.message < parsed.held_messages:
            judgement.unjudged += 1  # What the server makes of a thread's own blocks is undocumented.
        elif record.checked and judgement.silence_accepts:
            overruled.append((block, record))
        else:
            outcome = "predicted"
        if outcome:
            failures.append(Failure(block.key, path, outcome, block, record, state == "stale", predecessor, reason))
            if outcome != "allowed":
                dropped.add(block.key)
        if block.key not in dropped:
            kept = block.key
    if unreadable == len(judgement.records) or not model_checks:
        judgement.unjudged += unreadable
    _sort_by_reason(judgement, failures)
    judgement.unrecorded, judgement.overruled = tuple(unrecorded), tuple(overruled)
    judgement.dropped = dropped or judgement.dropped


def _spread_rejection(parsed: ParsedExchange, path: str, judgement: Judgement) -> None:
    """A 400 names one block, at a path that may be off. It also fails later blocks that the ledger can't vouch for."""
    blocks = list(zip(parsed.thinking, judgement.records, strict=True))
    named = next((n for n, (block, _) in enumerate(blocks) if parsed.wire_path(block) == path), len(blocks))
    failures = {failure.key: failure for failure in judgement.failures}
    stale = [n for n, (block, _) in enumerate(blocks) if block.key in failures]
    explained = any(failure.outcome == "rejected" for failure in judgement.failures)
    if named < len(blocks) and blocks[named][0].key in failures:
        failures[blocks[named][0].key].outcome, explained = "rejected", True
    if explained:
        start = min(stale[0], named)
    elif named < len(blocks):
        start = named
    else:
        start = next((n for n, (_, record) in enumerate(blocks) if record is None), 0)
    for block, record in blocks[start:]:
        if block.key not in failures and (record is None or record.presumed or not explained):
            failures[block.key] = Failure(block.key, parsed.wire_path(block), "rejected", block, record)
    judgement.failures = tuple([failures[block.key] for block, _ in blocks if block.key in failures])
    judgement.unrecorded = ()


def _add_unseen(parsed: ParsedExchange, conversation: int, listed: dict[str, Failure], judgement: Judgement) -> None:
    """Adds what the API reports where none of it leads to a block of the request."""
    rejection = parsed.response.rejection
    reported = [Failure(0, rejection.path, "rejected")] if rejection else list(listed.values())
    has_failure = any(failure.outcome != "predicted" for failure in judgement.failures)
    has_routed, unseen = bool(judgement.routed), []
    for each in reported:
        if not (has_failure if each.reason == PREFIX_MISMATCH else has_routed):
            # Repeats can be told only within a conversation. Without one, each response is its own.
            if conversation:
                each.key = keys.unseen_block(conversation, each.path)
            else:
                position = parsed.exchange.position
                each.key = keys.unseen_block_of_response(parsed.response.id, parsed.time, position, each.path)
            unseen.append(each)
    if unseen:
        _sort_by_reason(judgement, [*judgement.failures, *judgement.routed, *unseen])


def _excuse_older_blocks(parsed: ParsedExchange, judgement: Judgement) -> None:
    """A checking model may report a block that has no prefix record. The move to that model lost it, and no edit."""
    older = [each for each in judgement.failures if each.record and not (each.record.checked or each.record.presumed)]
    if older and runs_check(parsed.series.model):
        for failure in older:
            failure.reason = MODEL_MISMATCH
        _sort_by_reason(judgement, [*judgement.routed, *judgement.failures])


def _sort_by_reason(judgement: Judgement, failures: list[Failure]) -> None:
    judgement.failures = tuple([each for each in failures if each.reason == PREFIX_MISMATCH])
    judgement.routed = tuple([each for each in failures if each.reason != PREFIX_MISMATCH])


def _conclusion(parsed: ParsedExchange, judgement: Judgement) -> tuple[Verdict, bool | None]:
    failures, records, agrees = judgement.failures, judgement.records, not judgement.overruled
    if failures and any(failure.outcome != "predicted" for failure in failures):
        if any(failure.stale for failure in failures):
            return "mismatch", agrees
        return "mismatch", False if all(each.record and not each.record.presumed for each in failures) else None
    if failures:
        return "predicted_mismatch", None
    if parsed.response.rejection:
        return "error", None
    if (not records) if parsed.prefix else parsed.exchange.replays_thinking is False:
        return "no_thinking", None
    if parsed.response.entries is not None and runs_check(parsed.series.model) and _was_checked(parsed, judgement):
        return "clean", agrees if judgement.silence_accepts and judgement.unjudged < len(records) else None
    return "predicted_clean" if records and not judgement.unjudged else "unknown", None


def _was_checked(parsed: ParsedExchange, judgement: Judgement) -> bool:
    """Whether the prefix check saw any block. Another binding hides the check for its block."""
    hidden = {failure.key for failure in judgement.routed} if judgement.routed else ()
    for block, record in zip(parsed.thinking, judgement.records, strict=True):
        if (record is None or record.checked) and block.key not in hidden:
            return True
    return not (hidden or judgement.records)
