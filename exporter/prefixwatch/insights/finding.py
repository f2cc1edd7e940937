"""A finding: one thing to fix, with its status, its cost and its fix. And how findings are ranked."""

from collections.abc import Callable, Iterable
from typing import Literal, get_args

from msgspec import Struct

from prefixwatch.insights.prices import HourEntry
from prefixwatch.insights.status import Status
from prefixwatch.model.causes import Cause, Kind
from prefixwatch.model.edit import Edit
from prefixwatch.model.occurrence import Occurrence
from prefixwatch.store.queries import Ignored

Order = Literal["harm", "money", "reasoning"]
ORDERS: tuple[Order, ...] = get_args(Order)


class InRelease(Struct, gc=False):
    """What a finding did under one release."""

    broken_conversations: int = 0
    exposed_conversations: int = 0
    """Those that get a 400 wherever the check is enforced."""
    other_occurrences: int = 0
    is_broken: bool = False
    """It broke a request, or one failed or lost reasoning for an earlier break."""


class Finding(Struct, kw_only=True, gc=False):
    """Counts and dollars cover the range. Status, `first_seen`, `last_seen`, `turns` and `locations` cover all time."""

    id: str
    kind: Kind
    integration: str
    cause: Cause
    place: str
    locations: dict[str, int]
    """Its most common places, with how often it occurred in each."""
    title: str
    across_releases: bool
    status: Status
    status_release: str
    open_in: tuple[str, ...]
    """The releases that have shown it, but for any that still runs and has been clean for long enough."""
    still_fails: bool
    """Conversations that it broke earlier are getting 400s now."""
    ignored: Ignored | None
    occurrences: int
    breaks: int
    outcomes: dict[str, int]
    later_outcomes: dict[str, int]
    """Requests that were the first to lose, `rejected` or `dropped`, blocks that a break had only put at risk."""
    failed_requests: int
    conversations: int
    blocks: int
    lost_tokens: int
    """An estimate."""
    at_risk_tokens: int
    """An estimate, for breaks that were allowed or predicted, less what has been lost since."""
    cache_write_tokens: int
    wasted_cache_tokens: int
    wasted_usd: float | None
    wasted_usd_per_month: float | None
    lost_usd: float | None
    unpriced_models: list[str]
    unpriced_cache_tokens: int
    """The part of `wasted_cache_tokens` that `wasted_usd` leaves out."""
    hour_entry: HourEntry | None = None
    """For `expired`: what one-hour entries would have done to the integration's bill."""
    first_seen: float
    last_seen: float
    time_is_known: bool
    releases: list[str]
    """In the order of their first traffic."""
    by_release: dict[str, InRelease]
    models: list[str]
    accounts: list[str]
    turns: dict[int, int]
    """How many conversations first showed it at each turn."""
    usual_turn: int
    """The median of those turns."""
    explanation: str
    fix: str
    fix_code: str
    fix_language: str
    made_by: str
    """The framework or product that the fix is for. Empty for a plain SDK."""
    example: Occurrence
    """The latest under the filters."""
    example_is_outside_filters: bool
    """The store keeps none under them, so `example` is the latest of all."""

    @property
    def edit(self) -> Edit:
        return self.example.edit_of(self.id)

    @property
    def is_over(self) -> bool:
        return self.status == "gone" and not self.still_fails

    @property
    def status_words(self) -> str:
        words, before_release = {"gone": ("gone", "since"), "back": ("back again", "in")}.get(
            self.status, (self.status, "")
        )
        words += f" {before_release} {self.status_release}" if self.status_release else ""
        return words + (", but requests still fail" if self.status == "gone" and self.still_fails else "")

    def is_fixed_in(self, release: str) -> bool:
        return self.status == "gone" and release not in self.open_in


_MEASURES: dict[Order, Callable[[Finding], tuple[float, ...]]] = {
    "harm": lambda each: (
        not each.is_over,
        each.failed_requests,
        each.lost_tokens,
        each.at_risk_tokens,
        each.blocks,
        each.kind != "cache",
        each.wasted_cache_tokens,
    ),
    "money": lambda each: (each.wasted_usd or 0, each.wasted_cache_tokens, each.lost_usd or 0),
    "reasoning": lambda each: (each.lost_tokens, each.at_risk_tokens, each.blocks),
}


def ranked(findings: Iterable[Finding], order: Order = "harm") -> list[Finding]:
    """The worst first. Those that are ignored follow all the others."""
    measure = _MEASURES[order]
    return sorted(
        findings,
        key=lambda each: (each.ignored is None, *measure(each), each.conversations, -each.first_seen),
        reverse=True,
    )
