"""The common form of every kind of finding on one request, before it is grouped and counted."""

from collections.abc import Iterable

from msgspec import Struct

from prefixwatch.model.causes import Kind
from prefixwatch.model.edit import Edit
from prefixwatch.model.occurrence import Outcome
from prefixwatch.prefix.entries import Record


class Loss(Struct, kw_only=True, frozen=True, gc=False):
    kind: Kind
    key: int
    """Makes its id, with the kind."""
    edits: list[Edit]
    block: str = ""
    outcome: Outcome | None = None
    blocks: int = 0
    tokens: int = 0
    producer: int = 0
    """The ledger key of the caller whose reply was lost or edited."""
    suspects: list[str] = []


def tokens_of(records: Iterable[Record | None]) -> int:
    return sum([record.tokens for record in records if record])
