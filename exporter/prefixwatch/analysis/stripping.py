"""Finds thinking that was produced and then left out of the replay. The API never reports this loss."""

from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.prefix.ledger import Ledger, Record, Turn

_STRIPPED = 1 << 61


def stripped_mark(block: int) -> int:
    """A block's own key marks its first failure. This marks the first time that it is left out."""
    return block | _STRIPPED


def stripped_blocks(case: ParsedExchange, ledger: Ledger) -> list[int]:
    if case.prefix is None:
        return []
    history, conversation = case.prefix.history, case.observation.conversation
    missing: list[int] = []
    for _, key in history.bare_turns:
        turn = ledger.entries[key]
        if type(turn) is Turn and turn.thinking and turn.conversation == conversation:
            missing += turn.thinking
    for siblings in {record.siblings for record in case.records if record and record.siblings}:
        missing += siblings
    if not missing:
        return missing
    sent = {thought.key for thought in history.thoughts}
    return [key for key in missing if key not in sent]


def count_stripped(case: ParsedExchange, ledger: Ledger, blocks: list[int]) -> None:
    """A block that failed the check first is already counted as lost."""
    ledger.load(blocks)
    records = [record for key in blocks if not ledger.marks[key] and (record := ledger.peek(key, Record))]
    case.observation.counts.update(
        stripped_blocks=len(records),
        stripped_tokens=sum(record.tokens for record in records),
        stripped_empty_blocks=sum(record.empty for record in records),
    )
