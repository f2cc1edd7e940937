"""What the analysis of several exchanges yields. The store and telemetry read it, and change none of it."""

from msgspec import Struct

from prefixwatch.model.observation import Observation
from prefixwatch.model.tally import Tallies
from prefixwatch.prefix.ledger import LedgerEntry


class Batch(Struct, frozen=True):
    observations: list[Observation]
    tallies: Tallies
    entries: dict[int, LedgerEntry]
    """New in the ledger."""
    texts: dict[int, str]
    skipped: list[str]
