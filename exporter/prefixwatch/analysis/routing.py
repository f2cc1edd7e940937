"""Explains thinking that the API dropped for the model, the account or the end user."""

from typing import cast

from prefixwatch.analysis.loss import Loss, tokens_of
from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.analysis.verdict import Failure
from prefixwatch.model.causes import Cause
from prefixwatch.model.edit import Edit
from prefixwatch.model.occurrence import Caller
from prefixwatch.model.transformations import MODEL_MISMATCH
from prefixwatch.prefix.ledger import Ledger
from prefixwatch.text import label


def explain(parsed: ParsedExchange, dropped: list[Failure], ledger: Ledger) -> list[Loss]:
    """One loss for each reason. The blocks are dropped for the first time."""
    losses = []
    for reason in dict.fromkeys(each.reason for each in dropped):
        blocks = [each for each in dropped if each.reason == reason]
        first, path = blocks[0], label(blocks[0].path)
        producer = next((each.record.producer for each in blocks if each.record and each.record.producer), 0)
        detail = _move(reason, ledger.get(producer, Caller) if producer else None, parsed.caller)
        loss = Loss(
            kind="routing",
            key=first.key,
            edits=[Edit(cast("Cause", label(reason) or "unknown"), path, detail)],
            block=path,
            outcome=first.outcome,
            blocks=len(blocks),
            tokens=tokens_of(each.record for each in blocks),
            producer=producer,
        )
        losses.append(loss)
    return losses


def _move(reason: str, producer: Caller | None, caller: Caller) -> str:
    if reason == MODEL_MISMATCH:
        return f"from {producer.model if producer else 'an unseen model'} to {caller.model}"
    if reason == "organization_binding_mismatch":
        if producer and producer.account == caller.account:
            return f"between two accounts that are both labelled {caller.account}"
        return f"from {producer.account if producer and producer.account else 'an unseen account'} to {caller.account}"
    return "to another end user" if reason == "end_user_binding_mismatch" else "the API dropped it for this reason"
