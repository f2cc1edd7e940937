"""Weighs the API's word and the ledger's, block by block. Where both speak, the API's stands."""

from typing import cast

from msgspec import Struct

from prefixwatch.analysis.parsed import Failure, ParsedExchange
from prefixwatch.model.observation import Outcome, Verdict
from prefixwatch.model.transformations import DROPPED, OTHER_BINDINGS, PREFIX_MISMATCH
from prefixwatch.prefix.check import PrefixCheck, State
from prefixwatch.prefix.digests import derive
from prefixwatch.prefix.history import NO_PREDECESSOR, ThinkingBlock
from prefixwatch.prefix.ledger import Flag, Ledger, Record, accepted_key
from prefixwatch.wire.models import runs_check
from prefixwatch.wire.routes import Route


def checking_route_key(route: Route) -> int:
    return derive("runs the check", route.provider, route.host)


def overruled_key(conversation: int) -> int:
    return derive("overruled", conversation)


class Weighing(Struct):
    verdict: Verdict = "unknown"
    failures: list[Failure] = []
    unrecorded: list[ThinkingBlock] = []
    """Accepted by the API, with no record."""
    overruled: list[tuple[ThinkingBlock, Record]] = []
    """Accepted by the API, though the ledger finds them stale."""
    dropped: set[int] = set()
    """Blocks that the model didn't see, or may not have."""
    agreement: bool | None = None
    """Whether the ledger alone would have given the API's verdict, where both gave one."""
    unjudged: int = 0


def weigh(case: ParsedExchange, ledger: Ledger) -> Weighing:
    reply, thoughts = case.reply, case.thoughts
    case.records = tuple(cast("list[Record | None]", [ledger.entries[thought.key] for thought in thoughts]))
    reported: dict[str, Outcome] = {
        entry.path: "dropped" if entry.type == DROPPED else "allowed"
        for entry in reply.entries or ()
        if entry.reason == PREFIX_MISMATCH
    }
    api_failure = bool(reported or reply.rejection)
    if api_failure and not case.route.is_claude_api:
        ledger.keep(checking_route_key(case.route), Flag())

    weighing = Weighing()
    if case.prefix and (reply.entries or reply.rejection or not _all_plainly_intact(case, thoughts)):
        _weigh_blocks(case, PrefixCheck(case.prefix, ledger), reported, weighing)
    if reply.rejection:
        _spread_rejection(case, reply.rejection.path, weighing)
    if api_failure and all(failure.outcome == "predicted" for failure in weighing.failures):
        paths: dict[str, Outcome] = {reply.rejection.path: "rejected"} if reply.rejection else reported
        weighing.failures += [_unseen_failure(case, path, outcome) for path, outcome in paths.items()]
    _conclude(case, ledger, weighing, api_failure)
    return weighing


def _all_plainly_intact(case: ParsedExchange, thoughts: list[ThinkingBlock]) -> bool:
    """The healthy case, decided without a call per block."""
    assert case.prefix
    system, tools = case.prefix.system.key, case.prefix.tools.key
    for thought, record in zip(thoughts, case.records, strict=True):
        if (
            record is None
            or record.chain != thought.chain
            or record.system != system
            or record.tools != tools
            or (record.predecessor != thought.predecessor and thought.predecessor != NO_PREDECESSOR)
            or record.presumed
        ):
            return False
    return True


