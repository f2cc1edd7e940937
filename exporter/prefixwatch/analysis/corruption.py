"""Explains the 400s for a thinking block that didn't come back as it was received."""

from collections.abc import Iterator
from secrets import randbits

from msgspec import Struct

from prefixwatch.analysis.parsed import ParsedExchange, SentThinking
from prefixwatch.model.causes import CorruptedCause
from prefixwatch.prefix.entries import Record, Turn
from prefixwatch.prefix.fingerprints import THINKING_TYPES, BlockFingerprint
from prefixwatch.prefix.history import EMPTY, History
from prefixwatch.prefix.ledger import Ledger
from prefixwatch.wire.rejections import Corruption

# Looking at a message costs a pass over the history before it.
_MOST_MESSAGES_EXAMINED = 4


class Damage(Struct, frozen=True, gc=False):
    cause: CorruptedCause
    path: str
    detail: str
    key: int
    """Of the block as it was received or, if that wasn't seen, as it was sent."""
    record: Record | None = None


def find_damage(parsed: ParsedExchange, error: Corruption, ledger: Ledger) -> Damage:
    if parsed.prefix and not (parsed.held_messages or parsed.submission):  # Or part of it came from the ledger.
        examiner = _Examiner(parsed, parsed.prefix.history, ledger)
        for index in _candidates(parsed.prefix.history, error, ledger)[:_MOST_MESSAGES_EXAMINED]:
            for damage in examiner.differences(index):
                if damage.cause == error.cause or error.cause == "thinking_modified":
                    return damage
    named = next((block.key for block in parsed.thinking if block.path == error.path), 0)
    record = ledger.peek(named, Record)
    detail = "it left here as it was received" if record and record.signature_size else "it wasn't seen when received"
    return Damage(error.cause, error.path or "messages", detail, named or randbits(60), record)


def _candidates(history: History, error: Corruption, ledger: Ledger) -> list[int]:
    """The replies to examine, the likeliest first. The API's path may not index the request as it was sent."""
    replies = [index for index, step in enumerate(history.steps) if step.message.role == "assistant"]
    named = [index for index in replies if error.path.startswith(f"messages.{index}.")]
    unknown = [block.message for block in history.thinking if ledger.entries[block.key] is None]
    return list(dict.fromkeys([*named, *(unknown if error.cause == "signature_corrupted" else ()), *replies[::-1]]))


class _Examiner(Struct):
    parsed: ParsedExchange
    history: History
    ledger: Ledger

    def differences(self, message: int) -> Iterator[Damage]:
        blocks = self.history.steps[message].message.blocks
        keys = {block.index: block.digest for block in blocks if block.type in THINKING_TYPES}
        received = self._received(message, list(keys.values()))
        absent = [key for key in received if key not in keys.values()]

        for block in (each for each in self.parsed.sent_thinking if each.message == message):
            path, key = f"messages.{message}.content.{block.index}", keys.get(block.index, 0)
            record = self.ledger.peek(key, Record)
            if record is None or (not record.signature_size and absent):
                yield self._bad_signature(path, block, key, absent.pop(0) if absent else 0)
            elif record.signature_size and block.text != record.text:
                detail = f"its text was {'changed' if block.text else 'emptied'}"
                yield Damage("thinking_modified", path, detail, key, record)
            elif record.empty and not block.has_text_field:
                yield Damage("thinking_modified", path, "its empty text was left out", key, record)
        for key in absent:
            detail = f"thinking block {received.index(key) + 1} of the {len(received)} received is missing"
            yield Damage("thinking_modified", f"messages.{message}", detail, key, self.ledger.get(key, Record))
        if received:
            yield from self._moved(message, blocks, received)

    def _received(self, message: int, sent: list[int]) -> tuple[int, ...]:
        """The keys of the thinking that the reply came with."""
        for key in sent:
            if (record := self.ledger.peek(key, Record)) and record.producer:
                return record.siblings or (key,)
        known_by = EMPTY.extended(self.history.steps[: message + 1]).last_turn
        turn = self.ledger.get(known_by.in_context, Turn) or self.ledger.get(known_by.main, Turn)
        return turn.thinking if turn else ()

    def _bad_signature(self, path: str, block: SentThinking, key: int, original: int) -> Damage:
        record = self.ledger.get(original, Record) if original else None
        size = block.signature_size
        if not size:
            detail = "its signature is empty"
        elif record and size < record.signature_size:
            detail = f"its signature was cut from {record.signature_size:,} to {size:,} characters"
        else:
            detail = "its signature isn't the one received" if record else "its signature was never seen here"
        return Damage("signature_corrupted", path, detail, original or key or randbits(60), record)

    def _moved(self, message: int, blocks: tuple[BlockFingerprint, ...], received: tuple[int, ...]) -> Iterator[Damage]:
        first = self.ledger.get(received[0], Record)
        recorded = first and self.ledger.messages(first.history, self.history)
        was = [block.digest for block in recorded[-1].blocks] if recorded else []
        for place, block in enumerate(blocks):
            if was and block.type in THINKING_TYPES and was[place : place + 1] != [block.digest]:
                detail = "it was moved within its reply" if block.digest in was else "it was moved from another reply"
                path, record = f"messages.{message}.content.{block.index}", self.ledger.peek(block.digest, Record)
                yield Damage("thinking_modified", path, detail, block.digest, record)
