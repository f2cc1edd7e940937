"""Finds thinking that was produced and then left out of the replay. The API never reports this loss."""

from collections.abc import Iterable

from prefixwatch.analysis.assessment import Assessment
from prefixwatch.analysis.loss import Loss, tokens_of
from prefixwatch.model.edit import Edit
from prefixwatch.prefix.entries import Record
from prefixwatch.prefix.ledger import Ledger
from prefixwatch.text import count_of


def missing_blocks(assessment: Assessment) -> dict[int, int]:
    """The key of each block that is left out, and the index of its message."""
    thinking = assessment.parsed.thinking
    missing = {key: replayed.message for replayed, turn in assessment.link.turns for key in turn.thinking}
    for block, record in zip(thinking, assessment.judgement.records, strict=True):
        if record and record.siblings:
            missing.update(dict.fromkeys(record.siblings, block.message))
    if missing and (prefix := assessment.parsed.prefix):
        for block in (*thinking, *prefix.history.compacted_thinking):
            missing.pop(block.key, None)
    return missing


def explain(assessment: Assessment, blocks: dict[int, int], ledger: Ledger) -> Loss | None:
    """`blocks` are left out for the first time. One that failed the prefix check first has been counted already."""
    ledger.load(blocks)
    records = {key: record for key in blocks if not ledger.claimed[key] and (record := ledger.peek(key, Record))}
    if not records:
        return None
    key = min(records, key=blocks.__getitem__)
    path, is_skipped = f"messages.{blocks[key]}", _points_to_empty_text(assessment, records.values(), ledger)
    detail = f"{count_of(len(records), 'thinking block')}{' with empty text' if is_skipped else ''} didn't come back"
    return Loss(
        kind="stripped",
        key=key,
        edits=[Edit("empty_blocks_skipped" if is_skipped else "thinking_stripped", path, detail, role="assistant")],
        block=path,
        blocks=len(records),
        tokens=tokens_of(records.values()),
        producer=records[key].producer,
    )


def _points_to_empty_text(assessment: Assessment, newly_missing: Iterable[Record], ledger: Ledger) -> bool:
    """A serializer skips an empty block at once, never lets one through, and leaves everything else as it was."""
    if not all(record.empty and record.turn == assessment.link.turn - 1 for record in newly_missing):
        return False
    if assessment.replays_empty_thinking:
        return False
    if last := assessment.last_turn:
        replayed, turn = last
        if turn.replayed_empty or turn.context not in (0, replayed.in_context):
            return False
    ledger.load(missing := missing_blocks(assessment))
    return all(record.empty for key in missing if (record := ledger.peek(key, Record)))