def _weigh_blocks(case: ParsedExchange, check: PrefixCheck, reported: dict[str, Outcome], weighing: Weighing) -> None:
    reply, ledger, dropped = case.reply, check.ledger, weighing.dropped
    model_checks = runs_check(case.observation.series.model)
    silence_accepts = reply.entries is not None and _runs_check(case.route, ledger)
    hidden = {e.path for e in reply.entries or () if e.reason != PREFIX_MISMATCH and _hides_check(e.type, e.reason)}
    has_accepted = ledger.peek(overruled_key(case.observation.conversation), Flag) is not None
    thoughts = case.thoughts
    if has_accepted:
        ledger.load(accepted_key(thought.key) for thought in thoughts)

    kept = NO_PREDECESSOR
    for thought, record in zip(thoughts, case.records, strict=True):
        path = _wire_path(case, thought)
        outcome = reported.get(path)
        # Where the API has failed the block, there is no doubt left to give it the benefit of.
        predecessor = thought.predecessor if outcome else kept
        state: State = check.state(thought, record, predecessor) if record else "unknown"
        if state == "stale" and has_accepted and (accepted := ledger.peek(accepted_key(thought.key), Record)):
            record, state = accepted, check.state(thought, accepted, predecessor)

        if outcome or path in hidden:
            if outcome != "allowed":
                dropped.add(thought.key)
        elif record is None:
            weighing.unjudged += 1
            weighing.unrecorded.append(thought)
        elif record.checked and not model_checks:
            weighing.unjudged += 1
            dropped.add(thought.key)
        elif state != "stale":
            weighing.unjudged += state == "unknown" or record.presumed
        elif record.checked and reply.rejection:
            outcome = "rejected"
            dropped.add(thought.key)
        elif thought.message < case.held_messages:
            weighing.unjudged += 1  # What the server makes of a thread's own blocks is undocumented.
        elif record.checked and silence_accepts:
            weighing.overruled.append((thought, record))
        else:
            outcome = "predicted"
            dropped.add(thought.key)
        if outcome:
            weighing.failures.append(
                Failure(thought.key, path, outcome, thought, record, state == "stale", predecessor)
            )
        if thought.key not in dropped:
            kept = thought.key


def _hides_check(kind: str, reason: str) -> bool:
    return kind == DROPPED or reason in OTHER_BINDINGS


def _wire_path(case: ParsedExchange, thought: ThinkingBlock) -> str:
    """A continuation's paths index what it sent; the thread's own blocks go by their place in the thread."""
    message = thought.message - case.held_messages if thought.message >= case.held_messages else thought.message
    return f"messages.{message}.content.{thought.index}"


def _spread_rejection(case: ParsedExchange, path: str, weighing: Weighing) -> None:
    """A 400 names one block, at a path that may be off. It also fails later blocks that can't be vouched for."""
    blocks = list(zip(case.thoughts, case.records, strict=True))
    named = next((n for n, (thought, _) in enumerate(blocks) if _wire_path(case, thought) == path), len(blocks))
    failures = {failure.key: failure for failure in weighing.failures}
    stale = [n for n, (thought, _) in enumerate(blocks) if thought.key in failures]
    explained = any(failure.outcome == "rejected" for failure in weighing.failures)
    if named < len(blocks) and blocks[named][0].key in failures:
        failures[blocks[named][0].key].outcome, explained = "rejected", True
    if explained:
        start = min(stale[0], named)
    elif named < len(blocks):
        start = named
    else:
        start = next((n for n, (_, record) in enumerate(blocks) if record is None), 0)
    for thought, record in blocks[start:]:
        if thought.key not in failures and (record is None or record.presumed or not explained):
            failure = Failure(thought.key, _wire_path(case, thought), "rejected", thought, record)
            failures[thought.key] = failure
    weighing.failures = [failures[thought.key] for thought, _ in blocks if thought.key in failures]
    weighing.unrecorded = []


def _unseen_failure(case: ParsedExchange, path: str, outcome: Outcome) -> Failure:
    """Repeats can be told only within a conversation. Without one, each response is its own."""
    observation = case.observation
    scope = observation.conversation or (observation.response_id, observation.time, case.exchange.position)
    return Failure(derive("unseen", scope, path), path, outcome)


def _runs_check(route: Route, ledger: Ledger) -> bool:
    return route.is_claude_api or ledger.peek(checking_route_key(route), Flag) is not None


def _conclude(case: ParsedExchange, ledger: Ledger, weighing: Weighing, api_failure: bool) -> None:
    records = case.records
    api_judged = (
        case.reply.entries is not None
        and runs_check(case.observation.series.model)
        and (not records or any(record is None or record.checked for record in records))
    )
    if api_failure:
        weighing.verdict = "mismatch"
        if any(failure.stale for failure in weighing.failures):
            weighing.agreement = not weighing.overruled
        elif all(failure.record and not failure.record.presumed for failure in weighing.failures):
            weighing.agreement = False
    elif weighing.failures:
        weighing.verdict = "predicted_mismatch"
    elif case.prefix and not records:
        weighing.verdict = "no_thinking"
    elif api_judged or (case.reply.entries and records):
        weighing.verdict = "clean"
        if api_judged and weighing.unjudged < len(records) and _runs_check(case.route, ledger):
            weighing.agreement = not weighing.overruled
    elif records and not weighing.unjudged:
        weighing.verdict = "predicted_clean"
