"""What the analysis of several exchanges yields. The store and telemetry read it, and change none of it."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from prefixwatch.analysis.parsed import ParsedExchange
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
    deferred: list[ParsedExchange]
    """Not analysed yet, since each lacks a record that another process may be about to store."""

    def with_trace_ids(self, trace_ids: Sequence[str]) -> "Batch":
        """Takes one id for each observation: that of its exported trace, or "" if there is none."""
        observations = [
            observation if observation.trace_id == trace_id else _with_trace_id(observation, trace_id)
            for observation, trace_id in zip(self.observations, trace_ids, strict=True)
        ]
        return replace(self, observations=observations)


def _with_trace_id(observation: Observation, trace_id: str) -> Observation:
    found = observation.new_break and replace(observation.new_break, trace_id=trace_id)
    return replace(observation, trace_id=trace_id, new_break=found)
