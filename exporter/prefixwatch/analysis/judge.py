"""Judges cases in batches, so that a shared ledger is consulted a few times per batch and not per request.

`prepare` loads what the batch refers to. `hear` gives each case its verdict, in order. Then the things that
count once across all processes, such as a block's first failure, are claimed, and `settle` makes the breaks.
"""

from collections.abc import Iterator

from prefixwatch.analysis import breaks, linking, stripping
from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.analysis.recording import Recorder
from prefixwatch.analysis.verdict import Weighing, checking_route_key, overruled_key, weigh
from prefixwatch.model.observation import JUDGED, LOSING, Break, Shape
from prefixwatch.model.transformations import ALLOWED
from prefixwatch.prefix.digests import derive
from prefixwatch.prefix.fingerprinter import Fingerprinter
from prefixwatch.prefix.ledger import Incident, Ledger
from prefixwatch.wire.models import runs_check

_SHORT = 0xFFFF


class Judge:
    def __init__(self, fingerprinter: Fingerprinter, ledger: Ledger) -> None:
        self.ledger = ledger
        self._recent = fingerprinter.recent
        self.recorder = Recorder(fingerprinter, ledger)

    def prepare(self, cases: list[ParsedExchange]) -> None:
        ledger = self.ledger
        wanted = {checking_route_key(route) for route in {case.route for case in cases} if not route.is_claude_api}
        for case in cases:
            case.awaited = tuple(ledger.unknown(linking.replayed_keys(case)))
            wanted.update(case.awaited)
        ledger.load(wanted)
        wanted = set()
        for case in cases:
            if conversation := linking.known_conversation(case, linking.latest_link(case, ledger)[0]):
                wanted.update((conversation, overruled_key(conversation)))
                if _may_be_retry(case):
                    wanted.add(_incident_key(case, conversation))
        ledger.load(wanted)

    def lacks_records(self, case: ParsedExchange) -> bool:
        """Whether it refers to something that another process may be about to store."""
        return case.has_answer and bool(case.awaited and self.ledger.unknown(case.awaited))

    def hear(self, case: ParsedExchange) -> None:
        ledger, observation = self.ledger, case.observation
        if case.awaited and case.has_answer:
            ledger.absent.update(dict.fromkeys(ledger.unknown(case.awaited), True))
        linking.link(case, ledger)
        if not case.has_answer:
            observation.counts = {"error": 1, "array_missing": int(case.reply.lacked_beta and case.exchange.beta_sent)}
            return
        if case.continues:
            linking.restore_thread(case, ledger, self._recent)
        weighing = weigh(case, ledger)
        observation.verdict = weighing.verdict
        marks = ledger.marks
        case.new_failures = tuple([failure for failure in weighing.failures if not marks[failure.key]])
        stripped = stripping.stripped_blocks(case, ledger)
        case.stripped = tuple([key for key in stripped if not marks[stripping.stripped_mark(key)]])
        observation.shape = _shape(case, weighing, len(stripped))
        if case.reply.rejection or _may_be_retry(case):
            case.incident = _incident_key(case, observation.conversation)
        if observation.operation != "count_tokens":
            _count_request(case, weighing)
        self.recorder.record(case, weighing)

    def claim_blocks(self, cases: list[ParsedExchange]) -> set[int]:
        failed = [failure.key for case in cases for failure in case.new_failures]
        return self.ledger.claim(failed + [stripping.stripped_mark(key) for case in cases for key in case.stripped])

    def settle(self, case: ParsedExchange, granted: set[int]) -> None:
        """`granted` holds the claims that the batch won. Each goes to the first case that made it."""
        ledger, observation = self.ledger, case.observation
        if failures := [failure for failure in case.new_failures if _take(granted, failure.key)]:
            if case.prefix:
                self.recorder.keep_system_and_tools(case.prefix)
            observation.new_break = breaks.explain(case, ledger, failures)
            _count_break(case, observation.new_break)
            if case.reply.rejection:
                ledger.put(case.incident, Incident(int(observation.new_break.id, 16)))
        if stripped := [key for key in case.stripped if _take(granted, stripping.stripped_mark(key))]:
            stripping.count_stripped(case, ledger, stripped)
        if case.incident and case.reply.answered and (incident := ledger.peek(case.incident, Incident)):
            if case.mismatch_behavior == "drop_block":
                observation.recovered = (incident.break_id, "drop_block")
            elif observation.shape and observation.shape.stripped_blocks:
                observation.recovered = (incident.break_id, "stripped")

    def count_conversations(self, cases: list[ParsedExchange]) -> None:
        claims = [(case.observation, name, mark) for case in cases for name, mark in _conversation_marks(case)]
        granted = self.ledger.claim([mark for _, _, mark in claims])
        for observation, name, mark in claims:
            if _take(granted, mark):
                if name == "finding":
                    observation.first_of_its_finding = True
                else:
                    observation.origin_counts[name] = 1


