"""Writes what an exchange produced into the ledger."""

from collections.abc import Iterable

from msgspec.structs import astuple, replace

from prefixwatch.analysis import caching, linking, misses, recognising
from prefixwatch.analysis.assessment import Assessment
from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.model.exchange import Labels
from prefixwatch.prefix import keys
from prefixwatch.prefix.entries import CacheState, Flag, Record, Snapshot, Submission, Turn
from prefixwatch.prefix.fingerprinter import Fingerprinter, Prefix
from prefixwatch.prefix.fingerprints import BlockFingerprint, ToolFingerprint
from prefixwatch.prefix.history import NO_PREDECESSOR, History, ThinkingBlock
from prefixwatch.prefix.ledger import Ledger
from prefixwatch.prefix.line_patches import LinePatcher
from prefixwatch.wire.hosts import is_cloud_host
from prefixwatch.wire.models import runs_check


def record_of(block: ThinkingBlock, prefix: Prefix, around: Snapshot) -> Record:
    steps = prefix.history.steps
    continues = block.message == len(steps) - 1 > 0 and steps[-2].message.role == "assistant"
    return Record(
        system=prefix.system.key,
        tools=prefix.tools.key,
        chain=block.chain,
        predecessor=block.predecessor,
        history=around.history,
        conversation=around.conversation,
        turn=around.turn,
        producer=0,
        checked=around.checked,
        compaction=block.compaction,
        attribution=prefix.attribution,
        fallbacks=prefix.history.fallbacks,
        layout=prefix.history.layouts[-1],
        revised=block.revised,
        listings=block.listings,
        continued_at=block.index if continues else None,
        has_revised_tools=block.revised is not None,
    )


