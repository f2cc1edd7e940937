"""Writes what an exchange produced into the ledger."""

from functools import lru_cache

from prefixwatch.analysis.linking import thread_key
from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.analysis.verdict import Weighing, overruled_key
from prefixwatch.prefix.check import summary_key
from prefixwatch.prefix.digests import derive
from prefixwatch.prefix.fingerprinter import Fingerprinter, Prefix
from prefixwatch.prefix.history import NO_PREDECESSOR, ThinkingBlock
from prefixwatch.prefix.ledger import Flag, Ledger, Producer, Record, Snapshot, Turn, accepted_key, line_digests_key
from prefixwatch.wire.models import runs_check


@lru_cache(maxsize=1024)
def _producer_key(*fields: str) -> int:
    return derive("producer", *fields)


class Recorder:
    def __init__(self, fingerprinter: Fingerprinter, ledger: Ledger) -> None:
        self._fingerprinter = fingerprinter
        self._ledger = ledger

    def record(self, case: ParsedExchange, weighing: Weighing) -> None:
        prefix, reply, observation, ledger = case.prefix, case.reply, case.observation, self._ledger
        if prefix is None or not reply.answered:
            return
        if case.continues and case.thread is None:
            # With the history unknown, a record would be wrong. The thread is still followed, as a conversation.
            ledger.put(thread_key(reply.id), Snapshot(0, 0, 0, observation.conversation, observation.turn))
            return
        if weighing.unrecorded or weighing.overruled:
            self._record_accepted(case, prefix, weighing)

        history = prefix.history
        summarised = self.snapshot(prefix, case) if case.summarises else None
        replayed, compaction = len(history.thoughts), history.compaction
        step = self._fingerprinter.of_reply(reply.blocks)
        if step.message.blocks:
            history.extend((step,))
            produced = history.thoughts[replayed:]
            keys = tuple([thought.key for thought in produced])
            ledger.put(history.last_turn_key, Turn(observation.conversation, observation.turn, keys))
            if produced:
                self._record_produced(case, prefix, produced, keys, weighing.dropped)
        if history.compaction != compaction:
            link_only = Snapshot(0, 0, 0, observation.conversation, observation.turn)
            ledger.put(summary_key(history.compaction), summarised or link_only)
        if case.in_thread:
            ledger.put(thread_key(reply.id), self.snapshot(prefix, case))
            self._fingerprinter.recent.put(thread_key(reply.id), history)

    def snapshot(self, prefix: Prefix, case: ParsedExchange | None = None) -> Snapshot:
        self.keep_system_and_tools(prefix)
        last = case.records[-1] if case and case.records else None
        history = self._ledger.put_history(prefix.history, last.history if last else 0)
        conversation, turn = (case.observation.conversation, case.observation.turn) if case else (0, 0)
        return Snapshot(prefix.system.key, prefix.tools.key, history, conversation, turn)

    def keep_system_and_tools(self, prefix: Prefix) -> None:
        ledger, fingerprinter = self._ledger, self._fingerprinter
        for whole, parts, outlines in (
            (prefix.system, prefix.system.blocks, fingerprinter.system_line_digests),
            (prefix.tools, prefix.tools.tools, fingerprinter.tool_line_digests),
        ):
            if ledger.entries[whole.key] is None:
                ledger.put(whole.key, whole)
                wanted = {part.digest for part in parts if ledger.entries[line_digests_key(part.digest)] is None}
                for digest, outline in outlines(prefix, wanted):
                    ledger.put(line_digests_key(digest), outline)

    def _record_produced(
        self,
        case: ParsedExchange,
        prefix: Prefix,
        produced: list[ThinkingBlock],
        keys: tuple[int, ...],
        dropped: set[int],
    ) -> None:
        reply, series, exchange = case.reply, case.observation.series, case.exchange
        fields = (series.model, series.release, exchange.process, exchange.call_site.innermost)
        producer = _producer_key(*fields)
        self._ledger.keep(producer, Producer(*fields))
        snapshot = self.snapshot(prefix, case)
        tokens, remainder = divmod(reply.thinking_tokens, len(produced))
        for number, thought in enumerate(produced):
            case.was_replayed_earlier |= bool(reply.id and self._ledger.absent[thought.key])
            # A signature comes twice from a cache, and the first record stands. In cassettes it is a placeholder.
            if self._ledger.entries[thought.key] is not None and not (exchange.position and reply.id):
                continue
            record = Record.of(thought, snapshot, runs_check(series.model))
            record.producer, record.tokens = producer, tokens + (number < remainder)
            record.empty = reply.blocks[thought.index].get("thinking") == ""
            record.siblings = keys if len(keys) > 1 else ()
            if thought.predecessor in dropped:
                earlier = (each.key for each in reversed(case.thoughts) if each.key not in keys)
                record.other_predecessor = next((key for key in earlier if key not in dropped), NO_PREDECESSOR)
            self._ledger.put(thought.key, record)

    def _record_accepted(self, case: ParsedExchange, prefix: Prefix, weighing: Weighing) -> None:
        ledger, snapshot = self._ledger, self.snapshot(prefix, case)
        checked = runs_check(case.observation.series.model)
        for thought in weighing.unrecorded:
            if not ledger.marks[thought.key]:
                record = Record.of(thought, snapshot, checked)
                record.turn -= 1
                record.presumed = case.reply.entries is None or not checked
                ledger.put(thought.key, record)
        for thought, original in weighing.overruled:
            record = Record.of(thought, snapshot, checked)
            record.producer, record.tokens = original.producer, original.tokens
            ledger.put(accepted_key(thought.key), record)
            ledger.keep(overruled_key(case.observation.conversation), Flag())
