"""Counts the conversations that broke in a range, whenever they began.

Rollups count a conversation only at its first break, which may be before the range. So requests are read as well.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property
from math import inf

from msgspec.structs import replace

from prefixwatch.insights.finding import InRelease
from prefixwatch.insights.releases import ReleaseKey, Releases
from prefixwatch.model.occurrence import public_id
from prefixwatch.model.tally import Tally
from prefixwatch.store.occurrences import broken_conversations
from prefixwatch.store.queries import Filter

_Costs = defaultdict[ReleaseKey, list[tuple[int, tuple[str, ...]]]]
"""For each request that paid for an edit, its conversation or 0, and the ids of its findings."""


def distinct(total: int, by_finding: list[int]) -> int:
    """How many conversations these findings broke. Rollups don't say which share one, so this errs high."""
    return max([min(total, sum(by_finding)), *by_finding])


class BrokenConversations:
    def __init__(self, releases: Releases, where: Filter) -> None:
        self._releases, self._where = releases, where

    def count(self, key: ReleaseKey, tally: Tally, findings: Mapping[str, InRelease], *, in_full: bool) -> int:
        """By these findings. Unless `in_full`, which reads every break, it may be low on a busy store."""
        if not findings:
            return tally.unanalysed
        costs, lost_later = self._recent[key], 0
        if in_full and self._releases.recent.is_cut and (self._where.since or 0) < self._releases.recent.since:
            costs = costs + self._earlier_breaks[key]
            lost_later = sum([self._earlier_losses[key, id] for id in findings])
        found = [conversation for conversation, ids in costs if not findings.keys().isdisjoint(ids)]
        placed, unplaced = len(set(found) - {0}), found.count(0)
        first_broken = [max(each.broken_conversations, 1) for each in findings.values()]
        broken = max(distinct(tally.broken_conversations, first_broken), placed + unplaced + lost_later)
        return broken + max(tally.unanalysed - unplaced, 0)

    @cached_property
    def _recent(self) -> _Costs:
        costs: _Costs = defaultdict(list)
        for _, conversation, detail in self._releases.recent.within(self._where):
            if ids := tuple([public_id(key) for kind, key in detail.findings if kind == "edit"]):
                costs[detail.series.integration, detail.series.release].append((conversation, ids))
        return costs

    @property
    def _earlier(self) -> Filter:
        """The part of the range before the latest requests."""
        return replace(self._where, until=min(self._where.until or inf, self._releases.recent.since))

    @cached_property
    def _earlier_breaks(self) -> _Costs:
        costs: _Costs = defaultdict(list)
        queries = self._releases.queries
        counted = queries.bounds(self._where)
        earlier = replace(counted, until=min(counted.until or inf, self._releases.recent.since))
        for integration, release, conversation, ids in broken_conversations(queries.database, earlier):
            costs[integration, release].append((int(conversation or "0", 16), ids))
        return costs

    @cached_property
    def _earlier_losses(self) -> Counter[tuple[ReleaseKey, str]]:
        """The requests that first lost blocks which a break had only put at risk. Each counts as a conversation."""
        losses: Counter[tuple[ReleaseKey, str]] = Counter()
        for id, tallies in self._releases.queries.finding_tallies(self._earlier).items():
            for series, tally in tallies.items():
                losses[(series.integration, series.release), id] += tally.later_rejected + tally.later_dropped
        return losses