class Recorder:
    def __init__(self, fingerprinter: Fingerprinter, ledger: Ledger) -> None:
        self._fingerprinter, self._ledger = fingerprinter, ledger
        self._patcher = LinePatcher(ledger)

    def record_submission(self, parsed: ParsedExchange, prefix: Prefix) -> None:
        exchange, caller = parsed.exchange, parsed.caller
        self.keep_prompt(prefix)
        submission = Submission(
            prefix=Snapshot(prefix.system.key, prefix.tools.key, self._ledger.put_history(prefix.history)),
            model=parsed.requested_model,
            mismatch_behavior=parsed.mismatch_behavior,
            labels=astuple(exchange.labels.over(Labels(exchange.client))),
            call_site=caller.call_site,
            process=caller.process,
            beta_sent=exchange.beta_sent,
            framework=caller.framework,
        )
        self._ledger.put(parsed.submission, submission)

    def record(self, assessment: Assessment) -> tuple[int, ...]:
        """Returns the keys of the thinking that the reply holds."""
        parsed, link, judgement, ledger = assessment.parsed, assessment.link, assessment.judgement, self._ledger
        prefix, response, route = parsed.prefix, parsed.response, parsed.route
        if judgement.verdict == "mismatch" and is_cloud_host(route.host):
            ledger.keep(keys.checking_route(route.provider, route.host), Flag())
        if prefix and response.rejection:
            ledger.keep(linking.retry_key(prefix.history), Turn(link.conversation, link.turn - 1))
        if prefix is None or not response.answered:
            return ()
        link_only = Snapshot(0, 0, 0, link.conversation, link.turn)
        if parsed.continues and not parsed.held_messages:
            # With the history unknown, a record would be wrong. The thread is still followed, as a conversation.
            ledger.put(keys.thread(response.id), link_only)
            return ()
        if judgement.unrecorded or judgement.overruled:
            self._record_accepted(assessment, prefix)
        if parsed.is_keep_alive:
            caching.record_keep_alive(parsed, prefix, assessment.previous, ledger)

        reply, after = self._fingerprinter.of_reply(response.blocks), prefix
        produced: tuple[int, ...] = ()
        if reply.message.blocks:
            after = replace(prefix, history=prefix.history.extended((reply,)))
            produced = self._record_reply(assessment, after, self._cache_state(assessment, prefix)).thinking
        if after.history.compaction != prefix.history.compaction:
            summarised = self._snapshot(assessment, prefix) if parsed.summarises else link_only
            ledger.put(keys.summary(after.history.compaction), summarised)
        if parsed.in_thread:
            ledger.put(keys.thread(response.id), self._snapshot(assessment, after))
            self._fingerprinter.recent.put(keys.thread(response.id), after.history)
        return produced

    def keep_prompt(self, prefix: Prefix) -> None:
        ledger, fingerprinter = self._ledger, self._fingerprinter
        if ledger.entries[prefix.system.key] is None:
            ledger.put(prefix.system.key, prefix.system)
            for digest, lines in fingerprinter.system_line_digests(prefix, self._lacking_lines(prefix.system.blocks)):
                self._patcher.put(digest, lines)
        if ledger.entries[prefix.tools.key] is None:
            ledger.put(prefix.tools.key, prefix.tools)
            for digest, lines in fingerprinter.tool_line_digests(prefix, self._lacking_lines(prefix.tools.tools)):
                ledger.put(keys.line_digests(digest), lines)

    def _lacking_lines(self, parts: Iterable[BlockFingerprint | ToolFingerprint]) -> set[int]:
        return {part.digest for part in parts if self._ledger.entries[keys.line_digests(part.digest)] is None}

    def _snapshot(self, assessment: Assessment, prefix: Prefix) -> Snapshot:
        self.keep_prompt(prefix)
        previous, link = assessment.previous, assessment.link
        history = self._ledger.put_history(prefix.history, previous)
        checked = runs_check(assessment.parsed.series.model)
        return Snapshot(prefix.system.key, prefix.tools.key, history, link.conversation, link.turn, checked)

    def _cache_state(self, assessment: Assessment, prefix: Prefix) -> CacheState | None:
        parsed, previous = assessment.parsed, assessment.previous
        earlier = previous.cache if previous else None
        state = caching.state_after(parsed, prefix, earlier, misses.recent_misses(earlier, assessment.miss))
        if state and parsed.settings:
            self._ledger.keep(parsed.settings.key, parsed.settings)
        return state

    def _record_reply(self, assessment: Assessment, prefix: Prefix, cache: CacheState | None) -> Turn:
        """`prefix` ends with the reply."""
        parsed, ledger, history = assessment.parsed, self._ledger, prefix.history
        caller, around = parsed.caller, self._snapshot(assessment, prefix)
        producer = keys.caller(caller)
        ledger.keep(producer, caller)
        produced, known_by = _last_message_thinking(history), history.last_turn
        turn = Turn(
            conversation=around.conversation,
            turn=around.turn,
            thinking=tuple([block.key for block in produced]),
            system=around.system,
            tools=around.tools,
            history=around.history,
            chain=history.chain,
            revised=history.revised,
            producer=producer,
            replayed=bool(parsed.thinking),
            replayed_empty=assessment.replays_empty_thinking,
            cache=cache,
            layout=history.layouts[-1],
            context=known_by.in_context,
        )
        recognising.remember(turn, known_by, prefix, ledger)
        if produced:
            self._record_thinking(assessment, prefix, produced, around, turn)
        return turn

    def _record_thinking(
        self, assessment: Assessment, prefix: Prefix, produced: list[ThinkingBlock], around: Snapshot, turn: Turn
    ) -> None:
        parsed, dropped, response = assessment.parsed, assessment.judgement.dropped, assessment.parsed.response
        tokens, remainder = divmod(response.thinking_tokens, len(turn.thinking))
        for number, block in enumerate(produced):
            # A signature comes twice from a response cache, and the first record stands. Cassettes reuse placeholders.
            if self._ledger.entries[block.key] is not None and not (parsed.exchange.position and response.id):
                continue
            received, record = response.blocks[block.index], record_of(block, prefix, around)
            record.producer, record.tokens, record.cache = turn.producer, tokens + (number < remainder), turn.cache
            record.empty, record.text = received.get("thinking") == "", self._fingerprinter.of_visible_text(received)
            record.signature_size = len(str(received.get("signature") or received.get("data")))
            record.model = parsed.series.model
            record.siblings = turn.thinking if len(turn.thinking) > 1 else ()
            if block.predecessor in dropped:
                kept = (each.key for each in reversed(parsed.thinking) if each.key not in dropped)
                record.other_predecessor = next(kept, NO_PREDECESSOR)
            self._ledger.put(block.key, record)

    def _record_accepted(self, assessment: Assessment, prefix: Prefix) -> None:
        ledger, judgement, around = self._ledger, assessment.judgement, self._snapshot(assessment, prefix)
        for block in judgement.unrecorded:
            if not ledger.claimed[block.key]:
                record = record_of(block, prefix, around)
                record.turn -= 1
                record.presumed = assessment.parsed.response.entries is None or not around.checked
                ledger.put(block.key, record)
        for block, original in judgement.overruled:
            record = record_of(block, prefix, around)
            record.producer, record.tokens, record.model = original.producer, original.tokens, original.model
            ledger.put(keys.accepted(block.key), record)
            ledger.keep(keys.overruled(around.conversation), Flag())


def _last_message_thinking(history: History) -> list[ThinkingBlock]:
    last = len(history.steps) - 1
    return [block for block in history.thinking[-len(history.steps[last].stops) - 1 :] if block.message == last]
