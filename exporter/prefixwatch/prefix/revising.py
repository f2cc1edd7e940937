"""Gives what 0.1.0 and 0.2.0 stored its digests under the revised rules, as far as the request at hand shows them.

Only the copy in memory changes. Content whose released digest is the same is taken to be unchanged, so a null that
came or went before this process first saw the block goes unnoticed, as it did in those releases.
"""

from msgspec.structs import replace

from prefixwatch.model.occurrence import Caller
from prefixwatch.prefix.entries import Record
from prefixwatch.prefix.fingerprints import THINKING_TYPES, BlockFingerprint, MessageFingerprint
from prefixwatch.prefix.history import History, ThinkingBlock
from prefixwatch.prefix.ledger import Ledger


def recorded_messages(key: int, present: History, ledger: Ledger) -> list[MessageFingerprint] | None:
    """The history that is kept under a key, fit to be compared with the present one. None if part of it is gone."""
    messages = ledger.messages(key, present)
    blocks = [block for message in messages or () for block in message.blocks]
    if all(block.revised is not None or block.type in THINKING_TYPES for block in blocks):
        return messages
    known = {block.digest: block.revised for step in present.steps for block in step.message.blocks if block.revised}

    def revised(block: BlockFingerprint) -> BlockFingerprint:
        return replace(block, revised=known.get(block.digest, 0)) if block.revised is None else block

    return messages and [replace(message, blocks=tuple(map(revised, message.blocks))) for message in messages]


def revise(record: Record, block: ThinkingBlock, present: History, ledger: Ledger) -> None:
    if block.chain != record.chain:
        recorded = History.of(recorded_messages(record.history, present, ledger) or ()).thinking
        if (found := next((each for each in recorded if each.key == block.key), None)) is None:
            return
        block = found
    record.revised, record.listings = block.revised, block.listings


def model_that_produced(record: Record, ledger: Ledger) -> str:
    """Empty if that wasn't seen."""
    if not record.model and record.producer and (producer := ledger.get(record.producer, Caller)):
        record.model = producer.model
    return record.model