def _take(granted: set[int], mark: int) -> bool:
    if mark not in granted:
        return False
    granted.remove(mark)
    return True


def _may_be_retry(case: ParsedExchange) -> bool:
    return case.prefix is not None and (case.mismatch_behavior == "drop_block" or bool(case.prefix.history.bare_turns))


def _incident_key(case: ParsedExchange, conversation: int) -> int:
    """The chain ignores thinking, so a retry that strips it has the chain of the rejected request."""
    return derive("incident", conversation, case.prefix.history.chain if case.prefix else 0)


def _conversation_marks(case: ParsedExchange) -> Iterator[tuple[str, int]]:
    observation = case.observation
    if observation.origin is None:
        return
    conversation, found = observation.conversation, observation.new_break
    if case.starts_conversation:
        yield "conversations", conversation
    if observation.verdict in JUDGED:
        yield "judged_conversations", conversation ^ 1
    if found:
        yield "broken_conversations", conversation ^ 2
        yield "finding", conversation ^ int(found.finding, 16)
        if found.outcome != "dropped" and case.mismatch_behavior != "drop_block":
            yield "exposed_conversations", conversation ^ 3


def _shape(case: ParsedExchange, weighing: Weighing, stripped: int) -> Shape | None:
    if (prefix := case.prefix) is None:
        return None
    shape = Shape(prefix.system.key & _SHORT, prefix.tools.key & _SHORT, len(prefix.history.steps), len(case.records))
    shape.stripped_blocks = stripped
    if stale := [failure.thought.message for failure in weighing.failures if failure.thought]:
        shape.stale_blocks, shape.first_stale_message, shape.last_stale_message = len(stale), stale[0], stale[-1]
    return shape


def _count_request(case: ParsedExchange, weighing: Weighing) -> None:
    reply, counts = case.reply, case.observation.counts
    counts[weighing.verdict] = 1
    if reply.entries is not None:
        counts["array_present"] = 1
        if reply.entries and any(entry.type == ALLOWED for entry in reply.entries):
            counts["tolerated"] = 1
    elif reply.rejection:
        counts["rejected_requests"] = 1
        counts["enforced"] = int(not case.mismatch_behavior)
    elif case.exchange.beta_sent and (reply.thinking_tokens or runs_check(case.observation.series.model)):
        counts["array_missing"] = 1
    if weighing.agreement is not None:
        counts["agreed" if weighing.agreement else "disagreed"] = 1
    if case.records:
        if case.mismatch_behavior == "drop_block":
            counts["drop_block_requests"] = 1
        if any(record and record.empty for record in case.records):
            counts["replayed_empty"] = 1


def _count_break(case: ParsedExchange, found: Break) -> None:
    fate = "lost" if found.outcome in LOSING else "at_risk"
    case.observation.counts |= {
        found.outcome: 1,
        "unobserved": int(found.first_edit.cause == "unobserved"),
        f"{fate}_blocks": found.blocks,
        f"{fate}_tokens": found.thinking_tokens,
        "cache_write_tokens": found.cache_write_tokens,
    }
