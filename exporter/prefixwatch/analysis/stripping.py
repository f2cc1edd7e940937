"""Finds thinking that was produced and then left out of the replay. The API never reports this loss."""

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
    path, last = f"messages.{blocks[key]}", assessment.last_turn
    # A serializer skips an empty block at once, and never lets one through.
    is_skipped = (
        all(record.empty and record.turn == assessment.link.turn - 1 for record in records.values())
        and not assessment.replays_empty_thinking
        and not (last and last[1].replayed_empty)
    )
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
