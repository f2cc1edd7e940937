"""The counts behind every rate. Rollups and metrics both add up the same tallies, so their totals agree."""

from collections.abc import Iterable
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import astuple

MINUTE = 60
HOUR = 3600

ConversationCount = Literal["conversations", "judged_conversations", "broken_conversations", "exposed_conversations"]


def ratio(part: int, whole: int) -> float | None:
    """None where there is nothing to divide by, so that a chart shows a gap and never a zero."""
    return part / whole if whole else None


class Counts(Struct, gc=False):
    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        rows = [*map(astuple, parts)]
        return cls(*rows[0]) if len(rows) == 1 else cls(*map(sum, zip(*rows, strict=True)))

    def items(self) -> list[tuple[str, int]]:
        """The fields that aren't zero."""
        return [item for item in zip(self.__struct_fields__, astuple(self), strict=True) if item[1]]


class Tally(Counts):
    """Each field is a column of the rollups."""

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
    follow_ups: int = 0
    """Requests that continue a conversation, and got a reply or the prefix check's 400."""
    unrecorded: int = 0
    """Judged by the API, but replaying a block that wasn't seen produced, so an edit couldn't have been named."""
    corrupted_requests: int = 0
    """Those of `error` that got a 400 for a corrupted block, repeats included."""
    # The other losses.
    routed_blocks: int = 0
    routed_tokens: int = 0
    corrupted_blocks: int = 0
    corrupted_tokens: int = 0
    wasted_cache_tokens: int = 0
    wasted_1h_cache_tokens: int = 0
    """The part of `wasted_cache_tokens` that was written at the price of a one-hour entry."""
    unattributed_cache_tokens: int = 0
    """Cached tokens that were written again, and belong to no finding."""
    # All input tokens, by what the prompt cache did with them.
    cache_read_tokens: int = 0
    cache_creation_tokens: int = 0
    cache_creation_1h_tokens: int = 0
    """The part of `cache_creation_tokens` that went into one-hour entries."""
    uncached_tokens: int = 0
    # Requests that were the first to lose blocks which an earlier break had only put at risk.
    later_rejected: int = 0
    later_dropped: int = 0
    later_lost_tokens: int = 0
    """In `lost_tokens` now, and in `at_risk_tokens` at the time of their break."""
    unanalysed: int = 0
    """Those of `mismatch` whose analysis was skipped."""
    binding_refused: int = 0
    """Those of `error` that set `block_binding`, and reached the API without its beta."""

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
        return ratio(self.broken_conversations, self.judged_conversations)

    @property
    def coverage(self) -> float | None:
        return ratio(self.judged - self.unrecorded - self.unanalysed, self.replaying)

    @property
    def input_tokens(self) -> int:
        return self.cache_read_tokens + self.cache_creation_tokens + self.uncached_tokens

    @property
    def cache_hit_rate(self) -> float | None:
        return ratio(self.cache_read_tokens, self.input_tokens)


class FindingTally(Counts):
    """Each field is a column of the findings' rollups."""

    # Breaks, by outcome. One with several findings counts in each.
    rejected: int = 0
    dropped: int = 0
    allowed: int = 0
    predicted: int = 0
    conversations: int = 0
    """Those in which it first occurred."""
    # Blocks and tokens are shared among a request's findings, so they add up to the total.
    blocks: int = 0
    lost_tokens: int = 0
    at_risk_tokens: int = 0
    cache_write_tokens: int = 0
    wasted_cache_tokens: int = 0
    wasted_1h_cache_tokens: int = 0
    wasted_uncached_tokens: int = 0
    """The part of `wasted_cache_tokens` that was paid for as plain input."""
    other_occurrences: int = 0
    """Those that are no break."""
    other_failed_requests: int = 0
    """400s that are no break: those that carry the blocks of one, and those of the other kinds."""
    # Requests that were the first to lose blocks which one of its breaks had only put at risk, and what they lost.
    later_rejected: int = 0
    later_dropped: int = 0
    later_lost_blocks: int = 0
    later_lost_tokens: int = 0
    # What fast mode, batches and long prompts add to the cost of those tokens, as tokens at the standard price.
    extra_wasted_tokens: int = 0
    extra_wasted_1h_tokens: int = 0
    extra_wasted_uncached_tokens: int = 0
    extra_lost_tokens: int = 0

    @property
    def breaks(self) -> int:
        return self.rejected + self.dropped + self.allowed + self.predicted

    @property
    def occurrences(self) -> int:
        return self.breaks + self.other_occurrences

    @property
    def failed_requests(self) -> int:
        return self.rejected + self.other_failed_requests


def hour_of(time: float) -> int:
    return int(time) // HOUR * HOUR


def minute_of(time: float) -> int:
    return int(time) // MINUTE * MINUTE
