"""What the analysis of several exchanges yields. The store and telemetry read it, and change none of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.model.dimensions import Series
from prefixwatch.model.observation import Observation, SkipReason
from prefixwatch.model.tally import Tally, minute_of
from prefixwatch.prefix.entries import LedgerEntry
from prefixwatch.text import label


class Tallies(Struct, frozen=True):
    """Observations added up by minute and series."""

    counts: dict[tuple[int, Series], Tally]
    entries: Counter[tuple[int, Series, str, str]]
    """Transformations, by type and reason too."""

    @classmethod
    def of(cls, observations: Iterable[Observation]) -> "Tallies":
        groups: defaultdict[tuple[int, Series], list[Tally]] = defaultdict(list)
        conversations: defaultdict[tuple[int, Series], Counter[str]] = defaultdict(Counter)
        entries: Counter[tuple[int, Series, str, str]] = Counter()
        for observation in observations:
            minute, series = minute_of(observation.time), observation.series
            groups[minute, series].append(observation.tally)
            if observation.origin_counts and (origin := observation.origin):
                conversations[minute_of(origin.started), origin.series].update(observation.origin_counts)
            if observation.entries:
                for (kind, reason), number in Counter([(e.type, e.reason) for e in observation.entries]).items():
                    entries[minute, series, label(kind), label(reason)] += number
        for key, counts in conversations.items():
            groups[key].append(Tally(**counts))
        return cls({key: Tally.total(group) for key, group in groups.items()}, entries)


class Batch(Struct, frozen=True):
    observations: list[Observation]
    tallies: Tallies
    entries: dict[int, LedgerEntry]
    """New in the ledger."""
    texts: dict[int, str]
    skipped: list[SkipReason]
    deferred: list[ParsedExchange]
    """Not analysed yet, since each lacks a record that another process may be about to store."""

    def with_trace_ids(self, trace_ids: Sequence[str]) -> "Batch":
        """Takes one id for each observation: that of its exported trace, or "" if there is none."""
        observations = [
            observation if observation.trace_id == trace_id else _with_trace_id(observation, trace_id)
            for observation, trace_id in zip(self.observations, trace_ids, strict=True)
        ]
        return replace(self, observations=observations)


def _with_trace_id(observation: Observation, exported: str) -> Observation:
    if observation.trace_id and not observation.occurrences:
        return observation
    occurrences = tuple([replace(each, trace_id=exported) for each in observation.occurrences])
    return replace(observation, trace_id=observation.trace_id or exported, occurrences=occurrences)
