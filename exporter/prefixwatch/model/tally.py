"""The counts behind every rate. Rollups and metrics both add up the same tallies, so their totals agree."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import Struct

from prefixwatch.model.dimensions import Series
from prefixwatch.model.observation import Observation
from prefixwatch.text import label

HOUR = 3600


def ratio(part: int, whole: int) -> float | None:
    """None where there is nothing to divide by, so that a chart shows a gap and never a zero."""
    return part / whole if whole else None


class Tally(Struct, gc=False):
    """Each field is a column of the hourly rollup."""

    # Requests, by verdict.
    no_thinking: int = 0
    clean: int = 0
    mismatch: int = 0
    predicted_clean: int = 0
    predicted_mismatch: int = 0
    unknown: int = 0
    error: int = 0
    # Breaks, by outcome.
    rejected: int = 0
    dropped: int = 0
    allowed: int = 0
    predicted: int = 0
    unobserved: int = 0
    """Breaks on a block with no record."""
    rejected_requests: int = 0
    """Every prefix 400, repeats included."""
    # Conversations, counted where they began.
    conversations: int = 0
    judged_conversations: int = 0
    broken_conversations: int = 0
    exposed_conversations: int = 0
    """Those that get a 400 wherever the check is enforced."""
    # Thinking, each block counted once.
    lost_blocks: int = 0
    lost_tokens: int = 0
    at_risk_blocks: int = 0
    at_risk_tokens: int = 0
    stripped_blocks: int = 0
    stripped_tokens: int = 0
    stripped_empty_blocks: int = 0
    cache_write_tokens: int = 0
    # Requests, by what they show of the client and the route.
    replayed_empty: int = 0
    drop_block_requests: int = 0
    array_present: int = 0
    array_missing: int = 0
    """The beta header was sent to a thinking model, and the response shows that it didn't arrive."""
    enforced: int = 0
    tolerated: int = 0
    agreed: int = 0
    disagreed: int = 0

    @property
    def judged(self) -> int:
        return self.clean + self.mismatch + self.predicted_clean + self.predicted_mismatch

    @property
    def replaying(self) -> int:
        return self.judged + self.unknown

    @property
    def requests(self) -> int:
        return self.replaying + self.no_thinking + self.error

    @property
    def breaks(self) -> int:
        return self.rejected + self.dropped + self.allowed + self.predicted

    @property
    def mismatch_rate(self) -> float | None:
        return ratio(self.mismatch, self.mismatch + self.clean)

    @property
    def predicted_rate(self) -> float | None:
        return ratio(self.predicted_mismatch, self.predicted_mismatch + self.predicted_clean)

    @property
    def broken_share(self) -> float | None:
        return ratio(self.broken_conversations, self.conversations)

    @property
    def coverage(self) -> float | None:
        return ratio(self.judged, self.replaying)


def hour_of(time: float) -> int:
    return int(time) // HOUR * HOUR


class Tallies:
    """A batch of observations, added up by hour and series."""

    def __init__(self, observations: Iterable[Observation]) -> None:
        self.counts: defaultdict[tuple[int, Series], defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
        self.entries: Counter[tuple[int, Series, str, str]] = Counter()
        for observation in observations:
            hour, series = hour_of(observation.time), observation.series
            self._add(hour, series, observation.counts)
            if observation.origin_counts and (origin := observation.origin):
                self._add(hour_of(origin.started), origin.series, observation.origin_counts)
            if observation.entries:
                for (kind, reason), number in Counter([(e.type, e.reason) for e in observation.entries]).items():
                    self.entries[hour, series, label(kind), label(reason)] += number

    def _add(self, hour: int, series: Series, counts: dict[str, int]) -> None:
        totals = self.counts[hour, series]
        for name, number in counts.items():
            totals[name] += number
